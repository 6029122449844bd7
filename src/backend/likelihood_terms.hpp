#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "backend/likelihood.hpp"
#include "core/host_device.hpp"

// One cell's terms, for both back ends. There are no branches, so that a compiler vectorises them.

namespace cellwarp {

/// exp(-|t|) to float32 precision. It stops falling at |t| = 50, well above the subnormal numbers.
CELLWARP_HOST_DEVICE float exp_of_minus_magnitude(float t) {
  constexpr std::int32_t limit_bits = std::bit_cast<std::int32_t>(50.0F);
  const std::int32_t bits = std::bit_cast<std::int32_t>(t) & 0x7fffffff;
  const float magnitude = std::bit_cast<float>(bits < limit_bits ? bits : limit_bits);

  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
  constexpr float rounder = 12582912.0F;
  const float shifted = rounder - magnitude * 1.44269504F;
  const float power = shifted - rounder;
  const float r = (power * -0.693359375F - magnitude) + power * 2.12194440e-4F;
  const float r2 = r * r;
  const float tail =
      (0.5F + r * 0.166665778F) + r2 * ((0.0416669436F + r * 0.0083631305F) + r2 * 0.00138938322F);
  const float near_one = 1 + (r + r2 * tail);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(near_one) +
                              (std::bit_cast<std::uint32_t>(shifted) << 23));
}

/// log(1 + e) for e in [0, 1], by a least-squares fit with a relative error of 1e-7.
CELLWARP_HOST_DEVICE float log_one_plus(float e) {
  const float e2 = e * e;
  const float low = (0.49999997F - e * 0.333327919F) + e2 * (0.249856666F - e * 0.198479742F);
  const float high = (0.158252388F - e * 0.115167826F) +
                     e2 * ((0.066247426F - e * 0.0249205604F) + e2 * 0.00439243671F);
  return e - e2 * (low + e2 * e2 * high);
}

/// s = 1 / (1 + exp(-t)) and what follows from it, each accurate in both tails.
struct Logistic {
  float share;
  float rest;
  float minus_log_share;
  float minus_log_rest;

  CELLWARP_HOST_DEVICE explicit Logistic(float t) {
    const float e = exp_of_minus_magnitude(t);
    const float larger = 1 / (1 + e);
    const float smaller = e * larger;
    const float positive = 0.5F + std::copysign(0.5F, t);
    const float negative = 1 - positive;
    const float log_sum = log_one_plus(e);
    share = positive * larger + negative * smaller;
    rest = negative * larger + positive * smaller;
    minus_log_share = log_sum - negative * t;
    minus_log_rest = log_sum + positive * t;
  }
};

/// Stores one cell's value in each of the first `channels` channels, `stride` apart.
template <int channels>
CELLWARP_HOST_DEVICE void store_cell_terms(float predictor, float count, float size, float* terms,
                                           Index stride) {
  const Logistic s(predictor);
  const float spread = s.share * s.rest;
  if constexpr (channels == logistic_channels) {
    terms[value_channel * stride] = -s.minus_log_rest;
    terms[score_channel * stride] = -s.share;
    terms[weight_channel * stride] = spread;
    terms[skew_channel * stride] = spread * (s.rest - s.share);
  } else {
    const float weight = (count + size) * spread;
    terms[value_channel * stride] = -count * s.minus_log_share - size * s.minus_log_rest;
    terms[score_channel * stride] = count * s.rest - size * s.share;
    terms[weight_channel * stride] = weight;
    terms[skew_channel * stride] = weight * (s.rest - s.share);
    terms[softplus_channel * stride] = s.minus_log_rest;
    terms[share_channel * stride] = s.share;
    terms[spread_channel * stride] = spread;
  }
}

}  // namespace cellwarp
