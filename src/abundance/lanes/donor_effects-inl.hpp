// Donor effects and the samples' normalisations, apart from what the design spans.

#if defined(CELLWARP_ABUNDANCE_DONOR_EFFECTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_DONOR_EFFECTS_INL
#undef CELLWARP_ABUNDANCE_DONOR_EFFECTS_INL
#else
#define CELLWARP_ABUNDANCE_DONOR_EFFECTS_INL
#endif

#include "abundance/lanes/dispersions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

/// Evidence on the normalisations besides the counts: with totals, they are close to `targets`.
struct NormalisationPrior {
  explicit NormalisationPrior(const Model& model)
      : donor_targets(model.donors),
        donor_targets_bar(model.donors),
        within_targets(model.samples),
        within_targets_bar(model.samples) {
    precision = 0;
    clear(donor_targets);
    clear(within_targets);
  }

  Real precision, precision_bar;
  Reals donor_targets, donor_targets_bar;
  Reals within_targets, within_targets_bar;
};

/// The flat normalisation of a donor's samples is the root of that donor's tree of effects, so the
/// two are whitened together. What the design can say of whole donors is taken out of each node's
/// noise and left to `TreeEffects`, since only there can it be told from a covariate's effect.
class DonorEffects {
 public:
  DonorEffects(const Model& model, const Approximation& approximation)
      : tree(parents_of(model), model.donors, model.donors - model.geometry.between_basis.rows()),
        within({Tree::no_parent}, model.samples,
               model.samples - model.donors - model.geometry.within_basis.rows()),
        between(model.donor_nodes, model.geometry.between_basis.rows()),
        between_bar(between.rows(), between.cols()),
        model_(model),
        approximation_(approximation),
        donors_(model.donors),
        repeats_(static_cast<float>(model.samples) / static_cast<float>(model.donors)),
        between_basis_(narrowed(model.geometry.between_basis)),
        within_basis_(narrowed(model.geometry.within_basis)),
        donor_sums_(model.donors),
        unused_noise_(model.samples) {}

  void forward(const Real* position, const Scales& scales, const Dispersions& dispersions,
               const NormalisationPrior& outside, Density& density) {
    clear(tree.precision);
    clear(tree.pull);
    clear(tree.value_bar);
    tree.precision[0] = repeats_ * outside.precision;
    add_multiple(tree.precision[0], outside.donor_targets.data(), donors_, tree.pull.data());
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      const Index node = model_.carrier[leaf];
      const Real precision = repeats_ * dispersions.information[leaf];
      tree.precision[node] += precision;
      add_multiple(precision, &approximation_.donor_targets(leaf, 0), donors_,
                   &tree.pull[node * donors_]);
    }
    for (Index node = 0; node < model_.donor_nodes; ++node) {
      split_noise(node, position + model_.layout.donor_effects + node * donors_);
      if (node > 0) {
        tree.scale[node] = scales.shared[scales.tau_index(model_.tree[node].level)];
      }
    }
    tree.forward(density);
    // The root's part along the design is a spare, kept standard normal.
    density.add(-0.5F * dot(&between(0, 0), &between(0, 0), between.cols()));
    if (model_.repeated_measures()) {
      forward_within(position + model_.layout.within_donors, dispersions, outside, density);
    }
    clear(within.value_bar);
  }

  void backward(Scales& scales, Dispersions& dispersions, NormalisationPrior& outside,
                Real* gradient) {
    tree.backward();
    for (Index row = 0; row < between.cols(); ++row) {
      between_bar(0, row) = -between(0, row);
    }
    for (Index node = 0; node < model_.donor_nodes; ++node) {
      join_gradient(node, gradient + model_.layout.donor_effects + node * donors_);
      if (node > 0) {
        scales.shared_bar[scales.tau_index(model_.tree[node].level)] += tree.scale_bar[node];
      }
    }
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      const Index node = model_.carrier[leaf];
      const Real through_pull =
          dot(&approximation_.donor_targets(leaf, 0), &tree.pull_bar[node * donors_], donors_);
      dispersions.information_bar[leaf] += repeats_ * (tree.precision_bar[node] + through_pull);
    }
    const Real through_pull = dot(outside.donor_targets.data(), tree.pull_bar.data(), donors_);
    outside.precision_bar = repeats_ * (tree.precision_bar[0] + through_pull);
    for (Index donor = 0; donor < donors_; ++donor) {
      outside.donor_targets_bar[donor] = repeats_ * outside.precision * tree.pull_bar[donor];
    }
    clear(outside.within_targets_bar);
    if (model_.repeated_measures()) {
      backward_within(dispersions, outside, gradient + model_.layout.within_donors);
    }
  }

  /// Its values are the sums from the root to each node, for each donor.
  GaussianTree<true> tree;
  /// Its values are each sample's normalisation less its donor's.
  GaussianTree<true> within;
  /// Nodes x rows of the between-donor basis: the noise taken out.
  RealMatrix between, between_bar;

 private:
  static std::vector<Index> parents_of(const Model& model) {
    std::vector<Index> parents;
    for (Index node = 0; node < model.donor_nodes; ++node) {
      parents.push_back(model.tree[node].parent);
    }
    return parents;
  }

  HWY_INLINE void split_noise(Index node, const Real* coordinates) {
    Real* noise = &tree.noise[node * donors_];
    std::copy_n(coordinates, donors_, noise);
    for (Index row = 0; row < between.cols(); ++row) {
      between(node, row) = dot(&between_basis_(row, 0), coordinates, donors_);
      add_multiple(-between(node, row), &between_basis_(row, 0), donors_, noise);
    }
  }

  HWY_INLINE void join_gradient(Index node, Real* gradient) {
    const Real* noise_bar = &tree.noise_bar[node * donors_];
    std::copy_n(noise_bar, donors_, gradient);
    for (Index row = 0; row < between.cols(); ++row) {
      const Real along = between_bar(node, row) - dot(&between_basis_(row, 0), noise_bar, donors_);
      add_multiple(along, &between_basis_(row, 0), donors_, gradient);
    }
  }

  /// Removes from a vector over samples its donor means and its part along the design.
  void project_within(const Real* values, Real* projected) {
    const Geometry& geometry = model_.geometry;
    clear(donor_sums_);
    for (Index sample = 0; sample < model_.samples; ++sample) {
      donor_sums_[geometry.donor_of[sample]] += values[sample];
    }
    for (Index sample = 0; sample < model_.samples; ++sample) {
      const Index donor = geometry.donor_of[sample];
      projected[sample] = values[sample] - donor_sums_[donor] / geometry.donor_sizes[donor];
    }
    for (Index row = 0; row < within_basis_.rows(); ++row) {
      const Real along = dot(&within_basis_(row, 0), projected, model_.samples);
      add_multiple(-along, &within_basis_(row, 0), model_.samples, projected);
    }
  }

  void forward_within(const Real* coordinates, const Dispersions& dispersions,
                      const NormalisationPrior& outside, Density& density) {
    Real information = 0;
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      information += dispersions.information[leaf];
    }
    within.precision[0] = information + outside.precision;
    project_within(coordinates, within.noise.data());
    for (Index sample = 0; sample < model_.samples; ++sample) {
      within.pull[sample] = information * approximation_.within_targets[sample] +
                            outside.precision * outside.within_targets[sample];
      unused_noise_[sample] = coordinates[sample] - within.noise[sample];
    }
    within.forward(density);
    density.add(-0.5F * dot(unused_noise_.data(), unused_noise_.data(), model_.samples));
  }

  void backward_within(Dispersions& dispersions, NormalisationPrior& outside, Real* gradient) {
    const Index samples = model_.samples;
    within.backward();
    project_within(within.noise_bar.data(), gradient);
    add_multiple(-1, unused_noise_.data(), samples, gradient);

    const Real* pull_bar = within.pull_bar.data();
    const Real information_bar =
        within.precision_bar[0] + dot(approximation_.within_targets.data(), pull_bar, samples);
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      dispersions.information_bar[leaf] += information_bar;
    }
    outside.precision_bar +=
        within.precision_bar[0] + dot(outside.within_targets.data(), pull_bar, samples);
    add_multiple(outside.precision, pull_bar, samples, outside.within_targets_bar.data());
  }

  const Model& model_;
  const Approximation& approximation_;
  Index donors_;
  /// Samples for each donor.
  float repeats_;
  Matrix<float> between_basis_;
  Matrix<float> within_basis_;
  Reals donor_sums_;
  /// What the projection removes from the samples' coordinates, kept standard normal.
  Reals unused_noise_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
