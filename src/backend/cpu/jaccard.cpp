#include "backend/jaccard.hpp"

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/jaccard_kernels.hpp"

namespace cellwarp::cpu {
namespace {

class CpuJaccard final : public JaccardPrimitives {
 public:
  explicit CpuJaccard(Workers workers) : workers_(workers) {}

  void all_pairs(const DeviceSets& sets, SetSimilarity kind, float diagonal,
                 DeviceSpan<float> tiles) override {
    compare_all_pairs(workers_, sets, kind, diagonal, tiles);
  }
  void nearest(const DeviceSets& sets, DeviceMatrix<std::int32_t> neighbors,
               DeviceMatrix<float> similarities) override {
    jaccard_nearest(workers_, sets, neighbors, similarities);
  }
  void multiply(DeviceSpan<const float> tiles, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) override {
    multiply_symmetric(workers_, tiles, x, out, update);
  }
  void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                   DeviceMatrix<float> out) override {
    add_binary_product(workers_, a, x, out);
  }
  void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                   DeviceMatrix<double> out) override {
    add_binary_product(workers_, a, x, out);
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_jaccard(CpuBackend& backend) {
  backend.provide<JaccardPrimitives>(std::make_unique<CpuJaccard>(backend.workers()));
}

}  // namespace cellwarp::cpu
