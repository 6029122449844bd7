#include "io/number_format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace cellwarp::io {
namespace {

static_assert(std::endian::native == std::endian::little, "digits are packed first byte lowest");

constexpr int precision = 7;
constexpr int max_power = 300;
constexpr std::uint64_t ascii_zeros = 0x3030303030303030;

constexpr auto powers_of_ten = [] {
  std::array<double, 2 * max_power + 1> powers{};
  long double power = 1;
  for (int k = 0; k <= max_power; ++k, power *= 10) {
    powers[max_power + k] = static_cast<double>(power);
    powers[max_power - k] = static_cast<double>(1 / power);
  }
  return powers;
}();

/// The digits of 0 to 9999, one in each byte, the first lowest.
constexpr auto four_digits = [] {
  std::array<std::uint32_t, 10000> digits{};
  for (std::uint32_t n = 0; n < digits.size(); ++n) {
    digits[n] = (n / 1000) | (n / 100 % 10) << 8 | (n / 10 % 10) << 16 | (n % 10) << 24;
  }
  return digits;
}();

double power_of_ten(int k) {
  return powers_of_ten[max_power + k];
}

std::uint64_t eight_digits(std::uint32_t n) {
  return four_digits[n / 10000] | std::uint64_t{four_digits[n % 10000]} << 32;
}

void store(char* out, std::uint64_t digits) {
  digits |= ascii_zeros;
  std::memcpy(out, &digits, sizeof digits);
}

char* write_text(char* out, std::string_view text) {
  return std::ranges::copy(text, out).out;
}

/// A positive number rounded to `precision` digits: d.dddddd times ten to the `exponent`.
struct Decimal {
  std::uint64_t digits;
  int exponent;
};

Decimal round_to_precision(double magnitude) {
  const int binary_exponent =
      static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023;
  int exponent = (binary_exponent * 78913) >> 18;  // 78913 / 2^18 is log10(2).
  exponent += static_cast<int>(magnitude >= power_of_ten(exponent + 1));

  // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is positive and far from the limits.
  auto whole = static_cast<std::uint32_t>(magnitude * power_of_ten(precision - 1 - exponent) + 0.5);
  if (whole == 10'000'000) [[unlikely]] {
    whole /= 10;
    ++exponent;
  }
  return {eight_digits(whole) >> 8, exponent};
}

/// Writes without an exponent, for -4 <= exponent < precision. Both 0.00123 and 12.3 take the same
/// instructions, since a branch between them would often be mispredicted.
char* write_plain(char* out, std::uint64_t digits, int exponent) {
  const int significant = 8 - std::countl_zero(digits) / 8;
  const int whole_digits = std::max(exponent + 1, 0);
  const int point = std::max(whole_digits, 1);
  const int fraction_start = point + 1 + (whole_digits - exponent - 1);
  const int fraction_digits = significant - whole_digits;

  store(out, digits & -static_cast<std::uint64_t>(exponent >= 0));
  store(out + fraction_start, digits >> (8 * whole_digits));
  out[point] = '.';
  return out + (fraction_digits > 0 ? fraction_start + fraction_digits : point);
}

char* write_exponent(char* out, int exponent) {
  out[0] = 'e';
  out[1] = exponent < 0 ? '-' : '+';
  const int length = std::abs(exponent) < 100 ? 2 : 3;
  store(out + 2, four_digits[std::abs(exponent)] >> (8 * (4 - length)));
  return out + 2 + length;
}

char* write_extreme(char* out, double value) {
  if (value == 0) {
    return write_text(out, "0");
  }
  if (!std::isfinite(value)) {
    return format_exact(out, value);
  }
  return std::to_chars(out, out + max_number_bytes, value, std::chars_format::general, precision)
      .ptr;
}

}  // namespace

char* format_number(char* out, double value) {
  const double magnitude = std::abs(value);
  if (!(magnitude > 1e-290 && magnitude < 1e290)) [[unlikely]] {
    return write_extreme(out, value);
  }
  *out = '-';
  out += static_cast<int>(value < 0);

  const auto [digits, exponent] = round_to_precision(magnitude);
  if (exponent >= -4 && exponent < precision) {
    return write_plain(out, digits, exponent);
  }
  if (exponent > 0 && magnitude < 1e15 && std::trunc(magnitude) == magnitude) {
    return format_integer(out, static_cast<Index>(magnitude));
  }
  return write_exponent(write_plain(out, digits, 0), exponent);
}

char* format_exact(char* out, double value) {
  if (std::isnan(value)) {
    return write_text(out, "NA");
  }
  if (std::isinf(value)) {
    return write_text(out, value < 0 ? "-Inf" : "Inf");
  }
  return std::to_chars(out, out + max_number_bytes, value).ptr;
}

char* format_integer(char* out, Index value) {
  constexpr Index limit = 100'000'000;
  constexpr std::size_t longest = 20;
  if (value <= -limit || value >= limit) {
    return std::to_chars(out, out + longest, value).ptr;
  }
  *out = '-';
  out += static_cast<int>(value < 0);

  const std::uint64_t digits = eight_digits(static_cast<std::uint32_t>(std::abs(value)));
  constexpr std::uint64_t keeps_last_digit = std::uint64_t{1} << 56;
  const int leading_zeros = std::countr_zero(digits | keeps_last_digit) / 8;
  store(out, digits >> (8 * leading_zeros));
  return out + 8 - leading_zeros;
}

}  // namespace cellwarp::io
