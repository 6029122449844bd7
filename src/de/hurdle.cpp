#include <algorithm>
#include <cmath>
#include <numbers>

#include "de/distributions.hpp"
#include "de/gaussian_part.hpp"
#include "de/gene_fits.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

/// A quantity at the two rows of a comparison, with the covariance of its two estimates.
struct EstimatePair {
  double from = 0;
  double to = 0;
  double from_variance = 0;
  double to_variance = 0;
  double covariance = 0;

  /// The variance of to_weight * to - from_weight * from.
  double variance_of(double from_weight, double to_weight) const {
    return std::max(0.0, from_weight * from_weight * from_variance +
                             to_weight * to_weight * to_variance -
                             2 * from_weight * to_weight * covariance);
  }
  void scale_errors(double from_factor, double to_factor) {
    from_variance *= from_factor * from_factor;
    to_variance *= to_factor * to_factor;
    covariance *= from_factor * to_factor;
  }
};

EstimatePair predict(const Estimates& estimates, const Comparison& rows) {
  return {dot(rows.from, estimates.coefficients), dot(rows.to, estimates.coefficients),
          bilinear(rows.from, estimates.covariance, rows.from),
          bilinear(rows.to, estimates.covariance, rows.to),
          bilinear(rows.from, estimates.covariance, rows.to)};
}

/// From log odds to probabilities, by the delta method.
EstimatePair to_probabilities(EstimatePair pair) {
  pair.from = 1 / (1 + std::exp(-pair.from));
  pair.to = 1 / (1 + std::exp(-pair.to));
  pair.scale_errors(pair.from * (1 - pair.from), pair.to * (1 - pair.to));
  return pair;
}

/// The change in mean log expression, zeros included: the level times the rate of detection.
struct FoldChange {
  EstimatePair level;
  EstimatePair rate;

  double value() const { return level.to * rate.to - level.from * rate.from; }
  double variance_from_level() const { return level.variance_of(rate.from, rate.to); }
  double variance_from_rate() const { return rate.variance_of(level.from, level.to); }
  /// MAST's, which takes the parts to be independent.
  double variance() const {
    const double product = level.from_variance * rate.from_variance +
                           level.to_variance * rate.to_variance -
                           2 * level.covariance * rate.covariance;
    return variance_from_level() + variance_from_rate() + product;
  }
};

/// What is kept of a gene until the prior of the residual variances is known.
struct Pending {
  std::vector<FoldChange> changes;
  double centred_squares = 0;
  double reduced_variance = 0;
  Index rank = 0;
};

class HurdleFits final : public SummedFits {
 public:
  HurdleFits(const Context& context, const FitInput& input, const DeOptions& options)
      : options_(options),
        is_mixed_(!input.design.random.empty()),
        cell_count_(std::ssize(input.cells)),
        model_(context, input.design, input.contrast, input.comparisons,
               options.prior || !is_mixed_),
        cells_(context.backend(), model_.layout, {}),
        places_(model_.layout, input.cells, input.matrix_cells),
        terms_(model_.layout, input.library_sizes),
        to_log2_(options.normalized ? std::log2(options.log_base) : 1),
        genes_(input.genes),
        pending_(input.genes) {}

  const GeneModel& model() const override { return model_; }
  DetectedTable empty_table(const Context& context, Index genes) const override {
    return {context, terms_, places_, genes};
  }
  double fold_change(Index gene, Index comparison) const override {
    const std::vector<FoldChange>& changes = pending_[gene].changes;
    return changes.empty() ? not_estimated : to_log2_ * changes[comparison].value();
  }

  void fit_sums(GeneBatch& batch, const DetectedGenes& genes, Index first) override {
    batch.start(cells_, genes.size());
    std::vector<TestedFit> levels(genes.size());
    std::vector<double> means(genes.size());
    std::vector<std::optional<LaplaceFit>> fits(genes.size());
    batch.for_each_gene([&](Index gene, WorkingModel& working) {
      const DetectedSums sums = genes[gene];
      const Index detected = genes_[first + gene].detected = std::llround(sums.cells());
      if (!is_fitted(detected)) {
        return;
      }
      means[gene] = sums.mean();
      pending_[first + gene].centred_squares = sums.centred_squares();
      levels[gene] = fit_gaussian_part(model_, sums, working, is_mixed_);
      if (has_detection_part(detected)) {
        start_detection(sums, fits[gene]);
      }
    });

    const std::vector<TestedFit> rates =
        fit_and_test(model_, batch, fits, logistic_channels, is_mixed_);
    batch.for_each_gene([&](Index gene, WorkingModel&) {
      combine(levels[gene], rates[gene], means[gene], first + gene);
    });
  }

  void finish(DeFit& result) override {
    if (!is_mixed_) {
      shrink_variances(result);
    }
    for (std::size_t gene = 0; gene < genes_.size(); ++gene) {
      add_peer_statistics(pending_[gene], genes_[gene]);
    }
    result.genes = std::move(genes_);
  }

 private:
  bool is_fitted(Index detected) const {
    return detected > 0 && static_cast<double>(detected) >=
                               options_.min_detected * static_cast<double>(cell_count_);
  }
  /// As in MAST, a model without random terms has one even if the gene is always detected.
  bool has_detection_part(Index detected) const { return detected < cell_count_ || !is_mixed_; }

  /// A handful of undetected cells says as little as a handful of detected ones.
  bool is_nearly_always(Index detected) const {
    return is_mixed_ && cell_count_ - detected < least_detected;
  }

  /// Starts each unit at its own rate of detection, drawn a little towards the overall one.
  void start_detection(const DetectedSums& sums, std::optional<LaplaceFit>& fit) const {
    const CellLayout& layout = model_.layout;
    const double overall = (sums.cells() + 0.5) / static_cast<double>(cell_count_ + 1);
    const double prior_cells = 1 / std::min(overall, 1 - overall);
    Response response{.detected = std::vector<double>(layout.local_size())};
    std::vector<double> intercepts(layout.units());
    for (Index unit = 0; unit < layout.units(); ++unit) {
      const double missed = static_cast<double>(layout.unit_cells[unit]) - sums.cells(unit);
      intercepts[unit] = std::log((sums.cells(unit) + prior_cells * overall) /
                                  (missed + prior_cells * (1 - overall)));
      for (Index j = 0; j < layout.dimensions; ++j) {
        response.detected[j * layout.units() + unit] = sums.column(unit, j);
      }
    }
    fit.emplace(model_.full_with_prior, std::move(response), intercepts,
                LaplaceOptions{.tilts_coefficients = options_.nagq == 1});
  }

  DeStatus find_status(const DeGene& gene, const TestedFit& rate) const {
    if (gene.detected == 0) {
      return DeStatus::not_detected;
    }
    if (gene.detected < least_detected || !is_fitted(gene.detected)) {
      return DeStatus::too_few_cells;
    }
    const bool has_rate = rate.full.converged && rate.reduced.converged;
    if (!has_rate && !is_nearly_always(gene.detected)) {
      return DeStatus::not_converged;
    }
    if (!is_mixed_) {
      return DeStatus::formula_rejected;
    }
    if (std::isnan(gene.expression.log_p) && std::isnan(gene.detection.log_p)) {
      return DeStatus::not_testable;
    }
    if (is_nearly_always(gene.detected)) {
      return DeStatus::all_detected;
    }
    if (rate.full.separated) {
      return DeStatus::separation;
    }
    return std::isnan(gene.expression.log_p) ? DeStatus::detection_only : DeStatus::ok;
  }

  void combine(const TestedFit& level, TestedFit rate, double mean, Index position) {
    DeGene& gene = genes_[position];
    Pending& pending = pending_[position];
    if (is_nearly_always(gene.detected)) {
      rate.test = {};
    }
    level.describe(model_, gene.expression);
    rate.describe(model_, gene.detection);
    if (level.full.converged) {
      gene.expression.dispersion = std::sqrt(level.full.scale);
      pending.reduced_variance = level.reduced.scale;
      pending.rank = level.full.rank;
    }
    gene.status = find_status(gene, rate);
    if (has_p_value(gene.status)) {
      gene.log_p = log_simes(gene.expression.log_p, gene.detection.log_p);
    }

    if (!rate.full.converged && !(level.full.converged && is_nearly_always(gene.detected))) {
      return;
    }
    for (const Comparison& rows : model_.comparisons) {
      pending.changes.push_back(
          {level.full.converged ? predict(level.full, rows) : EstimatePair{mean, mean},
           rate.full.converged ? to_probabilities(predict(rate.full, rows)) : EstimatePair{1, 1}});
    }
    if (pending.changes.empty()) {
      return;
    }
    gene.log2fc = fold_change(position, 0);
    if (!std::isnan(gene.log_p)) {
      add_interval(level, rate, pending.changes.front(), gene);
    }
  }

  /// One effect of a sample moves both parts, so the errors that come from random effects are taken
  /// to be fully correlated.
  void add_interval(const TestedFit& level, const TestedFit& rate, const FoldChange& change,
                    DeGene& gene) const {
    const double a = level.interval_width(model_) * std::sqrt(change.variance_from_level());
    const double b = rate.interval_width(model_) * std::sqrt(change.variance_from_rate());
    const double correlation =
        std::sqrt(std::clamp(level.test.random_share * rate.test.random_share, 0.0, 1.0));
    const double half_width = to_log2_ * std::sqrt(a * a + b * b + 2 * correlation * a * b);
    gene.ci_low = gene.log2fc - half_width;
    gene.ci_high = gene.log2fc + half_width;
  }

  void shrink_variances(DeFit& result) {
    std::vector<double> squares;
    std::vector<double> dfs;
    for (std::size_t gene = 0; gene < genes_.size(); ++gene) {
      const Index detected = genes_[gene].detected;
      squares.push_back(pending_[gene].centred_squares);
      dfs.push_back(is_fitted(detected) ? static_cast<double>(detected - 1) : 0);
    }
    const VariancePrior prior = fit_variance_prior(squares, dfs);
    result.prior_variance = prior.variance;
    result.prior_df = prior.df;
    for (std::size_t gene = 0; gene < genes_.size(); ++gene) {
      if (genes_[gene].expression.fitted) {
        shrink_variance(prior, pending_[gene], genes_[gene]);
      }
    }
  }

  static void shrink_variance(const VariancePrior& prior, Pending& pending, DeGene& gene) {
    PartResult& part = gene.expression;
    const auto cells = static_cast<double>(gene.detected);
    const auto pooled_squares = [&](double variance) {
      return cells * variance + prior.df * prior.variance;
    };
    gene.raw_variance = part.dispersion * part.dispersion;
    const double squares = pooled_squares(gene.raw_variance);
    gene.shrunk_variance = squares / (cells + prior.df);
    part.log_likelihood = -cells / 2 * (1 + std::log(2 * std::numbers::pi * gene.shrunk_variance));
    part.lrt =
        part.df == 0 ? 0 : cells * std::log(pooled_squares(pending.reduced_variance) / squares);

    const double residual_df = cells - static_cast<double>(pending.rank) + prior.df;
    const double factor = std::sqrt(squares / residual_df) / part.dispersion;
    scale(part.errors, factor);
    for (FoldChange& change : pending.changes) {
      change.level.scale_errors(factor, factor);
    }
  }

  static void add_peer_statistics(const Pending& pending, DeGene& gene) {
    const Index df = gene.expression.df + gene.detection.df;
    if (df > 0) {
      gene.peer_log_p = log_chi_squared_tail(gene.expression.lrt + gene.detection.lrt, df);
    }
    if (!pending.changes.empty()) {
      gene.peer_fold_change = pending.changes[1].value();
      gene.peer_fold_variance = pending.changes[1].variance();
    }
  }

  const DeOptions& options_;
  bool is_mixed_;
  Index cell_count_;
  GeneModel model_;
  DeviceCells cells_;
  CellPlaces places_;
  DetectedTerms terms_;
  double to_log2_;
  std::vector<DeGene> genes_;
  std::vector<Pending> pending_;
};

}  // namespace

std::unique_ptr<GeneFits> hurdle_fits(const Context& context, const FitInput& input,
                                      const DeOptions& options) {
  return std::make_unique<HurdleFits>(context, input, options);
}

}  // namespace cellwarp::de
