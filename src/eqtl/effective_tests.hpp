#pragma once

#include <vector>

#include "eqtl/genome_scan.hpp"

namespace cellwarp::eqtl {

/// eigenMT (Davis et al. 2016) for each window: cut into runs of 200 variants, count in each the
/// eigenvalues that make up 99% of its Ledoit-Wolf correlation matrix, and add the counts.
std::vector<Index> effective_tests(const Context& context, const VariantPanel& panel,
                                   std::span<const UnitWindow> windows);

}  // namespace cellwarp::eqtl
