#include "backend/cpu/neighbors/coded_block.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace cellwarp::cpu {
namespace {

/// Beyond this, 8-bit codes pass so many false candidates that 16-bit codes are faster.
constexpr Index max_narrow_dimensions = 128;
/// Covers float64 rounding in the bounds, for up to millions of dimensions.
constexpr double rounding_allowance = 1 + 1e-9;
/// Above the distances whose squares lose bits to underflow.
constexpr double least_error = 1e-150;

/// The smallest step at which every code keeps to the format, however it is rounded.
template <class Lane>
double choose_step(DeviceMatrix<const double> points, const CodedBlock& block) {
  const double* centre = block.centre.data();
  double max_coordinate = least_error;
  double max_square = 0;
  for (const std::int32_t member : block.members) {
    const double* point = points.row(member);
    double square = 0;
#pragma omp simd reduction(+ : square) reduction(max : max_coordinate)
    for (Index j = 0; j < points.cols(); ++j) {
      const double offset = std::abs(point[j] - centre[j]);
      square += offset * offset;
      max_coordinate = offset > max_coordinate ? offset : max_coordinate;
    }
    max_square = std::max(max_square, square);
  }
  const double rounding_norm = std::sqrt(static_cast<double>(points.cols())) / 2;
  return std::max(max_coordinate / CodeFormat<Lane>::max_code,
                  std::sqrt(max_square) / (CodeFormat<Lane>::max_norm - rounding_norm));
}

/// Returns the squared rounding error, in steps.
double round_point(const double* point, const CodedBlock& block, std::int32_t* code) {
  const double* centre = block.centre.data();
  const Index dimensions = std::ssize(block.centre);
  const double per_step = 1 / block.step;
  double square = 0;
#pragma omp simd reduction(+ : square)
  for (Index j = 0; j < dimensions; ++j) {
    const double exact = (point[j] - centre[j]) * per_step;
    const double rounded = std::rint(exact);
    code[j] = static_cast<std::int32_t>(rounded);
    square += (exact - rounded) * (exact - rounded);
  }
  return square;
}

template <class Lane>
std::uint32_t pack_pair(std::int32_t low, std::int32_t high) {
  constexpr int bits = 4 * sizeof(Lane);
  constexpr std::uint32_t mask = (1U << bits) - 1;
  return (low & mask) | (high & mask) << bits;
}

template <class Lane>
void store_code(const std::vector<std::int32_t>& code, Index point, CodedBlock& block) {
  constexpr std::int32_t shift = CodeFormat<Lane>::max_code;
  constexpr std::uint32_t fill_word = sizeof(Lane) == 2 ? 0x10001 : 1;
  const Index pairs = block.pairs;
  std::byte* column = block.panels.data() + block.lane_offset(point) * sizeof(Lane);
  std::uint32_t* row = &block.rows[point * pairs];
  const auto store_lane = [column](Index panel_row, std::uint32_t bits) {
    const auto lane = static_cast<Lane>(bits);
    std::memcpy(column + panel_row * panel_width * sizeof(Lane), &lane, sizeof(Lane));
  };

  std::uint32_t sum = 0;
  std::int32_t norm = 0;
  for (Index pair = 0; pair < pairs; ++pair) {
    const std::int32_t low = code[2 * pair];
    const std::int32_t high = code[2 * pair + 1];
    row[pair] = pack_pair<Lane>(low + shift, high + shift) * fill_word;
    store_lane(1 + pair, pack_pair<Lane>(low, high));
    sum += low + high;
    norm += low * low + high * high;
  }
  store_lane(0, -sum * shift);
  block.norms[point] = static_cast<float>(norm);
}

template <class Lane>
void encode(DeviceMatrix<const double> points, CodedBlock& block) {
  const Index padded_size = round_up(block.size(), panel_width);
  block.step = choose_step<Lane>(points, block);
  block.norms.resize(padded_size);
  block.rows.resize(padded_size * block.pairs);
  block.panels.resize(padded_size * (block.pairs + 1) * sizeof(Lane));

  std::vector<std::int32_t> code(2 * block.pairs, 0);
  double max_error_square = 0;
  for (Index point = 0; point < padded_size; ++point) {
    if (point < block.size()) {
      const double square = round_point(points.row(block.members[point]), block, code.data());
      max_error_square = std::max(max_error_square, square);
    }
    store_code<Lane>(code, point, block);
  }
  // Half a step covers the norms' rounding to float32.
  block.radius = block.step * (std::sqrt(std::ranges::max(block.norms)) + 0.5);
  block.error = block.step * std::sqrt(max_error_square) * rounding_allowance +
                block.radius * (rounding_allowance - 1) + least_error;
}

}  // namespace

CodedBlock encode_block(DeviceMatrix<const double> points, PointSet members) {
  CodedBlock block;
  block.centre = centroid(points, members);
  block.members = std::move(members);
  block.wide = points.cols() > max_narrow_dimensions;
  block.pairs = ceil_div(points.cols(), 2);
  if (block.wide) {
    encode<std::int32_t>(points, block);
  } else {
    encode<std::int16_t>(points, block);
  }
  return block;
}

}  // namespace cellwarp::cpu
