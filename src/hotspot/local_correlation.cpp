#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "cellwarp/hotspot.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "hotspot/gene_batches.hpp"
#include "hotspot/gene_tiles.hpp"

// With Y the residuals and T = S Y, everything here comes from the products Y'T.

namespace cellwarp {
namespace hotspot {
namespace {

constexpr Index rows_per_task = 32;

class PairSums {
 public:
  PairSums(const Context& context, const CellGraph& graph, const CellModel& model)
      : tiles_(context, graph, model),
        degrees_(to_device(context.backend(),
                           Array<float>(graph.degrees().begin(), graph.degrees().end()))) {}

  /// Fills the lower triangle of `products`. The later gene of a pair is always the one in Y, so
  /// that the bits do not depend on how many genes are held.
  void among(const CountSource& genes, const GeneTotals& totals, DeviceMatrix<double> products,
             Stage& stage) const {
    const Index count = products.rows();
    const TilePlan plan = tiles_.plan(count);
    const TileBuffer buffer = tiles_.allocate(std::min(plan.held_genes, count));
    for (Index first_held = 0; first_held < count; first_held += plan.held_genes) {
      const auto held = buffer.genes(0, std::min(plan.held_genes, count - first_held));
      const auto visit = [&](Index first, DeviceTiles<const float> residuals) {
        if (first < first_held + held.cols()) {
          smooth(residuals, first, held.col_range(first - first_held, residuals.cols()), totals);
        }
        tiles_.multiply_lower(residuals, first, held, first_held, products);
        stage.advance(residuals.cols() *
                      std::min(held.cols(), first + residuals.cols() - first_held));
      };
      tiles_.for_each_chunk(genes, first_held, count, plan, totals.device_fits(), visit);
    }
  }

  /// Fills `products`, which is all genes x few.
  void between(const CountSource& all, const GeneTotals& all_totals, const CountSource& few,
               const GeneTotals& few_totals, DeviceMatrix<double> products, Stage& stage) const {
    const TilePlan plan = tiles_.plan(products.cols());
    const TileBuffer buffer = tiles_.allocate(std::min(plan.held_genes, products.cols()));
    const TileBuffer passing = tiles_.allocate(plan.chunk_genes);
    for (Index first_held = 0; first_held < products.cols(); first_held += plan.held_genes) {
      const auto held = buffer.genes(0, std::min(plan.held_genes, products.cols() - first_held));
      const auto hold = [&](Index first, DeviceTiles<const float> residuals) {
        smooth(residuals, first, held.col_range(first - first_held, residuals.cols()), few_totals);
      };
      tiles_.for_each_chunk(few, first_held, first_held + held.cols(), plan,
                            few_totals.device_fits(), hold);

      const auto pass = [&](Index first, DeviceTiles<const float> residuals) {
        if (first_held == 0) {
          smooth(residuals, first, passing.genes(0, residuals.cols()), all_totals);
        }
        tiles_.primitives().column_products(
            residuals, held, ProductPart::whole,
            products.row_range(first, residuals.cols()).col_range(first_held, held.cols()));
        stage.advance(residuals.cols() * held.cols());
      };
      tiles_.for_each_chunk(all, 0, products.rows(), plan, all_totals.device_fits(), pass);
    }
  }

 private:
  void smooth(DeviceTiles<const float> residuals, Index first, DeviceTiles<float> smoothed,
              const GeneTotals& totals) const {
    const Index count = residuals.cols();
    tiles_.primitives().column_sums(residuals, degrees_.span(), totals.residual_sums(first, count));
    tiles_.smooth(residuals, smoothed, {});
    tiles_.primitives().column_sums(smoothed, {}, totals.smoothed_sums(first, count));
  }

  GeneTiles tiles_;
  DeviceBuffer<float> degrees_;
};

/// What turns a gene's products into Z and C.
struct GeneScale {
  Index gene;
  /// The standard deviation of a product if the other gene were unit noise; NaN without a fit.
  double deviation;
  double degree_squares;
};

std::vector<GeneScale> gene_scales(const GeneTotals& totals, std::span<const Index> rows,
                                   std::span<const Index> genes) {
  std::vector<GeneScale> scales;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double deviation = totals.is_fitted(rows[i]) ? std::sqrt(totals.smoothed_squares(rows[i]))
                                                       : std::numeric_limits<double>::quiet_NaN();
    scales.push_back({genes[i], deviation, totals.residual_squares(rows[i])});
  }
  return scales;
}

template <class Product>
void scale_products(const Context& context, std::span<const GeneScale> rows,
                    std::span<const GeneScale> cols, const Product& product,
                    LocalCorrelation& result) {
  parallel_ranges(context, std::ssize(rows), rows_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      for (Index j = 0; j < std::ssize(cols); ++j) {
        const GeneScale& a = rows[i];
        const GeneScale& b = cols[j];
        if (std::isnan(a.deviation + b.deviation)) {
          result.z(i, j) = result.c(i, j) = std::numeric_limits<double>::quiet_NaN();
        } else if (a.gene == b.gene || product(i, j) == 0) {
          result.z(i, j) = result.c(i, j) = 0;
        } else {
          result.z(i, j) = product(i, j) / std::max(a.deviation, b.deviation);
          result.c(i, j) = 4 * product(i, j) / (a.degree_squares + b.degree_squares);
        }
      }
    }
  });
}

/// Its pages are touched now, so that the memory planned for tiles is truly free.
Matrix<double> zeros(const Context& context, Index rows, Index cols) {
  constexpr Index values_per_task = Index{1} << 18;
  Matrix<double> matrix(rows, cols);
  parallel_ranges(context, matrix.size(), values_per_task, [&](Index begin, Index end, int) {
    std::fill(matrix.data() + begin, matrix.data() + end, 0.0);
  });
  return matrix;
}

LocalCorrelation make_result(const Context& context, Index rows, Index cols) {
  constexpr Index matrices = 3;
  require_memory(context, matrices * rows * cols * Index{sizeof(double)},
                 fmt::format("{} x {} pairs of genes", rows, cols));
  return {zeros(context, rows, cols), zeros(context, rows, cols)};
}

}  // namespace
}  // namespace hotspot

LocalCorrelation local_correlation(const Context& context, const CountSource& counts,
                                   const CellGraph& graph, const CellModel& model,
                                   std::span<const Index> genes) {
  using namespace hotspot;
  const Index count = std::ssize(genes);
  Stage stage(context, "pairs", count * (count + 1) / 2);
  check_inputs(counts, graph, model);
  LocalCorrelation result = make_result(context, count, count);
  if (genes.empty()) {
    return result;
  }

  const GeneSubset subset(context, counts, genes);
  Matrix<double> products = zeros(context, subset.size(), subset.size());
  const DeviceOutput<double> output(context.backend(), products.view());
  const GeneTotals totals(context.backend(), subset.size());
  PairSums(context, graph, model).among(subset.source(), totals, output.matrix(), stage);
  totals.fetch();
  output.fetch();

  const std::vector<Index> rows = subset.rows_of(genes);
  const std::vector<GeneScale> scales = gene_scales(totals, rows, genes);
  const auto product = [&](Index i, Index j) {
    return products(std::max(rows[i], rows[j]), std::min(rows[i], rows[j]));
  };
  scale_products(context, scales, scales, product, result);
  return result;
}

LocalCorrelation local_correlation_with_all(const Context& context, const CountSource& counts,
                                            const CellGraph& graph, const CellModel& model,
                                            std::span<const Index> genes) {
  using namespace hotspot;
  std::vector<Index> all_genes(counts.shape().features);
  std::iota(all_genes.begin(), all_genes.end(), 0);
  Stage stage(context, "pairs", std::ssize(all_genes) * std::ssize(genes));
  check_inputs(counts, graph, model);
  LocalCorrelation result = make_result(context, std::ssize(all_genes), std::ssize(genes));
  if (genes.empty()) {
    return result;
  }

  const auto all = orient(context, counts, Axis::features);
  const GeneSubset few(context, *all, genes);
  Matrix<double> products = zeros(context, std::ssize(all_genes), few.size());
  const DeviceOutput<double> output(context.backend(), products.view());
  const GeneTotals all_totals(context.backend(), products.rows());
  const GeneTotals few_totals(context.backend(), few.size());
  PairSums(context, graph, model)
      .between(*all, all_totals, few.source(), few_totals, output.matrix(), stage);
  all_totals.fetch();
  output.fetch();

  const std::vector<Index> cols = few.rows_of(genes);
  scale_products(
      context, gene_scales(all_totals, all_genes, all_genes), gene_scales(all_totals, genes, genes),
      [&](Index i, Index j) { return products(i, cols[j]); }, result);
  return result;
}

}  // namespace cellwarp
