#include <atomic>
#include <csignal>
#include <cstdio>
#include <new>

#include "commands.hpp"
#include "execution.hpp"
#include "parser.hpp"
#include "terminal.hpp"

namespace cellwarp::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_input = 2;

std::atomic<bool> interrupted = false;

/// The first signal lets the run clean up; a second one ends the process.
void handle_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void run_program(int argc, const char* const* argv) {
  const std::vector<std::unique_ptr<Command>> commands = all_commands();
  CommonOptions common;
  std::vector<Options> options(commands.size());
  std::vector<CommandSyntax> syntax;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    const Command::About about = commands[i]->about();
    commands[i]->declare(options[i]);
    common.declare(options[i], about);
    syntax.push_back({about, &options[i]});
  }

  if (const std::optional<std::size_t> chosen = parse_arguments(syntax, argc, argv)) {
    handle_signals();
    Terminal terminal(common.quiet);
    execute(*commands[*chosen], options[*chosen], common, {argv + 1, argv + argc}, terminal,
            interrupted);
  }
}

int report_error(const std::string& message, int status) {
  std::fprintf(stderr, "cellwarp: error: %s\n", printable(message).c_str());
  return status;
}

}  // namespace
}  // namespace cellwarp::cli

int main(int argc, char** argv) {
  using namespace cellwarp::cli;
  try {
    run_program(argc, argv);
    return 0;
  } catch (const cellwarp::InputError& error) {
    return report_error(error.what(), exit_bad_input);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory; set --memory to what is really free", exit_failure);
  } catch (const std::exception& error) {
    return report_error(error.what(), exit_failure);
  }
}
