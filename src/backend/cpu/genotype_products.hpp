#pragma once

#include "backend/association.hpp"
#include "core/parallel.hpp"

namespace cellwarp::cpu {

// Products with genotypes that are decoded on the fly. Each sum runs in an order that depends on
// nothing but its own length, which BLAS does not promise.

void multiply_genotypes(Workers workers, const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const double> vectors, DeviceMatrix<double> products);
void multiply_genotypes(Workers workers, const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const float> vectors, DeviceMatrix<float> products);

void combine_genotypes(Workers workers, const DeviceGenotypes& genotypes,
                       DeviceSpan<const double> coefficients, DeviceSpan<double> sum);

/// One centred variant times one vector, in float32.
float genotype_dot(const DeviceGenotypes& genotypes, Index variant, const float* vector);

}  // namespace cellwarp::cpu
