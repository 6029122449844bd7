#include "cellwarp/metadata.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "cellwarp/errors.hpp"
#include "core/text.hpp"

namespace cellwarp {
namespace {

/// Keeps the levels that `kept` lists, in that order. They must include all that are in use.
void reorder_levels(Factor& factor, std::span<const std::int32_t> kept) {
  std::vector<std::int32_t> new_codes(factor.levels.size(), Factor::missing);
  std::vector<std::string> levels;
  for (const std::int32_t code : kept) {
    new_codes[code] = static_cast<std::int32_t>(levels.size());
    levels.push_back(std::move(factor.levels[code]));
  }
  factor.levels = std::move(levels);
  for (std::int32_t& code : factor.codes) {
    if (code != Factor::missing) {
      code = new_codes[code];
    }
  }
}

void drop_unused_levels(Factor& factor) {
  std::vector<bool> is_used(factor.levels.size());
  for (const std::int32_t code : factor.codes) {
    if (code != Factor::missing) {
      is_used[code] = true;
    }
  }
  std::vector<std::int32_t> used;
  for (std::int32_t code = 0; code < std::ssize(is_used); ++code) {
    if (is_used[code]) {
      used.push_back(code);
    }
  }
  reorder_levels(factor, used);
}

Factor group_numbers(const std::vector<double>& numbers) {
  std::vector<double> distinct = numbers;
  std::erase_if(distinct, [](double value) { return std::isnan(value); });
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());

  Factor factor;
  for (const double value : distinct) {
    factor.levels.push_back(fmt::format("{}", value));
  }
  for (const double value : numbers) {
    const auto level = std::ranges::lower_bound(distinct, value) - distinct.begin();
    factor.codes.push_back(std::isnan(value) ? Factor::missing : static_cast<std::int32_t>(level));
  }
  return factor;
}

template <class T>
std::vector<T> select_rows(const std::vector<T>& values, std::span<const Index> rows, T missing) {
  std::vector<T> selected;
  selected.reserve(rows.size());
  for (const Index row : rows) {
    selected.push_back(row < 0 ? missing : values[row]);
  }
  return selected;
}

}  // namespace

Factor make_factor(std::span<const std::string> labels) {
  Factor factor;
  std::unordered_map<std::string_view, std::int32_t> codes{{"", Factor::missing}};
  for (const std::string& label : labels) {
    const auto next_code = static_cast<std::int32_t>(factor.levels.size());
    const auto [entry, is_new] = codes.try_emplace(label, next_code);
    if (is_new) {
      factor.levels.push_back(label);
    }
    factor.codes.push_back(entry->second);
  }
  sort_levels(factor);
  return factor;
}

void sort_levels(Factor& factor) {
  std::vector<std::int32_t> order(factor.levels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::int32_t code) { return std::string_view(factor.levels[code]); });
  reorder_levels(factor, order);
}

Column::Column(std::string name, std::vector<double> numbers)
    : name_(std::move(name)), numbers_(std::move(numbers)) {}

Column::Column(std::string name, Factor factor)
    : name_(std::move(name)), factor_(std::move(factor)) {}

Column::Column(std::string name, Factor factor, std::vector<double> numbers)
    : name_(std::move(name)), factor_(std::move(factor)), numbers_(std::move(numbers)) {}

Index Column::size() const {
  return factor_ ? std::ssize(factor_->codes) : std::ssize(numbers());
}

const std::vector<double>& Column::numbers() const {
  if (numbers_) {
    return *numbers_;
  }
  std::vector<std::string> words = factor().levels;
  std::ranges::stable_partition(words, [](const std::string& word) { return !parse_double(word); });
  throw InputError(fmt::format("column {} must hold numbers, but holds the categories {}",
                               in_quotes(name_), list_some(words, 3)));
}

Factor Column::factor() const {
  if (!factor_) {
    return group_numbers(numbers());
  }
  Factor factor = *factor_;
  drop_unused_levels(factor);
  return factor;
}

std::vector<std::string> Column::labels() const {
  const Factor groups = factor();
  std::vector<std::string> labels;
  for (const std::int32_t code : groups.codes) {
    labels.push_back(code == Factor::missing ? "" : groups.levels[code]);
  }
  return labels;
}

Column Column::select(std::span<const Index> rows) const {
  Column selected = *this;
  if (factor_) {
    selected.factor_->codes = select_rows(factor_->codes, rows, Factor::missing);
  }
  if (numbers_) {
    selected.numbers_ = select_rows(*numbers_, rows, std::nan(""));
  }
  return selected;
}

}  // namespace cellwarp
