#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <system_error>

#include "commands.hpp"
#include "execution.hpp"
#include "hdf5_crashes.hpp"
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
  // A write past the limit on a file's size then fails as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

/// Every library of a sample sheet stays open, and the usual soft limit is only 1,024 files.
void allow_many_open_files() {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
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
    report_hdf5_crashes(options[*chosen].inputs(), exit_bad_input);
    allow_many_open_files();
    Terminal terminal(common.quiet);
    execute(*commands[*chosen], options[*chosen], common, {argv + 1, argv + argc}, terminal,
            interrupted);
  }
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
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
