#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace cellwarp {

/// What the CUDA module offers. It is loaded at run time, so that the library runs without CUDA.
class CudaModule {
 public:
  /// A description of each GPU. Throws DeviceError if CUDA cannot start.
  virtual std::vector<std::string> devices() const = 0;
  /// `threads` of the host help with large copies.
  virtual std::unique_ptr<Backend> open(int ordinal, int threads) const = 0;

 protected:
  ~CudaModule() = default;
};

/// Loads libcellwarp_cuda.so from beside this library, or the file that the environment variable
/// CELLWARP_CUDA_MODULE names. Throws DeviceError, with the reason, if that fails.
const CudaModule& load_cuda_module();

}  // namespace cellwarp

/// The module's only entry point.
extern "C" const cellwarp::CudaModule* cellwarp_cuda_module();
