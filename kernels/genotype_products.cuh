#pragma once

#include "backend/association.hpp"
#include "kernels/warp.cuh"

// Products with genotypes, which stay in their compact form in global memory.

namespace cellwarp::gpu {
namespace {

constexpr int product_threads = 128;
constexpr int product_variants = 64;
constexpr int product_vectors = 16;
constexpr int combined_variants = 128;

/// A block takes 64 variants (x) by 16 vectors (y), and a thread 2 by 4 of them.
template <class Real>
__global__ void __launch_bounds__(product_threads)
    genotype_product_kernel(DeviceGenotypes genotypes, bool square,
                            DeviceMatrix<const Real> vectors, DeviceMatrix<Real> products) {
  constexpr int warps = product_threads / warp_size;
  constexpr int own_variants = product_variants / warp_size;
  constexpr int own_vectors = product_vectors / warps;
  __shared__ Real variant_tile[product_variants][warp_size + 1];
  __shared__ Real vector_tile[product_vectors][warp_size];

  const Index first_variant = Index{blockIdx.x} * product_variants;
  const Index first_vector = Index{blockIdx.y} * product_vectors;
  const int lane = lane_index();
  const int warp = warp_index();
  Real sums[own_vectors][own_variants] = {};
  for (Index first_donor = 0; first_donor < vectors.cols(); first_donor += warp_size) {
    const Index donor = first_donor + lane;
    for (int v = warp; v < product_variants; v += warps) {
      const bool inside = donor < vectors.cols() && first_variant + v < genotypes.variants();
      const Real value =
          inside ? static_cast<Real>(genotypes.centred(first_variant + v, donor)) : 0;
      variant_tile[v][lane] = square ? value * value : value;
    }
    for (int j = warp; j < product_vectors; j += warps) {
      const bool inside = donor < vectors.cols() && first_vector + j < vectors.rows();
      vector_tile[j][lane] = inside ? vectors(first_vector + j, donor) : 0;
    }
    __syncthreads();
#pragma unroll 8
    for (int i = 0; i < warp_size; ++i) {
      for (int j = 0; j < own_vectors; ++j) {
        for (int v = 0; v < own_variants; ++v) {
          sums[j][v] +=
              vector_tile[warp * own_vectors + j][i] * variant_tile[lane + v * warp_size][i];
        }
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < own_vectors; ++j) {
    for (int v = 0; v < own_variants; ++v) {
      const Index vector = first_vector + warp * own_vectors + j;
      const Index variant = first_variant + lane + v * warp_size;
      if (vector < products.rows() && variant < products.cols()) {
        products(vector, variant) = sums[j][v];
      }
    }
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
