#include "cellwarp/inspect.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "command.hpp"
#include "core/text.hpp"
#include "counts_argument.hpp"
#include "terminal.hpp"

namespace cellwarp::cli {
namespace {

void print_json(const std::vector<FileFact>& facts) {
  nlohmann::ordered_json object;
  for (const FileFact& fact : facts) {
    std::visit([&](const auto& value) { object[fact.key] = value; }, fact.value);
    const double* number = std::get_if<double>(&fact.value);
    if (number != nullptr && std::abs(*number) < 0x1p53 && *number == std::floor(*number)) {
      object[fact.key] = static_cast<Index>(*number);
    }
  }
  fmt::print("{}\n", object.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

struct AsText {
  std::string operator()(Index value) const { return std::to_string(value); }
  std::string operator()(double value) const { return fmt::format("{:.15g}", value); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const std::vector<std::string>& names) const {
    return list_some(names, 40);
  }
};

class InspectCommand final : public Command {
 public:
  About about() const override {
    return {.name = "inspect",
            .summary = "Read a file of any supported format, and say what it holds",
            .example = "cellwarp inspect cells.h5ad --element layers/counts --json",
            .writes_results = false};
  }

  void declare(Options& options) override {
    file_.declare(options, "FILE");
    options.flag("--json", as_json_, "Print one JSON object");
  }

  void run(Run& run) override {
    const std::vector<FileFact> facts = inspect(run.context, file_.path(), file_.dataset_options());
    if (as_json_) {
      print_json(facts);
      return;
    }
    for (const FileFact& fact : facts) {
      fmt::print("{:<18} {}\n", fact.key, printable(std::visit(AsText(), fact.value)));
    }
  }

 private:
  CountsArgument file_;
  bool as_json_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() {
  return std::make_unique<InspectCommand>();
}

}  // namespace cellwarp::cli
