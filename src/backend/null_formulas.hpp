#pragma once

// The null models of cellwarp/null_model.hpp, for both back ends. Each sees a cell through one
// predictor: its depth under danb, its centred depth under normal, and its centred log10 depth
// under bernoulli.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cellwarp/array.hpp"
#include "cellwarp/null_model.hpp"
#include "core/host_device.hpp"

namespace cellwarp {

constexpr int max_depth_bins = 30;

/// What every gene's fit needs to know about the cells.
struct CellSummary {
  NullModel model = NullModel::danb;
  bool allow_fractions = false;
  Index cells = 0;
  double predictor_sum = 0;
  double predictor_squares = 0;
  /// Under bernoulli, the quantile bins of the predictor. Their centres add up to 0.
  int bins = 0;
  double bin_cells[max_depth_bins] = {};
  double bin_centers[max_depth_bins] = {};
};

/// Sums over the entries of one gene.
struct GeneSums {
  Index entries = 0;
  double values = 0;
  double squares = 0;
  /// Of value times predictor.
  double products = 0;
  /// Positive if any entry differs from the first, is below zero, or is not whole.
  Index unlike_first = 0;
  Index negative = 0;
  Index fractional = 0;
};

enum class FitOutcome : std::int32_t {
  fitted,
  constant,
  /// Nothing is left after the normal model's line.
  exact,
  negative,
  fractional,
  /// Not finite, or under model none so large that fourth powers overflow float32.
  out_of_range,
};

/// The residuals of a gene that could not be fitted are 0, through its `scale`.
struct GeneFit {
  float intercept = 0;
  float slope = 0;
  /// 1 / theta of the negative binomial.
  float dispersion = 0;
  float scale = 0;
  FitOutcome outcome = FitOutcome::constant;
  std::int32_t detected = 0;
};

/// By moments, with theta kept between 1e-10 and, for an underdispersed gene, 1e9.
CELLWARP_HOST_DEVICE void fit_danb(const GeneSums& gene, const CellSummary& cells, GeneFit& fit) {
  const double share = gene.values / cells.predictor_sum;
  const double mean_squares = share * share * cells.predictor_squares;
  const double excess = gene.squares - 2 * share * gene.products + mean_squares - gene.values;
  fit.slope = static_cast<float>(share);
  fit.dispersion = static_cast<float>(excess < 0 ? 1e-9 : std::fmin(excess / mean_squares, 1e10));
}

/// A least-squares line through the log odds of the bins, as Hotspot fits it.
CELLWARP_HOST_DEVICE void fit_bernoulli(const std::int32_t* detections, const CellSummary& cells,
                                        GeneFit& fit) {
  double log_odds_sum = 0;
  double products = 0;
  double squares = 0;
  for (int bin = 0; bin < cells.bins; ++bin) {
    const double log_odds =
        std::log((detections[bin] + 1.0) / (cells.bin_cells[bin] - detections[bin] + 1.0));
    log_odds_sum += log_odds;
    products += log_odds * cells.bin_centers[bin];
    squares += cells.bin_centers[bin] * cells.bin_centers[bin];
  }
  fit.intercept = static_cast<float>(log_odds_sum / cells.bins);
  fit.slope = static_cast<float>(squares > 0 ? products / squares : 0);
}

CELLWARP_HOST_DEVICE void fit_normal(const GeneSums& gene, const CellSummary& cells, GeneFit& fit) {
  const double mean = gene.values / static_cast<double>(cells.cells);
  const double slope = cells.predictor_squares > 0 ? gene.products / cells.predictor_squares : 0;
  const double left = gene.squares - mean * gene.values - slope * gene.products;
  // Below this share, what is left is the rounding of float32 values.
  if (left <= 1e-12 * gene.squares) {
    fit.outcome = FitOutcome::exact;
    fit.scale = 0;
    return;
  }
  fit.intercept = static_cast<float>(mean);
  fit.slope = static_cast<float>(slope);
  fit.scale = static_cast<float>(std::sqrt(static_cast<double>(cells.cells) / left));
}

CELLWARP_HOST_DEVICE FitOutcome screen_gene(const GeneSums& gene, const CellSummary& cells) {
  const bool needs_counts = cells.model == NullModel::danb || cells.model == NullModel::bernoulli;
  const double max_squares = cells.model == NullModel::none ? 1e18 : 1e60;
  if (!(gene.squares < max_squares)) {
    return FitOutcome::out_of_range;
  }
  if (needs_counts && gene.negative > 0) {
    return FitOutcome::negative;
  }
  if (needs_counts && gene.fractional > 0 && !cells.allow_fractions) {
    return FitOutcome::fractional;
  }
  const bool constant =
      gene.entries == 0 || (gene.entries == cells.cells && gene.unlike_first == 0);
  return constant ? FitOutcome::constant : FitOutcome::fitted;
}

/// `detections` counts the gene's entries in each bin, and is read only under bernoulli.
CELLWARP_HOST_DEVICE GeneFit fit_gene(const GeneSums& gene, const std::int32_t* detections,
                                      const CellSummary& cells) {
  GeneFit fit;
  fit.detected = static_cast<std::int32_t>(gene.entries);
  fit.outcome = screen_gene(gene, cells);
  if (fit.outcome != FitOutcome::fitted) {
    return fit;
  }
  fit.scale = 1;
  if (cells.model == NullModel::danb) {
    fit_danb(gene, cells, fit);
  } else if (cells.model == NullModel::bernoulli) {
    fit_bernoulli(detections, cells, fit);
  } else if (cells.model == NullModel::normal) {
    fit_normal(gene, cells, fit);
  }
  return fit;
}

/// exp(x) to float32 precision between about 1e-9 and 1e9, and bounded outside. It has no branch or
/// call, so a loop over it vectorises.
CELLWARP_HOST_DEVICE float bounded_exp(float x) {
  constexpr int max_exponent = 30;
  const float nearest = std::rint(x * 1.44269504F);
  const float r = x - nearest * 0.693359375F + nearest * 2.12194440e-4F;
  const float high_terms = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high_terms)));
  int exponent = static_cast<int>(nearest);
  exponent = exponent < -max_exponent ? -max_exponent : exponent;
  exponent = exponent > max_exponent ? max_exponent : exponent;
#ifdef __CUDA_ARCH__
  return series * __int_as_float((exponent + 127) << 23);
#else
  return series * std::bit_cast<float>((exponent + 127) << 23);
#endif
}

/// (value - mean) / standard deviation, with the parameters of a `GeneFit`.
template <NullModel model>
CELLWARP_HOST_DEVICE float residual(float value, float predictor, float intercept, float slope,
                                    float dispersion, float scale) {
  constexpr float tiny = 1e-30F;
  if constexpr (model == NullModel::danb) {
    const float mean = slope * predictor;
    const float has_depth = predictor > 0 ? 1.0F : 0.0F;
    return has_depth * scale * (value - mean) / std::sqrt(mean * (1 + mean * dispersion) + tiny);
  } else if constexpr (model == NullModel::bernoulli) {
    // With odds o, the residual is 1 / sqrt(o) where detected and -sqrt(o) where not.
    const float sign = std::copysign(1.0F, value - tiny);
    return scale * sign * bounded_exp(-0.5F * sign * (intercept + slope * predictor));
  } else {
    return scale * (value - intercept - slope * predictor);
  }
}

/// Calls `body` with the model as a compile-time constant. Model none is normal with no line.
template <class Body>
void with_residual_formula(NullModel model, const Body& body) {
  if (model == NullModel::danb) {
    body(std::integral_constant<NullModel, NullModel::danb>());
  } else if (model == NullModel::bernoulli) {
    body(std::integral_constant<NullModel, NullModel::bernoulli>());
  } else {
    body(std::integral_constant<NullModel, NullModel::normal>());
  }
}

}  // namespace cellwarp
