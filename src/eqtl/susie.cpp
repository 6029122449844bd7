#include <algorithm>
#include <numbers>
#include <numeric>

#include "eqtl/cis.hpp"
#include "eqtl/models.hpp"

// The sum of single effects (Wang, Sarkar, Carbonetto and Stephens 2020), with the prior variances
// updated by EM. The columns of X are the adjusted variants, scaled to x'x = n - 1; they are never
// formed, since X'v and Xb are products with the raw genotypes.

namespace cellwarp {
namespace eqtl {
namespace {

constexpr double initial_prior_share = 0.2;
constexpr double elbo_tolerance = 1e-3;
constexpr int max_sweeps = 500;
constexpr double min_prior_variance = 1e-9;
/// Keeps the fit defined when the variants explain the phenotype exactly.
constexpr double min_residual_share = 1e-8;
constexpr double coverage = 0.95;
constexpr double min_purity = 0.5;

struct SingleEffect {
  double prior_variance = 0;
  /// Over the window's variants.
  std::vector<double> inclusion;
  /// Over the donors.
  std::vector<double> fitted;
  double second_moment = 0;
  double divergence = 0;
};

class Susie {
 public:
  Susie(const Context& context, const AdjustedVariants& variants, VariantRange window,
        std::vector<double> phenotype, int max_effects)
      : context_(context),
        variants_(variants),
        window_(window),
        residual_(std::move(phenotype)),
        column_squares_(static_cast<double>(residual_.size() - 1)) {
    variance_ = variants.basis().project_out(residual_) / column_squares_;
    for (Index v = window.begin; v < window.end; ++v) {
      const double squares = variants.squares(v);
      scales_.push_back(squares > 0 ? std::sqrt(column_squares_ / squares) : 0);
      defined_ += squares > 0 ? 1 : 0;
    }
    effects_.assign(std::min<Index>(max_effects, defined_),
                    {initial_prior_share * variance_, {}, std::vector<double>(residual_.size())});
    min_prior_variance_ = min_prior_variance * variance_;
  }

  void fit() {
    const auto donors = static_cast<double>(residual_.size());
    const double least_variance = min_residual_share * variance_;
    double elbo = -INFINITY;
    for (int sweep = 0; sweep < max_sweeps; ++sweep) {
      double spread = 0;
      double divergence = 0;
      for (SingleEffect& effect : effects_) {
        update(effect);
        spread += column_squares_ * effect.second_moment - dot(effect.fitted, effect.fitted);
        divergence += effect.divergence;
      }
      const double expected_squares = dot(residual_, residual_) + spread;
      const double last = elbo;
      elbo = -donors / 2 * std::log(2 * std::numbers::pi * variance_) -
             expected_squares / (2 * variance_) - divergence;
      if (!(elbo - last >= elbo_tolerance)) {
        break;
      }
      variance_ = std::max(expected_squares / donors, least_variance);
    }
  }

  double inclusion_probability(Index column) const {
    double excluded = 1;
    for (const SingleEffect& effect : effects_) {
      excluded *= is_active(effect) ? 1 - effect.inclusion[column] : 1;
    }
    return 1 - excluded;
  }

  /// For each effect, the columns of its credible set; none if it is idle, repeated or impure.
  std::vector<std::vector<Index>> credible_sets() const {
    std::vector<std::vector<Index>> sets;
    for (const SingleEffect& effect : effects_) {
      const std::vector<Index> set =
          is_active(effect) ? most_probable(effect) : std::vector<Index>();
      const bool is_kept = std::ranges::count(sets, set) == 0 && is_pure(set);
      sets.push_back(is_kept ? set : std::vector<Index>());
    }
    return sets;
  }

 private:
  bool is_active(const SingleEffect& effect) const {
    return effect.prior_variance > min_prior_variance_;
  }

  /// The log Bayes factor of one effect of this prior variance, and each variant's share of it.
  double weigh(std::span<const double> products, double prior, std::vector<double>& shares) const {
    const double marginal = variance_ + prior * column_squares_;
    const double gain = prior / (2 * variance_ * marginal);
    const double largest =
        std::fabs(std::ranges::max(products, {}, [](double u) { return u * u; }));
    shares.resize(products.size());
    for (std::size_t v = 0; v < products.size(); ++v) {
      shares[v] =
          scales_[v] > 0 ? std::exp(gain * (products[v] * products[v] - largest * largest)) : 0;
    }
    const double total = std::reduce(shares.begin(), shares.end());
    std::ranges::for_each(shares, [&](double& share) { share /= total; });
    return gain * largest * largest + std::log(total / static_cast<double>(defined_)) -
           std::log(marginal / variance_) / 2;
  }

  /// X times coefficients that already include the columns' scales.
  std::vector<double> predict(const std::vector<double>& coefficients) const {
    Backend& backend = context_.backend();
    std::vector<double> sum(residual_.size());
    const DeviceInput<double> input(backend, coefficients);
    const DeviceOutput<double> output(backend, sum);
    backend.primitives<AssociationPrimitives>().combine(
        variants_.panel().on_device().variant_range(window_.begin, window_.size()), input.span(),
        output.span());
    output.fetch();
    variants_.basis().project_out(sum);
    return sum;
  }

  void update(SingleEffect& effect) {
    std::ranges::transform(residual_, effect.fitted, residual_.begin(), std::plus());
    if (effect.prior_variance == 0) {
      // A prior variance of 0 stays 0, so an idle effect costs nothing further.
      effect = {0, {}, std::vector<double>(residual_.size())};
      return;
    }
    Matrix<double> products = genotype_products(context_, variants_.panel(), window_,
                                                {residual_.data(), 1, std::ssize(residual_)});
    const std::span<double> u = products.row(0);
    std::ranges::transform(u, scales_, u.begin(), std::multiplies());

    const double prior = effect.prior_variance;
    const double log_bayes_factor = weigh(u, prior, effect.inclusion);
    const double posterior_variance = prior * variance_ / (variance_ + prior * column_squares_);
    std::vector<double> coefficients(u.size());
    effect.second_moment = posterior_variance;
    for (std::size_t v = 0; v < u.size(); ++v) {
      const double mean = posterior_variance * u[v] / variance_;
      effect.second_moment += effect.inclusion[v] * mean * mean;
      // Next to a strong signal most variants fall below rounding error, and are skipped.
      coefficients[v] = effect.inclusion[v] > 1e-17 ? effect.inclusion[v] * mean * scales_[v] : 0;
    }
    effect.fitted = predict(coefficients);
    effect.divergence =
        (2 * dot(residual_, effect.fitted) - column_squares_ * effect.second_moment) /
            (2 * variance_) -
        log_bayes_factor;
    effect.prior_variance =
        weigh(u, effect.second_moment, coefficients) > 0 ? effect.second_moment : 0;
    std::ranges::transform(residual_, effect.fitted, residual_.begin(), std::minus());
  }

  static std::vector<Index> most_probable(const SingleEffect& effect) {
    std::vector<Index> order(effect.inclusion.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index v) { return effect.inclusion[v]; });
    std::size_t count = 0;
    for (double total = 0; total < coverage && count < order.size(); ++count) {
      total += effect.inclusion[order[count]];
    }
    order.resize(count);
    std::ranges::sort(order);
    return order;
  }

  bool is_pure(std::span<const Index> set) const {
    std::vector<std::vector<double>> columns;
    for (const Index column : set) {
      std::vector<double> values = variants_.residual(window_.begin + column);
      std::ranges::for_each(values, [&](double& value) { value *= scales_[column]; });
      for (const std::vector<double>& earlier : columns) {
        if (std::fabs(dot(values, earlier)) < min_purity * column_squares_) {
          return false;
        }
      }
      columns.push_back(std::move(values));
    }
    return true;
  }

  const Context& context_;
  const AdjustedVariants& variants_;
  VariantRange window_;
  /// The phenotype less all fitted effects.
  std::vector<double> residual_;
  double column_squares_;
  double variance_ = 0;
  double min_prior_variance_ = 0;
  /// What brings each adjusted variant to x'x = n - 1, or 0.
  std::vector<double> scales_;
  Index defined_ = 0;
  std::vector<SingleEffect> effects_;
};

void append_credible_sets(const GenomeScan& scan, const Cohort& cohort,
                          const AdjustedVariants& variants, VariantRange window,
                          const CisGene& gene, std::vector<CredibleVariant>& rows) {
  std::vector<double> phenotype = cohort.values(gene.phenotype);
  Susie susie(scan.context(), variants, window, phenotype, scan.options().max_signals);
  susie.fit();

  const double squares = variants.basis().project_out(phenotype);
  const stats::StudentT test(variants.df());
  const std::vector<std::vector<Index>> sets = susie.credible_sets();
  for (int set = 0; set < std::ssize(sets); ++set) {
    for (const Index column : sets[set]) {
      const Index v = window.begin + column;
      const double product = dot(variants.panel().centred(v), phenotype);
      rows.push_back({gene.phenotype, set + 1, gene.chromosome, variants.panel().variants()[v],
                      susie.inclusion_probability(column),
                      linear_effect(product, variants.squares(v), squares, test),
                      test.interval_multiplier()});
    }
  }
}

}  // namespace
}  // namespace eqtl

CisResult fine_map(const Context& context, GenotypeSource& genotypes,
                   std::span<const EqtlStudy> studies, const EqtlOptions& options) {
  using namespace eqtl;
  require_linear(options, "susie");
  GenomeScan scan(context, genotypes, studies, options, Grouping::by_group);
  CisResult result = run_cis(scan);

  scan_egenes(scan, "susie", result,
              [&](Index cohort, const AdjustedVariants& variants, const UnitWindow& window) {
                StudyResult& study = result.studies[cohort];
                append_credible_sets(scan, scan.cohorts()[cohort], variants, window.variants,
                                     study.genes[window.unit], study.credible_variants);
              });
  return result;
}

}  // namespace cellwarp
