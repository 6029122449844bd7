#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "cellwarp/de.hpp"
#include "de/detected_table.hpp"
#include "de/gene_batch.hpp"
#include "de/gene_model.hpp"
#include "stats/false_discovery.hpp"

namespace cellwarp::de {

/// A gene that is detected in fewer cells gets no p-value.
constexpr Index least_detected = 5;

/// One model on one set of cells, fitted to batch after batch of genes.
class GeneFits {
 public:
  virtual ~GeneFits() = default;

  virtual const GeneModel& model() const = 0;
  /// Takes genes x cells of the matrix, for the genes from `first` on.
  virtual void fit(GeneBatch& batch, const SparseView& genes, Index first) = 0;
  /// Fills `genes`, but for the false discovery rates, and what else the model has to say.
  virtual void finish(DeFit& result) = 0;
  /// The log2 fold change of a gene in one of the model's comparisons.
  virtual double fold_change(Index gene, Index comparison) const = 0;
};

/// A model that needs only sums of the counts, which blocks of cells can give as well.
class SummedFits : public GeneFits {
 public:
  virtual DetectedTable empty_table(const Context& context, Index genes) const = 0;
  virtual void fit_sums(GeneBatch& batch, const DetectedGenes& genes, Index first) = 0;

  void fit(GeneBatch& batch, const SparseView& genes, Index first) final;
};

/// What a model is fitted to.
struct FitInput {
  const Design& design;
  const Matrix<double>& contrast;
  /// The first gives `log2fc`, and the second MAST's fold change. None for several columns.
  std::vector<Comparison> comparisons;
  /// By row of the design: the cell of the matrix, and its library size unless it is not needed.
  std::span<const Index> cells;
  std::span<const double> library_sizes;
  Index matrix_cells = 0;
  Index genes = 0;
};

std::unique_ptr<GeneFits> hurdle_fits(const Context& context, const FitInput& input,
                                      const DeOptions& options);
std::unique_ptr<GeneFits> negative_binomial_fits(const Context& context, const FitInput& input,
                                                 const DeOptions& options, NbEffect effect);

/// A regression of one gene under the full and the reduced model.
struct TestedFit {
  /// Not converged if the regression was not fitted.
  Estimates full;
  Estimates reduced;
  ContrastTest test;

  /// Fills the part, with its likelihood ratio and its calibrated test.
  void describe(const GeneModel& model, PartResult& part) const;
  /// How many of the full fit's standard errors a 95% interval spans on each side.
  double interval_width(const GeneModel& model) const;
};

/// Takes fits of the full model from their start to their tests. There is a place for each gene.
std::vector<TestedFit> fit_and_test(const GeneModel& model, GeneBatch& batch,
                                    std::span<std::optional<LaplaceFit>> fits, int channels,
                                    bool tests);

/// Benjamini and Hochberg's adjustment, for results that have `log_p` and `fdr`.
template <class Result>
void add_false_discovery_rates(std::vector<Result>& results) {
  std::vector<double> p_values;
  for (const Result& result : results) {
    p_values.push_back(std::exp(result.log_p));
  }
  const std::vector<double> rates = stats::benjamini_hochberg(p_values);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].fdr = rates[i];
  }
}

}  // namespace cellwarp::de
