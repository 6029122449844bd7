#pragma once

#include <gmock/gmock.h>

#include "cellwarp/counts.hpp"

namespace cellwarp::test {

/// Cells x features of whole numbers from 1 to 20, with about `density` of them not zero.
Matrix<float> random_counts(Index cells, Index features, double density, std::uint64_t seed = 1);

SparseMatrix to_sparse(const Matrix<float>& cells_by_features, Axis rows = Axis::cells);

/// Cells x features. Fails the test if a block breaks the rules of CountSource.
Matrix<float> to_dense(const Context& context, const CountSource& source, Index max_entries = 1000);

/// Matches a function that throws an InputError whose message holds `words`.
inline auto refuses_with(const std::string& words) {
  return ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(words));
}

}  // namespace cellwarp::test
