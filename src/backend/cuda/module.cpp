#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/families.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/cuda_module.hpp"

namespace cellwarp::gpu {
namespace {

class Module final : public CudaModule {
 public:
  std::vector<std::string> devices() const override {
    std::vector<std::string> descriptions(count_gpus());
    for (int ordinal = 0; ordinal < std::ssize(descriptions); ++ordinal) {
      descriptions[ordinal] = describe(read_properties(ordinal));
    }
    return descriptions;
  }

  std::unique_ptr<Backend> open(int ordinal, int threads) const override {
    auto backend = std::make_unique<CudaBackend>(ordinal);
    backend->provide(std::make_unique<Staging>(threads));
    provide_families(*backend);
    return backend;
  }
};

}  // namespace
}  // namespace cellwarp::gpu

const cellwarp::CudaModule* cellwarp_cuda_module() {
  static const cellwarp::gpu::Module module;
  return &module;
}
