#include "backend/cpu/permutation_scan.hpp"

#include <algorithm>
#include <array>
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

/// The rows of one plan that lie in one stretch.
struct Segment {
  Index stretch;
  Index begin;
  Index end;
};

void append_scaled(const ScaledGenotypes& variants, VariantRange range, std::vector<Index>& list) {
  for (Index variant = range.begin; variant < range.end; ++variant) {
    if (variants.scales[variant] > 0) {
      list.push_back(variant);
    }
  }
}

/// Cuts a plan at the edges of the stretches, and mutes rows that repeat another of their segment.
std::vector<Segment> cut_into_segments(ScanPlan& plan, const WindowStretches& stretches) {
  std::vector<Segment> segments;
  Index stretch = 0;
  for (Index row = 0; row < plan.size(); ++row) {
    while (stretches.edges[stretch + 1] <= plan.variants[row]) {
      ++stretch;
    }
    if (segments.empty() || segments.back().stretch != stretch) {
      segments.push_back({stretch, row, row});
    }
    segments.back().end = row + 1;
    if (plan.copy_of[row] >= segments.back().begin) {
      plan.gains[row] = plan.margins[row] = 0;
    }
  }
  return segments;
}

/// One worker's scan of one panel of permutations at a time.
class PanelScan {
 public:
  PanelScan(const ScaledGenotypes& variants, const PermutedPhenotype& phenotype, Index stretches)
      : variants_(variants),
        phenotype_(phenotype),
        panel_(variants.genotypes.donors()),
        loadings_(panel_width, phenotype.basis.rows()),
        largest_(stretches) {}

  void load_permutations(Index first, Index count) {
    count_ = count;
    gather(first);
    project();
    PanelValues factors{};
    for (Index lane = 0; lane < count_; ++lane) {
      const float* vector = &panel_.vectors(lane, 0);
      float squares = 0;
#pragma omp simd simdlen(16) reduction(+ : squares)
      for (Index i = 0; i < panel_.vectors.cols(); ++i) {
        squares += vector[i] * vector[i];
      }
      if (squares > AssociationPrimitives::min_residual_share) {
        factors[lane] = permutation_scale / std::sqrt(squares);
      }
    }
    factors_ = factors;
    round_panel(panel_, factors_.data());
    std::ranges::fill(largest_, PanelValues{});
  }

  void scan(const ScanPlan& plan, std::span<const Segment> segments) {
    score_panel(panel_, plan);
    for (const Segment& segment : segments) {
      scan_segment(plan, segment);
    }
  }

  void raise(VariantRange stretches, float* maxima) const {
    PanelValues top{};
    for (Index stretch = stretches.begin; stretch < stretches.end; ++stretch) {
      for (Index lane = 0; lane < panel_width; ++lane) {
        top[lane] = std::max(top[lane], largest_[stretch][lane]);
      }
    }
    for (Index lane = 0; lane < count_; ++lane) {
      const float r = top[lane] / permutation_scale;
      maxima[lane] = std::max(maxima[lane], r * r);
    }
  }

 private:
  void gather(Index first) {
    const float* values = phenotype_.values.data();
    for (Index lane = 0; lane < count_; ++lane) {
      const DonorIndex* order = phenotype_.permutations.row(first + lane);
      float* vector = &panel_.vectors(lane, 0);
      for (Index i = 0; i < panel_.donors; ++i) {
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

  /// Computes exactly the row with the largest bound, then every row whose bound still exceeds the
  /// best exact value: two or three for each permutation.
  void scan_segment(const ScanPlan& plan, const Segment& segment) {
    const Index groups = ceil_div(segment.end - segment.begin, rows_per_group);
    const auto rows_of = [&](Index group) {
      const Index begin = segment.begin + group * rows_per_group;
      return VariantRange{begin, std::min(segment.end, begin + rows_per_group)};
    };
    group_bounds_.resize(groups);
    PanelValues top{};
    std::array<std::int32_t, panel_width> top_group{};
    for (std::int32_t group = 0; group < groups; ++group) {
      PanelValues& bounds = group_bounds_[group];
      largest_bounds(panel_, plan, rows_of(group).begin, rows_of(group).size(), bounds.data());
#pragma omp simd
      for (Index lane = 0; lane < panel_width; ++lane) {
        top_group[lane] = bounds[lane] > top[lane] ? group : top_group[lane];
        top[lane] = std::max(top[lane], bounds[lane]);
      }
    }

    PanelValues& largest = largest_[segment.stretch];
    for (Index lane = 0; lane < count_; ++lane) {
      if (factors_[lane] == 0 || top[lane] <= largest[lane]) {
        continue;
      }
      refine(plan, rows_of(top_group[lane]), lane, largest[lane]);
      for (Index group = 0; group < groups; ++group) {
        if (group_bounds_[group][lane] > largest[lane] && group != top_group[lane]) {
          refine(plan, rows_of(group), lane, largest[lane]);
        }
      }
    }
  }

  /// Raises `largest` to the exact maximum of one group of rows, trying the most promising first.
  void refine(const ScanPlan& plan, VariantRange rows, Index lane, float& largest) const {
    std::array<float, rows_per_group> bounds{};
    for (Index row = rows.begin; row < rows.end; ++row) {
      const auto score = static_cast<float>(std::abs(panel_.scores[row * panel_width + lane]));
      bounds[row - rows.begin] = score * plan.gains[row] + plan.margins[row];
    }
    for (auto best = std::ranges::max_element(bounds); *best > largest;
         best = std::ranges::max_element(bounds)) {
      const Index variant = plan.variants[rows.begin + (best - bounds.begin())];
      const float product = genotype_dot(variants_.genotypes, variant, &panel_.vectors(lane, 0));
      largest = std::max(largest, std::fabs(product) * variants_.scales[variant] * factors_[lane]);
      *best = 0;
    }
  }

  const ScaledGenotypes& variants_;
  const PermutedPhenotype& phenotype_;
  ScorePanel panel_;
  Matrix<float> loadings_;
  Index count_ = 0;
  /// What brings each vector to the length `permutation_scale`.
  PanelValues factors_{};
  /// For each stretch, the largest exact |r| times `permutation_scale`.
  std::vector<PanelValues> largest_;
  std::vector<PanelValues> group_bounds_;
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
  std::vector<ScanPlan> plans = plan_scan(workers, variants, scanned);
  std::vector<std::vector<Segment>> segments;
  for (ScanPlan& plan : plans) {
    segments.push_back(cut_into_segments(plan, stretches));
  }

  std::vector<std::optional<PanelScan>> scans(workers.count);
  parallel_ranges(workers, maxima.cols(), panel_width, [&](Index begin, Index end, int worker) {
    if (!scans[worker]) {
      scans[worker].emplace(variants, phenotype, stretches.count());
    }
    PanelScan& scan = *scans[worker];
    scan.load_permutations(begin, end - begin);
    for (std::size_t i = 0; i < plans.size(); ++i) {
      scan.scan(plans[i], segments[i]);
    }
    for (Index window = 0; window < std::ssize(windows); ++window) {
      scan.raise(stretches.runs[window], &maxima(window, begin));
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
    scale = std::min(scale, 30000 / plan.longest_variant);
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
