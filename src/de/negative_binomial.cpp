#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/fail.hpp"
#include "de/distributions.hpp"
#include "de/gene_fits.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

NbEffect choose_effect(const Design& design, NbEffect wanted) {
  const bool is_single_intercept = design.random.size() == 1 &&
                                   design.random[0].names.size() == 1 &&
                                   design.random[0].has_intercept();
  if (wanted == NbEffect::gamma && !is_single_intercept) {
    fail_input("gamma effects need exactly one random intercept; use --nb-effect lognormal");
  }
  return is_single_intercept && wanted != NbEffect::lognormal ? NbEffect::gamma
                                                              : NbEffect::lognormal;
}

/// An offset in the formula takes the place of the library size.
std::vector<double> find_offsets(const FitInput& input) {
  std::vector<double> offsets = input.design.offset;
  for (const double size : input.library_sizes) {
    offsets.push_back(std::log(size));
  }
  constexpr double largest = 50;
  const auto bad = std::ranges::find_if(offsets, [](double x) { return std::abs(x) > largest; });
  if (bad != offsets.end()) {
    fail_input("an offset is {}, but offsets are on the log scale, as in offset(log(n_counts))",
               *bad);
  }
  return offsets;
}

double wald_statistic(const Estimates& estimates, const Matrix<double>& contrast) {
  std::vector<double> values(contrast.rows());
  for (Index row = 0; row < contrast.rows(); ++row) {
    values[row] = dot(contrast.row(row), estimates.coefficients);
  }
  stats::Cholesky(congruence(contrast, estimates.covariance)).solve_lower(values);
  return dot(values, values);
}

class NegativeBinomialFits final : public GeneFits {
 public:
  NegativeBinomialFits(const Context& context, const FitInput& input, const DeOptions& options,
                       NbEffect effect, const std::vector<double>& offsets)
      : options_(options),
        effect_(choose_effect(input.design, effect)),
        cell_count_(static_cast<double>(input.cells.size())),
        model_(context, input.design, input.contrast, input.comparisons, options.prior),
        cells_(context.backend(), model_.layout, offsets),
        places_(model_.layout, input.cells, input.matrix_cells),
        exposures_(model_.layout.units()),
        genes_(input.genes),
        changes_(input.genes, std::ssize(input.comparisons), not_estimated) {
    for (std::size_t row = 0; row < offsets.size(); ++row) {
      exposures_[model_.layout.unit_of_row[row]] += std::exp(offsets[row]);
    }
  }

  const GeneModel& model() const override { return model_; }
  double fold_change(Index gene, Index comparison) const override {
    return changes_(gene, comparison);
  }

  void fit(GeneBatch& batch, const SparseView& genes, Index first) override {
    batch.start(cells_, places_, genes);
    std::vector<std::optional<LaplaceFit>> fits(genes.rows);
    batch.for_each_gene([&](Index gene, WorkingModel&) {
      start(batch.counts(gene), genes_[first + gene], fits[gene]);
    });
    const std::vector<TestedFit> results =
        fit_and_test(model_, batch, fits, count_channels, model_.random.size() > 0);
    batch.for_each_gene([&](Index gene, WorkingModel&) {
      if (genes_[first + gene].status == DeStatus::ok) {
        describe(results[gene], first + gene);
      }
    });
  }

  void finish(DeFit& result) override {
    result.nb_effect = effect_;
    result.genes = std::move(genes_);
  }

 private:
  /// Starts each unit at its own rate, with one count at the overall rate added.
  void start(const SparseView& counts, DeGene& gene, std::optional<LaplaceFit>& fit) const {
    gene.detected = counts.entries();
    if (gene.detected < least_detected ||
        static_cast<double>(gene.detected) < options_.min_detected * cell_count_) {
      gene.status = gene.detected == 0 ? DeStatus::not_detected : DeStatus::too_few_cells;
      return;
    }
    std::vector<double> totals(counts.rows);
    for (Index unit = 0; unit < counts.rows; ++unit) {
      const std::span<const float> values = counts.row_values(unit);
      totals[unit] = std::reduce(values.begin(), values.end(), 0.0);
    }
    const double exposure_per_count = std::reduce(exposures_.begin(), exposures_.end()) /
                                      std::reduce(totals.begin(), totals.end());
    std::vector<double> intercepts(counts.rows);
    for (Index unit = 0; unit < counts.rows; ++unit) {
      intercepts[unit] = std::log((totals[unit] + 1) / (exposures_[unit] + exposure_per_count));
    }
    const std::span<const float> values(counts.values + counts.offsets[0], gene.detected);
    fit.emplace(model_.full_with_prior, Response{.histogram = CountHistogram(values)}, intercepts,
                LaplaceOptions{options_.nagq == 1, effect_ == NbEffect::gamma});
  }

  void describe(const TestedFit& fit, Index position) {
    DeGene& gene = genes_[position];
    if (!fit.full.converged || !fit.reduced.converged) {
      gene.status = DeStatus::not_converged;
      return;
    }
    fit.describe(model_, gene.expression);
    gene.expression.dispersion = fit.full.size;
    if (effect_ == NbEffect::gamma) {
      // The reduced fit serves the calibrated test, and has log-normal effects.
      gene.expression.lrt = not_estimated;
    }
    gene.peer_log_p =
        log_chi_squared_tail(wald_statistic(fit.full, model_.contrast), model_.contrast.rows());
    gene.log_p = fit.test.log_p;
    if (std::isnan(gene.log_p)) {
      gene.status = DeStatus::not_testable;
    } else if (fit.full.separated) {
      gene.status = DeStatus::separation;
    }

    for (Index i = 0; i < changes_.cols(); ++i) {
      const Comparison& rows = model_.comparisons[i];
      changes_(position, i) =
          (dot(rows.to, fit.full.coefficients) - dot(rows.from, fit.full.coefficients)) /
          std::numbers::ln2;
    }
    if (changes_.cols() == 0) {
      return;
    }
    gene.log2fc = changes_(position, 0);
    if (gene.status == DeStatus::ok) {
      const std::span<const double> weights = model_.contrast.row(0);
      const double error = std::sqrt(bilinear(weights, fit.full.covariance, weights));
      const double half_width = fit.interval_width(model_) * error / std::numbers::ln2;
      gene.ci_low = gene.log2fc - half_width;
      gene.ci_high = gene.log2fc + half_width;
    }
  }

  const DeOptions& options_;
  NbEffect effect_;
  double cell_count_;
  GeneModel model_;
  DeviceCells cells_;
  CellPlaces places_;
  /// Each unit's sum of exp(offset).
  std::vector<double> exposures_;
  std::vector<DeGene> genes_;
  /// Genes x comparisons.
  Matrix<double> changes_;
};

}  // namespace

std::unique_ptr<GeneFits> negative_binomial_fits(const Context& context, const FitInput& input,
                                                 const DeOptions& options, NbEffect effect) {
  return std::make_unique<NegativeBinomialFits>(context, input, options, effect,
                                                find_offsets(input));
}

}  // namespace cellwarp::de
