#pragma once

#include <string>
#include <vector>

#include "command.hpp"
#include "terminal.hpp"

namespace cellwarp::cli {

/// The facts of a finished run that `Run` does not hold.
struct RunFacts {
  std::string command;
  std::vector<std::string> arguments;
  const Options& options;
  std::vector<std::string> outputs;
  double total_seconds;
};

void write_run_json(const std::string& path, const Run& run, const RunFacts& facts);

/// The closing summary: what was found, dropped and written.
void print_summary(Display& display, const Run& run, const RunFacts& facts);

/// Empty for a value that was not given.
std::string to_text(const OptionValue& value);

}  // namespace cellwarp::cli
