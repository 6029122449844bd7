// Each leaf's dispersion, and the information that its counts then hold.

#if defined(CELLWARP_ABUNDANCE_DISPERSIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_DISPERSIONS_INL
#undef CELLWARP_ABUNDANCE_DISPERSIONS_INL
#else
#define CELLWARP_ABUNDANCE_DISPERSIONS_INL
#endif

#include "abundance/approximation.hpp"
#include "abundance/lanes/gaussian_tree-inl.hpp"
#include "abundance/lanes/scales-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

class Dispersions {
 public:
  Dispersions(const Model& model, const Approximation& approximation)
      : phi(model.leaves),
        information(model.leaves),
        information_bar(model.leaves),
        scores(model.leaves),
        model_(model),
        approximation_(approximation),
        tree_(std::vector<Index>(1 + model.leaves, 0)) {}

  void forward(const Real* position, const Scales& scales, Density& density) {
    const Real* noise = position + model_.layout.dispersions;
    tree_.precision[0] = kappa_precision;
    tree_.pull[0] = kappa_precision * prior::kappa_mean;
    tree_.noise[0] = noise[0];
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      tree_.precision[1 + leaf] = approximation_.dispersion_precisions[leaf];
      tree_.pull[1 + leaf] = approximation_.dispersion_pulls[leaf];
      tree_.scale[1 + leaf] = scales.shared[model_.layout.sigma_kappa];
      tree_.noise[1 + leaf] = noise[1 + leaf];
    }
    tree_.forward(density);
    const Real excess = kappa() - prior::kappa_mean;
    density.add(-0.5F * kappa_precision * excess * excess);

    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      phi[leaf] = exp(log_phi(leaf));
      information[leaf] = phi[leaf] / (1 + phi[leaf] * approximation_.inverse_counts[leaf]);
    }
    clear(information_bar);
  }

  void backward(Scales& scales, Real* gradient) {
    tree_.value_bar[0] = kappa_precision * (prior::kappa_mean - kappa());
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      const Real information_slope = information[leaf] * information[leaf] / phi[leaf];
      tree_.value_bar[1 + leaf] = scores[leaf] + information_bar[leaf] * information_slope;
    }
    tree_.backward();
    std::copy_n(tree_.noise_bar.data(), 1 + model_.leaves, gradient + model_.layout.dispersions);
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      scales.shared_bar[model_.layout.sigma_kappa] += tree_.scale_bar[1 + leaf];
    }
  }

  HWY_INLINE Real kappa() const { return tree_.value[0]; }
  HWY_INLINE Real log_phi(Index leaf) const { return tree_.value[1 + leaf]; }

  Reals phi;
  Reals information, information_bar;
  /// Input of `backward`: the derivative of the log-likelihood in each log phi.
  Reals scores;

 private:
  static constexpr float kappa_precision = 1 / (prior::kappa * prior::kappa);

  const Model& model_;
  const Approximation& approximation_;
  GaussianTree<false> tree_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
