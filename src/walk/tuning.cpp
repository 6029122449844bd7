#include "walk/tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/random.hpp"
#include "core/stage.hpp"
#include "walk/homogeneity.hpp"
#include "walk/network.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index max_sampled_cells = 4096;

/// A study of a random sample of cells, held in memory.
class Sample {
 public:
  Sample(const Context& context, const WalkData& whole, std::uint64_t seed)
      : data_{.peaks = whole.peaks,
              .genes = whole.genes,
              .gene_matrix = whole.gene_matrix,
              .label_sets = whole.label_sets,
              .filters = whole.filters} {
    std::vector<Index> cells(count_cells(whole));
    std::iota(cells.begin(), cells.end(), 0);
    positions_.assign(cells.size(), -1);
    Random(seed).shuffle(cells.data(), std::ssize(cells));
    cells.resize(std::min(std::ssize(cells), max_sampled_cells));
    std::ranges::sort(cells);
    data_.latent =
        Matrix<double>(whole.latent.empty() ? 0 : std::ssize(cells), whole.latent.cols());
    for (Index i = 0; i < std::ssize(cells); ++i) {
      positions_[cells[i]] = i;
      if (!whole.latent.empty()) {
        std::ranges::copy(whole.latent.row(cells[i]), data_.latent.row(i).begin());
      }
    }
    for (LabelSet& set : data_.label_sets) {
      for (Index i = 0; i < std::ssize(cells) && !set.cells.empty(); ++i) {
        set.cells[i] = set.cells[cells[i]];
      }
      set.cells.resize(std::min(set.cells.size(), cells.size()));
    }

    std::vector<Index> kept;
    if (whole.counts != nullptr) {
      data_.counts =
          &peak_counts_.emplace(select_rows(context, *whole.counts, {}, kept), Axis::cells);
    }
    if (whole.gene_matrix) {
      data_.gene_matrix->counts = &gene_counts_.emplace(
          select_rows(context, *whole.gene_matrix->counts, whole.gene_matrix->cells, kept),
          Axis::cells);
      data_.gene_matrix->cells = kept;
    }
  }
  Sample(const Sample&) = delete;

  const WalkData& data() const { return data_; }

 private:
  /// The rows of the sampled cells. `kept` gets the position of each in the sample.
  SparseMatrix select_rows(const Context& context, const CountSource& counts,
                           std::span<const Index> cells, std::vector<Index>& kept) const {
    SparseMatrix rows{.cols = counts.shape().features};
    kept.clear();
    orient(context, counts, Axis::cells)
        ->scan(context, block_entries, [&](const CountBlock& block) {
          for (Index row = 0; row < block.matrix.rows; ++row) {
            const Index cell = cells.empty() ? block.first + row : cells[block.first + row];
            if (cell >= 0 && positions_[cell] >= 0) {
              kept.push_back(positions_[cell]);
              std::ranges::copy(block.matrix.row_indices(row), std::back_inserter(rows.indices));
              std::ranges::copy(block.matrix.row_values(row), std::back_inserter(rows.values));
              rows.end_row();
            }
          }
        });
    return rows;
  }

  WalkData data_;
  std::vector<Index> positions_;
  std::optional<MemoryCounts> peak_counts_;
  std::optional<MemoryCounts> gene_counts_;
};

/// Measures settings on the sample, each once.
class Trials {
 public:
  Trials(const Context& context, const WalkData& whole, const IntervalIndex& peaks,
         WalkOptions options, const std::vector<double>& strengths)
      : context_(context),
        peaks_(peaks),
        options_(std::move(options)),
        sample_(context, whole, options_.seed) {
    if (options_.graph == CellGraphKind::factored) {
      options_.graph = CellGraphKind::jaccard;
    }
    const CellProfiles& profiles = profiles_for(strengths).second;
    graph_ = make_cell_graph(context, sample_.data(), profiles, options_, 0);
    default_weight_ = default_label_weight(sample_.data(), profiles, *graph_, options_.graph);
    // A cell's degree on an all-pairs graph grows with the number of cells, and so must the weight.
    const double sampled_share =
        static_cast<double>(graph_->cells()) / static_cast<double>(count_cells(whole));
    if (!is_sparse(options_.graph)) {
      weight_scale_ = sampled_share;
    } else if (!has_expression(whole)) {
      default_weight_ *= sampled_share;
    }
  }

  double default_weight() const { return default_weight_; }
  std::vector<TuningPoint> take_points() { return std::move(points_); }

  /// Lowest of all for a setting that cannot be measured.
  double homogeneity(const TuningPoint& setting) {
    auto known = std::ranges::find_if(points_, [&](const TuningPoint& point) {
      return point.label_weights == setting.label_weights &&
             point.filter_strengths == setting.filter_strengths;
    });
    if (known == points_.end()) {
      known = points_.insert(known, measure(setting));
    }
    return std::isnan(known->homogeneity) ? std::numeric_limits<double>::lowest()
                                          : known->homogeneity;
  }

 private:
  using Profiles = std::pair<MarkerWeights, CellProfiles>;

  const Profiles& profiles_for(const std::vector<double>& strengths) {
    auto [entry, is_new] = profiles_.try_emplace(strengths);
    auto& [markers, profiles] = entry->second;
    if (is_new) {
      markers = weigh_markers(sample_.data(), peaks_, strengths, options_, {});
      profiles = read_profiles(context_, sample_.data(), peaks_, markers, {}, 0);
    }
    return entry->second;
  }

  TuningPoint measure(TuningPoint point) {
    const auto& [markers, profiles] = profiles_for(point.filter_strengths);
    const std::vector<Index> columns = columns_with_edges(profiles.label_shares);
    std::vector<double> weights;
    for (const Index column : columns) {
      weights.push_back(weight_scale_ * point.label_weights[markers.sets[column]]);
    }
    const Homogeneity result =
        columns.size() < 2
            ? Homogeneity{std::nan(""), std::ssize(columns)}
            : measure_homogeneity(context_, *graph_,
                                  to_edges(context_, profiles.label_shares, columns, weights),
                                  profiles.has_counts, options_.restart, options_.seed);
    point.homogeneity = result.value;
    point.labels_used = result.labels_used;
    return point;
  }

  const Context& context_;
  const IntervalIndex& peaks_;
  WalkOptions options_;
  Sample sample_;
  std::map<std::vector<double>, Profiles> profiles_;
  std::unique_ptr<CellGraph> graph_;
  double default_weight_ = 0;
  double weight_scale_ = 1;
  std::vector<TuningPoint> points_;
};

/// One number of a setting, and the values that it may take.
struct Knob {
  double* value;
  std::vector<double> grid;
};

void climb(Trials& trials, const TuningPoint& setting, std::span<const Knob> knobs) {
  for (const Knob& knob : knobs) {
    *knob.value = std::ranges::min(knob.grid, {},
                                   [&](double value) { return std::abs(value - *knob.value); });
  }
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (const Knob& knob : knobs) {
      double best_value = *knob.value;
      double best = trials.homogeneity(setting);
      for (const double value : knob.grid) {
        *knob.value = value;
        if (const double homogeneity = trials.homogeneity(setting); homogeneity > best) {
          best = homogeneity;
          best_value = value;
          has_moved = true;
        }
      }
      *knob.value = best_value;
    }
  }
}

}  // namespace

Tuning tune(const Context& context, const WalkData& data, const IntervalIndex& peaks,
            const WalkOptions& options) {
  Tuning tuning;
  TuningPoint setting{std::vector<double>(data.label_sets.size()),
                      std::vector<double>(data.filters.size())};
  std::vector<Knob> knobs;
  for (std::size_t set = 0; set < data.label_sets.size(); ++set) {
    tuning.label_weights.push_back(data.label_sets[set].weight.value);
    if (data.label_sets[set].weight.tune) {
      knobs.push_back({&setting.label_weights[set], options.weight_grid});
    }
  }
  for (std::size_t filter = 0; filter < data.filters.size(); ++filter) {
    setting.filter_strengths[filter] = data.filters[filter].strength.value_or(0);
    if (!data.filters[filter].strength) {
      knobs.push_back({&setting.filter_strengths[filter], {0, 1}});
    }
  }

  if (!knobs.empty()) {
    const Stage stage(context, "tuning");
    Trials trials(context, data, peaks, options, setting.filter_strengths);
    std::ranges::transform(
        tuning.label_weights, setting.label_weights.begin(),
        [&](std::optional<double> weight) { return weight.value_or(trials.default_weight()); });
    climb(trials, setting, knobs);
    tuning.points = trials.take_points();
    std::ranges::sort(tuning.points, {}, [](const TuningPoint& point) {
      return std::tie(point.filter_strengths, point.label_weights);
    });
  }
  tuning.filter_strengths = setting.filter_strengths;
  for (std::size_t set = 0; set < data.label_sets.size(); ++set) {
    if (data.label_sets[set].weight.tune) {
      const double weight = tuning.label_weights[set].emplace(setting.label_weights[set]);
      if (const auto [least, most] = std::ranges::minmax(options.weight_grid);
          weight == least || weight == most) {
        context.notice(
            fmt::format("homogeneity is greatest at the edge of the grid, at a label weight of {}; "
                        "a large weight always raises it, so look at the curve before trusting it",
                        weight));
      }
    }
  }
  return tuning;
}

}  // namespace cellwarp::walking
