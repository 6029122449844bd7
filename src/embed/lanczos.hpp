#pragma once

#include <functional>

#include "backend/buffer.hpp"
#include "cellwarp/context.hpp"
#include "core/random.hpp"

namespace cellwarp::embedding {

/// Sets `out` to a symmetric, positive semi-definite matrix times the panel `in`.
using SymmetricOperator =
    std::function<void(DeviceMatrix<const float> in, DeviceMatrix<float> out)>;

/// The width of the panels that the operator is given.
constexpr Index lanczos_width = 16;

/// The device memory that `leading_eigenvectors` takes.
Index lanczos_bytes(Index order, Index count);

/// The eigenvectors of the `count` largest eigenvalues, as an order x count matrix, by block
/// Lanczos with full reorthogonalisation and thick restarts. Beyond the operator's rank a column
/// is in its null space, or zero.
DeviceBuffer<float> leading_eigenvectors(const Context& context, const SymmetricOperator& apply,
                                         Index order, Index count, Random random);

}  // namespace cellwarp::embedding
