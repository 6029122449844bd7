#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "backend/backend.hpp"
#include "backend/cuda/profile.hpp"

namespace cellwarp::gpu {

class Libraries;

/// One GPU. All its work goes to one stream, except the uploads that overlap it.
class CudaBackend final : public Backend {
 public:
  /// Throws DeviceError if the GPU is absent or too old.
  explicit CudaBackend(int ordinal);
  ~CudaBackend() override;

  /// The stream for kernels. Also makes this GPU the calling thread's current one.
  cudaStream_t stream() const;
  const cudaDeviceProp& properties() const { return properties_; }
  /// Keep the result for the length of a call, so that a profile can time it.
  [[nodiscard]] Profile::Scope profiled(const char* name) const {
    return {profile_, stream(), name};
  }
  /// cuBLAS and cuSPARSE.
  Libraries& libraries() { return *libraries_; }

  std::string name() const override;
  std::string description() const override;
  bool shares_host_memory() const override { return false; }
  Index available_bytes(Index host_bytes_available) const override;

  void* allocate(std::size_t bytes) override;
  void* allocate_from_host(const void* source, const CopyShape& shape) override;
  void release(void* memory) noexcept override;
  void upload(const void* source, void* target, const CopyShape& shape) override;
  void download(const void* source, void* target, const CopyShape& shape) override;
  void copy(const void* source, void* target, const CopyShape& shape) override;
  void zero(void* target, std::size_t bytes) override;
  void synchronize() override;

 private:
  using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
  using Pool = std::unique_ptr<CUmemPoolHandle_st, decltype(&cudaMemPoolDestroy)>;

  void activate() const;
  void* allocate_on(cudaStream_t stream, std::size_t bytes);

  int ordinal_;
  cudaDeviceProp properties_;
  Pool pool_{nullptr, cudaMemPoolDestroy};
  Stream compute_stream_{nullptr, cudaStreamDestroy};
  Stream upload_stream_{nullptr, cudaStreamDestroy};
  std::unique_ptr<Libraries> libraries_;
  mutable Profile profile_;
};

/// The number of GPUs. Throws DeviceError if there is none.
int count_gpus();
cudaDeviceProp read_properties(int ordinal);
std::string describe(const cudaDeviceProp& properties);

}  // namespace cellwarp::gpu
