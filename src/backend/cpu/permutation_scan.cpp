#include "backend/cpu/permutation_scan.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/genotype_products.hpp"
#include "backend/cpu/window_plan.hpp"

namespace cellwarp::cpu {
namespace {

/// A centred variant times a permuted unit vector has tails no heavier than a standard Gaussian's
/// (Hoeffding), so at this scale 16 bits hold eight standard deviations. A score that still wrapped
/// would stay near the top, and be computed exactly like any other there.
constexpr float permutation_scale = 4096;
constexpr Index rows_per_group = WindowPlan::rows_per_group;

/// One worker's scan of one panel of permutations at a time. The integer scores give an upper
/// bound for each row, group and segment. At each level the largest bound is made exact first, and
/// the others only while they exceed the best exact value: two or three rows for each window.
class PanelScan {
 public:
  PanelScan(const ScaledGenotypes& variants, const DonorPermutations& permutations)
      : variants_(variants),
        permutations_(permutations),
        panel_(variants.genotypes.donors()),
        loadings_(panel_width, permutations.basis.rows()) {}

  void load_permutations(const float* values, Index first, Index count, Index windows) {
    count_ = count;
    gather(values, first);
    project();
    factors_ = {};
    for (Index lane = 0; lane < count_; ++lane) {
      const float squares = squared_length(panel_, lane);
      if (squares > AssociationPrimitives::min_residual_share) {
        factors_[lane] = permutation_scale / std::sqrt(squares);
      }
    }
    round_panel(panel_, factors_.data());
    largest_.assign(windows, {});
  }

  void scan(const WindowPlan& cut) {
    score_panel(panel_, cut.plan);
    group_bounds_.resize(cut.groups.size());
    states_.assign(cut.segments.size(), {});
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const VariantRange groups = cut.segments[i];
      bound_groups(panel_, std::span(cut.groups).subspan(groups.begin, groups.size()),
                   cut.gain_shares.data(), &group_bounds_[groups.begin], states_[i].groups);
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

  void gather(const float* values, Index first) {
    const Index donors = panel_.donors;
    for (Index lane = 0; lane < count_; ++lane) {
      const DonorIndex* order = permutations_.orders.row(first + lane);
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
    multiply_tile(vectors, permutations_.basis, loadings, {.transpose_b = true});
    multiply_tile(loadings, permutations_.basis, vectors, {.scale = -1, .keep = 1});
  }

  void scan_window(const WindowPlan& cut, VariantRange segments, PanelValues& largest) {
    Leaders leaders;
    for (Index i = segments.begin; i < segments.end; ++i) {
      offer(leaders, states_[i].groups.first, static_cast<std::int32_t>(i));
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

  float segment_maximum(const WindowPlan& cut, Index number, Index lane) {
    auto& [groups, exact_lanes] = states_[number];
    if ((exact_lanes >> lane & 1) == 0) {
      const auto [begin, end] = cut.segments[number];
      const Index leader = begin + groups.places[lane];
      float largest = 0;
      refine(cut.plan, cut.groups[leader].rows, lane, largest);
      for (Index group = begin; group < end && groups.second[lane] > largest; ++group) {
        if (group_bounds_[group][lane] > largest && group != leader) {
          refine(cut.plan, cut.groups[group].rows, lane, largest);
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
  const DonorPermutations& permutations_;
  ScorePanel panel_;
  Matrix<float> loadings_;
  Index count_ = 0;
  /// What brings each vector to the length `permutation_scale`.
  PanelValues factors_{};
  /// For each window, the largest exact |r| times `permutation_scale`.
  std::vector<PanelValues> largest_;
  Array<PanelValues> group_bounds_;
  std::vector<SegmentState> states_;
};

class CpuPermutationScan final : public PermutationScan {
 public:
  CpuPermutationScan(Workers workers, const ScaledGenotypes& variants,
                     const DonorPermutations& permutations)
      : workers_(workers),
        linked_(workers, variants),
        permutations_(permutations),
        scans_(workers.count) {}

  void raise_maxima(DeviceSpan<const float> phenotype, std::span<const VariantRange> windows,
                    DeviceMatrix<float> maxima) override {
    const std::vector<WindowPlan> plans = plan_windows(workers_, linked_, windows);
    parallel_ranges(workers_, maxima.cols(), panel_width, [&](Index begin, Index end, int worker) {
      std::optional<PanelScan>& own = scans_[worker];
      PanelScan& scan = own ? *own : own.emplace(linked_.input(), permutations_);
      scan.load_permutations(phenotype.data(), begin, end - begin, std::ssize(windows));
      for (const WindowPlan& plan : plans) {
        scan.scan(plan);
      }
      for (Index window = 0; window < std::ssize(windows); ++window) {
        scan.raise(window, &maxima(window, begin));
      }
    });
  }

 private:
  Workers workers_;
  LinkedVariants linked_;
  DonorPermutations permutations_;
  std::vector<std::optional<PanelScan>> scans_;
};

}  // namespace

std::unique_ptr<PermutationScan> prepare_scan(Workers workers, const ScaledGenotypes& variants,
                                              const DonorPermutations& permutations) {
  return std::make_unique<CpuPermutationScan>(workers, variants, permutations);
}

void screen_pairs(Workers workers, const ScaledGenotypes& variants,
                  DeviceMatrix<const float> phenotypes, float min_correlation,
                  DeviceMatrix<std::uint32_t> hits) {
  constexpr Index per_word = AssociationPrimitives::hits_per_word;
  const LinkedVariants linked(workers, variants);
  std::vector<Index> members(linked.rounded().size());
  std::iota(members.begin(), members.end(), 0);
  const std::vector<ScanPlan> plans = plan_scan(workers, linked, members);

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
