#include "core/parallel.hpp"

#include <exception>
#include <mutex>

#include "core/thread_pool.hpp"

namespace cellwarp {

void parallel_for(Workers workers, Index tasks, const std::function<void(Index, int)>& body) {
  const auto run = [&](Index task, int worker) {
    if (workers.cancel != nullptr && workers.cancel->load(std::memory_order_relaxed)) {
      throw Cancelled();
    }
    body(task, worker);
  };

  static thread_local bool inside_loop = false;
  if (workers.count <= 1 || tasks <= 1 || inside_loop) {
    for (Index task = 0; task < tasks; ++task) {
      run(task, 0);
    }
    return;
  }

  std::atomic<Index> next_task = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  Index failed_task = tasks;

  share_work(workers.count, [&](int worker) {
    inside_loop = true;
    for (Index task = next_task++; task < tasks; task = next_task++) {
      try {
        run(task, worker);
      } catch (...) {
        // Tasks start in order, so every lower one still runs to its end or its own failure.
        next_task = tasks;
        const std::lock_guard lock(failure_mutex);
        if (task < failed_task) {
          failed_task = task;
          failure = std::current_exception();
        }
      }
    }
    inside_loop = false;
  });

  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace cellwarp
