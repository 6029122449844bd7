#include "backend/cuda/column_parts.cuh"
#include "backend/cuda/libraries.hpp"
#include "backend/tiles.hpp"
#include "kernels/tiles.cuh"

namespace cellwarp::gpu {
namespace {

/// A product of two tiles then does 64 operations for each byte read, three times what keeps an
/// H100's float32 units busy.
constexpr Index tile_columns = 256;

/// Rows summed in float32. Each slice is a product of its own, which also fills the GPU.
constexpr Index slice_rows = 2048;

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
    for (Index i = 0; i < left.count(); ++i) {
      for (Index j = 0; j < right.count() && (part == ProductPart::whole || j <= i); ++j) {
        multiply_tiles(left.tile(i), right.tile(j),
                       products.row_range(i * tile_columns, left.cols_in(i))
                           .col_range(j * tile_columns, right.cols_in(j)));
      }
    }
  }

 private:
  void multiply_tiles(DeviceMatrix<const float> left, DeviceMatrix<const float> right,
                      DeviceMatrix<double> products) const {
    const Index slices = ceil_div(left.rows(), slice_rows);
    const PartSums parts(backend_, slices, left.cols(), right.cols());
    backend_.libraries().multiply_slices(
        left, right, slice_rows,
        DeviceMatrix<float>(parts.parts().data, slices * left.cols(), right.cols(), right.cols()));
    parts.add_into(products);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_tiles(CudaBackend& backend) {
  backend.provide<TilePrimitives>(std::make_unique<CudaTiles>(backend));
}

}  // namespace cellwarp::gpu
