#pragma once

#include <bit>
#include <cstdint>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

namespace cellwarp {

/// What becomes of a product `p = a * x` on its way to `out`, so that one step of an iteration is
/// one pass over memory:
///
///     out(i, j) = scale * row_scale[i] * p(i, j) + keep * out(i, j)
///               + input_scale * x(i, j) + addend_scale * addend(i, j)
///
/// A term whose scale is 0, or whose array is empty, is not read. The default stores the product.
struct PanelUpdate {
  float scale = 1;
  DeviceSpan<const float> row_scale;
  float keep = 0;
  /// Needs a square `a`.
  float input_scale = 0;
  DeviceMatrix<const float> addend;
  float addend_scale = 1;
};

/// A `PanelUpdate` for one row.
class RowUpdate {
 public:
  CELLWARP_HOST_DEVICE RowUpdate(const PanelUpdate& update, DeviceMatrix<const float> x,
                                 DeviceMatrix<float> out, Index row)
      : scale_(update.row_scale.empty() ? update.scale : update.scale * update.row_scale[row]),
        keep_(update.keep),
        input_scale_(update.input_scale),
        addend_scale_(update.addend_scale),
        input_(update.input_scale == 0 ? nullptr : x.row(row)),
        addend_(update.addend.empty() ? nullptr : update.addend.row(row)),
        out_(out.row(row)) {}

  /// Stores `count` columns from `first`, given their products, which are overwritten.
  CELLWARP_HOST_DEVICE void store(Index first, Index count, float* products) const {
    // One loop for each term, since a branch inside one would keep it scalar.
    const auto add = [&](float weight, const float* term) {
      for (Index i = 0; i < count; ++i) {
        products[i] += weight * term[first + i];
      }
    };
    for (Index i = 0; i < count; ++i) {
      products[i] *= scale_;
    }
    if (keep_ != 0) {
      add(keep_, out_);
    }
    if (input_ != nullptr) {
      add(input_scale_, input_);
    }
    if (addend_ != nullptr) {
      add(addend_scale_, addend_);
    }
    for (Index i = 0; i < count; ++i) {
      out_[first + i] = products[i];
    }
  }

 private:
  float scale_;
  float keep_;
  float input_scale_;
  float addend_scale_;
  const float* input_;
  const float* addend_;
  float* out_;
};

/// Columns j and j + width / 2 of a panel as two bfloat16, the first in the low half.
using PackedPair = std::uint32_t;

/// One step towards the solution of (I - M) x = b, where M = scale * diag(row_scale) * a:
///
///     residual += M * direction - direction
///     next      = momentum * direction + gain * residual, rounded to bfloat16
///     solution += next
///
/// Half precision halves the memory that the product reads at random. It costs no accuracy, since
/// the rounded direction is the very one that both the solution and the residual take.
struct RelaxationStep {
  float scale = 1;
  DeviceSpan<const float> row_scale;
  float momentum = 0;
  float gain = 1;
  /// Empty in the first step, which takes both it and the solution as 0.
  DeviceMatrix<const PackedPair> direction;
  DeviceMatrix<PackedPair> next;
  /// Their width is 16, 32, 48 or 64.
  DeviceMatrix<float> residual;
  DeviceMatrix<float> solution;

  CELLWARP_HOST_DEVICE static float low(PackedPair pair) {
    return std::bit_cast<float>(pair << 16);
  }
  CELLWARP_HOST_DEVICE static float high(PackedPair pair) {
    return std::bit_cast<float>(pair & 0xffff0000U);
  }

  /// Finishes the step for one pair of columns, given their products with `a`.
  template <bool is_first>
  CELLWARP_HOST_DEVICE void finish(Index row, Index pair, float low_product,
                                   float high_product) const {
    const PackedPair old = is_first ? 0 : direction(row, pair);
    const auto advance = [&](Index col, float old_direction, float product) {
      const float rest = residual(row, col) + (scale * row_scale[row] * product - old_direction);
      const float step = momentum * old_direction + gain * rest;
      const PackedPair rounded = (std::bit_cast<PackedPair>(step) + 0x8000U) & 0xffff0000U;
      residual(row, col) = rest;
      solution(row, col) = (is_first ? 0 : solution(row, col)) + high(rounded);
      return rounded;
    };
    next(row, pair) = advance(pair, low(old), low_product) >> 16 |
                      advance(pair + next.cols(), high(old), high_product);
  }
};

/// Sparse matrices times dense panels. Any width works; a multiple of 16 is fastest. Sums are
/// float32, in an order that does not depend on the threads or, for a graph's rows, on the width.
class SparsePrimitives : public Primitives {
 public:
  /// out = update(a * x). `out` must not overlap `x`, and the offsets of `a` must start at 0
  /// and end at its number of indices.
  virtual void multiply(const DeviceSparse& a, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                        const PanelUpdate& update) = 0;

  /// The update alone, for a product that was made another way. `product` may be `out`, and `x`
  /// may be empty unless `input_scale` is set.
  virtual void apply(DeviceMatrix<const float> product, DeviceMatrix<const float> x,
                     DeviceMatrix<float> out, const PanelUpdate& update) = 0;

  /// `a` is square, and the rows of the panels have no padding.
  virtual void relax(const DeviceSparse& a, const RelaxationStep& step) = 0;

  /// Row i of `out` becomes row `rows[i]` of `x`.
  virtual void select_rows(DeviceMatrix<const float> x, DeviceSpan<const std::int32_t> rows,
                           DeviceMatrix<float> out) = 0;

  /// Whether renumbering a graph by `locality_order` repays its cost over about ten products.
  virtual bool gains_from_locality() const = 0;
};

}  // namespace cellwarp
