#pragma once

#include <array>
#include <cstdint>

#include "backend/cpu/scan_plan.hpp"

namespace cellwarp::cpu {

/// One worker's panel of 64 vectors, and the scores of a plan's variants against it.
struct ScorePanel {
  static constexpr Index vector_padding = 32;
  /// Keeps rows of a power of two from sharing cache sets.
  static constexpr Index row_offset = 16;

  explicit ScorePanel(Index donor_count);

  Index donors;
  /// Vectors x donors, padded with zeros. The caller fills it; each row must add to zero.
  Matrix<float> vectors;
  /// Donors x vectors, padded with rows of zeros.
  Matrix<std::int16_t> rounded;
  /// Plan rows x vectors, and a row of zeros.
  Array<std::int16_t> scores;
  /// A bound on what the rounding of the tables adds to the error of `scores`.
  float table_slack = 0;
  /// The tables of a pass, or `rounded` with pairs of donors interleaved.
  Array<std::int16_t> scratch;
};

using PanelValues = std::array<float, panel_width>;

/// For each vector of a panel, the largest of some values, where it is, and the second largest.
struct Leaders {
  PanelValues first{};
  PanelValues second{};
  std::array<std::int32_t, panel_width> places{};
};

/// A few rows of a plan that share one bound: the largest of their gains and of their margins.
struct RowGroup {
  VariantRange rows;
  float gain = 0;
  float margin = 0;
  /// What multiplies `ScorePanel::table_slack` in the margin.
  float table_gain = 0;
};

float squared_length(const ScorePanel& panel, Index vector);

/// Fills `rounded` with each vector times its factor. It rounds running sums and stores their
/// differences, so that each vector still adds to exactly zero.
void round_panel(ScorePanel& panel, const float* factors);

/// Fills `scores` from `rounded`.
void score_panel(ScorePanel& panel, const ScanPlan& plan);

/// Enters `values` into the ranking, at `place`.
void offer(Leaders& leaders, const PanelValues& values, std::int32_t place);

/// For each group and vector, no less than any row's |score| * gain + margin. Ranks the groups too.
void bound_groups(const ScorePanel& panel, std::span<const RowGroup> groups,
                  const std::uint16_t* gain_shares, PanelValues* bounds, Leaders& leaders);

/// For each row of the plan, a bit for each vector whose bound reaches `threshold`.
void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks);

}  // namespace cellwarp::cpu
