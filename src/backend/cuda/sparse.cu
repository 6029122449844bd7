#include <limits>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/cuda/libraries.hpp"
#include "backend/sparse.hpp"
#include "kernels/sparse.cuh"

namespace cellwarp::gpu {
namespace {

/// A graph's rows are short, and fusing the update saves a pass. Those of a count matrix are long
/// and uneven, and cuSPARSE shares each out among threads.
bool has_long_rows(const DeviceSparse& a) {
  constexpr Index long_row = 512;
  const Index entries = a.indices.size();
  return entries > long_row * a.rows && entries <= std::numeric_limits<std::int32_t>::max();
}

class CudaSparse final : public SparsePrimitives {
 public:
  explicit CudaSparse(CudaBackend& backend) : backend_(backend) {}

  void multiply(const DeviceSparse& a, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) override {
    const Index elements = out.rows() * out.cols();
    if (elements > 0 && has_long_rows(a)) {
      multiply_long_rows(a, x, out, update);
    } else if (reads_by_four(x)) {
      launch(backend_, "sparse_product", sparse_product_kernel<4>, threads_for(elements / 4), a, x,
             out, update);
    } else {
      launch(backend_, "sparse_product", sparse_product_kernel<1>, threads_for(elements), a, x, out,
             update);
    }
  }

  void apply(DeviceMatrix<const float> product, DeviceMatrix<const float> x,
             DeviceMatrix<float> out, const PanelUpdate& update) override {
    launch(backend_, "panel_update", panel_update_kernel, threads_for(out.rows() * out.cols()),
           product, x, out, update);
  }

  void relax(const DeviceSparse& a, const RelaxationStep& step) override {
    launch(backend_, "relax", step.direction.empty() ? relax_kernel<true> : relax_kernel<false>,
           threads_for(a.rows * step.next.cols() / relaxed_pairs), a, step);
  }

  void select_rows(DeviceMatrix<const float> x, DeviceSpan<const std::int32_t> rows,
                   DeviceMatrix<float> out) override {
    launch(backend_, "select_rows", select_rows_kernel, threads_for(out.rows() * out.cols()), x,
           rows, out);
  }

  // Ordering runs on the host, and takes longer than a GPU needs for the products without it.
  bool gains_from_locality() const override { return false; }

 private:
  void multiply_long_rows(const DeviceSparse& a, DeviceMatrix<const float> x,
                          DeviceMatrix<float> out, const PanelUpdate& update) {
    const DeviceBuffer<std::int32_t> offsets(backend_, a.rows + 1);
    launch(backend_, "narrow_offsets", narrow_offsets_kernel, threads_for(offsets.size()),
           a.offsets, offsets.span());
    const DeviceBuffer<float> product(backend_, out.rows(), out.cols());
    backend_.libraries().multiply(a, offsets.span(), x, product.matrix());
    apply(product.matrix(), x, out, update);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_sparse(CudaBackend& backend) {
  backend.provide<SparsePrimitives>(std::make_unique<CudaSparse>(backend));
}

}  // namespace cellwarp::gpu
