#pragma once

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

  CELLWARP_HOST_DEVICE void store(Index col, float product) const {
    float value = scale_ * product;
    if (keep_ != 0) {
      value += keep_ * out_[col];
    }
    if (input_ != nullptr) {
      value += input_scale_ * input_[col];
    }
    if (addend_ != nullptr) {
      value += addend_scale_ * addend_[col];
    }
    out_[col] = value;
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

  /// Row i of `out` becomes row `rows[i]` of `x`.
  virtual void select_rows(DeviceMatrix<const float> x, DeviceSpan<const std::int32_t> rows,
                           DeviceMatrix<float> out) = 0;

  /// Whether renumbering a graph by `locality_order` repays its cost over about ten products.
  virtual bool gains_from_locality() const = 0;
};

}  // namespace cellwarp
