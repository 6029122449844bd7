#include "core/parallel.hpp"

#include <omp.h>

#include <exception>
#include <mutex>

namespace cellwarp {

void parallel_for(Workers workers, Index tasks, const std::function<void(Index, int)>& body) {
  const auto run = [&](Index task, int worker) {
    if (workers.cancel != nullptr && workers.cancel->load(std::memory_order_relaxed)) {
      throw Cancelled();
    }
    body(task, worker);
  };

  if (workers.count <= 1 || tasks <= 1 || omp_in_parallel() != 0) {
    for (Index task = 0; task < tasks; ++task) {
      run(task, 0);
    }
    return;
  }

  std::atomic<Index> next_task = 0;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  Index failed_task = tasks;

#pragma omp parallel num_threads(workers.count)
  for (Index task = next_task++; task < tasks; task = next_task++) {
    try {
      run(task, omp_get_thread_num());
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

  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace cellwarp
