#pragma once

// Genes that vary smoothly over a graph of cells (DeTomaso and Yosef, Cell Systems 2021). Each step
// can be called alone; gene_modules.hpp has the one between local correlation and scores.
//
// Genes are the feature numbers of `counts`, which may have either orientation. Results have equal
// bits for any thread count and memory budget. Every step throws InputError if the counts, the
// graph and the depths disagree on the number of cells, or if a value does not suit the model.

#include <limits>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/metadata.hpp"
#include "cellwarp/null_model.hpp"

namespace cellwarp {

/// The same counts as the steps below read them fastest: by gene, and in a GPU's memory if they fit
/// there. Call it once before several steps. The result must not outlive `context`. Timed as stage
/// "autocorrelation".
std::unique_ptr<CountSource> hold_genes(const Context& context,
                                        std::unique_ptr<CountSource> counts);

struct AutocorrelationOptions {
  /// Projects a polynomial in log depth out of the residuals before the calibrated test.
  bool project_depth = true;
  /// Also projected out. The categorical columns divide the cells into groups, and each group gets
  /// its own mean, depth polynomial, slopes for the numeric columns, and variance.
  std::vector<Column> covariates;
};

enum class GeneStatus {
  ok,
  /// The same value in every cell. Nothing is computed.
  constant,
  /// Under the bernoulli model, detected in every cell. There is no calibrated test.
  always_detected,
  /// Depth and covariates leave nothing to test. There is no calibrated test.
  explained,
};

std::string_view to_string(GeneStatus status);

/// One test of a gene. The FDR is Benjamini-Hochberg's, over the genes that have a p-value.
struct GeneTest {
  double pval = std::numeric_limits<double>::quiet_NaN();
  double log10_pval = pval;
  double fdr = pval;
};

/// What could not be computed is NaN, and `status` says why.
struct GeneAutocorrelation {
  GeneStatus status = GeneStatus::ok;
  /// The number of cells with a value other than 0.
  Index detected = 0;
  /// Hotspot's autocorrelation, between -1 and 1, and its Z score.
  double c = std::numeric_limits<double>::quiet_NaN();
  double z = c;
  /// The normal tail of `z`, as Hotspot reports it. It finds too many genes.
  GeneTest hotspot;
  /// The test to use. Its null is that cells of like depth and group are exchangeable.
  GeneTest calibrated;
};

/// Tests every gene for similarity between neighbouring cells. Timed as stage "autocorrelation".
std::vector<GeneAutocorrelation> autocorrelation(const Context& context, const CountSource& counts,
                                                 const CellGraph& graph, const CellModel& model,
                                                 const AutocorrelationOptions& options = {});

/// All genes by falling Z, and last those without one.
std::vector<Index> genes_by_z(std::span<const GeneAutocorrelation> genes);

/// The `count` genes with the largest Z, in that order.
std::vector<Index> top_genes(std::span<const GeneAutocorrelation> genes, Index count);

/// The genes with a calibrated FDR below `max_fdr`, by falling Z. Beyond `max_genes`, those with
/// the smallest p-values are kept.
std::vector<Index> significant_genes(std::span<const GeneAutocorrelation> genes,
                                     double max_fdr = 0.05, Index max_genes = 2000);

/// How far one gene in a cell goes with another in its neighbours. A gene has 0 with itself, and a
/// constant gene has NaN throughout.
struct LocalCorrelation {
  /// A similarity rather than a test: any two smooth genes have a wide spread of it.
  Matrix<double> z;
  /// Between -2 and 2, on twice the scale of a gene's own `c`.
  Matrix<double> c;
};

/// `genes` x `genes`, in the order given. Timed as stage "pairs".
LocalCorrelation local_correlation(const Context& context, const CountSource& counts,
                                   const CellGraph& graph, const CellModel& model,
                                   std::span<const Index> genes);

/// Every gene of `counts` x `genes`. Timed as stage "pairs".
LocalCorrelation local_correlation_with_all(const Context& context, const CountSource& counts,
                                            const CellGraph& graph, const CellModel& model,
                                            std::span<const Index> genes);

/// Cells x sets: the first principal component of each set's residuals, smoothed over the graph and
/// signed so that the mean loading is not negative. The sets may overlap, and need not be modules.
/// Constant genes add nothing. Timed as stage "modules".
Matrix<float> gene_set_scores(const Context& context, const CountSource& counts,
                              const CellGraph& graph, const CellModel& model,
                              std::span<const std::vector<Index>> sets);

}  // namespace cellwarp
