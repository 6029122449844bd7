#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "backend/association.hpp"
#include "kernels/genotype_products.cuh"

// Correlations of variants with vectors are screened in float16, by a cuBLAS product on tensor
// cores. These kernels round its operands and read its scores.

namespace cellwarp::gpu {
namespace {

/// Vectors are at most 1 long. This factor lifts the short ones clear of float16's subnormals.
constexpr float vector_scale = 1024;
/// Rounding a unit variant, a unit vector and their product costs at most 2^-11 each. A fourth
/// such share covers the sums.
constexpr float score_error = 4.0F / 2048;

struct ScannedVariants {
  ScaledGenotypes all;
  /// Centred and of unit length, padded with zeros.
  DeviceMatrix<__half> rounded;
  /// For each variant, its length over what the covariates leave of it; 0 if it is left out.
  DeviceSpan<float> gains;

  /// No less than |r| times `length`, for the score of a vector of that length.
  __device__ float bound(Index variant, __half score, float length) const {
    return (fabsf(__half2float(score)) * (1 / vector_scale) + score_error * length) *
           gains[variant];
  }

  /// |r| times the length of `vector`, in float32. The whole warp must call it.
  __device__ float exact(Index variant, const float* vector) const {
    const auto mean = static_cast<float>(all.genotypes.means[variant]);
    const float own = with_codes(all.genotypes, [&](auto codes) {
      float sum = 0;
#pragma unroll 8
      for (int donor = lane_index(); donor < codes.cols(); donor += warp_size) {
        sum += centred_value(codes(variant, donor), mean) * vector[donor];
      }
      return sum;
    });
    return fabsf(warp_sum(own)) * all.scales[variant];
  }
};

/// A warp for each row.
__global__ void round_variants_kernel(ScannedVariants variants) {
  const Index row = grid_warp_index();
  if (row >= variants.rounded.rows()) {
    return;
  }
  // Rows of padding repeat the last variant, and their scores are never read.
  const Index variant = min(row, variants.all.scales.size() - 1);
  const auto mean = static_cast<float>(variants.all.genotypes.means[variant]);
  const float length = with_codes(variants.all.genotypes, [&](auto codes) {
    const auto value = [&](int donor) {
      return donor < codes.cols() ? centred_value(codes(variant, donor), mean) : 0.0F;
    };
    float squares = 0;
#pragma unroll 8
    for (int donor = lane_index(); donor < codes.cols(); donor += warp_size) {
      squares += value(donor) * value(donor);
    }
    const float norm = sqrtf(warp_sum(squares));
    const float factor = norm > 0 ? 1 / norm : 0;
#pragma unroll 8
    for (int donor = lane_index(); donor < variants.rounded.cols(); donor += warp_size) {
      variants.rounded(row, donor) = __float2half(value(donor) * factor);
    }
    return norm;
  });
  if (lane_index() == 0) {
    variants.gains[row] = length * variants.all.scales[variant];
  }
}

/// A warp for each row, which it pads with zeros.
__global__ void round_vectors_kernel(DeviceMatrix<const float> vectors,
                                     DeviceMatrix<__half> rounded) {
  const Index row = grid_warp_index();
  if (row >= rounded.rows()) {
    return;
  }
  for (int donor = lane_index(); donor < rounded.cols(); donor += warp_size) {
    rounded(row, donor) =
        __float2half(donor < vectors.cols() ? vectors(row, donor) * vector_scale : 0.0F);
  }
}

/// A thread for each word of `hits`. The vectors are of unit length.
__global__ void mark_hits_kernel(ScannedVariants variants, DeviceMatrix<const __half> scores,
                                 float min_correlation, DeviceMatrix<std::uint32_t> hits) {
  constexpr Index per_word = AssociationPrimitives::hits_per_word;
  const Index word = grid_thread_index() / hits.cols();
  const Index variant = grid_thread_index() % hits.cols();
  if (word >= hits.rows()) {
    return;
  }
  std::uint32_t bits = 0;
#pragma unroll 8
  for (int bit = 0; bit < per_word; ++bit) {
    const Index vector = word * per_word + bit;
    if (vector < scores.rows() &&
        variants.bound(variant, scores(vector, variant), 1) > min_correlation) {
      bits |= 1U << bit;
    }
  }
  hits(word, variant) = bits;
}

}  // namespace
}  // namespace cellwarp::gpu
