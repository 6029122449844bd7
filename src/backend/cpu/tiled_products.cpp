#include <hwy/cache_control.h>

#include <algorithm>
#include <type_traits>

#include "backend/cpu/jaccard_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/tiled_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, panel_granule>;
using Floats = hn::Vec<Tag>;
constexpr Index lanes = hn::MaxLanes(Tag());
constexpr int granule_vectors = panel_granule / lanes;
static_assert(panel_granule % lanes == 0);

constexpr Index side = SymmetricTiles::side;
constexpr Index floats_per_line = 16;
/// The columns that one pass over a matrix serves.
constexpr Index pass_width = 64;
/// Eight independent sums keep two multiply-add units busy.
constexpr int sums_in_flight = 8;

/// sums += tile * x, or the tile's transpose times x, for 16 columns. While it works,
/// it prefetches the tile at `upcoming`.
template <bool transposed>
HWY_INLINE void add_tile_product(const float* tile, const float* upcoming, Index rows,
                                 DeviceMatrix<const float> x, float* sums) {
  constexpr int vectors = granule_vectors;
  constexpr int block_rows = std::max(1, sums_in_flight / vectors);
  static_assert(side % block_rows == 0);
  const Tag tag;
  const Index depth = x.rows();
  for (Index first = 0; first < rows; first += block_rows) {
    for (Index i = first * side; i < (first + block_rows) * side; i += floats_per_line) {
      hwy::Prefetch(upcoming + i);
    }
    Floats block[block_rows][vectors];
    for (auto& row : block) {
      std::fill_n(row, vectors, hn::Zero(tag));
    }
#pragma GCC unroll 2
    for (Index k = 0; k < depth; ++k) {
      for (int row = 0; row < block_rows; ++row) {
        const auto weight = hn::Set(
            tag, transposed ? tile[k * side + first + row] : tile[(first + row) * side + k]);
        for (int v = 0; v < vectors; ++v) {
          block[row][v] = hn::MulAdd(weight, hn::LoadU(tag, x.row(k) + v * lanes), block[row][v]);
        }
      }
    }
    for (int row = 0; row < block_rows; ++row) {
      for (int v = 0; v < vectors; ++v) {
        float* target = sums + (first + row) * pass_width + v * lanes;
        hn::Store(hn::Add(hn::Load(tag, target), block[row][v]), tag, target);
      }
    }
  }
}

/// out += a * x for one band, rows `begin` to `end`, and `granules` x 16 columns.
template <int granules, class Sum>
HWY_INLINE void add_band_product(const DeviceBinary& a, Index band, Index begin, Index end,
                                 DeviceMatrix<const float> x, DeviceMatrix<Sum> out) {
  constexpr int vectors = granules * granule_vectors;
  const Tag tag;
  const float* band_rows = x.row(band * band_width);
  for (Index row = begin; row < end; ++row) {
    const auto entries = a.entries(band, row);
    if (entries.empty()) {
      continue;
    }
    // Odd and even entries have their own sums, so that one addition need not wait for the last.
    Floats even[vectors];
    Floats odd[vectors];
    std::fill_n(even, vectors, hn::Zero(tag));
    std::fill_n(odd, vectors, hn::Zero(tag));
    const auto add = [&](Floats* sums, Index entry) HWY_ATTR {
      const float* source = band_rows + entries[entry] * x.stride();
      for (int v = 0; v < vectors; ++v) {
        sums[v] = hn::Add(sums[v], hn::LoadU(tag, source + v * lanes));
      }
    };
    for (Index entry = 0; entry + 1 < entries.size(); entry += 2) {
      add(even, entry);
      add(odd, entry + 1);
    }
    if (entries.size() % 2 == 1) {
      add(even, entries.size() - 1);
    }

    alignas(64) float total[granules * panel_granule];
    for (int v = 0; v < vectors; ++v) {
      hn::Store(hn::Add(even[v], odd[v]), tag, total + v * lanes);
    }
    Sum* target = out.row(row);
#pragma omp simd
    for (Index col = 0; col < granules * panel_granule; ++col) {
      target[col] += total[col];
    }
  }
}

template <class Sum>
void add_binary_rows(const DeviceBinary& a, DeviceMatrix<const float> x, DeviceMatrix<Sum> out,
                     Index begin, Index end) {
  constexpr Index wide = 2 * panel_granule;
  for (Index band = 0; band < a.bands(); ++band) {
    Index col = 0;
    for (; col + wide <= out.cols(); col += wide) {
      add_band_product<2>(a, band, begin, end, x.col_range(col, wide), out.col_range(col, wide));
    }
    if (col < out.cols()) {
      add_band_product<1>(a, band, begin, end, x.col_range(col, panel_granule),
                          out.col_range(col, panel_granule));
    }
  }
}

/// One row of tiles of the result, for at most `pass_width` columns from `first_col`.
void multiply_pass(DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                   DeviceMatrix<float> out, const PanelUpdate& update, Index tile_row,
                   Index first_col) {
  const Index tiles_across = ceil_div(x.rows(), side);
  const Index rows = std::min(side, x.rows() - tile_row * side);
  const Index width = std::min(pass_width, x.cols() - first_col);
  const auto tile_at = [&](Index tile_col) {
    return &tiles[SymmetricTiles::tile_offset(std::min(tile_row, tile_col),
                                              std::max(tile_row, tile_col))];
  };

  alignas(64) float sums[side * pass_width] = {};
  for (Index tile_col = 0; tile_col < tiles_across; ++tile_col) {
    const float* tile = tile_at(tile_col);
    const float* upcoming = tile_at(std::min(tile_col + 1, tiles_across - 1));
    const auto operand = x.row_range(tile_col * side, std::min(side, x.rows() - tile_col * side));
    for (Index col = 0; col < width; col += panel_granule) {
      const auto granule = operand.col_range(first_col + col, panel_granule);
      if (tile_col < tile_row) {
        add_tile_product<true>(tile, upcoming, rows, granule, sums + col);
      } else {
        add_tile_product<false>(tile, upcoming, rows, granule, sums + col);
      }
    }
  }

  for (Index row = 0; row < rows; ++row) {
    RowUpdate(update, x, out, tile_row * side + row)
        .store(first_col, width, sums + row * pass_width);
  }
}

}  // namespace

void multiply_tile_row(DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                       DeviceMatrix<float> out, const PanelUpdate& update, Index tile_row) {
  for (Index first_col = 0; first_col < x.cols(); first_col += pass_width) {
    multiply_pass(tiles, x, out, update, tile_row, first_col);
  }
}

void add_binary_rows_float(const DeviceBinary& a, DeviceMatrix<const float> x,
                           DeviceMatrix<float> out, Index begin, Index end) {
  add_binary_rows(a, x, out, begin, end);
}

void add_binary_rows_double(const DeviceBinary& a, DeviceMatrix<const float> x,
                            DeviceMatrix<double> out, Index begin, Index end) {
  add_binary_rows(a, x, out, begin, end);
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(multiply_tile_row);
HWY_EXPORT(add_binary_rows_float);
HWY_EXPORT(add_binary_rows_double);

namespace {

/// Every task brings each band of the panel into its cache, so tasks are few and large.
Index binary_rows_per_task(Workers workers, Index rows) {
  return std::clamp<Index>(ceil_div(rows, workers.count), 64, 2 * band_width);
}

}  // namespace

void multiply_symmetric(Workers workers, DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                        DeviceMatrix<float> out, const PanelUpdate& update) {
  parallel_for(workers, ceil_div(x.rows(), SymmetricTiles::side), [&](Index tile_row, int) {
    HWY_DYNAMIC_DISPATCH(multiply_tile_row)(tiles, x, out, update, tile_row);
  });
}

void add_binary_product(Workers workers, const DeviceBinary& a, DeviceMatrix<const float> x,
                        DeviceMatrix<float> out) {
  const Index grain = binary_rows_per_task(workers, a.rows);
  parallel_ranges(workers, a.rows, grain, [&](Index begin, Index end, int) {
    HWY_DYNAMIC_DISPATCH(add_binary_rows_float)(a, x, out, begin, end);
  });
}

void add_binary_product(Workers workers, const DeviceBinary& a, DeviceMatrix<const float> x,
                        DeviceMatrix<double> out) {
  const Index grain = binary_rows_per_task(workers, a.rows);
  parallel_ranges(workers, a.rows, grain, [&](Index begin, Index end, int) {
    HWY_DYNAMIC_DISPATCH(add_binary_rows_double)(a, x, out, begin, end);
  });
}

}  // namespace cellwarp::cpu
#endif
