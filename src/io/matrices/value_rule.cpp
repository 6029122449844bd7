#include "io/matrices/value_rule.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.hpp"

namespace cellwarp::io {
namespace {

constexpr float largest = std::numeric_limits<float>::max();

bool is_whole(float value) {
  constexpr float all_whole_from = 0x1p23F;  // Adding it rounds a smaller value to a whole number.
  return static_cast<bool>(static_cast<int>(value >= all_whole_from) |
                           static_cast<int>((value + all_whole_from) - all_whole_from == value));
}

/// The first pass has no branch, so that it compiles to vector instructions.
template <class IsAllowed>
std::optional<float> find_first(std::span<const float> values, IsAllowed is_allowed) {
  int faults = 0;
  for (const float value : values) {
    faults |= is_allowed(value) - 1;
  }
  if (faults == 0) {
    return std::nullopt;
  }
  return *std::ranges::find_if_not(values, is_allowed);
}

int is_amount(float value) {
  return static_cast<int>(value >= 0) & static_cast<int>(value <= largest);
}

}  // namespace

std::optional<float> find_forbidden(std::span<const float> values, Values rule) {
  switch (rule) {
    case Values::counts:
      return find_first(values,
                        [](float v) { return is_amount(v) & static_cast<int>(is_whole(v)); });
    case Values::corrected_counts:
      return find_first(values, [](float v) { return is_amount(v); });
    default:
      return find_first(values, [](float v) { return is_amount(std::abs(v)); });
  }
}

void fail_for_value(std::string_view place, float value, std::string_view layer_of_counts) {
  if (!std::isfinite(value)) {
    fail_input("{} holds the value {}. Every value must be a finite number", place, value);
  }
  const std::string cure =
      layer_of_counts.empty()
          ? "name them with --layer, or export them again"
          : fmt::format("pass --layer {}, which holds whole numbers", layer_of_counts);
  if (value < 0) {
    fail_input(
        "{} holds the value {}, so it is scaled data and not counts. This analysis needs raw "
        "counts: {}",
        place, value, cure);
  }
  fail_input(
      "{} holds the value {}, so it is normalised data and not counts. This analysis needs raw "
      "counts: {}. For counts corrected for ambient RNA, pass --corrected-counts",
      place, value, cure);
}

void require_allowed(std::span<const float> values, Values rule, std::string_view place) {
  if (const std::optional<float> value = find_forbidden(values, rule)) {
    fail_for_value(place, *value);
  }
}

}  // namespace cellwarp::io
