#include "options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/fail.hpp"

namespace cellwarp::cli {
namespace {

template <class T>
std::optional<T> parse_exactly(const std::string& text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Whole numbers may be written as R prints them: "1e6".
template <class T>
T parse_whole_number(const std::string& text) {
  if (const std::optional<T> value = parse_exactly<T>(text)) {
    return *value;
  }
  const double real = parse_exactly<double>(text).value_or(NAN);
  const auto lowest = static_cast<double>(std::numeric_limits<T>::min());
  const auto highest = static_cast<double>(std::numeric_limits<T>::max());
  if (real != std::floor(real)) {
    fail_input("'{}' is not a whole number", text);
  }
  if (real < lowest || real >= highest) {
    fail_input("{} is out of range", text);
  }
  return static_cast<T>(real);
}

template <class T>
T parse_value(const std::string& text) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (text.empty()) {
      fail_input("the value is empty");
    }
    return text;
  } else if constexpr (std::is_integral_v<T>) {
    return parse_whole_number<T>(text);
  } else {
    const double value = parse_exactly<double>(text).value_or(NAN);
    if (!std::isfinite(value)) {
      fail_input("'{}' is not a number", text);
    }
    return value;
  }
}

template <class T>
OptionValue recorded(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return value.empty() ? OptionValue() : OptionValue(value);
  } else if constexpr (std::is_same_v<T, int>) {
    return Index{value};
  } else {
    return value;
  }
}

template <class T>
const char* placeholder_for() {
  if constexpr (std::is_same_v<T, std::string>) {
    return "TEXT";
  } else {
    return std::is_integral_v<T> ? "N" : "X";
  }
}

std::string lower_case(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace

std::string Option::key() const {
  std::string key = lower_case(names.substr(names.rfind(',') + 1));
  key.erase(0, key.find_first_not_of('-'));
  std::ranges::replace(key, '-', '_');
  return key;
}

Option& Option::required() {
  is_required = true;
  return *this;
}

Option& Option::named(std::string new_placeholder) {
  placeholder = std::move(new_placeholder);
  return *this;
}

Option& Option::range(double low, double high) {
  parse = [store = parse, low, high](const std::string& text) {
    store(text);
    const auto number = parse_value<double>(text);
    if (number < low) {
      fail_input("{} is too small; give at least {}", text, low);
    }
    if (number > high) {
      fail_input("{} is too large; give at most {}", text, high);
    }
  };
  return *this;
}

Option& Option::at_least(double low) {
  return range(low, std::numeric_limits<double>::infinity());
}

template <class T>
Option& Options::add(const std::string& names, T& variable, const std::string& help) {
  return options_.emplace_back(Option{
      .names = names,
      .help = help,
      .placeholder = placeholder_for<T>(),
      .parse = [&variable](const std::string& text) { variable = parse_value<T>(text); },
      .value = [&variable] { return recorded(variable); },
  });
}

template <class T>
Option& Options::add(const std::string& names, std::optional<T>& variable,
                     const std::string& help) {
  return options_.emplace_back(Option{
      .names = names,
      .help = help,
      .placeholder = placeholder_for<T>(),
      .parse = [&variable](const std::string& text) { variable = parse_value<T>(text); },
      .value = [&variable] { return variable ? recorded(*variable) : OptionValue(); },
  });
}

#define CELLWARP_OPTION_TYPE(T)                                                 \
  template Option& Options::add<T>(const std::string&, T&, const std::string&); \
  template Option& Options::add<T>(const std::string&, std::optional<T>&, const std::string&)
CELLWARP_OPTION_TYPE(int);
CELLWARP_OPTION_TYPE(Index);
CELLWARP_OPTION_TYPE(std::uint64_t);
CELLWARP_OPTION_TYPE(double);
CELLWARP_OPTION_TYPE(std::string);
#undef CELLWARP_OPTION_TYPE

Option& Options::add(const std::string& names, std::vector<std::string>& variable,
                     const std::string& help) {
  return options_.emplace_back(Option{
      .names = names,
      .help = help,
      .placeholder = "TEXT",
      .parse = [&variable](
                   const std::string& text) { variable.push_back(parse_value<std::string>(text)); },
      .value = [&variable] { return OptionValue(variable); },
      .repeats = true,
  });
}

Option& Options::flag(const std::string& names, bool& variable, const std::string& help,
                      bool when_given) {
  return options_.emplace_back(Option{
      .names = names,
      .help = help,
      .parse = [&variable, when_given](const std::string& /*text*/) { variable = when_given; },
      .value = [&variable, when_given] { return OptionValue(variable == when_given); },
  });
}

Option& Options::add_choice(const std::string& names, const std::vector<std::string>& words,
                            const std::function<void(std::size_t)>& select,
                            const std::function<bool(std::size_t)>& is_selected,
                            const std::string& help) {
  const auto parse = [words, select](const std::string& text) {
    const auto word = std::find(words.begin(), words.end(), lower_case(text));
    if (word == words.end()) {
      fail_input("'{}' is not one of {}", text, fmt::join(words, ", "));
    }
    select(word - words.begin());
  };
  const auto value = [words, is_selected] {
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (is_selected(i)) {
        return OptionValue(words[i]);
      }
    }
    return OptionValue();
  };
  const std::string placeholder = fmt::format("{}", fmt::join(words, "|"));
  return options_.emplace_back(Option{names, help, placeholder, parse, value});
}

std::vector<std::string> Options::inputs() const {
  std::vector<std::string> paths;
  for (const Option& option : options_) {
    if (!option.names_input) {
      continue;
    }
    const OptionValue value = option.value();
    if (const auto* path = std::get_if<std::string>(&value)) {
      paths.push_back(*path);
    } else if (const auto* several = std::get_if<std::vector<std::string>>(&value)) {
      paths.insert(paths.end(), several->begin(), several->end());
    }
  }
  return paths;
}

Index parse_size(const std::string& text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const char* unit_start = std::from_chars(text.data(), end, number).ptr;
  std::string unit = lower_case({unit_start, end});
  std::erase(unit, ' ');

  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= 1024;
    const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (matches && number * scale >= 1 && number * scale < 0x1p62) {
      return static_cast<Index>(number * scale);
    }
  }
  fail_input("'{}' is not a size; give a number and a unit, such as 512M or 4G", text);
}

}  // namespace cellwarp::cli
