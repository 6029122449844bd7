#pragma once

#include <stdexcept>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

namespace cellwarp {

/// The form of c = scale * op(a) * op(b) + keep * c. With `keep` 0, c may start undefined.
struct ProductForm {
  bool transpose_a = false;
  bool transpose_b = false;
  double scale = 1;
  double keep = 0;
};

/// Dense products, in the full precision of their type.
class DensePrimitives : public Primitives {
 public:
  virtual void multiply(DeviceMatrix<const float> a, DeviceMatrix<const float> b,
                        DeviceMatrix<float> c, const ProductForm& form) = 0;
  virtual void multiply(DeviceMatrix<const double> a, DeviceMatrix<const double> b,
                        DeviceMatrix<double> c, const ProductForm& form) = 0;
};

/// The length of the sums in a product. Throws std::logic_error if the shapes disagree.
template <class T>
Index product_depth(DeviceMatrix<const T> a, DeviceMatrix<const T> b, DeviceMatrix<T> c,
                    const ProductForm& form) {
  const Index depth = form.transpose_a ? a.rows() : a.cols();
  const bool agree = c.rows() == (form.transpose_a ? a.cols() : a.rows()) &&
                     c.cols() == (form.transpose_b ? b.rows() : b.cols()) &&
                     depth == (form.transpose_b ? b.cols() : b.rows());
  if (!agree) {
    throw std::logic_error("the shapes of a dense product disagree");
  }
  return depth;
}

}  // namespace cellwarp
