#pragma once

#include "backend/association.hpp"
#include "kernels/warp.cuh"

// Products with genotypes, which stay in their compact form in global memory.

namespace cellwarp::gpu {
namespace {

/// A warp's tile of dot products has one for each lane.
constexpr int tile_rows = 4;
constexpr int tile_cols = warp_size / tile_rows;
constexpr int combined_variants = 128;

template <class Real>
__device__ __forceinline__ Real centred_value(Call call, Real mean) {
  return (call == missing_call ? mean : static_cast<Real>(call)) - mean;
}

template <class Real>
__device__ __forceinline__ Real centred_value(Dosage dosage, Real mean) {
  const Real alleles = static_cast<Real>(dosage) * static_cast<Real>(alleles_per_dosage);
  return (dosage == missing_dosage ? mean : alleles) - mean;
}

/// Calls `body` with the calls or the dosages, so that its loops need not ask which.
template <class Body>
__device__ __forceinline__ auto with_codes(const DeviceGenotypes& genotypes, const Body& body) {
  return genotypes.has_dosages() ? body(genotypes.dosages) : body(genotypes.calls);
}

/// The sum over i of `left(r, i) * right(c, i)`, for r = lane / tile_cols and c = lane % tile_cols.
/// Rows of `right` past its end repeat its last. The whole warp must call it.
template <class Real, class Left>
__device__ __forceinline__ Real tile_product(const Left& left, DeviceMatrix<const Real> right) {
  Real sums[warp_size] = {};
  const Index last_row = right.rows() - 1;
#pragma unroll 2
  for (int i = lane_index(); i < right.cols(); i += warp_size) {
    Real values[tile_rows];
#pragma unroll
    for (int r = 0; r < tile_rows; ++r) {
      values[r] = left(r, i);
    }
#pragma unroll
    for (int c = 0; c < tile_cols; ++c) {
      const Real weight = right(min(Index{c}, last_row), i);
#pragma unroll
      for (int r = 0; r < tile_rows; ++r) {
        sums[r * tile_cols + c] += values[r] * weight;
      }
    }
  }
  // At each step a lane hands half of its sums to a partner, and takes the partner's other half.
#pragma unroll
  for (int half = warp_size / 2; half > 0; half /= 2) {
    const bool keeps_upper = (lane_index() & half) != 0;
#pragma unroll
    for (int k = 0; k < warp_size / 2; ++k) {
      if (k < half) {
        const Real given = keeps_upper ? sums[k] : sums[k + half];
        const Real kept = keeps_upper ? sums[k + half] : sums[k];
        sums[k] = kept + __shfl_xor_sync(all_lanes, given, half);
      }
    }
  }
  return sums[0];
}

/// Warps run over tiles of variants (x) and of vectors (y).
template <class Real>
__global__ void genotype_product_kernel(DeviceGenotypes genotypes, bool square,
                                        DeviceMatrix<const Real> vectors,
                                        DeviceMatrix<Real> products) {
  const Index first_variant = grid_warp_index() * tile_rows;
  const Index first_vector = Index{blockIdx.y} * tile_cols;
  const Index last_variant = genotypes.variants() - 1;
  if (first_variant > last_variant) {
    return;
  }
  Real means[tile_rows];
#pragma unroll
  for (int r = 0; r < tile_rows; ++r) {
    means[r] = static_cast<Real>(genotypes.means[min(first_variant + r, last_variant)]);
  }
  const Real product = with_codes(genotypes, [&](auto codes) {
    const auto variants = [&](int r, int donor) {
      const Real value =
          centred_value(codes(min(first_variant + r, last_variant), donor), means[r]);
      return square ? value * value : value;
    };
    return tile_product(variants, vectors.row_range(first_vector, vectors.rows() - first_vector));
  });
  const Index variant = first_variant + lane_index() / tile_cols;
  const Index vector = first_vector + lane_index() % tile_cols;
  if (variant <= last_variant && vector < vectors.rows()) {
    products(vector, variant) = product;
  }
}

/// A thread for each donor in each run of 128 variants.
__global__ void combine_variants_kernel(DeviceGenotypes genotypes,
                                        DeviceSpan<const double> coefficients,
                                        DeviceMatrix<double> partial) {
  const Index run = grid_thread_index() / partial.cols();
  const Index donor = grid_thread_index() % partial.cols();
  if (run >= partial.rows()) {
    return;
  }
  const Index end = min(genotypes.variants(), (run + 1) * combined_variants);
  double sum = 0;
  for (Index variant = run * combined_variants; variant < end; ++variant) {
    sum += coefficients[variant] * genotypes.centred(variant, donor);
  }
  partial(run, donor) = sum;
}

__global__ void add_runs_kernel(DeviceMatrix<const double> partial, DeviceSpan<double> sum) {
  const Index donor = grid_thread_index();
  if (donor >= sum.size()) {
    return;
  }
  double total = 0;
  for (Index run = 0; run < partial.rows(); ++run) {
    total += partial(run, donor);
  }
  sum[donor] = total;
}

}  // namespace
}  // namespace cellwarp::gpu
