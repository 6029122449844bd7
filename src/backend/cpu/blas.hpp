#pragma once

#include "backend/dense.hpp"

namespace cellwarp::cpu {

/// One dense product on the calling thread, for use inside a back end's own parallel tiles.
void multiply_tile(DeviceMatrix<const float> a, DeviceMatrix<const float> b, DeviceMatrix<float> c,
                   const ProductForm& form);
void multiply_tile(DeviceMatrix<const double> a, DeviceMatrix<const double> b,
                   DeviceMatrix<double> c, const ProductForm& form);

}  // namespace cellwarp::cpu
