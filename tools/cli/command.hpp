#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cellwarp/context.hpp"
#include "io/result_folder.hpp"
#include "options.hpp"

namespace cellwarp::cli {

/// What a command works with, made from the options that every command has.
struct Run {
  const Context& context;
  std::uint64_t seed;
  /// Absent for a command that only prints.
  std::optional<io::ResultFolder> results;
  /// The headline figures, for the closing summary and run.json.
  std::vector<std::pair<std::string, OptionValue>> findings;

  /// Where to write the result called `name`. It appears in --out once the command has succeeded.
  std::string output(const std::string& name) { return results.value().file(name); }

  /// Records a headline figure, such as `found("modules", 7)`.
  void found(std::string what, OptionValue value) {
    findings.emplace_back(std::move(what), std::move(value));
  }
};

/// One subcommand. It reads files, calls the library and writes files; it computes nothing.
class Command {
 public:
  struct About {
    std::string name;
    /// One line for the list of commands.
    std::string summary;
    /// A command line that works, shown at the end of --help.
    std::string example;
    /// Whether it takes --out and writes run.json.
    bool writes_results = true;
  };

  virtual ~Command() = default;
  virtual About about() const = 0;
  virtual void declare(Options& options) = 0;
  virtual void run(Run& run) = 0;
};

}  // namespace cellwarp::cli
