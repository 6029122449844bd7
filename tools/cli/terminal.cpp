#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace cellwarp::cli {
namespace {

constexpr std::chrono::milliseconds bar_interval(100);
constexpr std::chrono::milliseconds line_interval(5000);
constexpr Index bar_width = 30;

/// A closed standard error must not fail a run.
void write(const std::string& text) {
  std::fputs(text.c_str(), stderr);
}

}  // namespace

Terminal::Terminal(bool quiet)
    : quiet_(quiet),
      interactive_(isatty(STDERR_FILENO) != 0),
      last_update_(std::chrono::steady_clock::now()) {}

Terminal::~Terminal() {
  erase_bar();
}

void Terminal::progress(std::string_view stage, Index done, Index total) {
  const auto now = std::chrono::steady_clock::now();
  if (quiet_ || now - last_update_ < (interactive_ ? bar_interval : line_interval)) {
    return;
  }
  last_update_ = now;

  const Index percent = std::clamp<Index>(100 * done / total, 0, 100);
  if (!interactive_) {
    write(fmt::format("{}: {}%\n", stage, percent));
    return;
  }
  const std::string filled(percent * bar_width / 100, '#');
  write(fmt::format("\r{:<16} [{:<{}}] {:>3}%\033[K", stage, filled, bar_width, percent));
  bar_visible_ = true;
}

void Terminal::notice(std::string_view message) {
  line(fmt::format("note: {}", message));
}

void Terminal::line(std::string_view text) {
  if (!quiet_) {
    erase_bar();
    write(printable(text) + "\n");
  }
}

void Terminal::erase_bar() {
  if (bar_visible_) {
    write("\r\033[K");
    bar_visible_ = false;
  }
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool control = (code < ' ' && letter != '\n' && letter != '\t') || code == 0x7f;
    result += control ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

}  // namespace cellwarp::cli
