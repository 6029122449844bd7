#include "backend/cuda/column_parts.cuh"
#include "backend/tiles.hpp"
#include "kernels/tile_products.cuh"
#include "kernels/tiles.cuh"

namespace cellwarp::gpu {
namespace {

/// A product of two tiles then does 192 operations of tensor cores for each byte read, which is
/// more than an H100 can do with `wmma`.
constexpr Index tile_columns = 256;

class CudaTiles final : public TilePrimitives {
 public:
  explicit CudaTiles(CudaBackend& backend) : backend_(backend) {}

  Index tile_width() const override { return tile_columns; }

  void column_sums(DeviceTiles<const float> matrix, DeviceSpan<const float> weights,
                   DeviceMatrix<double> sums) override {
    const Index runs = ceil_div(matrix.rows(), summed_rows);
    for (Index tile = 0; tile < matrix.count(); ++tile) {
      const Index cols = matrix.cols_in(tile);
      const PartSums parts(backend_, runs, 2, cols);
      launch(backend_, "sum_columns", sum_columns, columns_in_runs(runs, cols),
             matrix.tile(tile).col_range(0, cols), weights, parts.parts());
      parts.add_into(sums.col_range(tile * tile_columns, cols));
    }
  }

  void column_products(DeviceTiles<const float> left, DeviceTiles<const float> right,
                       ProductPart part, DeviceMatrix<double> products) override {
    const DeviceBuffer<int> left_exponents = exponents_of(left);
    const DeviceBuffer<int> right_exponents = exponents_of(right);
    const auto scaled = [](DeviceTiles<const float> tiles, const DeviceBuffer<int>& exponents,
                           Index tile) {
      return ScaledTile{tiles.tile(tile),
                        exponents.span().subspan(tile * tile_columns, tile_columns)};
    };
    for (Index i = 0; i < left.count(); ++i) {
      for (Index j = 0; j < right.count() && (part == ProductPart::whole || j <= i); ++j) {
        multiply_tiles(scaled(left, left_exponents, i), scaled(right, right_exponents, j),
                       products.row_range(i * tile_columns, left.cols_in(i))
                           .col_range(j * tile_columns, right.cols_in(j)));
      }
    }
  }

 private:
  DeviceBuffer<int> exponents_of(DeviceTiles<const float> matrix) const {
    DeviceBuffer<int> exponents(backend_, matrix.count() * tile_columns);
    exponents.zero();
    for (Index tile = 0; tile < matrix.count(); ++tile) {
      const DeviceMatrix<const float> values = matrix.tile(tile);
      launch(backend_, "find_exponents", find_exponents,
             columns_in_runs(ceil_div(values.rows(), scanned_rows), values.cols()), values,
             exponents.span().subspan(tile * tile_columns, tile_columns));
    }
    return exponents;
  }

  void multiply_tiles(const ScaledTile& left, const ScaledTile& right,
                      DeviceMatrix<double> products) const {
    const Index slices = ceil_div(left.values.rows(), slice_rows);
    const Index squares =
        ceil_div(left.values.cols(), product_side) * ceil_div(right.values.cols(), product_side);
    const PartSums parts(backend_, slices, left.values.cols(), right.values.cols());
    launch(backend_, "multiply_slices", multiply_slices,
           {.blocks = slices * squares, .threads = product_threads}, left, right, parts.parts());
    parts.add_into(products);
    launch(backend_, "undo_scaling", undo_scaling, threads_for(products.rows() * products.cols()),
           left.exponents, right.exponents, products);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_tiles(CudaBackend& backend) {
  backend.provide<TilePrimitives>(std::make_unique<CudaTiles>(backend));
}

}  // namespace cellwarp::gpu
