#include "backend/sparse.hpp"

#include <cmath>
#include <limits>

#include "backend/buffer.hpp"
#include "core/random_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

double naive_product(const SparseMatrix& a, const Matrix<float>& x, Index row, Index col) {
  double sum = 0;
  for (Index entry = a.offsets[row]; entry < a.offsets[row + 1]; ++entry) {
    sum += double{a.values[entry]} * x(a.indices[entry], col);
  }
  return sum;
}

class SparseProduct : public test::DeviceTest {
 protected:
  SparsePrimitives& sparse() const { return backend().primitives<SparsePrimitives>(); }

  /// The output starts as NaN, which a product without `keep` must not read.
  Matrix<float> multiply(const SparseMatrix& a, const Matrix<float>& x, Index first, Index width) {
    const auto out = to_device(
        backend(), Matrix<float>(a.rows(), width, std::numeric_limits<float>::quiet_NaN()));
    sparse().multiply(DeviceSparseInput(backend(), a).view(),
                      to_device(backend(), x).matrix().col_range(first, width), out.matrix(), {});
    return to_host(backend(), out.matrix());
  }
};

TEST_P(SparseProduct, MatchesTheNaiveProductOnAwkwardShapes) {
  struct Shape {
    Index rows;
    Index cols;
    double density;
  };
  for (const Shape shape : {Shape{0, 4, 1}, {3, 4, 0}, {1, 1, 1}, {37, 50, 0.05}, {3, 3000, 0.9}}) {
    const SparseMatrix a =
        random_sparse_counts(shape.rows, shape.cols, shape.density, 4, Random(1));
    for (const Index width : {0, 1, 3, 4, 7, 8, 15, 16, 50, 64, 67, 131}) {
      const Matrix<float> x = random_normal_matrix<float>(shape.cols, width, Random(2));
      const Matrix<float> out = multiply(a, x, 0, width);
      for (Index i = 0; i < out.size(); ++i) {
        ASSERT_NEAR(out.values()[i], naive_product(a, x, i / width, i % width),
                    1e-6 * (shape.cols + 4))
            << shape.rows << " x " << shape.cols << " x " << width;
      }
    }
  }
}

TEST_P(SparseProduct, GivesAColumnTheSameBitsAtAnyWidth) {
  const SparseMatrix a = random_sparse_counts(20, 90, 0.4, 9, Random(1));
  const Matrix<float> x = random_normal_matrix<float>(90, 70, Random(2));
  const Matrix<float> whole = multiply(a, x, 0, 70);
  for (const Index width : {2, 5, 16, 33}) {
    const Matrix<float> part = multiply(a, x, 4, width);
    for (Index i = 0; i < part.size(); ++i) {
      ASSERT_EQ(part.values()[i], whole(i / width, 4 + i % width));
    }
  }
}

TEST_P(SparseProduct, AppliesEveryTermOfTheUpdateAndKeepsOtherColumns) {
  constexpr Index width = 20;
  for (const auto& [size, density] : {std::pair<Index, double>{1100, 0.01}, {560, 0.97}}) {
    const SparseMatrix a = random_sparse_counts(size, size, density, 2, Random(1));
    const Matrix<float> x = random_normal_matrix<float>(size, width, Random(2));
    const Matrix<float> addend = random_normal_matrix<float>(size, width, Random(3));
    const Matrix<float> scales = random_normal_matrix<float>(size, 1, Random(4));
    const Matrix<float> before = random_normal_matrix<float>(size, width + 2, Random(5));
    const auto out = to_device(backend(), before);
    const auto device_addend = to_device(backend(), addend);
    const auto device_scales = to_device(backend(), scales);
    const PanelUpdate update = {.scale = 0.25F,
                                .row_scale = device_scales.span(),
                                .keep = -2,
                                .input_scale = 3,
                                .addend = device_addend.matrix(),
                                .addend_scale = 0.5F};
    sparse().multiply(DeviceSparseInput(backend(), a).view(), to_device(backend(), x).matrix(),
                      out.matrix().col_range(1, width), update);

    const Matrix<float> after = to_host(backend(), out.matrix());
    for (Index i = 0; i < size; ++i) {
      ASSERT_EQ(after(i, 0), before(i, 0));
      ASSERT_EQ(after(i, width + 1), before(i, width + 1));
      for (Index j = 0; j < width; ++j) {
        const double expected = 0.25 * scales(i, 0) * naive_product(a, x, i, j) -
                                2 * before(i, j + 1) + 3 * x(i, j) + 0.5 * addend(i, j);
        ASSERT_NEAR(after(i, j + 1), expected, 1e-4);
      }
    }
  }
}

TEST_P(SparseProduct, RelaxationKeepsTheTrueResidualAndConverges) {
  constexpr Index size = 45;
  constexpr float scale = 0.01F;
  const SparseMatrix a = random_sparse_counts(size, size, 0.3, 3, Random(1));
  const DeviceSparseInput device_a(backend(), a);
  const auto ones = to_device(backend(), std::vector<float>(size, 1));
  for (const Index width : {16, 32, 48, 64}) {
    const Matrix<float> b = random_normal_matrix<float>(size, width, Random(2));
    const auto residual = to_device(backend(), b);
    const DeviceBuffer<float> solution(backend(), size, width);
    const DeviceBuffer<PackedPair> directions(backend(), 2 * size, width / 2);
    RelaxationStep step = {.scale = scale,
                           .row_scale = ones.span(),
                           .momentum = 0.02F,
                           .gain = 1.1F,
                           .residual = residual.matrix(),
                           .solution = solution.matrix()};
    for (Index round = 0; round < 16; ++round) {
      step.direction =
          std::exchange(step.next, directions.matrix().row_range(round % 2 * size, size));
      sparse().relax(device_a.view(), step);
    }
    const Matrix<float> x = to_host(backend(), solution.matrix());
    for (Index i = 0; i < x.size(); ++i) {
      ASSERT_NEAR(x.values()[i] - scale * naive_product(a, x, i / width, i % width), b.values()[i],
                  3e-6)
          << width;
    }
  }
}

TEST_P(SparseProduct, SelectsRowsAndUpdatesInPlace) {
  const Matrix<float> x = random_normal_matrix<float>(5, 9, Random(1));
  const std::vector<std::int32_t> rows = {4, 0, 4};
  const DeviceBuffer<float> out(backend(), 3, 9);
  sparse().select_rows(to_device(backend(), x).matrix(), to_device(backend(), rows).span(),
                       out.matrix());
  sparse().apply(out.matrix(), {}, out.matrix(), {.scale = 2});
  const Matrix<float> result = to_host(backend(), out.matrix());
  for (Index i = 0; i < result.size(); ++i) {
    ASSERT_EQ(result.values()[i], 2 * x(rows[i / 9], i % 9));
  }
}

INSTANTIATE_ON_ALL_DEVICES(SparseProduct);

}  // namespace
}  // namespace cellwarp
