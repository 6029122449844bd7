#pragma once

#include <optional>
#include <span>
#include <string>

#include "cellwarp/phenotypes.hpp"

namespace cellwarp {

/// As `expression_pcs`, for genes x donors values.
DonorTable expression_components(const Context& context, MatrixView<const double> values,
                                 std::span<const std::string> donors, std::optional<Index> count);

}  // namespace cellwarp
