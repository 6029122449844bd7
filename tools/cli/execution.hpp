#pragma once

// Running one command, for the executable and for the Python package alike.

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "command.hpp"
#include "terminal.hpp"

namespace cellwarp::cli {

/// The options that every command has.
struct CommonOptions {
  std::string out;
  std::string device = "auto";
  std::optional<int> threads;
  std::string memory;
  std::string scratch;
  std::uint64_t seed = 1;
  bool quiet = false;
  /// What the process held before the run, such as a notebook's data. `memory` comes on top of it.
  Index held_bytes = 0;

  void declare(Options& options, const Command::About& about);

  /// Also stores what the context made of the defaults, for run.json.
  Context open_context(Display& display, const std::atomic<bool>& cancel);
};

/// Runs a command whose options are filled, and commits its results and run.json.
void execute(Command& command, const Options& options, CommonOptions& common,
             const std::vector<std::string>& arguments, Display& display,
             const std::atomic<bool>& cancel);

}  // namespace cellwarp::cli
