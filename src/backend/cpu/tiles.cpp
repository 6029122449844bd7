#include "backend/tiles.hpp"

#include <algorithm>

#include "backend/cpu/cpu_backend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/tile_row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

/// Rows summed in float32. Two tiles' worth of them fill a 32 KiB cache.
constexpr Index block_rows = 128;

/// The part of a 32 x 32 product that is held in registers: 8 vectors of 16, or 16 of 32.
using Strip = FloatRow<2 * TileRow::lanes>;
constexpr Index strip_columns = Strip::vectors * Strip::lanes;
constexpr Index strips_held = TileRow::lanes == 16 ? 8 : 4;
static_assert(tile_columns % strip_columns == 0 && tile_columns % strips_held == 0);

HWY_INLINE void multiply_strips(const float* left, const float* right, Index rows,
                                double* products) {
  Strip sums[strips_held];
#pragma GCC unroll 8
  for (Index i = 0; i < strips_held; ++i) {
    sums[i] = Strip::zero();
  }
#pragma GCC unroll 4
  for (Index row = 0; row < rows; ++row) {
    const Strip values = Strip::load(right + row * tile_columns);
#pragma GCC unroll 8
    for (Index i = 0; i < strips_held; ++i) {
      sums[i].add_product(left[row * tile_columns + i], values);
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < strips_held; ++i) {
    sums[i].add_to(products + i * tile_columns);
  }
}

void multiply_block(const float* left, const float* right, Index rows, Index left_columns,
                    double* products) {
  for (Index i = 0; i < left_columns; i += strips_held) {
    for (Index j = 0; j < tile_columns; j += strip_columns) {
      multiply_strips(left + i, right + j, rows, products + i * tile_columns + j);
    }
  }
}

}  // namespace

/// Adds to two rows of `tile_columns` sums. `weights` may be null.
void add_column_sums(const float* tile, const float* weights, Index begin, Index end,
                     double* sums) {
  for (Index first = begin; first < end; first += block_rows) {
    TileRow values = TileRow::zero();
    TileRow squares = TileRow::zero();
    for (Index row = first; row < std::min(first + block_rows, end); ++row) {
      const float weight = weights == nullptr ? 1 : weights[row];
      const TileRow value = TileRow::load(tile + row * tile_columns);
      values.add_product(weight, value);
      squares.add_product(weight, value * value);
    }
    values.add_to(sums);
    squares.add_to(sums + tile_columns);
  }
}

/// Adds left' * right over some rows to `products`, which has `tile_columns` columns. The tiles are
/// already laid out as a matrix product wants its operands, so unlike BLAS this copies nothing.
void add_column_products(const DeviceTiles<const float>& left, const float* right, Index begin,
                         Index end, double* products) {
  for (Index first = begin; first < end; first += block_rows) {
    for (Index tile = 0; tile < left.count(); ++tile) {
      multiply_block(left.tile(tile).row(first), right + first * tile_columns,
                     std::min(block_rows, end - first), left.cols_in(tile),
                     products + tile * tile_columns * tile_columns);
    }
  }
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(add_column_sums);
HWY_EXPORT(add_column_products);

namespace {

/// A split of the rows among tasks that depends on their number alone.
struct Slices {
  static constexpr Index min_rows = 2048;
  static constexpr Index max_count = 16;

  explicit Slices(Index total_rows)
      : total(total_rows),
        rows(std::max(min_rows, ceil_div(total, max_count))),
        count(ceil_div(total, rows)) {}

  Index begin(Index slice) const { return slice * rows; }
  Index end(Index slice) const { return std::min(total, (slice + 1) * rows); }

  Index total;
  Index rows;
  Index count;
};

/// Adds up `slices` consecutive rows of `parts`, each a matrix with `tile_columns` columns.
void add_slices(const Matrix<double>& parts, Index first, Index slices, DeviceMatrix<double> sums) {
  for (Index row = 0; row < sums.rows(); ++row) {
    std::fill_n(sums.row(row), sums.cols(), 0.0);
    for (Index slice = 0; slice < slices; ++slice) {
      for (Index col = 0; col < sums.cols(); ++col) {
        sums(row, col) += parts(first + slice, row * tile_columns + col);
      }
    }
  }
}

class CpuTiles final : public TilePrimitives {
 public:
  explicit CpuTiles(Workers workers) : workers_(workers) {}

  Index tile_width() const override { return tile_columns; }

  void column_sums(DeviceTiles<const float> matrix, DeviceSpan<const float> weights,
                   DeviceMatrix<double> sums) override {
    const Slices slices(matrix.rows());
    Matrix<double> parts(matrix.count() * slices.count, 2 * tile_columns, 0);
    parallel_for(workers_, parts.rows(), [&](Index task, int) {
      const Index slice = task % slices.count;
      HWY_DYNAMIC_DISPATCH(add_column_sums)
      (matrix.tile(task / slices.count).data(), weights.empty() ? nullptr : weights.data(),
       slices.begin(slice), slices.end(slice), &parts(task, 0));
    });
    for (Index tile = 0; tile < matrix.count(); ++tile) {
      add_slices(parts, tile * slices.count, slices.count,
                 sums.col_range(tile * tile_columns, matrix.cols_in(tile)));
    }
  }

  void column_products(DeviceTiles<const float> left, DeviceTiles<const float> right,
                       ProductPart part, DeviceMatrix<double> products) override {
    const auto first_row = [&](Index right_tile) {
      return part == ProductPart::whole ? 0 : std::min(right_tile * tile_columns, left.cols());
    };
    const Slices slices(left.rows());
    Matrix<double> parts(right.count() * slices.count, left.count() * tile_columns * tile_columns);

    // Tasks on one slice follow each other, so that they find its rows of `left` in cache.
    parallel_for(workers_, parts.rows(), [&](Index task, int) {
      const Index slice = task / right.count();
      const Index tile = task % right.count();
      const std::span<double> sums = parts.row(tile * slices.count + slice);
      std::ranges::fill(sums, 0.0);
      HWY_DYNAMIC_DISPATCH(add_column_products)
      (left.col_range(first_row(tile), left.cols() - first_row(tile)), right.tile(tile).data(),
       slices.begin(slice), slices.end(slice), sums.data());
    });
    parallel_for(workers_, right.count(), [&](Index tile, int) {
      add_slices(parts, tile * slices.count, slices.count,
                 products.row_range(first_row(tile), left.cols() - first_row(tile))
                     .col_range(tile * tile_columns, right.cols_in(tile)));
    });
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_tiles(CpuBackend& backend) {
  backend.provide<TilePrimitives>(std::make_unique<CpuTiles>(backend.workers()));
}

}  // namespace cellwarp::cpu
#endif
