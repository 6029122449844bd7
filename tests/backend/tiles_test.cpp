#include "backend/tiles.hpp"

#include <algorithm>
#include <cmath>

#include "backend/buffer.hpp"
#include "core/random_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

class Tiles : public test::DeviceTest {
 protected:
  /// A random matrix, on the host and as tiles whose padding is 7.
  struct Operand {
    Matrix<float> host;
    DeviceBuffer<float> memory;
    DeviceTiles<float> tiles;
  };

  TilePrimitives& primitives() const { return backend().primitives<TilePrimitives>(); }

  Operand make_operand(Index rows, Index cols, std::uint64_t seed) const {
    const Index width = primitives().tile_width();
    Operand operand{random_normal_matrix<float>(rows, cols, Random(seed)),
                    to_device(backend(), Array<float>(rows * round_up(cols, width), 7))};
    operand.tiles = DeviceTiles<float>(operand.memory.data(), rows, cols, width);
    for (Index tile = 0; tile < operand.tiles.count(); ++tile) {
      const Index count = operand.tiles.cols_in(tile);
      upload(backend(), operand.host.view().col_range(tile * width, count),
             operand.tiles.tile(tile).col_range(0, count));
    }
    return operand;
  }

  void expect_products(Index rows, Index left_cols, Index right_cols, ProductPart part) const {
    const Operand left = make_operand(rows, left_cols, 1);
    const Operand right = make_operand(rows, right_cols, 2);
    const auto result = to_device(backend(), Matrix<double>(left_cols, right_cols + 1, -5));
    primitives().column_products(left.tiles, right.tiles, part,
                                 result.matrix().col_range(0, right_cols));

    const Matrix<double> products = to_host(backend(), result.matrix());
    const Index width = primitives().tile_width();
    for (Index a = 0; a < left_cols; ++a) {
      ASSERT_EQ(products(a, right_cols), -5);
      for (Index b = 0; b < right_cols; ++b) {
        double expected = 0;
        for (Index row = 0; row < rows; ++row) {
          expected += double{left.host(row, a)} * right.host(row, b);
        }
        const bool skipped = part == ProductPart::lower_tiles && b / width > a / width;
        ASSERT_NEAR(products(a, b), skipped ? -5 : expected, 1e-5 * std::sqrt(rows))
            << a << ", " << b;
      }
    }
  }
};

TEST_P(Tiles, ColumnSumsMatchTheNaiveOnes) {
  const Index width = primitives().tile_width();
  for (const auto& [rows, cols] :
       {std::pair<Index, Index>{5, 0}, {1, 1}, {129, width + 3}, {4200, 5}}) {
    for (const bool weighted : {false, true}) {
      const Operand operand = make_operand(rows, cols, 3);
      const Matrix<float> weights = random_normal_matrix<float>(1, weighted ? rows : 0, Random(4));
      const DeviceBuffer<double> result(backend(), 2, cols);
      primitives().column_sums(operand.tiles, to_device(backend(), weights).span(),
                               result.matrix());

      const Matrix<double> sums = to_host(backend(), result.matrix());
      for (Index col = 0; col < cols; ++col) {
        double values = 0;
        double squares = 0;
        for (Index row = 0; row < rows; ++row) {
          const double term = (weighted ? weights(0, row) : 1.0) * operand.host(row, col);
          values += term;
          squares += term * operand.host(row, col);
        }
        ASSERT_NEAR(sums(0, col), values, 1e-6 * rows);
        ASSERT_NEAR(sums(1, col), squares, 1e-6 * rows);
      }
    }
  }
}

TEST_P(Tiles, ColumnProductsMatchTheNaiveOnes) {
  const Index width = primitives().tile_width();
  expect_products(3, 0, 2, ProductPart::whole);
  expect_products(3, 2, 0, ProductPart::whole);
  expect_products(1, 1, 1, ProductPart::whole);
  expect_products(131, 3, width + 5, ProductPart::whole);
  expect_products(4096, 2, 3, ProductPart::whole);
  expect_products(4300, 7, 34, ProductPart::whole);
}

TEST_P(Tiles, ColumnProductsKeepTheirPrecisionAtAnyScale) {
  const Index rows = 50;
  const std::vector<float> scales = {1e-17F, 0, 1, 7e4F, 1e17F};
  Operand operand = make_operand(rows, std::ssize(scales), 1);
  for (Index row = 0; row < rows; ++row) {
    std::ranges::transform(operand.host.row(row), scales, operand.host.row(row).begin(),
                           std::multiplies());
  }
  upload(backend(), operand.host.view(), operand.tiles.tile(0).col_range(0, std::ssize(scales)));
  const DeviceBuffer<double> result(backend(), std::ssize(scales), std::ssize(scales));
  primitives().column_products(operand.tiles, operand.tiles, ProductPart::whole, result.matrix());

  const Matrix<double> products = to_host(backend(), result.matrix());
  for (Index a = 0; a < products.rows(); ++a) {
    for (Index b = 0; b < products.cols(); ++b) {
      double expected = 0;
      for (Index row = 0; row < rows; ++row) {
        expected += double{operand.host(row, a)} * operand.host(row, b);
      }
      EXPECT_NEAR(products(a, b), expected, 1e-6 * rows * scales[a] * scales[b]) << a << ", " << b;
    }
  }
}

TEST_P(Tiles, LowerProductsLeaveTheUpperTilesAlone) {
  const Index width = primitives().tile_width();
  expect_products(9, 3, width + 2, ProductPart::lower_tiles);
  expect_products(9, width + 2, emulated() ? 3 : 2 * width + 2, ProductPart::lower_tiles);
}

INSTANTIATE_ON_ALL_DEVICES(Tiles);

}  // namespace
}  // namespace cellwarp
