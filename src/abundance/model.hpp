#pragma once

// The constants of the population-tree model, and the layout of the sampler's coordinates.

#include <vector>

#include "abundance/dispersion_table.hpp"
#include "abundance/geometry.hpp"
#include "cellwarp/abundance.hpp"

namespace cellwarp::abundance {

/// Standard deviations of the priors, unless named otherwise.
namespace prior {
constexpr float baseline_scale = 2;
constexpr float effect_scale = 1;
constexpr float donor_scale = 0.5F;
constexpr float kappa_mean = 2;
constexpr float kappa = 1.5F;
constexpr float dispersion_scale = 1;
constexpr float total_scale = 0.5F;
constexpr float lkj_shape = 2;

/// Under the horseshoe: the median of a level's baseline scale, and the standard deviation of the
/// logarithm of that scale and of the others.
constexpr float baseline_median = 1;
constexpr float log_baseline_scale = 0.5F;
constexpr float log_effect_scale = 0.35F;

/// The horseshoe's scales level off here, so that an effect without data still has a mean.
constexpr float slab(Index column) {
  return column == 0 ? 10 : 5;
}

/// One over the variance of a column's effect on the total.
constexpr float total_precision(Index column) {
  return column == 0 ? 0.01F : 1;
}
}  // namespace prior

/// How a coordinate x gives a scale, and the scale's prior.
struct ScalePrior {
  enum class Form {
    /// Half-normal(spread), as unit * sinh(x). The sign has no meaning. It lets a chain pass
    /// through zero, where a logarithm would have a long tail to explore.
    signed_half_normal,
    /// Half-normal(spread), as unit * exp(x).
    half_normal,
    /// unit * exp(spread * x), with a standard normal x.
    log_normal,
  };
  Form form;
  float unit;
  float spread;
  /// The number of effects that share the scale.
  Index effects;
};

/// Where each group of coordinates starts. Those from `dispersions` on are whitened: their
/// posterior is close to independent standard normals, whatever the ones before them are.
struct Layout {
  /// Levels x columns.
  Index sigma = 0;
  Index tau = 0;
  Index sigma_kappa = 0;
  Index sigma_total = 0;
  /// For each level, the strict lower triangle by rows.
  Index correlations = 0;
  /// With the horseshoe: nodes below the root x columns.
  Index local_scales = 0;
  /// Kappa, then the leaves.
  Index dispersions = 0;
  /// Columns x nodes.
  Index effects = 0;
  /// Nodes with donor effects, the root first, x donors.
  Index donor_effects = 0;
  /// With repeated measures: samples.
  Index within_donors = 0;
  Index total_effects = 0;
  Index missing_totals = 0;
  Index size = 0;
};

/// Centred log totals. A missing one is a parameter with a flat prior, which says nothing.
struct Totals {
  /// With the design's prediction where missing.
  std::vector<double> logs;
  std::vector<Index> missing;
  /// The regression of `logs` on the design.
  std::vector<double> slopes;
  /// The parts of `logs`, and then of each missing sample's unit vector.
  std::vector<SampleParts> parts;
};

struct Model {
  /// The likelihood takes this many samples at a time.
  static constexpr Index sample_block = 4;

  /// Throws InputError for a study that cannot be fitted. The study must outlive the model.
  Model(const AbundanceStudy& study, const AbundanceOptions& options);

  bool has_totals() const { return !totals.logs.empty(); }
  bool repeated_measures() const { return donors < samples; }

  const AbundanceStudy& study;
  const PopulationTree& tree;
  Geometry geometry;
  Index samples;
  Index leaves;
  /// The intercept and the covariates.
  Index columns;
  Index donors;
  bool horseshoe;

  /// The levels with donor effects, and their nodes, counting the root.
  Index donor_levels;
  Index donor_nodes;
  /// For each leaf, the deepest of those nodes on its path.
  std::vector<Index> carrier;

  std::vector<double> cells;
  /// Leaves x samples, columns x samples, and samples: padded to whole blocks with samples that
  /// expect no cells and have none.
  Matrix<float> padded_counts;
  Matrix<float> padded_design;
  std::vector<float> padded_log_cells;

  DispersionTable dispersion_table;
  Totals totals;
  Layout layout;
  /// For the coordinates before `layout.correlations`.
  std::vector<ScalePrior> scale_priors;
};

/// One chain's parameters, as the likelihood sees them: the log mean of a count is
/// log(cells) + design * slopes + donor_effects(carrier, donor) + within_donors.
struct ChainState {
  /// Leaves x columns. They include the normalisation and donor effects that the design spans.
  Matrix<double> slopes;
  /// Donor nodes x donors: the rest of the normalisation and donor effects, summed from the root.
  Matrix<double> donor_effects;
  std::vector<double> within_donors;
  std::vector<double> log_phi;
  /// The derivative of the log-likelihood in each log phi.
  std::vector<double> dispersion_scores;
  /// Leaves x columns: the tree's effects alone.
  Matrix<double> tree_effects;
  /// By level, from level 1.
  std::vector<double> tau;

  double log_rate(const Model& model, Index sample, Index leaf) const;
};

}  // namespace cellwarp::abundance
