#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/array.hpp"
#include "cellwarp/errors.hpp"

namespace cellwarp {

class Backend;
class StageClock;

/// Receives a run's progress and notices, one call at a time, from any of its threads.
class ProgressSink {
 public:
  virtual ~ProgressSink() = default;
  virtual void progress(std::string_view stage, Index done, Index total) = 0;
  /// Something that the user should know, such as a dropped covariate.
  virtual void notice(std::string_view message) = 0;
};

struct ContextOptions {
  /// "auto" (the first GPU if one works, else the CPU), "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  /// 0 takes the cores allowed to the process.
  int threads = 0;
  /// Host memory to stay within. 0 takes three quarters of what the process may use.
  Index memory_bytes = 0;
  /// Where data beyond the memory budget spills. Empty takes the system's temporary folder.
  std::string scratch;
  /// Optional, and not owned.
  ProgressSink* progress = nullptr;
  /// Optional, and not owned. Setting it makes the running analysis throw `Cancelled`.
  const std::atomic<bool>* cancel = nullptr;
};

/// What the analyses run on one context have reported so far.
struct RunLog {
  /// Wall seconds by stage.
  std::map<std::string, double> seconds;
  /// How many of each kind of thing were left out, such as "genes_constant".
  std::map<std::string, Index> dropped;
  std::vector<std::string> notices;
};

/// The device, threads and memory that analyses run on. It runs one analysis at a time.
class Context {
 public:
  /// Throws InputError for a device that is unknown or absent.
  explicit Context(const ContextOptions& options = {});
  ~Context();
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;

  /// "cpu" or "cuda:N".
  std::string device() const;
  /// The GPU's name, or the CPU's instruction set.
  std::string device_description() const;
  int threads() const;
  Index memory_budget() const;
  /// The part of the budget that the process does not occupy at this moment.
  Index memory_available() const;
  const std::string& scratch() const;
  RunLog log() const;

  // What analyses call. The first four are safe from any thread.
  void notice(const std::string& message) const;
  void count_dropped(const std::string& kind, Index count) const;
  void report_progress(std::string_view stage, Index done, Index total) const;
  void throw_if_cancelled() const;
  const std::atomic<bool>* cancel_flag() const;
  Backend& backend() const;
  StageClock& clock() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cellwarp
