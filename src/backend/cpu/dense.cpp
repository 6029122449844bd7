#include "backend/dense.hpp"

#include <algorithm>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/cpu_backend.hpp"

namespace cellwarp::cpu {
namespace {

// The split of a product depends on its shape alone, so its bits do not depend on the threads.
constexpr Index tile_rows = 384;
constexpr Index tile_cols = 1024;
constexpr Index min_slice_depth = 4096;
constexpr Index max_slices = 32;

/// Rows `first` onward of op(matrix), in the stored orientation.
template <class T>
DeviceMatrix<T> logical_rows(DeviceMatrix<T> matrix, bool transposed, Index first, Index count) {
  return transposed ? matrix.col_range(first, count) : matrix.row_range(first, count);
}

template <class T>
DeviceMatrix<T> logical_cols(DeviceMatrix<T> matrix, bool transposed, Index first, Index count) {
  return logical_rows(matrix, !transposed, first, count);
}

template <class T>
void multiply_by_tiles(Workers workers, DeviceMatrix<const T> a, DeviceMatrix<const T> b,
                       DeviceMatrix<T> c, const ProductForm& form) {
  const Index tiles_across = ceil_div(c.cols(), tile_cols);
  parallel_for(workers, ceil_div(c.rows(), tile_rows) * tiles_across, [&](Index tile, int) {
    const Index row = tile / tiles_across * tile_rows;
    const Index col = tile % tiles_across * tile_cols;
    const Index rows = std::min(tile_rows, c.rows() - row);
    const Index cols = std::min(tile_cols, c.cols() - col);
    multiply_tile(logical_rows(a, form.transpose_a, row, rows),
                  logical_cols(b, form.transpose_b, col, cols),
                  c.row_range(row, rows).col_range(col, cols), form);
  });
}

/// For a small result of long sums: each task takes a slice of the depth, and the slices are added
/// in order in float64.
template <class T>
void multiply_by_slices(Workers workers, DeviceMatrix<const T> a, DeviceMatrix<const T> b,
                        DeviceMatrix<T> c, const ProductForm& form, Index depth) {
  const Index slice_depth = std::max(min_slice_depth, ceil_div(depth, max_slices));
  const Index slices = ceil_div(depth, slice_depth);
  const Index area = c.rows() * c.cols();
  Array<T> parts(slices * area);
  parallel_ranges(workers, depth, slice_depth, [&](Index begin, Index end, int) {
    T* part = parts.data() + begin / slice_depth * area;
    multiply_tile(logical_cols(a, form.transpose_a, begin, end - begin),
                  logical_rows(b, form.transpose_b, begin, end - begin),
                  DeviceMatrix<T>(part, c.rows(), c.cols(), c.cols()),
                  {.transpose_a = form.transpose_a, .transpose_b = form.transpose_b});
  });

  for (Index i = 0; i < c.rows(); ++i) {
    for (Index j = 0; j < c.cols(); ++j) {
      double sum = 0;
      for (Index slice = 0; slice < slices; ++slice) {
        sum += parts[slice * area + i * c.cols() + j];
      }
      const double kept = form.keep == 0 ? 0 : form.keep * c(i, j);
      c(i, j) = static_cast<T>(form.scale * sum + kept);
    }
  }
}

class CpuDense final : public DensePrimitives {
 public:
  explicit CpuDense(Workers workers) : workers_(workers) {}

  void multiply(DeviceMatrix<const float> a, DeviceMatrix<const float> b, DeviceMatrix<float> c,
                const ProductForm& form) override {
    split_and_multiply(a, b, c, form);
  }
  void multiply(DeviceMatrix<const double> a, DeviceMatrix<const double> b, DeviceMatrix<double> c,
                const ProductForm& form) override {
    split_and_multiply(a, b, c, form);
  }

 private:
  template <class T>
  void split_and_multiply(DeviceMatrix<const T> a, DeviceMatrix<const T> b, DeviceMatrix<T> c,
                          const ProductForm& form) const {
    const Index depth = product_depth(a, b, c, form);
    const bool single_tile = c.rows() <= tile_rows && c.cols() <= tile_cols;
    if (single_tile && depth > min_slice_depth) {
      multiply_by_slices(workers_, a, b, c, form, depth);
    } else {
      multiply_by_tiles(workers_, a, b, c, form);
    }
  }

  Workers workers_;
};

}  // namespace

void provide_dense(CpuBackend& backend) {
  backend.provide<DensePrimitives>(std::make_unique<CpuDense>(backend.workers()));
}

}  // namespace cellwarp::cpu
