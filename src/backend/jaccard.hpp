#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"
#include "backend/sparse.hpp"
#include "core/arithmetic.hpp"

namespace cellwarp {

/// Columns to a band of a binary matrix, and cells to a block. The part of a panel that one band
/// reads stays in a core's cache, and a column within a band fits 16 bits.
inline constexpr Index band_width = 4096;

/// A sparse matrix of ones, stored band after band, and row after row within a band.
struct DeviceBinary {
  Index rows = 0;
  Index cols = 0;
  /// bands x rows + 1 positions in `indices`.
  DeviceSpan<const std::uint32_t> offsets;
  /// Columns, counted from the start of their band.
  DeviceSpan<const std::uint16_t> indices;

  CELLWARP_HOST_DEVICE Index bands() const { return ceil_div(cols, band_width); }
  CELLWARP_HOST_DEVICE DeviceSpan<const std::uint16_t> entries(Index band, Index row) const {
    const std::uint32_t* bounds = offsets.data() + band * rows + row;
    return indices.subspan(bounds[0], bounds[1] - bounds[0]);
  }
};

/// Sets, such as the open peaks of each cell. Every block but the last has `band_width` rows.
struct DeviceSets {
  std::span<const DeviceBinary> blocks;
  /// The size of each set, over all blocks.
  DeviceSpan<const float> sizes;
};

/// A symmetric matrix, stored as the square tiles on and above its diagonal. Tiles are row-major
/// and follow one another column by column. What lies beyond the matrix's edge is undefined.
struct SymmetricTiles {
  static constexpr Index side = 64;
  static constexpr Index area = side * side;

  /// The floats that a matrix of this many rows takes.
  CELLWARP_HOST_DEVICE static constexpr Index size(Index rows) {
    return tile_offset(0, ceil_div(rows, side));
  }
  /// Needs `tile_row <= tile_col`.
  CELLWARP_HOST_DEVICE static constexpr Index tile_offset(Index tile_row, Index tile_col) {
    return (tile_col * (tile_col + 1) / 2 + tile_row) * area;
  }
  /// Whether an entry is stored itself, and not only as its mirror image.
  CELLWARP_HOST_DEVICE static constexpr bool holds(Index row, Index col) {
    return row / side <= col / side;
  }
  CELLWARP_HOST_DEVICE static constexpr Index offset(Index row, Index col) {
    return tile_offset(row / side, col / side) + row % side * side + col % side;
  }
};

/// The Jaccard similarity of two sets with `shared` members in common; 0 if both are empty.
CELLWARP_HOST_DEVICE float jaccard_similarity(float shared, float size, float other_size) {
  const float either = size + other_size - shared;
  return shared / (either > 1 ? either : 1);
}

enum class SetSimilarity { jaccard, cosine };

CELLWARP_HOST_DEVICE float set_similarity(SetSimilarity kind, float shared, float size,
                                          float other_size) {
  if (kind == SetSimilarity::jaccard) {
    return jaccard_similarity(shared, size, other_size);
  }
  const float product = size * other_size;
  return shared / std::sqrt(product > 1 ? product : 1);
}

/// Puts a set into a list that is sorted by falling similarity, dropping the last.
CELLWARP_HOST_DEVICE void insert_neighbor(std::int32_t set, float similarity, Index k,
                                          std::int32_t* neighbors, float* similarities) {
  Index place = k - 1;
  for (; place > 0 && similarities[place - 1] < similarity; --place) {
    neighbors[place] = neighbors[place - 1];
    similarities[place] = similarities[place - 1];
  }
  neighbors[place] = set;
  similarities[place] = similarity;
}

/// The width of the panels that `multiply` takes is a multiple of this.
inline constexpr Index panel_granule = 16;

/// Similarities between sets, and products with the matrices that they involve. Intersections
/// are counted exactly, for sets of fewer than 2^23 members.
class JaccardPrimitives : public Primitives {
 public:
  /// The similarity of every pair as `SymmetricTiles`, with `diagonal` on the diagonal.
  virtual void all_pairs(const DeviceSets& sets, SetSimilarity kind, float diagonal,
                         DeviceSpan<float> tiles) = 0;

  /// Each set's k others of greatest Jaccard similarity, most similar first, ties going to the
  /// lower number. Where fewer than k share a member with it, the rest have number -1 and
  /// similarity 0.
  virtual void nearest(const DeviceSets& sets, DeviceMatrix<std::int32_t> neighbors,
                       DeviceMatrix<float> similarities) = 0;

  /// out = update(a * x), for `SymmetricTiles` a.
  virtual void multiply(DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                        DeviceMatrix<float> out, const PanelUpdate& update) = 0;

  /// out += a * x. Sums within a band are float32.
  virtual void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                           DeviceMatrix<float> out) = 0;
  virtual void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                           DeviceMatrix<double> out) = 0;
};

}  // namespace cellwarp
