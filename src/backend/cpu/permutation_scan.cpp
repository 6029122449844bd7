#include "backend/cpu/permutation_scan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/genotype_products.hpp"
#include "backend/cpu/score_panel.hpp"

namespace cellwarp::cpu {
namespace {

/// A centred variant times a permuted unit vector has tails no heavier than a standard Gaussian's
/// (Hoeffding), so at this scale 16 bits hold eight standard deviations. A score that still wrapped
/// would stay near the top, and be computed exactly like any other there.
constexpr float permutation_scale = 4096;
constexpr Index rows_per_group = 16;

using PanelValues = std::array<float, panel_width>;

/// The rows of one plan that lie in one stretch, and their place among the plan's groups of rows.
struct Segment {
  Index stretch;
  VariantRange rows;
  Index first_group;

  Index groups() const { return ceil_div(rows.size(), rows_per_group); }
  VariantRange rows_of(Index group) const {
    const Index begin = rows.begin + group * rows_per_group;
    return {begin, std::min(rows.end, begin + rows_per_group)};
  }
};

/// A plan, cut at the edges of the windows.
struct CutPlan {
  ScanPlan plan;
  std::vector<Segment> segments;
  /// The windows that reach into the plan, each with its run of segments.
  std::vector<std::pair<Index, VariantRange>> windows;
};

/// For each vector of a panel, the largest of some values, where it is, and the second largest.
struct Leaders {
  void offer(const PanelValues& values, std::int32_t place) {
    // Floats that are not negative order as their bits do, and compilers vectorise the integers.
    using Bits = std::array<std::int32_t, panel_width>;
    const auto offered = std::bit_cast<Bits>(values);
    auto best = std::bit_cast<Bits>(first);
    auto next = std::bit_cast<Bits>(second);
    for (Index lane = 0; lane < panel_width; ++lane) {
      const std::int32_t leads = -static_cast<std::int32_t>(offered[lane] > best[lane]);
      places[lane] = (place & leads) | (places[lane] & ~leads);
      next[lane] = std::max(next[lane], std::min(offered[lane], best[lane]));
      best[lane] = std::max(offered[lane], best[lane]);
    }
    first = std::bit_cast<PanelValues>(best);
    second = std::bit_cast<PanelValues>(next);
  }

  PanelValues first{};
  PanelValues second{};
  std::array<std::int32_t, panel_width> places{};
};

void append_scaled(const ScaledGenotypes& variants, VariantRange range, std::vector<Index>& list) {
  for (Index variant = range.begin; variant < range.end; ++variant) {
    if (variants.scales[variant] > 0) {
      list.push_back(variant);
    }
  }
}

/// Also mutes the rows that repeat another of their segment.
CutPlan cut_at_windows(ScanPlan whole, const WindowStretches& stretches) {
  CutPlan cut = {std::move(whole)};
  ScanPlan& plan = cut.plan;
  std::vector<Segment>& segments = cut.segments;
  Index stretch = 0;
  for (Index row = 0; row < plan.size(); ++row) {
    while (stretches.edges[stretch + 1] <= plan.variants[row]) {
      ++stretch;
    }
    if (segments.empty() || segments.back().stretch != stretch) {
      const Index groups =
          segments.empty() ? 0 : segments.back().first_group + segments.back().groups();
      segments.push_back({stretch, {row, row}, groups});
    }
    segments.back().rows.end = row + 1;
    if (plan.copy_of[row] >= segments.back().rows.begin) {
      plan.gains[row] = 0;
    }
  }
  const auto segment_at = [&](Index edge) {
    return std::ranges::lower_bound(segments, edge, {}, &Segment::stretch) - segments.begin();
  };
  for (Index window = 0; window < std::ssize(stretches.runs); ++window) {
    const VariantRange run = {segment_at(stretches.runs[window].begin),
                              segment_at(stretches.runs[window].end)};
    if (run.size() > 0) {
      cut.windows.emplace_back(window, run);
    }
  }
  return cut;
}

/// One worker's scan of one panel of permutations at a time. The integer scores give an upper
/// bound for each row, group and segment. At each level the largest bound is made exact first, and
/// the others only while they exceed the best exact value: two or three rows for each window.
class PanelScan {
 public:
  PanelScan(const ScaledGenotypes& variants, const PermutedPhenotype& phenotype, Index windows)
      : variants_(variants),
        phenotype_(phenotype),
        panel_(variants.genotypes.donors()),
        loadings_(panel_width, phenotype.basis.rows()),
        largest_(windows) {}

  void load_permutations(Index first, Index count) {
    count_ = count;
    gather(first);
    project();
    factors_ = {};
    for (Index lane = 0; lane < count_; ++lane) {
      const float squares = squared_length(panel_, lane);
      if (squares > AssociationPrimitives::min_residual_share) {
        factors_[lane] = permutation_scale / std::sqrt(squares);
      }
    }
    round_panel(panel_, factors_.data());
    std::ranges::fill(largest_, PanelValues{});
  }

  void scan(const CutPlan& cut) {
    score_panel(panel_, cut.plan);
    group_bounds_.resize(cut.segments.back().first_group + cut.segments.back().groups());
    states_.assign(cut.segments.size(), {});
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const Segment& segment = cut.segments[i];
      for (std::int32_t group = 0; group < segment.groups(); ++group) {
        PanelValues& bounds = group_bounds_[segment.first_group + group];
        const VariantRange rows = segment.rows_of(group);
        largest_bounds(panel_, cut.plan, rows.begin, rows.size(), bounds.data());
        states_[i].groups.offer(bounds, group);
      }
    }
    for (const auto& [window, segments] : cut.windows) {
      scan_window(cut, segments, largest_[window]);
    }
  }

  void raise(Index window, float* maxima) const {
    for (Index lane = 0; lane < count_; ++lane) {
      const float r = largest_[window][lane] / permutation_scale;
      maxima[lane] = std::max(maxima[lane], r * r);
    }
  }

 private:
  struct SegmentState {
    /// `first` bounds the segment, and is its exact maximum in the lanes of `exact_lanes`.
    Leaders groups;
    std::uint64_t exact_lanes = 0;
  };

  void gather(Index first) {
    const float* values = phenotype_.values.data();
    const Index donors = panel_.donors;
    for (Index lane = 0; lane < count_; ++lane) {
      const DonorIndex* order = phenotype_.permutations.row(first + lane);
      float* vector = &panel_.vectors(lane, 0);
#pragma GCC unroll 8
      for (Index i = 0; i < donors; ++i) {
        vector[i] = values[order[i]];
      }
    }
  }

  void project() {
    const DeviceMatrix<float> vectors(panel_.vectors.data(), count_, panel_.donors,
                                      panel_.vectors.cols());
    const DeviceMatrix<float> loadings(loadings_.data(), count_, loadings_.cols(),
                                       loadings_.cols());
    multiply_tile(vectors, phenotype_.basis, loadings, {.transpose_b = true});
    multiply_tile(loadings, phenotype_.basis, vectors, {.scale = -1, .keep = 1});
  }

  void scan_window(const CutPlan& cut, VariantRange segments, PanelValues& largest) {
    Leaders leaders;
    for (Index i = segments.begin; i < segments.end; ++i) {
      leaders.offer(states_[i].groups.first, static_cast<std::int32_t>(i));
    }
    for (Index lane = 0; lane < count_; ++lane) {
      if (factors_[lane] == 0 || leaders.first[lane] <= largest[lane]) {
        continue;
      }
      largest[lane] = std::max(largest[lane], segment_maximum(cut, leaders.places[lane], lane));
      for (Index i = segments.begin; i < segments.end && leaders.second[lane] > largest[lane];
           ++i) {
        if (states_[i].groups.first[lane] > largest[lane]) {
          largest[lane] = std::max(largest[lane], segment_maximum(cut, i, lane));
        }
      }
    }
  }

  float segment_maximum(const CutPlan& cut, Index number, Index lane) {
    auto& [groups, exact_lanes] = states_[number];
    if ((exact_lanes >> lane & 1) == 0) {
      const Segment& segment = cut.segments[number];
      float largest = 0;
      refine(cut.plan, segment.rows_of(groups.places[lane]), lane, largest);
      const PanelValues* bounds = &group_bounds_[segment.first_group];
      for (Index group = 0, end = segment.groups(); group < end && groups.second[lane] > largest;
           ++group) {
        if (bounds[group][lane] > largest && group != groups.places[lane]) {
          refine(cut.plan, segment.rows_of(group), lane, largest);
        }
      }
      groups.first[lane] = largest;
      exact_lanes |= std::uint64_t{1} << lane;
    }
    return groups.first[lane];
  }

  /// Raises `largest` to the exact maximum of one group of rows.
  void refine(const ScanPlan& plan, VariantRange rows, Index lane, float& largest) const {
    std::array<float, rows_per_group> bounds{};
    Index leader = 0;
    float top = 0;
    for (Index i = 0; i < rows.size(); ++i) {
      const Index row = rows.begin + i;
      const auto score = static_cast<float>(std::abs(panel_.scores[row * panel_width + lane]));
      bounds[i] = score * plan.gains[row] + plan.margin(row, panel_.table_slack);
      leader = bounds[i] > top ? i : leader;
      top = std::max(top, bounds[i]);
    }
    for (Index step = 0; step < rows_per_group; ++step) {
      const Index i = (leader + step) % rows_per_group;
      if (bounds[i] > largest) {
        const Index variant = plan.variants[rows.begin + i];
        const float product = genotype_dot(variants_.genotypes, variant, &panel_.vectors(lane, 0));
        largest =
            std::max(largest, std::fabs(product) * variants_.scales[variant] * factors_[lane]);
      }
    }
  }

  const ScaledGenotypes& variants_;
  const PermutedPhenotype& phenotype_;
  ScorePanel panel_;
  Matrix<float> loadings_;
  Index count_ = 0;
  /// What brings each vector to the length `permutation_scale`.
  PanelValues factors_{};
  /// For each window, the largest exact |r| times `permutation_scale`.
  std::vector<PanelValues> largest_;
  std::vector<PanelValues> group_bounds_;
  std::vector<SegmentState> states_;
};

}  // namespace

void raise_maxima(Workers workers, const ScaledGenotypes& variants,
                  const PermutedPhenotype& phenotype, std::span<const VariantRange> windows,
                  DeviceMatrix<float> maxima) {
  const WindowStretches stretches(windows);
  std::vector<Index> scanned;
  for (Index stretch = 0; stretch < stretches.count(); ++stretch) {
    if (stretches.covered[stretch]) {
      append_scaled(variants, {stretches.edges[stretch], stretches.edges[stretch + 1]}, scanned);
    }
  }
  std::vector<CutPlan> plans;
  for (ScanPlan& plan : plan_scan(workers, variants, scanned)) {
    plans.push_back(cut_at_windows(std::move(plan), stretches));
  }

  std::vector<std::optional<PanelScan>> scans(workers.count);
  parallel_ranges(workers, maxima.cols(), panel_width, [&](Index begin, Index end, int worker) {
    if (!scans[worker]) {
      scans[worker].emplace(variants, phenotype, std::ssize(windows));
    }
    PanelScan& scan = *scans[worker];
    scan.load_permutations(begin, end - begin);
    for (const CutPlan& plan : plans) {
      scan.scan(plan);
    }
    for (Index window = 0; window < std::ssize(windows); ++window) {
      scan.raise(window, &maxima(window, begin));
    }
  });
}

void screen_pairs(Workers workers, const ScaledGenotypes& variants,
                  DeviceMatrix<const float> phenotypes, float min_correlation,
                  DeviceMatrix<std::uint32_t> hits) {
  constexpr Index per_word = AssociationPrimitives::hits_per_word;
  std::vector<Index> scanned;
  append_scaled(variants, {0, variants.genotypes.variants()}, scanned);
  const std::vector<ScanPlan> plans = plan_scan(workers, variants, scanned);

  // A real association may reach r = 1, so here the scale must leave room for any score.
  float scale = permutation_scale;
  for (const ScanPlan& plan : plans) {
    scale = std::min(scale, 28000 / plan.longest_variant);
  }

  std::vector<std::optional<ScorePanel>> panels(workers.count);
  parallel_ranges(workers, phenotypes.rows(), panel_width, [&](Index begin, Index end, int worker) {
    if (!panels[worker]) {
      panels[worker].emplace(phenotypes.cols());
    }
    ScorePanel& panel = *panels[worker];
    PanelValues factors{};
    for (Index j = begin; j < end; ++j) {
      std::copy_n(phenotypes.row(j), phenotypes.cols(), &panel.vectors(j - begin, 0));
      factors[j - begin] = scale;
    }
    round_panel(panel, factors.data());
    for (Index first = begin; first < end; first += per_word) {
      std::fill_n(hits.row(first / per_word), hits.cols(), 0);
    }

    const std::uint64_t present = ~std::uint64_t{0} >> (panel_width - (end - begin));
    Array<std::uint64_t> masks;
    for (const ScanPlan& plan : plans) {
      masks.resize(plan.size());
      score_panel(panel, plan);
      bounds_reaching(panel, plan, min_correlation * scale, masks.data());
      for (Index first = begin; first < end; first += per_word) {
        for (Index row = 0; row < plan.size(); ++row) {
          hits(first / per_word, plan.variants[row]) =
              static_cast<std::uint32_t>((masks[row] & present) >> (first - begin));
        }
      }
    }
  });
}

}  // namespace cellwarp::cpu
