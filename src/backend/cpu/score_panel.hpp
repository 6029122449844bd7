#pragma once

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

float squared_length(const ScorePanel& panel, Index vector);

/// Fills `rounded` with each vector times its factor. It rounds running sums and stores their
/// differences, so that each vector still adds to exactly zero.
void round_panel(ScorePanel& panel, const float* factors);

/// Fills `scores` from `rounded`.
void score_panel(ScorePanel& panel, const ScanPlan& plan);

/// For each vector, the largest |score| * gain + margin over `count` rows from `first`.
void largest_bounds(const ScorePanel& panel, const ScanPlan& plan, Index first, Index count,
                    float* bounds);

/// For each row of the plan, a bit for each vector whose bound reaches `threshold`.
void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks);

}  // namespace cellwarp::cpu
