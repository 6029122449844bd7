#pragma once

#include <functional>

namespace cellwarp {

/// Calls `work(0)` here, and `work(1)` to `work(workers - 1)` on threads that belong to the calling
/// thread, as far as they get to start before `work(0)` returns. `work` must not throw.
///
/// An OpenMP region would wait, spinning, for every thread, even one that has no core to run on: a
/// run on a busy machine then takes many times longer than with one thread. It would also hang in a
/// forked child, as Python's multiprocessing makes them.
void share_work(int workers, const std::function<void(int worker)>& work);

}  // namespace cellwarp
