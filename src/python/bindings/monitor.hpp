#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "terminal.hpp"

namespace cellwarp::python {

/// Keeps a run's progress and notices until Python asks for them, so that the engine's threads
/// never wait for the GIL.
class Monitor final : public cli::Display {
 public:
  struct News {
    std::string stage;
    Index done = 0;
    Index total = 0;
    std::vector<std::string> notices;
  };

  void progress(std::string_view stage, Index done, Index total) override;
  void notice(std::string_view message) override;
  /// A result shows its own summary.
  void line(std::string_view /*text*/) override {}

  /// The latest progress, and the notices since the last call.
  News take_news();

  std::atomic<bool> cancelled = false;

 private:
  std::mutex mutex_;
  News news_;
};

}  // namespace cellwarp::python
