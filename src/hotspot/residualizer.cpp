#include "hotspot/residualizer.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.hpp"

namespace cellwarp::hotspot {
namespace {

/// The variance of the calibrated test divides by N - 3.
constexpr Index min_cells = 4;

/// Centring on the first value first leaves exact zeros if all are equal.
void center(std::span<double> values) {
  const double first = values.front();
  double sum = 0;
  for (double& value : values) {
    value -= first;
    sum += value;
  }
  for (double& value : values) {
    value -= sum / std::ssize(values);
  }
}

/// The distinct quantiles at 0, 1/30, ..., 1; a single one is repeated, to make one bin.
std::vector<double> quantile_edges(Array<double> values) {
  std::ranges::sort(values);
  const Index last = std::ssize(values) - 1;
  std::vector<double> edges;
  for (Index edge = 0; edge <= max_depth_bins; ++edge) {
    const Index below = last * edge / max_depth_bins;
    const double fraction = static_cast<double>(last * edge % max_depth_bins) / max_depth_bins;
    edges.push_back(values[below] + fraction * (values[std::min(below + 1, last)] - values[below]));
  }
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  edges.resize(std::max<std::size_t>(edges.size(), 2), edges.front());
  return edges;
}

/// Turns depths into centred log10 depths, and returns each cell's bin.
Array<std::uint8_t> bin_by_log_depth(Array<double>& predictors, CellSummary& summary) {
  for (double& value : predictors) {
    value = std::log10(value);
  }
  const std::vector<double> edges = quantile_edges(predictors);
  summary.bins = static_cast<int>(edges.size()) - 1;
  double mean_center = 0;
  for (int bin = 0; bin < summary.bins; ++bin) {
    summary.bin_centers[bin] = (edges[bin] + edges[bin + 1]) / 2;
    mean_center += summary.bin_centers[bin] / summary.bins;
  }
  for (int bin = 0; bin < summary.bins; ++bin) {
    summary.bin_centers[bin] -= mean_center;
  }

  Array<std::uint8_t> bins;
  const auto upper_edges = std::span(edges).subspan(1);
  for (double& value : predictors) {
    bins.push_back(std::ranges::lower_bound(upper_edges, value) - upper_edges.begin());
    ++summary.bin_cells[bins.back()];
    value -= mean_center;
  }
  return bins;
}

}  // namespace

void check_inputs(const CountSource& counts, const CellGraph& graph, const CellModel& model) {
  const Index cells = counts.shape().cells;
  if (graph.cells() != cells) {
    fail_input("the counts have {} cells, but the graph has {}", cells, graph.cells());
  }
  if (cells < min_cells) {
    fail_input("there are {} cells; at least {} are needed", cells, min_cells);
  }
  const bool may_omit_depth = model.model == NullModel::none && model.depth.empty();
  if (std::ssize(model.depth) != cells && !may_omit_depth) {
    fail_input("the counts have {} cells, but {} depths were given", cells, model.depth.size());
  }
  check_depth(model);
}

void check_fit(const GeneFit& fit) {
  if (fit.outcome == FitOutcome::negative || fit.outcome == FitOutcome::fractional) {
    fail_input(
        "the matrix has {} values, but the danb and bernoulli models need raw counts. Give the "
        "layer that holds the counts, or use the normal model",
        fit.outcome == FitOutcome::negative ? "negative" : "fractional");
  }
  if (fit.outcome == FitOutcome::out_of_range) {
    fail_input("the matrix has values that are not finite, or far too large; standardise them");
  }
}

Residualizer::Residualizer(Backend& backend, const CellModel& model,
                           std::span<const std::int32_t> row_of_cell)
    : summary_{model.model, model.allow_fractions, std::ssize(row_of_cell)},
      row_of_cell_(to_device(backend, row_of_cell)) {
  Array<double> predictors(summary_.cells, 0);
  if (model.model != NullModel::none) {
    std::ranges::copy(model.depth, predictors.begin());
  }
  if (model.model == NullModel::normal) {
    center(predictors);
  } else if (model.model == NullModel::bernoulli) {
    bins_ = to_device(backend, bin_by_log_depth(predictors, summary_));
  }

  for (const double predictor : predictors) {
    summary_.predictor_sum += predictor;
    summary_.predictor_squares += predictor * predictor;
  }
  predictors_ = to_device(backend, predictors);
  rounded_predictors_ = to_device(backend, Array<float>(predictors.begin(), predictors.end()));
}

}  // namespace cellwarp::hotspot
