#include "abundance/model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::abundance {
namespace {

constexpr double max_count = 1e9;
constexpr Index max_covariates = 50;

const AbundanceStudy& validated(const AbundanceStudy& study) {
  const Index samples = std::ssize(study.design.samples);
  if (study.tree.leaves() < 2) {
    fail_input("the only population is {}; shares can change only among two or more",
               in_quotes(study.tree.leaf_names().front()));
  }
  if (std::ssize(study.design.covariates) > max_covariates) {
    fail_input("the design has {} columns, and the limit is {}; name donors as such, not as a term",
               study.design.covariates.size(), max_covariates);
  }
  if (study.counts.rows() != samples || study.counts.cols() != study.tree.leaves()) {
    fail_input("there are {} x {} counts for {} samples and {} populations", study.counts.rows(),
               study.counts.cols(), samples, study.tree.leaves());
  }
  if (!study.totals.empty() && std::ssize(study.totals) != samples) {
    fail_input("there are {} totals for {} samples", study.totals.size(), samples);
  }
  return study;
}

std::vector<double> cells_of_samples(const AbundanceStudy& study) {
  std::vector<double> cells(study.counts.rows(), 0);
  for (Index sample = 0; sample < study.counts.rows(); ++sample) {
    const std::string& name = study.design.samples[sample];
    for (Index leaf = 0; leaf < study.counts.cols(); ++leaf) {
      const double count = study.counts(sample, leaf);
      if (!(count >= 0 && count <= max_count && count == std::floor(count))) {
        fail_input("sample {} has {} cells of {}; give whole numbers from 0 to {}, not proportions",
                   in_quotes(name), count, in_quotes(study.tree[study.tree.leaf_node(leaf)].name),
                   max_count);
      }
      cells[sample] += count;
    }
    if (cells[sample] == 0) {
      fail_input("sample {} has no cells; leave it out", in_quotes(name));
    }
  }
  return cells;
}

void pad_samples(Model& model) {
  constexpr float log_of_no_cells = -25;
  const Index padded = round_up(model.samples, Model::sample_block);
  model.padded_counts = Matrix<float>(model.leaves, padded, 0);
  model.padded_design = Matrix<float>(model.columns, padded, 0);
  model.padded_log_cells.assign(padded, log_of_no_cells);
  for (Index sample = 0; sample < model.samples; ++sample) {
    model.padded_log_cells[sample] = static_cast<float>(std::log(model.cells[sample]));
    for (Index leaf = 0; leaf < model.leaves; ++leaf) {
      model.padded_counts(leaf, sample) = static_cast<float>(model.study.counts(sample, leaf));
    }
    for (Index column = 0; column < model.columns; ++column) {
      model.padded_design(column, sample) =
          static_cast<float>(model.geometry.design.matrix(sample, column));
    }
  }
}

Totals centred_log_totals(const AbundanceStudy& study) {
  Totals totals;
  double sum = 0;
  for (const double total : study.totals) {
    const Index sample = std::ssize(totals.logs);
    if (std::isnan(total)) {
      totals.missing.push_back(sample);
    } else if (total > 0 && std::isfinite(total)) {
      sum += std::log(total);
    } else {
      fail_input("sample {} has a total of {}; give a positive number, or NA if none was measured",
                 in_quotes(study.design.samples[sample]), total);
    }
    totals.logs.push_back(std::log(total));
  }
  const auto measured = static_cast<double>(totals.logs.size() - totals.missing.size());
  if (measured == 0) {
    fail_input("no sample has a measured total; fill some in or fit without totals");
  }
  for (double& value : totals.logs) {
    value = std::isnan(value) ? 0 : value - sum / measured;
  }
  return totals;
}

Totals prepare_totals(const AbundanceStudy& study, const Geometry& geometry) {
  Totals totals = centred_log_totals(study);
  // Refilling the gaps from the regression converges to the regression on measured totals alone.
  for (int pass = 0; pass < 20; ++pass) {
    totals.slopes = geometry.regress(totals.logs);
    for (const Index sample : totals.missing) {
      const std::span<const double> row = geometry.design.matrix.row(sample);
      totals.logs[sample] = std::inner_product(row.begin(), row.end(), totals.slopes.begin(), 0.0);
    }
  }
  totals.parts.push_back(geometry.split(totals.logs));
  for (const Index sample : totals.missing) {
    std::vector<double> unit(totals.logs.size(), 0);
    unit[sample] = 1;
    totals.parts.push_back(geometry.split(unit));
  }
  return totals;
}

Layout lay_out(const Model& model) {
  const Index levels = model.tree.levels();
  const Index columns = model.columns;
  Layout layout;
  const auto take = [&](Index count) { return (layout.size += count) - count; };
  layout.sigma = take(levels * columns);
  layout.tau = take(model.donor_levels);
  layout.sigma_kappa = take(1);
  layout.sigma_total = take(model.has_totals() ? 1 : 0);
  layout.correlations = take(levels * columns * (columns - 1) / 2);
  layout.local_scales = take(model.horseshoe ? (model.tree.size() - 1) * columns : 0);
  layout.dispersions = take(1 + model.leaves);
  layout.effects = take(columns * model.tree.size());
  layout.donor_effects = take(model.donor_nodes * model.donors);
  layout.within_donors = take(model.repeated_measures() ? model.samples : 0);
  layout.total_effects = take(model.has_totals() ? columns : 0);
  layout.missing_totals = take(std::ssize(model.totals.missing));
  return layout;
}

/// The unit of a signed scale is about the smallest value that the data can tell from zero.
std::vector<ScalePrior> choose_scale_priors(const Model& model, const AbundanceOptions& options) {
  using Form = ScalePrior::Form;
  constexpr double typical_noise = 0.4;
  const auto nodes_of = [&](Index level) {
    return model.tree.level_start(level + 1) - model.tree.level_start(level);
  };
  const auto noise_of = [&](Index level) {
    return typical_noise * std::sqrt(static_cast<double>(nodes_of(level)) / model.leaves);
  };

  std::vector<ScalePrior> priors;
  for (Index level = 1; level <= model.tree.levels(); ++level) {
    priors.push_back(
        model.horseshoe
            ? ScalePrior{Form::log_normal, prior::baseline_median, prior::log_baseline_scale, 1}
            : ScalePrior{Form::signed_half_normal, 1, prior::baseline_scale, nodes_of(level)});
    for (Index column = 1; column < model.columns; ++column) {
      const auto error =
          static_cast<float>(noise_of(level) * model.geometry.slope_factor(column, column));
      const auto median = static_cast<float>(options.effect_scale);
      priors.push_back(
          model.horseshoe
              ? ScalePrior{Form::log_normal, median, prior::log_effect_scale, 1}
              : ScalePrior{Form::signed_half_normal, error, prior::effect_scale, nodes_of(level)});
    }
  }
  for (Index level = 1; level <= model.donor_levels; ++level) {
    priors.push_back({Form::signed_half_normal, static_cast<float>(noise_of(level)),
                      prior::donor_scale, nodes_of(level) * model.donors});
  }
  priors.push_back({Form::signed_half_normal, 0.5F, prior::dispersion_scale, model.leaves});
  if (model.has_totals()) {
    priors.push_back({Form::half_normal, 0.2F, prior::total_scale, model.samples});
  }
  return priors;
}

}  // namespace

Model::Model(const AbundanceStudy& data, const AbundanceOptions& options)
    : study(validated(data)),
      tree(study.tree),
      geometry(study.design),
      samples(study.counts.rows()),
      leaves(tree.leaves()),
      columns(geometry.design.matrix.cols()),
      donors(geometry.donors()),
      horseshoe(options.prior == AbundancePrior::horseshoe),
      // A leaf's donor effect that is seen once only would duplicate the leaf's dispersion.
      donor_levels(repeated_measures() ? tree.levels() : tree.levels() - 1),
      donor_nodes(tree.level_start(donor_levels + 1)),
      cells(cells_of_samples(study)),
      dispersion_table(study.counts) {
  for (Index node = tree.leaf_node(0); node < tree.size(); ++node) {
    carrier.push_back(repeated_measures() ? node : tree[node].parent);
  }
  pad_samples(*this);
  if (!study.totals.empty()) {
    totals = prepare_totals(study, geometry);
  }
  layout = lay_out(*this);
  scale_priors = choose_scale_priors(*this, options);
}

double ChainState::log_rate(const Model& model, Index sample, Index leaf) const {
  const std::span<const double> row = model.geometry.design.matrix.row(sample);
  const double donor = donor_effects(model.carrier[leaf], model.geometry.donor_of[sample]);
  return std::inner_product(row.begin(), row.end(), slopes.row(leaf).begin(),
                            donor + within_donors[sample]);
}

}  // namespace cellwarp::abundance
