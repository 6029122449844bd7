#include "core/thread_pool.hpp"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace cellwarp {
namespace {

/// Loops often follow one another within microseconds, and waking a thread takes tens of them.
template <class Condition>
void poll_briefly(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!holds() && std::chrono::steady_clock::now() < deadline) {
  }
}

/// With OMP_PROC_BIND set, as on many clusters, OpenMP pins the first thread to one core as it
/// loads, and every thread started from it would share that core.
void undo_inherited_pinning() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) {
      CPU_SET(core, &allowed);
    }
  }
  if (CPU_COUNT(&allowed) > 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      ++round_;
    }
    new_round_.notify_all();
    for (std::thread& thread : threads_) {
      thread.join();
    }
  }

  void run(int workers, const std::function<void(int)>& work) {
    for (int worker = static_cast<int>(threads_.size()) + 1; worker < workers; ++worker) {
      threads_.emplace_back([this, worker] { serve(worker); });
    }
    std::unique_lock lock(mutex_);
    work_ = &work;
    invited_ = workers;
    ++round_;
    lock.unlock();
    new_round_.notify_all();

    work(0);

    lock.lock();
    invited_ = 0;
    lock.unlock();
    const auto all_idle = [this] { return busy_ == 0; };
    poll_briefly(all_idle);
    lock.lock();
    idle_.wait(lock, all_idle);
  }

  bool was_inherited_by_fork() const { return process_ != getpid(); }

 private:
  void serve(int worker) {
    undo_inherited_pinning();
    std::uint64_t seen = 0;
    const auto round_started = [&] { return round_ != seen; };
    while (true) {
      poll_briefly(round_started);
      std::unique_lock lock(mutex_);
      new_round_.wait(lock, round_started);
      seen = round_;
      if (stopping_) {
        return;
      }
      if (worker < invited_) {
        ++busy_;
        lock.unlock();
        (*work_)(worker);
        lock.lock();
        --busy_;
        idle_.notify_one();
      }
    }
  }

  const pid_t process_ = getpid();
  std::vector<std::thread> threads_;

  // What follows changes only under the mutex. The atomics are also polled without it.
  std::mutex mutex_;
  std::condition_variable new_round_;
  std::condition_variable idle_;
  const std::function<void(int)>* work_ = nullptr;
  int invited_ = 0;
  bool stopping_ = false;
  std::atomic<std::uint64_t> round_ = 0;
  std::atomic<int> busy_ = 0;
};

/// A forked child has the parent's pool but none of its threads, so it cannot shut that pool down.
struct DeleteUnlessInherited {
  void operator()(ThreadPool* pool) const {
    if (!pool->was_inherited_by_fork()) {
      delete pool;
    }
  }
};

}  // namespace

void share_work(int workers, const std::function<void(int worker)>& work) {
  thread_local std::unique_ptr<ThreadPool, DeleteUnlessInherited> pool;
  if (!pool || pool->was_inherited_by_fork()) {
    pool.reset(new ThreadPool);
  }
  pool->run(workers, work);
}

}  // namespace cellwarp
