#include "backend/dense.hpp"

#include <cmath>
#include <limits>

#include "backend/buffer.hpp"
#include "core/random_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

struct Shape {
  Index rows;
  Index cols;
  Index depth;
};

template <class T>
Matrix<T> operand(Index rows, Index cols, bool transposed, Random random) {
  return transposed ? random_normal_matrix<T>(cols, rows, random)
                    : random_normal_matrix<T>(rows, cols, random);
}

template <class T>
void expect_naive_product(Backend& backend, Shape shape, const ProductForm& form) {
  const Matrix<T> a = operand<T>(shape.rows, shape.depth, form.transpose_a, Random(1));
  const Matrix<T> b = operand<T>(shape.depth, shape.cols, form.transpose_b, Random(2));
  // The result is the middle of a wider matrix, whose edges must stay as they are.
  const Matrix<T> before = random_normal_matrix<T>(shape.rows, shape.cols + 2, Random(3));
  const DeviceBuffer<T> c = to_device(backend, before);
  backend.primitives<DensePrimitives>().multiply(to_device(backend, a).matrix(),
                                                 to_device(backend, b).matrix(),
                                                 c.matrix().col_range(1, shape.cols), form);

  const Matrix<T> after = to_host(backend, c.matrix());
  const double tolerance = 8 * std::numeric_limits<T>::epsilon() * (shape.depth + 1);
  for (Index i = 0; i < shape.rows; ++i) {
    ASSERT_EQ(after(i, 0), before(i, 0));
    ASSERT_EQ(after(i, shape.cols + 1), before(i, shape.cols + 1));
    for (Index j = 0; j < shape.cols; ++j) {
      double sum = 0;
      for (Index k = 0; k < shape.depth; ++k) {
        const double left = form.transpose_a ? a(k, i) : a(i, k);
        sum += left * (form.transpose_b ? b(j, k) : b(k, j));
      }
      ASSERT_NEAR(after(i, j + 1), form.scale * sum + form.keep * before(i, j + 1), tolerance);
    }
  }
}

using DenseProduct = test::DeviceTest;

TEST_P(DenseProduct, MatchesTheNaiveProductInEveryForm) {
  const Shape shapes[] = {{0, 3, 2},   {3, 0, 2},      {2, 3, 0},   {1, 1, 1},
                          {7, 33, 19}, {390, 1030, 3}, {5, 4, 9001}};
  for (const Shape shape : shapes) {
    for (int bits = 0; bits < 8; ++bits) {
      const ProductForm form = {(bits & 1) != 0, (bits & 2) != 0, -0.5, (bits & 4) != 0 ? 2.0 : 0};
      SCOPED_TRACE(::testing::Message() << shape.rows << " x " << shape.cols << ", form " << bits);
      expect_naive_product<float>(backend(), shape, form);
      expect_naive_product<double>(backend(), shape, form);
    }
  }
}

TEST_P(DenseProduct, MatchesItWhereOnlyOneSideIsLong) {
  for (const bool transposed : {false, true}) {
    const ProductForm form = {transposed, transposed};
    expect_naive_product<float>(backend(), {1030, 67, 19}, form);
    expect_naive_product<float>(backend(), {1024, 1, 0}, {transposed, !transposed, -0.5, 2});
    expect_naive_product<float>(backend(), {1025, 3, 5}, {transposed, !transposed, -0.5, 2});
    expect_naive_product<float>(backend(), {65, 3, 2051}, form);
  }
}

TEST_P(DenseProduct, RefusesShapesThatDisagree) {
  const DeviceBuffer<float> a(backend(), 2, 3);
  const DeviceBuffer<float> c(backend(), 2, 3);
  EXPECT_THROW(
      backend().primitives<DensePrimitives>().multiply(a.matrix(), a.matrix(), c.matrix(), {}),
      std::logic_error);
}

INSTANTIATE_ON_ALL_DEVICES(DenseProduct);

}  // namespace
}  // namespace cellwarp
