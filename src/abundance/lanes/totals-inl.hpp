// The likelihood of measured totals: normalisation + log total ~ N(design * effects, sigma^2).

#if defined(CELLWARP_ABUNDANCE_TOTALS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_TOTALS_INL
#undef CELLWARP_ABUNDANCE_TOTALS_INL
#else
#define CELLWARP_ABUNDANCE_TOTALS_INL
#endif

#include "abundance/lanes/tree_effects-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

class MeasuredTotals {
 public:
  explicit MeasuredTotals(const Model& model)
      : effects(model.columns),
        model_(model),
        samples_(model.samples),
        regression_(narrowed(model.geometry.regression)),
        residuals_(model.samples),
        residuals_bar_(model.samples) {}

  /// Tells the whitening of the normalisations where the totals want them.
  void set_prior(const Real* position, const Scales& scales, NormalisationPrior& prior) const {
    const Real sigma = scales.shared[model_.layout.sigma_total];
    prior.precision = 1 / (sigma * sigma);
    clear(prior.donor_targets);
    clear(prior.within_targets);
    const std::vector<SampleParts>& parts = model_.totals.parts;
    for (Index i = 0; i < std::ssize(parts); ++i) {
      const Real weight = i == 0 ? Real(1) : imputed(position, i - 1);
      add_multiple(-weight, parts[i].donor.data(), model_.donors, prior.donor_targets.data());
      add_multiple(-weight, parts[i].within.data(), samples_, prior.within_targets.data());
    }
  }

  void set_prior_backward(const NormalisationPrior& prior, Scales& scales, Real* gradient) const {
    const Index sigma = model_.layout.sigma_total;
    scales.shared_bar[sigma] -= 2 * prior.precision_bar * prior.precision / scales.shared[sigma];
    const std::vector<SampleParts>& parts = model_.totals.parts;
    for (Index i = 1; i < std::ssize(parts); ++i) {
      gradient[model_.layout.missing_totals + i - 1] -=
          imputed_unit *
          (dot(parts[i].donor.data(), prior.donor_targets_bar.data(), model_.donors) +
           dot(parts[i].within.data(), prior.within_targets_bar.data(), samples_));
    }
  }

  /// Both passes. The effects are their least-squares values plus whitened noise.
  void evaluate(const Real* position, Scales& scales, DonorEffects& donors, TreeEffects& tree,
                Real* gradient, Density& density) {
    const Layout& layout = model_.layout;
    const Index columns = model_.columns;
    const Real sigma = scales.shared[layout.sigma_total];
    const Real* noise = position + layout.total_effects;
    regress(position, donors);

    const Real precision = 1 / (sigma * sigma);
    const Real misfit = dot(residuals_.data(), residuals_.data(), samples_) * precision;
    const Index degrees = samples_ - columns;
    density.add(-0.5F * (misfit + dot(noise, noise, columns)) - degrees * checked_log(sigma));
    Real sigma_bar = (misfit - degrees) / sigma;
    clear(residuals_bar_);
    add_multiple(-precision, residuals_.data(), samples_, residuals_bar_.data());

    for (Index column = 0; column < columns; ++column) {
      const double* factor = &model_.geometry.slope_factor(column, 0);
      const Real error = dot(factor, noise, column + 1);
      effects[column] += tree.root(column) + sigma * error;
      const Real effect_bar = -prior::total_precision(column) * effects[column];
      density.add(0.5F * effect_bar * effects[column]);

      tree.roots_bar[column] = effect_bar;
      sigma_bar += effect_bar * error;
      gradient[layout.total_effects + column] = -noise[column];
      add_multiple(sigma * effect_bar, factor, column + 1, gradient + layout.total_effects);
      add_multiple(effect_bar, &regression_(column, 0), samples_, residuals_bar_.data());
    }
    scales.shared_bar[layout.sigma_total] += sigma_bar;
    regress_backward(donors, gradient);
  }

  /// The effect of each column on the total.
  Reals effects;

 private:
  /// The distance of a missing log total from the design's prediction, for each unit of position.
  static constexpr float imputed_unit = 0.3F;

  HWY_INLINE Real imputed(const Real* position, Index missing) const {
    return imputed_unit * position[model_.layout.missing_totals + missing];
  }

  HWY_INLINE void regress(const Real* position, const DonorEffects& donors) {
    for (Index sample = 0; sample < samples_; ++sample) {
      residuals_[sample] = donors.tree.value[model_.geometry.donor_of[sample]] +
                           donors.within.value[sample] + model_.totals.logs[sample];
    }
    for (Index i = 0; i < std::ssize(model_.totals.missing); ++i) {
      residuals_[model_.totals.missing[i]] += imputed(position, i);
    }
    for (Index column = 0; column < model_.columns; ++column) {
      effects[column] = dot(&regression_(column, 0), residuals_.data(), samples_);
    }
    for (Index column = 0; column < model_.columns; ++column) {
      add_multiple(-effects[column], &model_.padded_design(column, 0), samples_, residuals_.data());
    }
  }

  HWY_INLINE void regress_backward(DonorEffects& donors, Real* gradient) const {
    for (Index sample = 0; sample < samples_; ++sample) {
      donors.tree.value_bar[model_.geometry.donor_of[sample]] += residuals_bar_[sample];
      donors.within.value_bar[sample] += residuals_bar_[sample];
    }
    for (Index i = 0; i < std::ssize(model_.totals.missing); ++i) {
      gradient[model_.layout.missing_totals + i] =
          imputed_unit * residuals_bar_[model_.totals.missing[i]];
    }
  }

  const Model& model_;
  Index samples_;
  Matrix<float> regression_;
  /// The adjoint is that of the values before the regression.
  Reals residuals_, residuals_bar_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
