#include "abundance/summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/parallel.hpp"
#include "stats/chain_diagnostics.hpp"
#include "stats/count_models.hpp"

namespace cellwarp::abundance {
namespace {

static_assert(PosteriorRow::probabilities == stats::DrawSummary::probabilities);

void fill_in(const stats::DrawSummary& summary, PosteriorRow& row) {
  row.mean = summary.mean;
  row.sd = summary.sd;
  row.quantiles = summary.quantiles;
  row.mcse_mean = summary.mcse_mean;
  row.mcse_sd = summary.mcse_sd;
  row.mcse_lowest_quantile = summary.mcse_lowest_quantile;
  row.mcse_highest_quantile = summary.mcse_highest_quantile;
  row.ess_bulk = summary.ess_bulk;
  row.ess_tail = summary.ess_tail;
  row.rhat = summary.rhat;
}

void add_probabilities(std::span<const float> draws, float threshold, PosteriorRow& row) {
  const auto count = static_cast<double>(draws.size());
  row.p_up = std::ranges::count_if(draws, [=](float x) { return x > threshold; }) / count;
  row.p_down = std::ranges::count_if(draws, [=](float x) { return x < -threshold; }) / count;
}

double error_probability(const PosteriorRow* row) {
  return 1 - std::max(row->p_up, row->p_down);
}

/// Nodes x columns. Half a cell, spread over the samples, keeps the slopes finite for a node that
/// is absent from a whole group.
Matrix<double> unpooled_slopes(const Context& context, const Model& model) {
  const PopulationTree& tree = model.tree;
  const double all_cells = std::reduce(model.cells.begin(), model.cells.end());
  Matrix<float> counts(tree.size(), model.samples);
  Matrix<double> log_cells(1, model.samples);
  std::vector<double> of_node(tree.size());
  for (Index sample = 0; sample < model.samples; ++sample) {
    std::ranges::copy(model.study.counts.row(sample), of_node.begin() + tree.leaf_node(0));
    tree.sum_upwards(of_node);
    for (Index node = 0; node < tree.size(); ++node) {
      counts(node, sample) =
          static_cast<float>(of_node[node] + 0.5 * model.cells[sample] / all_cells);
    }
    log_cells(0, sample) = std::log(model.cells[sample]);
  }
  stats::CountModels models(context, counts, model.geometry.design.matrix, log_cells);
  const Matrix<double> profiles = models.dispersion_profiles();
  std::vector<double> dispersions;
  for (Index node = 0; node < tree.size(); ++node) {
    dispersions.push_back(stats::best_dispersion(profiles.row(node)));
  }
  models.fit(dispersions);
  return models.coefficients();
}

}  // namespace

std::vector<PosteriorRow> summarize(const Context& context, const Model& model,
                                    const Quantities& quantities, const Sampler& sampler,
                                    std::span<const Index> chosen, double threshold) {
  const SamplerReport report = sampler.report();
  std::vector<stats::ChainDiagnostics> diagnostics(
      context.threads(), stats::ChainDiagnostics(report.chains, report.draws));
  Matrix<float> buffers(context.threads(), report.chains * report.draws);
  std::vector<PosteriorRow> rows(chosen.size());
  parallel_for(context, std::ssize(chosen), [&](Index i, int worker) {
    const std::span<float> draws = buffers.row(worker);
    sampler.gather(chosen[i], draws);
    rows[i] = quantities.labelled_row(model, chosen[i]);
    fill_in(diagnostics[worker].summarize(draws), rows[i]);
    if (quantities.list[chosen[i]].is_change()) {
      add_probabilities(draws, static_cast<float>(threshold), rows[i]);
    }
  });
  return rows;
}

void add_q_values(std::span<PosteriorRow> rows) {
  std::map<std::pair<QuantityKind, std::string>, std::vector<PosteriorRow*>> families;
  for (PosteriorRow& row : rows) {
    if (!std::isnan(row.p_up)) {
      families[{row.kind, row.covariate}].push_back(&row);
    }
  }
  for (auto& [name, family] : families) {
    std::ranges::sort(family, {}, error_probability);
    double sum = 0;
    for (auto first = family.begin(); first != family.end();) {
      const double error = error_probability(*first);
      const auto last = std::ranges::upper_bound(first, family.end(), error, {}, error_probability);
      sum += error * static_cast<double>(last - first);
      for (; first != last; ++first) {
        (*first)->q_value = sum / static_cast<double>(last - family.begin());
      }
    }
  }
}

void add_unpooled_estimates(const Context& context, const Model& model,
                            const Quantities& quantities, std::span<PosteriorRow> rows) {
  const Matrix<double> slopes = unpooled_slopes(context, model);
  for (Index i = 0; i < quantities.size(); ++i) {
    const Quantity& quantity = quantities.list[i];
    if (!quantity.is_change() || quantity.kind == QuantityKind::own_effect) {
      continue;
    }
    const Contrast& contrast = quantities.contrasts[quantity.term];
    rows[i].unpooled = 0;
    for (Index column = 1; column < model.columns; ++column) {
      double slope = slopes(quantity.node, column);
      if (quantity.kind == QuantityKind::lfc_parent) {
        slope -= slopes(model.tree[quantity.node].parent, column);
      } else if (quantity.kind == QuantityKind::lfc_absolute) {
        slope += model.totals.slopes[column];
      }
      rows[i].unpooled += slope * (contrast.to[column] - contrast.from[column]);
    }
  }
}

}  // namespace cellwarp::abundance
