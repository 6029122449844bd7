#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::cli {

/// An option's value as run.json records it; the first alternative means "not given".
using OptionValue = std::variant<std::monostate, bool, Index, std::uint64_t, double, std::string,
                                 std::vector<std::string>>;

/// One option of a command, independent of the parser that fills it.
struct Option {
  /// "--window", "-k,--neighbors", or "COUNTS" for a positional argument.
  std::string names;
  std::string help;
  /// The placeholder in the help, such as "FILE"; empty for a flag.
  std::string placeholder;
  /// Takes one occurrence's text. Throws InputError, with what it expected, for a bad one.
  std::function<void(const std::string&)> parse;
  std::function<OptionValue()> value;
  bool is_required = false;
  bool repeats = false;
  bool names_input = false;

  /// Its name in run.json and in Python: "-k,--min-genes" is "min_genes", and "COUNTS" is "counts".
  std::string key() const;

  Option& required();
  Option& named(std::string new_placeholder);
  /// Refuses numbers outside the closed range.
  Option& range(double low, double high);
  Option& at_least(double low);
};

/// The options of one command, each bound to a variable that holds its default.
///
/// run.json reads the variables after the run, so a command that resolves an "auto" should store
/// what it chose.
class Options {
 public:
  /// T is int, Index, std::uint64_t, double or std::string.
  template <class T>
  Option& add(const std::string& names, T& variable, const std::string& help);
  template <class T>
  Option& add(const std::string& names, std::optional<T>& variable, const std::string& help);
  /// An option that may be given several times.
  Option& add(const std::string& names, std::vector<std::string>& variable,
              const std::string& help);

  /// A file that the command reads. It is listed in run.json, and no result may replace it.
  template <class Paths>
  Option& input(const std::string& names, Paths& paths, const std::string& help) {
    Option& option = add(names, paths, help).named("FILE");
    option.names_input = true;
    return option;
  }

  /// Sets the variable to `when_given`, so "--no-core-only" can clear a `core_only`.
  Option& flag(const std::string& names, bool& variable, const std::string& help,
               bool when_given = true);

  template <class Enum>
  Option& choice(const std::string& names, Enum& variable,
                 const std::vector<std::pair<std::string, Enum>>& choices,
                 const std::string& help) {
    std::vector<std::string> words;
    for (const auto& [word, value] : choices) {
      words.push_back(word);
    }
    const auto select = [&variable, choices](std::size_t i) { variable = choices[i].second; };
    const auto is_selected = [&variable, choices](std::size_t i) {
      return variable == choices[i].second;
    };
    return add_choice(names, words, select, is_selected, help);
  }

  const std::vector<Option>& all() const { return options_; }
  /// The paths given to the `input` options.
  std::vector<std::string> inputs() const;

 private:
  Option& add_choice(const std::string& names, const std::vector<std::string>& words,
                     const std::function<void(std::size_t)>& select,
                     const std::function<bool(std::size_t)>& is_selected, const std::string& help);

  std::vector<Option> options_;
};

/// The bytes in a size such as "4G", "512MiB" or "1.5gb". The units are powers of 1024.
Index parse_size(const std::string& text);

}  // namespace cellwarp::cli
