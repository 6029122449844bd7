#include "backend/jaccard.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/random_matrix.hpp"
#include "graph/binary_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

float naive_similarity(SetSimilarity kind, SparseView sets, Index i, Index j) {
  std::vector<std::int32_t> shared;
  std::ranges::set_intersection(sets.row_indices(i), sets.row_indices(j),
                                std::back_inserter(shared));
  const auto both = static_cast<float>(shared.size());
  const auto size = static_cast<float>(sets.row_indices(i).size());
  const auto other = static_cast<float>(sets.row_indices(j).size());
  const float divisor =
      kind == SetSimilarity::jaccard ? size + other - both : std::sqrt(size * other);
  return shared.empty() ? 0 : both / divisor;
}

class Jaccard : public test::DeviceTest {
 protected:
  JaccardPrimitives& jaccard() const { return backend().primitives<JaccardPrimitives>(); }

  graph::DeviceSetsInput upload_sets(SparseView sets) const {
    return {backend(), graph::to_binary_blocks(context(), sets)};
  }

  /// Empty and equal sets, sizes around each tile, several bands, and counts beyond 8 and 16 bits.
  std::vector<SparseMatrix> awkward_sets() const {
    std::vector<SparseMatrix> cases = {random_sparse_counts(1, 1, 1, 1, Random(1)),
                                       random_sparse_counts(3, 0, 1, 1, Random(1)),
                                       random_sparse_counts(133, 6, 0.2, 1, Random(2)),
                                       random_sparse_counts(9, 4200, 0.4, 1, Random(3))};
    if (!emulated()) {
      cases.push_back(random_sparse_counts(3, 70000, 0.99, 1, Random(4)));
      cases.push_back(random_sparse_counts(band_width + 70, 40, 0.3, 1, Random(5)));
    }
    return cases;
  }

  /// A step that visits every row of a small case, and about 100 of a large one.
  static Index step_for(SparseView sets) { return sets.rows / 200 * 2 + 1; }
};

TEST_P(Jaccard, AllPairsAreExact) {
  for (const SparseMatrix& sets : awkward_sets()) {
    const DeviceBuffer<float> tiles(backend(), SymmetricTiles::size(sets.rows()));
    for (const SetSimilarity kind : {SetSimilarity::jaccard, SetSimilarity::cosine}) {
      jaccard().all_pairs(upload_sets(sets).view(), kind, 0.5F, tiles.span());
      const Array<float> values = to_host(backend(), tiles.span());
      for (Index j = sets.rows() - 1; j >= 0; j -= step_for(sets)) {
        for (Index i = 0; i < sets.rows() && SymmetricTiles::holds(i, j); ++i) {
          ASSERT_EQ(values[SymmetricTiles::offset(i, j)],
                    i == j ? 0.5F : naive_similarity(kind, sets, i, j))
              << i << ", " << j << " of " << sets.rows();
        }
      }
    }
  }
}

TEST_P(Jaccard, NearestBreakTiesByNumberAndLeaveOutStrangers) {
  for (const SparseMatrix& sets : awkward_sets()) {
    // One list is longer than a warp.
    const Index k = sets.rows() == 133 ? 40 : 5;
    const DeviceBuffer<std::int32_t> neighbors(backend(), sets.rows(), k);
    const DeviceBuffer<float> similarities(backend(), sets.rows(), k);
    jaccard().nearest(upload_sets(sets).view(), neighbors.matrix(), similarities.matrix());
    const Matrix<std::int32_t> found = to_host(backend(), neighbors.matrix());
    const Matrix<float> values = to_host(backend(), similarities.matrix());
    for (Index i = sets.rows() - 1; i >= 0; i -= step_for(sets)) {
      std::vector<std::pair<float, std::int32_t>> ranked(k, {0.0F, -1});
      for (std::int32_t j = 0; j < sets.rows(); ++j) {
        ranked.emplace_back(i == j ? 0 : -naive_similarity(SetSimilarity::jaccard, sets, i, j), j);
      }
      std::ranges::partial_sort(ranked, ranked.begin() + k);
      for (Index place = 0; place < k; ++place) {
        ASSERT_EQ(found(i, place), ranked[place].second) << i << " of " << sets.rows();
        ASSERT_EQ(values(i, place), -ranked[place].first);
      }
    }
  }
}

TEST_P(Jaccard, SymmetricProductIgnoresWhatLiesBeyondTheEdge) {
  for (const auto& [size, width] : {std::pair<Index, Index>{0, 16}, {1, 16}, {64, 32}, {131, 80}}) {
    const Matrix<float> seed = random_normal_matrix<float>(size, size, Random(1));
    const auto entry = [&](Index i, Index j) { return seed(std::min(i, j), std::max(i, j)); };
    Array<float> tiles(SymmetricTiles::size(size), std::numeric_limits<float>::quiet_NaN());
    for (Index i = 0; i < size * size; ++i) {
      if (SymmetricTiles::holds(i / size, i % size)) {
        tiles[SymmetricTiles::offset(i / size, i % size)] = entry(i / size, i % size);
      }
    }
    const Matrix<float> x = random_normal_matrix<float>(size, width, Random(2));
    const Matrix<float> before = random_normal_matrix<float>(size, width, Random(3));
    const auto out = to_device(backend(), before);
    jaccard().multiply(to_device(backend(), tiles).span(), to_device(backend(), x).matrix(),
                       out.matrix(), {.scale = 2, .keep = -1, .input_scale = 3});
    const Matrix<float> after = to_host(backend(), out.matrix());
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < width; ++j) {
        double sum = 0;
        for (Index k = 0; k < size; ++k) {
          sum += double{entry(i, k)} * x(k, j);
        }
        ASSERT_NEAR(after(i, j), 2 * sum - before(i, j) + 3 * x(i, j), 1e-4);
      }
    }
  }
}

template <class Sum>
void expect_binary_product(const Context& context, SparseView sets, Index width) {
  Backend& backend = context.backend();
  const graph::DeviceBinaryInput a(backend, std::move(graph::to_binary_blocks(context, sets)[0]));
  const Matrix<float> x = random_normal_matrix<float>(sets.cols, width, Random(2));
  const auto out = to_device(backend, Matrix<Sum>(sets.rows, width, 7));
  backend.primitives<JaccardPrimitives>().add_product(a.view(), to_device(backend, x).matrix(),
                                                      out.matrix());
  const Matrix<Sum> result = to_host(backend, out.matrix());
  for (Index i = 0; i < sets.rows; ++i) {
    for (Index j = 0; j < width; ++j) {
      double sum = 7;
      for (const std::int32_t member : sets.row_indices(i)) {
        sum += x(member, j);
      }
      ASSERT_NEAR(result(i, j), sum, 2e-4);
    }
  }
}

TEST_P(Jaccard, BinaryProductAddsToItsOutput) {
  for (const SparseMatrix& sets :
       {random_sparse_counts(70, 9, 0.2, 1, Random(1)),
        random_sparse_counts(5, 2 * band_width + 3, 0.1, 1, Random(2))}) {
    expect_binary_product<float>(context(), sets, 48);
    expect_binary_product<double>(context(), sets, 16);
  }
}

INSTANTIATE_ON_ALL_DEVICES(Jaccard);

}  // namespace
}  // namespace cellwarp
