#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <new>

#include "cellwarp/version.hpp"
#include "commands.hpp"
#include "core/fail.hpp"
#include "parser.hpp"
#include "report.hpp"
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

/// The options that every command has.
struct CommonOptions {
  std::string out;
  std::string device = "auto";
  std::optional<int> threads;
  std::string memory;
  std::string scratch;
  std::uint64_t seed = 1;
  bool quiet = false;

  void declare(Options& options, const Command::About& about) {
    options.add("--out", out, "Folder for the results").named("DIR").is_required =
        about.writes_results;
    options.add("--device", device, "Where to compute").named("auto|cpu|cuda[:N]");
    options.add("--threads", threads, "Threads [the cores allowed to the process]").at_least(1);
    options.add("--memory", memory, "Memory to stay within, such as 4G [3/4 of what is allowed]")
        .named("SIZE");
    options.add("--scratch", scratch, "Folder for data beyond --memory [TMPDIR, or /tmp]")
        .named("DIR");
    options.add("--seed", seed, "Seed of all random draws");
    options.flag("--quiet", quiet, "Print nothing but errors");
  }

  Index memory_bytes() const {
    try {
      return memory.empty() ? 0 : parse_size(memory);
    } catch (const InputError& error) {
      fail_input("--memory: {}", error.what());
    }
  }

  /// Stores what the context made of the defaults, for run.json.
  void resolve(const Context& context) {
    threads = context.threads();
    scratch = context.scratch();
    if (memory.empty()) {
      memory = fmt::format("{}M", context.memory_budget() >> 20);
    }
  }
};

void execute(Command& command, const Options& options, CommonOptions& common,
             const std::vector<std::string>& arguments) {
  const auto start = std::chrono::steady_clock::now();
  const Command::About about = command.about();
  Terminal terminal(common.quiet);
  const Context context({.device = common.device,
                         .threads = common.threads.value_or(0),
                         .memory_bytes = common.memory_bytes(),
                         .scratch = common.scratch,
                         .progress = &terminal,
                         .cancel = &interrupted});
  common.resolve(context);

  Run run = {.context = context, .seed = common.seed};
  if (!common.out.empty()) {
    run.results.emplace(common.out, options.inputs());
  }
  if (about.writes_results) {
    terminal.line(fmt::format("cellwarp {} {} on {} ({}), threads: {}", version(), about.name,
                              context.device(), context.device_description(), context.threads()));
  }
  command.run(run);
  context.throw_if_cancelled();
  if (!run.results) {
    return;
  }

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const RunFacts facts = {about.name, arguments, options, run.results->names(), elapsed.count()};
  const std::string record = "run.json";
  write_run_json(run.output(record), run, facts);
  run.results->commit(record);
  print_summary(terminal, run, facts);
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
    execute(*commands[*chosen], options[*chosen], common, {argv + 1, argv + argc});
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
