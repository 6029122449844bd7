#include "walk/input_checks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "walk/feature_lookup.hpp"
#include "walk/limits.hpp"
#include "walk/network.hpp"

namespace cellwarp::walking {
namespace {

constexpr double min_weight = 1e-12;
constexpr double max_weight = 1e12;
constexpr Index max_steps = 10'000;
constexpr Index max_bases = Index{1} << 32;

void require_range(double value, double low, double high, std::string_view what) {
  if (!(value >= low && value <= high)) {
    fail_input("{} is {}; it must be from {} to {}", what, value, low, high);
  }
}

void require_size(Index size, Index cells, std::string_view what) {
  if (size != 0 && size != cells) {
    fail_input("{} has {} rows, but there are {} cells", what, size, cells);
  }
}

void check_options(const WalkOptions& options) {
  require_range(options.restart, 0.001, 0.999, "the restart probability");
  require_range(options.steps, 0, max_steps, "the number of steps");
  require_range(options.k, 0, max_neighbors, "k");
  require_range(options.significance, 0, 1, "the significance level");
  require_range(options.tree_up, min_weight, max_weight, "the weight from a node to its parent");
  require_range(options.tree_down, min_weight, max_weight, "the weight from a node to its child");
  require_range(options.region_set_weight.value.value_or(1), min_weight, max_weight,
                "the weight of the region sets");
  require_range(options.promoter_upstream, 0, max_bases, "the promoter's length upstream");
  require_range(options.promoter_downstream, 0, max_bases, "the promoter's length downstream");
  require_range(options.region_padding, 0, max_bases, "the padding of regions");
  require_range(std::ssize(options.weight_grid), 1, 1000, "the size of the weight grid");
  for (const double weight : options.weight_grid) {
    require_range(weight, min_weight, max_weight, "a weight of the grid");
  }
  if (options.permutations != 0) {
    require_range(options.permutations, 2, 1e6, "the number of permutations");
  }
  if (options.steps > 0 && options.tree_up != options.tree_down) {
    fail_input(
        "a walk of a fixed number of steps needs equal weights up and down the tree; leave out "
        "--steps");
  }
}

void check_peaks(const WalkData& data, const IntervalIndex& peaks) {
  if (std::ssize(data.peaks) != data.counts->shape().features) {
    fail_input("there are {} peaks, but {} have {} features", data.peaks.size(),
               data.sources.counts, data.counts->shape().features);
  }
  if (!data.genes.empty()) {
    require_shared_chromosome(peaks, data.genes, &Gene::body, data.sources.genes);
  }
  if (!data.regions.empty()) {
    require_shared_chromosome(peaks, data.regions, &Region::interval, data.sources.regions);
  }
  for (const MarkerFilter& filter : data.filters) {
    require_shared_chromosome(peaks, filter.intervals, std::identity(), filter.source);
  }
  if (!data.enclosing.empty()) {
    require_shared_chromosome(peaks, data.enclosing, std::identity(), data.sources.enclosing);
  }
  std::vector<Interval> of_sets;
  for (const IntervalSet& set : data.region_sets) {
    of_sets.insert(of_sets.end(), set.intervals.begin(), set.intervals.end());
  }
  if (!of_sets.empty()) {
    require_shared_chromosome(peaks, of_sets, std::identity(), data.sources.region_sets);
  }
}

}  // namespace

void check_inputs(const WalkData& data, const IntervalIndex& peaks, const WalkOptions& options) {
  check_options(options);
  if (data.counts != nullptr) {
    check_peaks(data, peaks);
  } else if (!has_expression(data) || !data.regions.empty() || !data.region_sets.empty()) {
    fail_input("without peak counts, a walk needs expression and can label no regions");
  }
  if (data.gene_matrix) {
    require_size(std::ssize(data.gene_matrix->cells), data.gene_matrix->counts->shape().cells,
                 "the gene matrix's list of cells");
  }
  const Index cells = count_cells(data);
  require_range(cells, 2, std::numeric_limits<std::int32_t>::max() - 2, "the number of cells");
  require_size(data.latent.rows(), cells, "the latent space");
  require_size(std::ssize(options.permutation_groups), cells, "the list of permutation groups");
  if (data.label_sets.empty()) {
    fail_input("a walk needs at least one set of markers");
  }
  if (data.genes.empty() && (!data.gene_matrix || !data.filters.empty())) {
    fail_input("the markers cannot be placed without a gene annotation; give --genes");
  }
  if (options.permutations > 0 && data.label_sets.size() < 2 && data.region_sets.empty()) {
    fail_input(
        "permutations score region sets, or one label set against another; give --region-sets or a "
        "second --markers");
  }
  if (options.permute_regions && (options.permutations == 0 || data.region_sets.size() < 2)) {
    fail_input(
        "regions are redrawn from those of all sets; give --permutations, and --region-sets with "
        "two or more sets");
  }
  for (const LabelSet& set : data.label_sets) {
    require_range(set.weight.value.value_or(1), min_weight, max_weight, "the label weight");
    require_size(std::ssize(set.cells), cells, "a label set's list of cells");
  }
  for (const MarkerFilter& filter : data.filters) {
    require_range(filter.strength.value_or(0), 0, 1, "a filter's strength");
    if (filter.by_peak && data.gene_matrix) {
      fail_input(
          "a filter cannot judge peaks when the labels come from a gene matrix; filter by gene");
    }
  }
}

}  // namespace cellwarp::walking
