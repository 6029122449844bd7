#include "backend/cuda/launch.cuh"
#include "kernels/group_sums.cuh"

namespace cellwarp::gpu {
namespace {

class CudaGroupSums final : public GroupSumPrimitives {
 public:
  explicit CudaGroupSums(CudaBackend& backend) : backend_(backend) {}

  void add_row_groups(const DeviceSparse& matrix, const DeviceRowGroups& groups,
                      DeviceMatrix<double> sums) override {
    launch(backend_, "add_row_groups", add_row_groups_kernel, {.blocks = sums.rows()}, matrix,
           groups, sums);
  }

  void add_col_groups(const DeviceSparse& matrix, DeviceSpan<const std::int32_t> group_of_col,
                      DeviceMatrix<double> sums) override {
    launch(backend_, "add_col_groups", add_col_groups_kernel, warps_for(matrix.rows), matrix,
           group_of_col, sums);
  }

 private:
  CudaBackend& backend_;
};

}  // namespace

void provide_group_sums(CudaBackend& backend) {
  backend.provide<GroupSumPrimitives>(std::make_unique<CudaGroupSums>(backend));
}

}  // namespace cellwarp::gpu
