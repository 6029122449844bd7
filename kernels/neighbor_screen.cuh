#pragma once

#include <cuda_fp16.h>

#include "backend/device_view.hpp"
#include "kernels/warp.cuh"

// Half-precision copies of the points, arranged so that one tensor-core product decides whether a
// pair is worth a float64 distance. A query x and a reference y are extended by four terms,
//
//     (x, 1, 1, t_high, t_low) . (y, n_high, n_low, 1, 1),   t = (r^2 - |x|^2) / 2,  n = -|y|^2 /
//     2,
//
// which makes the product (r^2 - |x - y|^2) / 2. It is positive when y is within r of x.

namespace cellwarp::gpu {
namespace {

constexpr int fragment_side = 16;
constexpr int fragment_area = fragment_side * fragment_side;
constexpr int extra_terms = 4;
/// Points are moved into a ball of this radius, which keeps every term in the range of half.
constexpr double ball_radius = 100;
/// A term that makes any product negative, for padding.
constexpr double never = -60000;

/// Points in 16 x 16 fragments, each contiguous: [slot / 16][term / 16][slot % 16][term % 16].
struct FragmentMatrix {
  __half* data;
  /// Fragments for each 16 slots.
  Index depth;

  __device__ __half* fragment(Index first_slot, Index step) const {
    return data + (first_slot / fragment_side * depth + step) * fragment_area;
  }
  __device__ __half& operator()(Index slot, Index term) const {
    return fragment(
        slot, term / fragment_side)[slot % fragment_side * fragment_side + term % fragment_side];
  }

  /// Stores `value` to 22 bits, as the sum of two terms.
  __device__ void set_split(Index slot, Index term, double value) const {
    const __half high = __float2half(static_cast<float>(value));
    (*this)(slot, term) = high;
    (*this)(slot, term + 1) = __float2half(static_cast<float>(value - __half2float(high)));
  }
};

struct NeighborScreen {
  DeviceMatrix<const double> points;
  /// The copies are of (point - centre) * scale, pulled in to the ball if they lie outside it.
  /// That never increases a distance, so far-off points cost time but no neighbour.
  DeviceSpan<const double> centre;
  double scale;
  /// Slots step through the points by this much, so that sorted input does not keep improving on
  /// the neighbours found so far. It has no factor in common with their number.
  Index scatter;

  FragmentMatrix queries;
  FragmentMatrix references;
  /// The squared norm of the copy in each slot. Slots beyond the points are padding.
  DeviceSpan<double> norms;

  __device__ Index point_in(Index slot) const { return slot * scatter % points.rows(); }

  /// Lets the query in `slot` pass every point whose true squared distance is at most `square`.
  __device__ void set_reach(Index slot, double square) const {
    const auto terms = static_cast<double>(queries.depth * fragment_side);
    const double norm = sqrt(norms[slot]);
    const double reach = sqrt(square) * scale;
    // Each copy is off by 2^-11 of its norm, or by 2^-25 in each subnormal coordinate, and a point
    // within reach has a norm of at most norm + reach.
    const double rounding = 1.01 * 0x1p-10 * (norm + reach) + sqrt(terms) * 0x1p-23;
    const double radius = fmin(reach + rounding, 2.01 * ball_radius);
    // For such a point the terms' sizes add up to at most 2 (norm + radius)^2. A tensor core may
    // truncate, so each addition is allowed an error of 2^-22 of that.
    const double slack = (terms + 8) * 0x1p-21 * (norm + radius) * (norm + radius) + 0x1p-22;
    queries.set_split(slot, points.cols() + 2, (radius * radius - norms[slot]) / 2 + slack);
  }
};

/// Writes one point's coordinates to both matrices, and returns the squared norm of the copy.
__device__ double copy_point(const NeighborScreen& screen, Index slot) {
  const double* point = screen.points.row(screen.point_in(slot));
  double square = 0;
  for (Index j = 0; j < screen.points.cols(); ++j) {
    square += (point[j] - screen.centre[j]) * (point[j] - screen.centre[j]);
  }
  const double scale = fmin(screen.scale, ball_radius / sqrt(square));

  double norm = 0;
  for (Index j = 0; j < screen.points.cols(); ++j) {
    const __half copy = __float2half(static_cast<float>((point[j] - screen.centre[j]) * scale));
    screen.queries(slot, j) = copy;
    screen.references(slot, j) = copy;
    const double value = __half2float(copy);
    norm += value * value;
  }
  return norm;
}

/// One thread for each slot. Both matrices start as zeros.
__global__ void fill_neighbor_screen(NeighborScreen screen) {
  const Index slot = grid_thread_index();
  if (slot >= screen.norms.size()) {
    return;
  }
  const Index extra = screen.points.cols();
  const __half one = __float2half(1);
  screen.queries(slot, extra) = one;
  screen.queries(slot, extra + 1) = one;
  screen.references(slot, extra + 2) = one;
  screen.references(slot, extra + 3) = one;
  if (slot < screen.points.rows()) {
    screen.norms[slot] = copy_point(screen, slot);
    screen.references.set_split(slot, extra, -screen.norms[slot] / 2);
    screen.set_reach(slot, HUGE_VAL);
  } else {
    screen.references.set_split(slot, extra, never);
    screen.queries.set_split(slot, extra + 2, never);
  }
}

}  // namespace
}  // namespace cellwarp::gpu
