#include "support/counts.hpp"

#include "core/random.hpp"

namespace cellwarp::test {

Matrix<float> random_counts(Index cells, Index features, double density, std::uint64_t seed) {
  Random random(seed);
  Matrix<float> counts(cells, features);
  for (float& count : counts.values()) {
    count = random.uniform() < density ? static_cast<float>(1 + random.below(20)) : 0;
  }
  return counts;
}

SparseMatrix to_sparse(const Matrix<float>& cells_by_features, Axis rows) {
  const CountShape shape{cells_by_features.rows(), cells_by_features.cols(), 0, rows};
  SparseMatrix sparse{.cols = shape.cols()};
  for (Index i = 0; i < shape.rows(); ++i) {
    for (std::int32_t j = 0; j < shape.cols(); ++j) {
      const float value = rows == Axis::cells ? cells_by_features(i, j) : cells_by_features(j, i);
      if (value != 0) {
        sparse.push(j, value);
      }
    }
    sparse.end_row();
  }
  return sparse;
}

Matrix<float> to_dense(const Context& context, const CountSource& source, Index max_entries) {
  const CountShape shape = source.shape();
  Matrix<float> dense(shape.cells, shape.features, 0);
  Index next_row = 0;
  Index entries = 0;
  source.scan(context, max_entries, [&](const CountBlock& block) {
    const SparseView& rows = block.matrix;
    ASSERT_EQ(block.first, next_row);
    ASSERT_EQ(rows.cols, shape.cols());
    ASSERT_TRUE(rows.rows == 1 || (rows.rows > 1 && rows.entries() <= max_entries));
    for (Index i = 0; i < rows.rows; ++i, ++next_row) {
      std::int32_t previous = -1;
      for (Index k = rows.offsets[i]; k < rows.offsets[i + 1]; previous = rows.indices[k++]) {
        const std::int32_t j = rows.indices[k];
        ASSERT_TRUE(j > previous && j < rows.cols && rows.values[k] != 0) << "row " << next_row;
        (shape.axis == Axis::cells ? dense(next_row, j) : dense(j, next_row)) = rows.values[k];
      }
    }
    entries += rows.entries();
  });
  EXPECT_EQ(next_row, shape.rows());
  EXPECT_LE(entries, shape.entries);
  return dense;
}

}  // namespace cellwarp::test
