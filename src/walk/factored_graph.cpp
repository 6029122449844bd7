#include <algorithm>
#include <cmath>

#include "backend/dense.hpp"
#include "walk/cell_graph.hpp"
#include "walk/jaccard_factors.hpp"

namespace cellwarp::walking {
namespace {

/// The counts of shared peaks, B B' for the binary cells x peaks matrix B, as an operator. It keeps
/// on the device as many blocks of B and of B' as there is room for.
class Overlaps {
 public:
  using BlockMatrix = std::function<DeviceMatrix<const float>(Index first, Index cells)>;
  using BlockVisitor = std::function<void(Index first, DeviceMatrix<const float>)>;

  Overlaps(const Context& context, const OpenPeaks& open_peaks, Index reserved_bytes)
      : context_(context), open_peaks_(open_peaks) {
    Backend& backend = context.backend();
    Index room = backend.available_bytes(context.memory_available()) - reserved_bytes;
    const Index block_bytes =
        ceil_div(open_peaks.bytes(), ceil_div(open_peaks.cells(), band_width));
    const bool costs_nothing = backend.shares_host_memory() && open_peaks.is_resident();
    keeps_cells_ = costs_nothing || (!backend.shares_host_memory() && open_peaks.bytes() <= room);
    room -= keeps_cells_ && !costs_nothing ? open_peaks.bytes() : 0;
    blocks_to_keep_ = room / block_bytes;
  }

  /// B B' x, with `x_of` giving each block of rows of x, and `visit` taking each of the product.
  void multiply(Index width, const BlockMatrix& x_of, const BlockVisitor& visit) {
    Backend& backend = context_.backend();
    auto& jaccard = backend.primitives<JaccardPrimitives>();
    DeviceBuffer<float> by_peak(backend, open_peaks_.peaks(), width);
    by_peak.zero();
    for_each_transposed([&](Index first, const DeviceBinary& block) {
      jaccard.add_product(block, x_of(first, block.cols), by_peak.matrix());
    });
    DeviceBuffer<float> product(backend, std::min(band_width, open_peaks_.cells()), width);
    for_each_block([&](Index first, const DeviceBinary& block) {
      product.zero();
      jaccard.add_product(block, by_peak.matrix(), product.matrix(block.rows, width));
      visit(first, product.matrix(block.rows, width));
    });
  }

 private:
  using Use = std::function<void(Index first, const DeviceBinary&)>;

  bool visit_if_all_kept(const std::vector<graph::DeviceBinaryInput>& kept, const Use& use) const {
    if (std::ssize(kept) * band_width < open_peaks_.cells()) {
      return false;
    }
    for (Index block = 0; block < std::ssize(kept); ++block) {
      use(block * band_width, kept[block].view());
    }
    return true;
  }

  void for_each_block(const Use& use) {
    if (visit_if_all_kept(by_cell_, use)) {
      return;
    }
    open_peaks_.for_each_block([&](Index first, const graph::BinaryMatrix& block) {
      graph::DeviceBinaryInput input(context_.backend(), block);
      use(first, input.view());
      if (keeps_cells_) {
        by_cell_.push_back(std::move(input));
      }
    });
  }

  void for_each_transposed(const Use& use) {
    if (visit_if_all_kept(by_peak_, use)) {
      return;
    }
    open_peaks_.for_each_block([&](Index first, const graph::BinaryMatrix& block) {
      if (first / band_width < std::ssize(by_peak_)) {
        use(first, by_peak_[first / band_width].view());
        return;
      }
      graph::DeviceBinaryInput input(context_.backend(), graph::transpose(context_, block));
      use(first, input.view());
      if (std::ssize(by_peak_) < blocks_to_keep_) {
        by_peak_.push_back(std::move(input));
      }
    });
  }

  const Context& context_;
  const OpenPeaks& open_peaks_;
  bool keeps_cells_ = false;
  Index blocks_to_keep_ = 0;
  std::vector<graph::DeviceBinaryInput> by_cell_;
  std::vector<graph::DeviceBinaryInput> by_peak_;
};

/// Column 0 of the probing panel counts each cell's overlaps; the others each follow one cell.
Index probed_cell(Index column, Index cells) {
  return (column - 1) * cells / (panel_granule - 1);
}

Matrix<float> probe_overlaps(Backend& backend, Overlaps& overlaps, Index cells) {
  Matrix<float> panel(cells, panel_granule, 0);
  for (Index cell = 0; cell < cells; ++cell) {
    panel(cell, 0) = 1;
  }
  for (Index column = 1; column < panel_granule; ++column) {
    panel(probed_cell(column, cells), column) = 1;
  }
  const DeviceInput<float> input(backend, panel.view());
  Matrix<float> shared(cells, panel_granule);
  const DeviceOutput<float> output(backend, shared.view());
  overlaps.multiply(
      panel_granule,
      [&](Index first, Index count) { return input.matrix().row_range(first, count); },
      [&](Index first, DeviceMatrix<const float> block) {
        copy(backend, block, output.matrix().row_range(first, block.rows()));
      });
  output.fetch();
  return shared;
}

double sampled_error(const JaccardFactors& factors, std::span<const std::int32_t> depths,
                     const Matrix<float>& shared) {
  double error = 0;
  double total = 0;
  for (Index cell = 0; cell < shared.rows(); ++cell) {
    for (Index column = 1; column < panel_granule; ++column) {
      const Index other = probed_cell(column, shared.rows());
      if (other != cell) {
        const float overlap = shared(cell, column);
        const double exact = jaccard_similarity(overlap, depths[cell], depths[other]);
        error += std::abs(factors.slope.at(cell, other) * overlap + factors.offset.at(cell, other) -
                          exact);
        total += exact;
      }
    }
  }
  return total > 0 ? error / total : 0;
}

std::vector<DeviceBuffer<float>> columns_to_device(Backend& backend, const Matrix<float>& matrix) {
  std::vector<DeviceBuffer<float>> columns;
  std::vector<float> column(matrix.rows());
  for (Index col = 0; col < matrix.cols(); ++col) {
    for (Index row = 0; row < matrix.rows(); ++row) {
      column[row] = matrix(row, col);
    }
    columns.push_back(to_device(backend, column));
  }
  return columns;
}

class FactoredGraph final : public CellGraph {
 public:
  // Solving further than this would only refine the approximation's own error.
  FactoredGraph(const Context& context, const OpenPeaks& open_peaks, float diagonal,
                Index reserved_bytes)
      : CellGraph(open_peaks.cells(),
                  {.diagonal = diagonal, .is_semidefinite = diagonal >= 1, .tolerance = 1e-3}),
        backend_(context.backend()),
        overlaps_(context, open_peaks, reserved_bytes) {
    const std::vector<std::int32_t>& depths = open_peaks.depths();
    const Matrix<float> shared = probe_overlaps(backend_, overlaps_, cells());
    std::vector<double> mean_overlaps(cells());
    for (Index cell = 0; cell < cells(); ++cell) {
      mean_overlaps[cell] =
          (double{shared(cell, 0)} - depths[cell]) / static_cast<double>(cells() - 1);
    }
    const JaccardFactors factors = factor_jaccard(context, depths, mean_overlaps);
    traits_.error = sampled_error(factors, depths, shared);

    std::vector<float> corrections(cells());
    for (Index cell = 0; cell < cells(); ++cell) {
      const double modelled =
          factors.slope.at(cell, cell) * depths[cell] + factors.offset.at(cell, cell);
      corrections[cell] = static_cast<float>(diagonal - modelled);
    }
    diagonal_corrections_ = to_device(backend_, corrections);
    slope_left_ = columns_to_device(backend_, factors.slope.left);
    slope_right_ = columns_to_device(backend_, factors.slope.right);
    offset_left_ = to_device(backend_, factors.offset.left);
    offset_right_ = to_device(backend_, factors.offset.right);
    find_degrees_by_product(backend_);
  }

  void multiply(DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) const override {
    auto& sparse = backend_.primitives<SparsePrimitives>();
    auto& dense = backend_.primitives<DensePrimitives>();
    const DeviceBuffer<float> sum(backend_, cells(), x.cols());
    sparse.apply(x, {}, sum.matrix(), {.row_scale = diagonal_corrections_.span()});
    const DeviceBuffer<float> moments(backend_, offset_right_.cols(), x.cols());
    dense.multiply(offset_right_.matrix(), x, moments.matrix(), {.transpose_a = true});
    dense.multiply(offset_left_.matrix(), moments.matrix(), sum.matrix(), {.keep = 1});
    add_slope_terms(x, sum.matrix());
    sparse.apply(sum.matrix(), x, out, update);
  }

 private:
  /// The terms lie side by side in one panel, so that they share the passes over the peaks.
  void add_slope_terms(DeviceMatrix<const float> x, DeviceMatrix<float> sum) const {
    auto& sparse = backend_.primitives<SparsePrimitives>();
    const Index width = x.cols();
    const Index terms = std::ssize(slope_left_);
    const DeviceBuffer<float> scaled(backend_, std::min(band_width, cells()), terms * width);
    const auto scale_block = [&](Index first, Index count) -> DeviceMatrix<const float> {
      const DeviceMatrix<float> block = scaled.matrix().row_range(0, count);
      for (Index term = 0; term < terms; ++term) {
        sparse.apply(x.row_range(first, count), {}, block.col_range(term * width, width),
                     {.row_scale = slope_right_[term].span().subspan(first, count)});
      }
      return block;
    };
    overlaps_.multiply(
        terms * width, scale_block, [&](Index first, DeviceMatrix<const float> block) {
          for (Index term = 0; term < terms; ++term) {
            sparse.apply(
                block.col_range(term * width, width), {}, sum.row_range(first, block.rows()),
                {.row_scale = slope_left_[term].span().subspan(first, block.rows()), .keep = 1});
          }
        });
  }

  Backend& backend_;
  /// It fills its cache during the first product.
  mutable Overlaps overlaps_;
  DeviceBuffer<float> diagonal_corrections_;
  std::vector<DeviceBuffer<float>> slope_left_;
  std::vector<DeviceBuffer<float>> slope_right_;
  DeviceBuffer<float> offset_left_;
  DeviceBuffer<float> offset_right_;
};

}  // namespace

std::unique_ptr<CellGraph> make_factored_graph(const Context& context, const OpenPeaks& open_peaks,
                                               float diagonal, Index reserved_bytes) {
  return std::make_unique<FactoredGraph>(context, open_peaks, diagonal, reserved_bytes);
}

}  // namespace cellwarp::walking
