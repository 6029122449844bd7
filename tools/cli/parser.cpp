// The only file that includes CLI11, which is slow to compile.
#include "parser.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cellwarp/version.hpp"
#include "core/fail.hpp"
#include "report.hpp"

namespace cellwarp::cli {
namespace {

void store(const Option& option, const std::string& text) {
  try {
    option.parse(text);
  } catch (const InputError& error) {
    fail_input("{}: {}", option.names.substr(option.names.rfind(',') + 1), error.what());
  }
}

void declare(CLI::App& app, const Option& option) {
  if (option.placeholder.empty()) {
    app.add_flag_callback(option.names, [&option] { store(option, ""); }, option.help);
    return;
  }

  const auto store_all = [&option](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      store(option, text);
    }
    return true;
  };
  const std::string default_value = option.is_required ? "" : to_text(option.value());
  const std::string help =
      default_value.empty() ? option.help : fmt::format("{} [{}]", option.help, default_value);
  CLI::Option* declared = app.add_option(option.names, store_all, help);
  declared->type_name(option.placeholder)->required(option.is_required);
  if (option.repeats) {
    declared->take_all();
    if (declared->get_positional()) {
      declared->expected(1, -1)->allow_extra_args();
    }
  }
}

}  // namespace

std::optional<std::size_t> parse_arguments(std::span<const CommandSyntax> commands, int argc,
                                           const char* const* argv) {
  CLI::App app("An engine for single-cell genomics, on a GPU or any CPU.", "cellwarp");
  app.set_version_flag("--version", std::string("cellwarp ") + version());
  app.require_subcommand(0, 1);
  app.footer("Run 'cellwarp COMMAND --help' for a command's options and an example.");

  std::vector<CLI::App*> subcommands;
  for (const CommandSyntax& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.about.name, command.about.summary);
    subcommand->footer("Example:\n  " + command.about.example);
    for (const Option& option : command.options->all()) {
      declare(*subcommand, option);
    }
    subcommands.push_back(subcommand);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    fail_input("{}; see 'cellwarp {}--help'", error.what(),
               chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }

  for (std::size_t i = 0; i < subcommands.size(); ++i) {
    if (subcommands[i]->parsed()) {
      return i;
    }
  }
  std::cerr << app.help() << '\n';
  fail_input("name one of the commands above");
}

}  // namespace cellwarp::cli
