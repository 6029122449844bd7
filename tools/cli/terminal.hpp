#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "cellwarp/context.hpp"

namespace cellwarp::cli {

/// Where a command shows its progress, its notices and its closing summary.
class Display : public ProgressSink {
 public:
  virtual void line(std::string_view text) = 0;
};

/// Standard error: a progress bar on a terminal, and occasional plain lines anywhere else.
class Terminal final : public Display {
 public:
  explicit Terminal(bool quiet);
  ~Terminal() override;

  void progress(std::string_view stage, Index done, Index total) override;
  void notice(std::string_view message) override;
  void line(std::string_view text) override;

 private:
  void erase_bar();

  bool quiet_;
  bool interactive_;
  bool bar_visible_ = false;
  std::chrono::steady_clock::time_point last_update_;
};

/// Text that may come from a user's file, with control characters made harmless to a terminal.
std::string printable(std::string_view text);

}  // namespace cellwarp::cli
