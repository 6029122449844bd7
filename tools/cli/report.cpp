#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "cellwarp/version.hpp"
#include "core/machine.hpp"

namespace cellwarp::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const OptionValue& value) {
  const auto convert = [](const auto& held) {
    if constexpr (std::is_same_v<decltype(held), const std::monostate&>) {
      return Json();
    } else {
      return Json(held);
    }
  };
  return std::visit(convert, value);
}

std::string with_spaces(std::string key) {
  std::replace(key.begin(), key.end(), '_', ' ');
  return key;
}

std::string list_files(const std::vector<std::string>& names) {
  constexpr std::size_t most_listed = 12;
  const std::span listed(names.data(), std::min(names.size(), most_listed));
  const std::size_t others = names.size() - listed.size();
  return fmt::format("{}{}", fmt::join(listed, ", "),
                     others == 0 ? "" : fmt::format(" and {} more", others));
}

}  // namespace

void write_run_json(const std::string& path, const Run& run, const RunFacts& facts) {
  Json options = Json::object();
  for (const Option& option : facts.options.all()) {
    options[option.key()] = to_json(option.value());
  }
  Json found = Json::object();
  for (const auto& [what, value] : run.findings) {
    found[what] = to_json(value);
  }

  const RunLog log = run.context.log();
  Json record;
  record["version"] = version();
  record["command"] = facts.command;
  record["arguments"] = facts.arguments;
  record["inputs"] = facts.options.inputs();
  record["options"] = options;
  record["device"] = run.context.device();
  record["device_description"] = run.context.device_description();
  record["found"] = found;
  record["dropped"] = log.dropped;
  record["notices"] = log.notices;
  record["outputs"] = facts.outputs;
  record["peak_memory_bytes"] = peak_memory_bytes();
  record["seconds"] = log.seconds;
  record["total_seconds"] = facts.total_seconds;

  std::ofstream file(path);
  file << record.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  file.close();
  if (!file) {
    throw std::runtime_error("run.json could not be written; is the disk full?");
  }
}

void print_summary(Display& display, const Run& run, const RunFacts& facts) {
  for (const auto& [what, value] : run.findings) {
    display.line(fmt::format("{}: {}", with_spaces(what), to_text(value)));
  }
  for (const auto& [kind, count] : run.context.log().dropped) {
    display.line(fmt::format("dropped, {}: {}", with_spaces(kind), count));
  }
  display.line(fmt::format("wrote to {}: {}", run.results.value().folder().string(),
                           list_files(facts.outputs)));
  display.line(fmt::format("done in {:.2f} s, with at most {} of memory", facts.total_seconds,
                           format_bytes(peak_memory_bytes())));
}

std::string to_text(const OptionValue& value) {
  const auto convert = [](const auto& held) {
    using Held = std::decay_t<decltype(held)>;
    if constexpr (std::is_same_v<Held, std::monostate>) {
      return std::string();
    } else if constexpr (std::is_same_v<Held, std::vector<std::string>>) {
      return fmt::format("{}", fmt::join(held, ", "));
    } else if constexpr (std::is_same_v<Held, double>) {
      return fmt::format("{:.7g}", held);
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(convert, value);
}

}  // namespace cellwarp::cli
