#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/neighbors/partition.hpp"

namespace cellwarp::cpu {

/// Limits of integer codes that are stored two to a `Lane`, and multiplied and summed in a `Lane`.
template <class Lane>
struct CodeFormat;

/// 8-bit codes. No dot product exceeds 181^2 < 2^15, and no sum of two products of a code and a
/// code plus 90 does, which is where x86's byte multiplication would saturate.
template <>
struct CodeFormat<std::int16_t> {
  static constexpr int max_code = 90;
  static constexpr int max_norm = 181;
  /// The range of the thresholds that dot products are compared with.
  static constexpr float max_penalty = 32767;
  static constexpr float min_threshold = -32768;
};

/// 16-bit codes, for so many dimensions that the rounding errors of 8 bits add up to too much.
template <>
struct CodeFormat<std::int32_t> {
  static constexpr int max_code = 16383;
  static constexpr int max_norm = 16383;
  static constexpr float max_penalty = 0x1p30F;
  static constexpr float min_threshold = -0x1.8p30F;
};

/// Points per panel: two vectors of the widest instruction set.
constexpr Index panel_width = 64;

/// A compact group of points, each rounded to `centre + step * code` with a vector of small
/// integers as its code. Distances between rounded points differ from the true ones by at most the
/// `error`s of their two blocks.
struct CodedBlock {
  PointSet members;
  std::vector<double> centre;
  double step = 0;
  /// The largest distance from the centre to a rounded point.
  double radius = 0;
  /// The largest distance from a point to its rounded form.
  double error = 0;

  /// Whether codes have 16 bits rather than 8.
  bool wide = false;
  /// Half the number of dimensions, rounded up.
  Index pairs = 0;
  /// |code|^2 of each point. Here and in `panels` the last point is repeated as padding.
  Array<float> norms;
  /// The codes as the left side of a product: [point][pair]. Each word holds a pair of codes plus
  /// `max_code`, which makes them unsigned; a pair of 8-bit codes fills it twice.
  Array<std::uint32_t> rows;
  /// The codes as the right side: lanes [panel][1 + pair][point in panel]. The first row of a
  /// panel starts the sums at the value that cancels the `max_code` added to the left side.
  Array<std::byte> panels;

  Index size() const { return std::ssize(members); }
  Index padded_size() const { return std::ssize(norms); }

  /// The lane of a point in the first row of its panel.
  template <class Lane>
  const Lane* column(Index point) const {
    return reinterpret_cast<const Lane*>(panels.data()) + lane_offset(point);
  }
  Index lane_offset(Index point) const {
    return point / panel_width * (pairs + 1) * panel_width + point % panel_width;
  }
};

CodedBlock encode_block(DeviceMatrix<const double> points, PointSet members);

}  // namespace cellwarp::cpu
