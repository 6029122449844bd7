#include "backend/cuda_module.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "cellwarp/errors.hpp"

namespace cellwarp {
namespace {

void* open_library(const std::string& path, const std::string& failure) {
  // Never closed: the exceptions and buffers that come from a module point into its code.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw DeviceError(failure + " (" + dlerror() + ")");
  }
  return library;
}

void* open_module() {
  if (const char* path = std::getenv("CELLWARP_CUDA_MODULE")) {
    return open_library(path, "CELLWARP_CUDA_MODULE cannot be loaded");
  }
  // The driver is looked for first, so that a CPU node never maps cuBLAS and cuSPARSE.
  open_library("libcuda.so.1", "no NVIDIA driver is installed");

  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&load_cuda_module), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("libcellwarp_cuda.so");
  if (!std::filesystem::exists(path)) {
    throw DeviceError("this build has no CUDA module; build again with nvcc on the PATH");
  }
  return open_library(path, "the CUDA module cannot be loaded");
}

}  // namespace

const CudaModule& load_cuda_module() {
  void* entry = dlsym(open_module(), "cellwarp_cuda_module");
  if (entry == nullptr) {
    throw DeviceError("the CUDA module has no entry point; it is not cellwarp's");
  }
  return *reinterpret_cast<decltype(&cellwarp_cuda_module)>(entry)();
}

}  // namespace cellwarp
