#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "cellwarp/context.hpp"
#include "core/arithmetic.hpp"

namespace cellwarp {

/// The threads that a loop may use, and the flag that stops it.
struct Workers {
  Workers(int thread_count, const std::atomic<bool>* cancel_flag = nullptr)
      : count(thread_count), cancel(cancel_flag) {}
  Workers(const Context& context) : Workers(context.threads(), context.cancel_flag()) {}

  int count;
  const std::atomic<bool>* cancel;
};

/// The library's one parallel loop: calls `body(task, worker)` for each task in [0, tasks).
///
/// Tasks go to whichever worker is free. `worker` is below `workers.count` and picks scratch space;
/// no result may depend on it. If tasks throw, the exception of the lowest one reaches the caller.
/// A loop inside another runs on its caller's thread, as worker 0.
void parallel_for(Workers workers, Index tasks, const std::function<void(Index, int)>& body);

/// Calls `body(begin, end, worker)` on ranges of `grain` items. The ranges do not depend on the
/// thread count, so sums kept per range and added in order give equal bits for any.
template <class Body>
void parallel_ranges(Workers workers, Index count, Index grain, const Body& body) {
  parallel_for(workers, ceil_div(count, grain), [&](Index task, int worker) {
    body(task * grain, std::min(count, (task + 1) * grain), worker);
  });
}

}  // namespace cellwarp
