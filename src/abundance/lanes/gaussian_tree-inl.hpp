// The change of coordinates behind the sampler's speed.

#if defined(CELLWARP_ABUNDANCE_GAUSSIAN_TREE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_GAUSSIAN_TREE_INL
#undef CELLWARP_ABUNDANCE_GAUSSIAN_TREE_INL
#else
#define CELLWARP_ABUNDANCE_GAUSSIAN_TREE_INL
#endif

#include <utility>
#include <vector>

#include "abundance/lanes/real-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

/// A tree in which value = parent's value + offset + scale * effect, with standard normal effects
/// and a flat prior at the root.
///
/// If each value were also observed with a Gaussian error, the effects' posterior would be Gaussian
/// too. One sweep up the tree and one down turn standard normal `noise` into a draw from it. So
/// each node moves by itself between the centred form, where data abound, and the non-centred one.
///
/// A `Wide` tree holds many independent copies with the same scales and precisions, and no offsets.
template <bool Wide>
class GaussianTree {
 public:
  /// Node 0 is the root, and parents come first. The copies fill a subspace of `rank` dimensions.
  explicit GaussianTree(std::vector<Index> parents, Index copies = 1, Index rank = 1)
      : parents_(std::move(parents)), nodes_(std::ssize(parents_)), copies_(copies), rank_(rank) {
    for (Reals* values : {&precision, &scale, &offset, &precision_bar, &scale_bar, &offset_bar,
                          &freedom_, &freedom_bar_}) {
      values->resize(nodes_);
      clear(*values);
    }
    for (Reals* values :
         {&pull, &noise, &effect, &value, &value_bar, &effect_bar, &pull_bar, &noise_bar}) {
      values->resize(nodes_ * copies_);
      clear(*values);
    }
  }

  /// Adds the effects' prior and the Jacobian to the density.
  void forward(Density& density) {
    gather_evidence();
    const Real variance = 1 / precision[0];
    const Real sd = sqrt(variance);
    for (Index i = 0; i < width(); ++i) {
      value[i] = pull[i] * variance + noise[i] * sd;
    }
    for (Index node = 1; node < nodes_; ++node) {
      descend(node);
    }
    if (!density.wanted) {
      return;
    }
    density.add(0.5F * rank_ * checked_log(variance));
    for (Index node = 1; node < nodes_; ++node) {
      const Real* effects = &effect[node * width()];
      density.add(0.5F * (rank_ * checked_log(freedom_[node]) - dot(effects, effects, width())));
    }
  }

  void backward() {
    for (Index node = nodes_ - 1; node > 0; --node) {
      descend_backward(node);
    }
    const Real variance = 1 / precision[0];
    const Real sd = sqrt(variance);
    Real sum = 0.5F * rank_;
    for (Index i = 0; i < width(); ++i) {
      pull_bar[i] = value_bar[i] * variance;
      noise_bar[i] = value_bar[i] * sd;
      sum += pull_bar[i] * pull[i] + 0.5F * noise_bar[i] * noise[i];
    }
    precision_bar[0] = -sum * variance;
    for (Index node = 1; node < nodes_; ++node) {
      gather_backward(node);
    }
  }

  /// Input of `forward`, which adds to the first two what lies below each node. A pull is the
  /// precision times the observation. Those with copies are laid out node by node.
  Reals precision, pull, scale, offset, noise;
  /// Output of `forward`.
  Reals effect, value;
  /// Input of `backward`, which overwrites the first. A wide tree ignores the second.
  Reals value_bar, effect_bar;
  /// Output of `backward`.
  Reals precision_bar, pull_bar, scale_bar, offset_bar, noise_bar;

 private:
  HWY_INLINE Index width() const { return Wide ? copies_ : 1; }

  HWY_INLINE void gather_evidence() {
    for (Index node = nodes_ - 1; node > 0; --node) {
      const Index parent = parents_[node];
      const Real freedom = 1 / (1 + scale[node] * scale[node] * precision[node]);
      freedom_[node] = freedom;
      precision[parent] += freedom * precision[node];
      if constexpr (!Wide) {
        pull[node] -= precision[node] * offset[node];
      }
      add_multiple(freedom, &pull[node * width()], width(), &pull[parent * width()]);
    }
  }

  HWY_INLINE void descend(Index node) {
    const Real s = scale[node];
    const Real gain = s * freedom_[node];
    const Real sd = sqrt(freedom_[node]);
    const Real weight = precision[node];
    const Real* above = &value[parents_[node] * width()];
    const Real* pulls = &pull[node * width()];
    const Real* noises = &noise[node * width()];
    Real* effects = &effect[node * width()];
    Real* values = &value[node * width()];
    for (Index i = 0; i < width(); ++i) {
      const Real step = gain * (pulls[i] - weight * above[i]) + sd * noises[i];
      effects[i] = step;
      values[i] = above[i] + s * step;
    }
    if constexpr (!Wide) {
      values[0] += offset[node];
    }
  }

  HWY_INLINE void descend_backward(Index node) {
    const Index first = node * width();
    const Real s = scale[node];
    const Real freedom = freedom_[node];
    const Real sd = sqrt(freedom);
    const Real weight = precision[node];
    const Real* above = &value[parents_[node] * width()];
    const Real* pulls = &pull[first];
    const Real* noises = &noise[first];
    const Real* effects = &effect[first];
    const Real* values_bar = &value_bar[first];
    Real* above_bar = &value_bar[parents_[node] * width()];
    Real* pulls_bar = &pull_bar[first];
    Real* noises_bar = &noise_bar[first];

    Real through_value = 0;
    Real through_gain = 0;
    Real through_sd = 0;
    Real through_weight = 0;
    for (Index i = 0; i < width(); ++i) {
      Real step_bar = s * values_bar[i] - effects[i];
      if constexpr (!Wide) {
        step_bar += effect_bar[node];
      }
      const Real tension_bar = s * freedom * step_bar;
      through_value += values_bar[i] * effects[i];
      through_gain += step_bar * (pulls[i] - weight * above[i]);
      through_sd += step_bar * noises[i];
      through_weight += tension_bar * above[i];
      above_bar[i] += values_bar[i] - weight * tension_bar;
      pulls_bar[i] = tension_bar;
      noises_bar[i] = sd * step_bar;
    }
    scale_bar[node] = through_value + freedom * through_gain;
    precision_bar[node] = -through_weight;
    freedom_bar_[node] = freedom * s * through_gain + 0.5F * (sd * through_sd + rank_);
  }

  HWY_INLINE void gather_backward(Index node) {
    const Index parent = parents_[node];
    const Real s = scale[node];
    const Real freedom = freedom_[node];
    const Real* above_bar = &pull_bar[parent * width()];
    const Real passed_up =
        dot(above_bar, &pull[node * width()], width()) + precision_bar[parent] * precision[node];
    add_multiple(freedom, above_bar, width(), &pull_bar[node * width()]);

    const Real stiffness_bar = -freedom * (freedom_bar_[node] + freedom * passed_up);
    scale_bar[node] += 2 * s * precision[node] * stiffness_bar;
    precision_bar[node] += freedom * precision_bar[parent] + s * s * stiffness_bar;
    if constexpr (!Wide) {
      offset_bar[node] = value_bar[node] - precision[node] * pull_bar[node];
      precision_bar[node] -= offset[node] * pull_bar[node];
    }
  }

  std::vector<Index> parents_;
  Index nodes_;
  Index copies_;
  float rank_;
  /// The posterior variance of a node's effect given its parent: 1 without data, and 0 with much.
  Reals freedom_;
  /// In the logarithm of the freedom.
  Reals freedom_bar_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
