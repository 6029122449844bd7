#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "cellwarp/context.hpp"

namespace cellwarp {

/// Charges wall time to the innermost open stage.
class StageClock {
 public:
  /// Returns false, and does nothing, on a thread other than the one that has stages open: reading
  /// ahead in the background costs no wall time.
  bool enter(const std::string& stage);
  void leave();
  const std::map<std::string, double>& seconds() const { return seconds_; }

 private:
  void charge_innermost();

  std::atomic<std::thread::id> owner_;
  std::vector<std::string> open_;
  std::chrono::steady_clock::time_point since_;
  std::map<std::string, double> seconds_;
};

/// Times a named part of a run, and reports its progress, for as long as it lives.
///
/// Stages nest: a "read" stage inside an analysis pauses the analysis's own stage. Stages of the
/// same name add up.
class Stage {
 public:
  /// With `total_steps`, calls of `advance` drive a progress bar.
  Stage(const Context& context, std::string name, Index total_steps = 0);
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Safe from any thread. Throws Cancelled if the run was cancelled.
  void advance(Index steps = 1);

 private:
  const Context& context_;
  std::string name_;
  Index total_steps_;
  std::atomic<Index> done_steps_ = 0;
  bool timed_;
};

}  // namespace cellwarp
