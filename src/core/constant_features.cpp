#include "core/constant_features.hpp"

#include "core/sparse_rows.hpp"

namespace cellwarp {

std::vector<Index> constant_features(const Context& context, const CountSource& source) {
  const CountShape shape = source.shape();
  std::vector<float> first_values(shape.features, 0);
  std::vector<Index> equal_to_first(shape.features, 0);
  source.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView& matrix = block.matrix;
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index entry = matrix.offsets[row]; entry < matrix.offsets[row + 1]; ++entry) {
        const Index feature = shape.axis == Axis::cells ? matrix.indices[entry] : block.first + row;
        if (equal_to_first[feature] == 0) {
          first_values[feature] = matrix.values[entry];
        }
        equal_to_first[feature] += matrix.values[entry] == first_values[feature] ? 1 : 0;
      }
    }
  });

  // Blocks hold no zeros, so a feature without entries is constant too.
  std::vector<Index> constant;
  for (Index feature = 0; feature < shape.features; ++feature) {
    if (equal_to_first[feature] == 0 || equal_to_first[feature] == shape.cells) {
      constant.push_back(feature);
    }
  }
  return constant;
}

}  // namespace cellwarp
