#pragma once

#include <algorithm>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"
#include "core/arithmetic.hpp"

namespace cellwarp {

/// The columns of a tile are padded to a multiple of this.
constexpr Index tile_alignment = 32;

/// A tall matrix stored as consecutive row-major tiles of `width` columns, so that work on one tile
/// stays in cache. Whoever fills a tile also fills its padding, with finite numbers.
template <class T>
class DeviceTiles {
 public:
  DeviceTiles() = default;
  explicit DeviceTiles(T* data, Index rows, Index cols, Index width)
      : data_(data), rows_(rows), cols_(cols), width_(width) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index width() const { return width_; }
  Index count() const { return ceil_div(cols_, width_); }

  /// The columns of a tile without its padding.
  Index cols_in(Index tile) const { return std::min(width_, cols_ - tile * width_); }

  /// A tile with its padding.
  DeviceMatrix<T> tile(Index index) const {
    return DeviceMatrix<T>(data_ + index * width_ * rows_, rows_,
                           round_up(cols_in(index), tile_alignment), width_);
  }

  /// `first` is a multiple of the width.
  DeviceTiles col_range(Index first, Index count) const {
    return DeviceTiles(data_ + first * rows_, rows_, count, width_);
  }

  operator DeviceTiles<const T>() const {
    return DeviceTiles<const T>(data_, rows_, cols_, width_);
  }

 private:
  T* data_ = nullptr;
  Index rows_ = 0;
  Index cols_ = 0;
  Index width_ = tile_alignment;
};

enum class ProductPart {
  whole,
  /// Tiles of the result above its diagonal are left as they are.
  lower_tiles,
};

/// Sums down the columns of tiled matrices, in float32 over fixed blocks of rows and in float64
/// across them. No result depends on which other columns are in the call.
class TilePrimitives : public Primitives {
 public:
  /// The width that all tiles on this back end have; a multiple of `tile_alignment`.
  virtual Index tile_width() const = 0;

  /// The weighted sum of each column in row 0 of `sums`, and of its squares in row 1. Empty
  /// `weights` are all 1.
  virtual void column_sums(DeviceTiles<const float> matrix, DeviceSpan<const float> weights,
                           DeviceMatrix<double> sums) = 0;

  /// products = left' * right.
  virtual void column_products(DeviceTiles<const float> left, DeviceTiles<const float> right,
                               ProductPart part, DeviceMatrix<double> products) = 0;
};

}  // namespace cellwarp
