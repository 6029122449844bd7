#include "hotspot/strata.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/cell_label.hpp"
#include "graph/locality_order.hpp"

namespace cellwarp::hotspot {
namespace {

constexpr Index max_groups = 4096;

/// Bins of half a standard deviation of log depth, out to four on either side.
constexpr int depth_bins = 16;
constexpr double bins_per_deviation = 2;
/// Neighbouring bins are joined until they have this many cells.
constexpr Index min_stratum_cells = 25;
/// A gene's test takes time for each pair of strata, so many groups get larger ones.
constexpr Index max_extra_strata = 512;
/// The width, in log depth, of the bands of unusually deep cells.
constexpr double deep_band_width = 2;

void split_groups(std::span<const std::int32_t> codes, Nuisance& nuisance) {
  std::unordered_map<Index, std::int32_t> numbers;
  for (Index cell = 0; cell < std::ssize(codes); ++cell) {
    std::int32_t& group = nuisance.group_of_cell[cell];
    const auto next = static_cast<std::int32_t>(numbers.size());
    group = numbers.try_emplace(codes[cell] * nuisance.groups + group, next).first->second;
  }
  nuisance.groups = std::ssize(numbers);
}

[[noreturn]] void fail_missing(const Column& column, const CellModel& model, Index cell) {
  fail_input("covariate {} has no usable value for {}; fill it in or remove the cell",
             in_quotes(column.name()), graph::cell_label(model.cell_names, cell));
}

void add_covariate(const Column& column, const CellModel& model, Nuisance& nuisance) {
  if (column.size() != std::ssize(nuisance.group_of_cell)) {
    fail_input("covariate {} has {} values for {} cells", in_quotes(column.name()), column.size(),
               nuisance.group_of_cell.size());
  }
  if (column.is_numeric()) {
    const std::vector<double>& values = column.numbers();
    const auto bad = std::ranges::find_if(values, [](double x) { return !std::isfinite(x); });
    if (bad != values.end()) {
      fail_missing(column, model, bad - values.begin());
    }
    nuisance.numeric_covariates.emplace_back(values);
    return;
  }

  const Factor factor = column.factor();
  const auto missing = std::ranges::find(factor.codes, Factor::missing);
  if (missing != factor.codes.end()) {
    fail_missing(column, model, missing - factor.codes.begin());
  }
  split_groups(factor.codes, nuisance);
  if (nuisance.groups > max_groups) {
    fail_input("covariate {} brings the groups of cells to {}; at most {} are supported",
               in_quotes(column.name()), nuisance.groups, max_groups);
  }
}

/// A model with one variance for all cells leaves most of it in the deepest ones. One polynomial
/// for all depths would spread their noise over the other cells as a smooth curve, so each band of
/// depths above the median's is a group. A band with too few cells joins the one below.
void split_deep_cells(std::span<const double> depth, Nuisance& nuisance) {
  std::vector<double> ranked(depth.begin(), depth.end());
  std::erase(ranked, 0.0);
  if (ranked.empty()) {
    return;
  }
  std::ranges::nth_element(ranked, ranked.begin() + std::ssize(ranked) / 2);
  const double median = ranked[ranked.size() / 2];
  std::vector<std::int32_t> bands(depth.size());
  std::ranges::transform(depth, bands.begin(), [median](double u) {
    return u > median
               ? static_cast<std::int32_t>((std::log(u) - std::log(median)) / deep_band_width)
               : 0;
  });

  for (std::int32_t band = std::ranges::max(bands); band > 0; --band) {
    if (std::ranges::count(bands, band) < min_stratum_cells) {
      std::ranges::replace(bands, band, band - 1);
    }
  }
  if (std::ranges::max(bands) > 0) {
    split_groups(bands, nuisance);
  }
}

void add_depth(const CellModel& model, Nuisance& nuisance) {
  const std::span<const double> depth = model.depth;
  nuisance.depth.assign(depth.begin(), depth.end());
  const double least = std::ranges::min(depth);
  if (least < 0) {
    return;
  }
  if (least == 0) {
    std::vector<std::int32_t> is_empty(depth.size());
    std::ranges::transform(depth, is_empty.begin(), [](double u) { return u == 0 ? 1 : 0; });
    split_groups(is_empty, nuisance);
  }
  for (double& value : nuisance.depth) {
    value = value > 0 ? std::log(value) : 0;
  }
  if (model.model == NullModel::normal || model.model == NullModel::none) {
    split_deep_cells(depth, nuisance);
  }
}

/// Each cell's bin, on the scale of its own group.
std::vector<std::int32_t> bin_by_depth(const Nuisance& nuisance) {
  struct Spread {
    double count = 0;
    double mean = 0;
    double squares = 0;
  };
  std::vector<Spread> spreads(nuisance.groups);
  for (Index cell = 0; cell < std::ssize(nuisance.depth); ++cell) {
    Spread& spread = spreads[nuisance.group_of_cell[cell]];
    const double step = nuisance.depth[cell] - spread.mean;
    spread.mean += step / ++spread.count;
    spread.squares += step * (nuisance.depth[cell] - spread.mean);
  }

  std::vector<std::int32_t> bins(nuisance.group_of_cell.size(), 0);
  for (Index cell = 0; cell < std::ssize(nuisance.depth); ++cell) {
    const Spread& spread = spreads[nuisance.group_of_cell[cell]];
    if (spread.squares > 0) {
      const double z =
          (nuisance.depth[cell] - spread.mean) / std::sqrt(spread.squares / spread.count);
      const double position = z * bins_per_deviation + depth_bins / 2.0;
      bins[cell] = static_cast<std::int32_t>(std::clamp(position, 0.0, depth_bins - 1.0));
    }
  }
  return bins;
}

struct Stratum {
  std::int32_t group;
  Index cells = 0;
};

std::vector<Stratum> join_bins(const Nuisance& nuisance,
                               std::vector<std::int32_t>& bin_to_stratum) {
  const Index cells = std::ssize(bin_to_stratum);
  Matrix<Index> table(nuisance.groups, depth_bins, 0);
  for (Index cell = 0; cell < cells; ++cell) {
    ++table(nuisance.group_of_cell[cell], bin_to_stratum[cell]);
  }

  const Index enough =
      std::max(min_stratum_cells, table.size() > max_extra_strata ? cells / max_extra_strata : 0);
  std::vector<Stratum> strata;
  for (std::int32_t group = 0; group < nuisance.groups; ++group) {
    Index left = std::reduce(table.row(group).begin(), table.row(group).end());
    strata.push_back({group});
    // Each count is replaced by the number of its stratum.
    for (Index& entry : table.row(group)) {
      if (strata.back().cells >= enough && left >= enough) {
        strata.push_back({group});
      }
      strata.back().cells += entry;
      left -= entry;
      entry = std::ssize(strata) - 1;
    }
  }
  for (Index cell = 0; cell < cells; ++cell) {
    bin_to_stratum[cell] =
        static_cast<std::int32_t>(table(nuisance.group_of_cell[cell], bin_to_stratum[cell]));
  }
  return strata;
}

}  // namespace

Nuisance read_nuisance(Index cells, const CellModel& model, const AutocorrelationOptions& options) {
  Nuisance nuisance{.group_of_cell = std::vector<std::int32_t>(cells, 0)};
  for (const Column& column : options.covariates) {
    add_covariate(column, model, nuisance);
  }
  if (options.project_depth && !model.depth.empty()) {
    add_depth(model, nuisance);
  }
  return nuisance;
}

Strata::Strata(const CellGraph& graph, const Nuisance& nuisance)
    : row_of_node(graph.cells()), stratum_of_row(graph.cells()) {
  std::vector<std::int32_t> stratum_of_cell = bin_by_depth(nuisance);
  const std::vector<Stratum> strata = join_bins(nuisance, stratum_of_cell);

  std::vector<std::int32_t> next_row;
  std::int32_t row = 0;
  for (std::int32_t stratum = 0; stratum < std::ssize(strata); ++stratum) {
    const std::int32_t group = strata[stratum].group;
    if (group == std::ssize(group_runs)) {
      group_runs.push_back(std::ssize(runs));
    }
    stratum_runs.push_back(std::ssize(runs));
    next_row.push_back(row);
    for (const Index end = row + strata[stratum].cells; row < end; row = runs.back().end) {
      runs.push_back(
          {row, static_cast<std::int32_t>(std::min(row + max_run_rows, end)), stratum, group});
    }
  }
  stratum_runs.push_back(std::ssize(runs));
  group_runs.push_back(std::ssize(runs));

  for (Index node = 0; node < graph.cells(); ++node) {
    const std::int32_t stratum = stratum_of_cell[graph.cell_of_node()[node]];
    row_of_node[node] = next_row[stratum]++;
    stratum_of_row[row_of_node[node]] = stratum;
  }
  node_of_row = graph::inverse_order(row_of_node);
}

}  // namespace cellwarp::hotspot
