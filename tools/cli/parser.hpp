#pragma once

#include <optional>
#include <span>

#include "command.hpp"

namespace cellwarp::cli {

struct CommandSyntax {
  Command::About about;
  const Options* options;
};

/// Fills the options of the command that the arguments name, and returns its position. Returns
/// nothing after printing help or the version. Throws InputError for bad usage.
std::optional<std::size_t> parse_arguments(std::span<const CommandSyntax> commands, int argc,
                                           const char* const* argv);

}  // namespace cellwarp::cli
