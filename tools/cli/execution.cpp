#include "execution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "cellwarp/version.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "io/genome_build.hpp"
#include "report.hpp"

namespace cellwarp::cli {
namespace {

Index memory_budget(const std::string& size, Index held_bytes) {
  if (size.empty()) {
    const Index free_bytes = std::max<Index>(allowed_memory_bytes() - held_bytes, 0);
    return held_bytes == 0 ? 0 : held_bytes + free_bytes / 4 * 3;
  }
  try {
    return held_bytes + parse_size(size);
  } catch (const InputError& error) {
    fail_input("--memory: {}", error.what());
  }
}

void require_room_to_start(const Context& context, const std::string& size, Index held_bytes) {
  constexpr Index smallest_buffers = Index{8} << 20;
  const Index needed = resident_memory_bytes() + smallest_buffers;
  if (!size.empty() && held_bytes == 0 && needed > context.memory_budget()) {
    fail_input("--memory {} is too little: on {} any run needs {}, and its data more. Raise it",
               size, context.device(), format_bytes(needed));
  }
}

}  // namespace

void CommonOptions::declare(Options& options, const Command::About& about) {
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

Context CommonOptions::open_context(Display& display, const std::atomic<bool>& cancel) {
  Context context({.device = device,
                   .threads = threads.value_or(0),
                   .memory_bytes = memory_budget(memory, held_bytes),
                   .scratch = scratch,
                   .progress = &display,
                   .cancel = &cancel});
  require_room_to_start(context, memory, held_bytes);
  threads = context.threads();
  scratch = context.scratch();
  if (memory.empty()) {
    memory = fmt::format("{}M", (context.memory_budget() - held_bytes) >> 20);
  }
  return context;
}

void execute(Command& command, const Options& options, CommonOptions& common,
             const std::vector<std::string>& arguments, Display& display,
             const std::atomic<bool>& cancel) {
  const auto start = std::chrono::steady_clock::now();
  const Command::About about = command.about();
  const Context context = common.open_context(display, cancel);

  Run run = {.context = context, .seed = common.seed};
  if (!common.out.empty()) {
    run.results.emplace(common.out, options.inputs());
  }
  if (about.writes_results) {
    display.line(fmt::format("cellwarp {} {} on {} ({}), threads: {}", version(), about.name,
                             context.device(), context.device_description(), context.threads()));
  }
  io::compare_coordinates(context, options.inputs());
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
  print_summary(display, run, facts);
}

}  // namespace cellwarp::cli
