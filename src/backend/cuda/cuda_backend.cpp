#include "backend/cuda/cuda_backend.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <limits>

#include "backend/cuda/libraries.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/cuda/status.hpp"
#include "cellwarp/errors.hpp"
#include "core/machine.hpp"

namespace cellwarp::gpu {
namespace {

constexpr int min_compute_capability = 75;

cudaStream_t create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a CUDA stream");
  return stream;
}

/// A pool of our own, so that its settings do not touch other CUDA users in the process.
cudaMemPool_t create_pool(int ordinal) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating a GPU memory pool");

  // By default a pool returns its free memory to the driver at every synchronisation.
  std::uint64_t keep_bytes = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_bytes),
        "configuring the GPU memory pool");
  return pool;
}

Index pool_bytes(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  std::uint64_t bytes = 0;
  check(cudaMemPoolGetAttribute(pool, attribute, &bytes), "querying the GPU memory pool");
  return static_cast<Index>(bytes);
}

void enqueue_copy(const Backend& backend, const void* source, void* target, const CopyShape& shape,
                  cudaMemcpyKind kind, cudaStream_t stream) {
  const std::size_t bytes = shape.rows * shape.row_bytes;
  if (bytes == 0) {
    return;
  }
  const auto* from = static_cast<const std::byte*>(source);
  auto* to = static_cast<std::byte*>(target);
  // A pitched copy is slower, and its pitch is limited to 2 GiB.
  const bool packed = shape.rows == 1 || (shape.source_pitch == shape.row_bytes &&
                                          shape.target_pitch == shape.row_bytes);
  if (!packed) {
    check(cudaMemcpy2DAsync(to, shape.target_pitch, from, shape.source_pitch, shape.row_bytes,
                            shape.rows, kind, stream),
          "copying GPU memory");
  } else if (bytes < Staging::min_bytes || kind == cudaMemcpyDeviceToDevice) {
    check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copying GPU memory");
  } else if (kind == cudaMemcpyHostToDevice) {
    backend.primitives<Staging>().upload(from, to, bytes, stream);
  } else {
    backend.primitives<Staging>().download(from, to, bytes, stream);
  }
}

}  // namespace

int count_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for GPUs");
  return count;
}

cudaDeviceProp read_properties(int ordinal) {
  if (const int count = count_gpus(); ordinal >= count) {
    throw DeviceError(fmt::format("the GPUs here are numbered 0 to {}", count - 1));
  }
  cudaDeviceProp properties = {};
  check(cudaGetDeviceProperties(&properties, ordinal), "reading a GPU's properties");
  return properties;
}

std::string describe(const cudaDeviceProp& properties) {
  return fmt::format("{}, sm_{}{}, {}", properties.name, properties.major, properties.minor,
                     format_bytes(static_cast<Index>(properties.totalGlobalMem)));
}

CudaBackend::CudaBackend(int ordinal) : ordinal_(ordinal), properties_(read_properties(ordinal)) {
  if (properties_.major * 10 + properties_.minor < min_compute_capability) {
    throw DeviceError(fmt::format("{} is older than sm_{}", description(), min_compute_capability));
  }
  activate();
  pool_.reset(create_pool(ordinal));
  compute_stream_.reset(create_stream());
  upload_stream_.reset(create_stream());
  libraries_ = std::make_unique<Libraries>(*this);
}

CudaBackend::~CudaBackend() {
  drop_families();
  cudaSetDevice(ordinal_);
  cudaStreamSynchronize(compute_stream_.get());
}

void CudaBackend::activate() const {
  check(cudaSetDevice(ordinal_), "selecting the GPU");
}

cudaStream_t CudaBackend::stream() const {
  activate();
  return compute_stream_.get();
}

std::string CudaBackend::name() const {
  return fmt::format("cuda:{}", ordinal_);
}

std::string CudaBackend::description() const {
  return describe(properties_);
}

Index CudaBackend::available_bytes(Index /*host_bytes_available*/) const {
  activate();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying GPU memory");
  const Index idle_in_pool = pool_bytes(pool_.get(), cudaMemPoolAttrReservedMemCurrent) -
                             pool_bytes(pool_.get(), cudaMemPoolAttrUsedMemCurrent);
  // A tenth is left for the libraries' workspaces and for kernels that load on first use.
  return (static_cast<Index>(free) + idle_in_pool) / 10 * 9;
}

void* CudaBackend::allocate_on(cudaStream_t stream, std::size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  const auto timed = profiled("allocate");
  void* memory = nullptr;
  cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream);
  if (status == cudaErrorMemoryAllocation) {
    // Memory released by work that is still running becomes free once that work ends.
    cudaGetLastError();
    synchronize();
    status = cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream);
  }
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw DeviceError(fmt::format(
        "{} is out of memory: {} more was needed and {} is free; use a larger GPU or the CPU",
        name(), format_bytes(static_cast<Index>(bytes)), format_bytes(available_bytes(0))));
  }
  check(status, "allocating GPU memory");
  return memory;
}

void* CudaBackend::allocate(std::size_t bytes) {
  return allocate_on(stream(), bytes);
}

void* CudaBackend::allocate_from_host(const void* source, const CopyShape& shape) {
  activate();
  void* target = allocate_on(upload_stream_.get(), shape.rows * shape.row_bytes);
  try {
    const auto timed = profiled("upload");
    enqueue_copy(*this, source, target, shape, cudaMemcpyHostToDevice, upload_stream_.get());
    // The host waits for the copy alone; kernels already queued keep running beside it.
    check(cudaStreamSynchronize(upload_stream_.get()), "uploading to the GPU");
  } catch (const DeviceError&) {
    release(target);
    throw;
  }
  return target;
}

void CudaBackend::release(void* memory) noexcept {
  if (memory != nullptr) {
    cudaSetDevice(ordinal_);
    cudaFreeAsync(memory, compute_stream_.get());
  }
}

void CudaBackend::upload(const void* source, void* target, const CopyShape& shape) {
  const auto timed = profiled("upload");
  enqueue_copy(*this, source, target, shape, cudaMemcpyHostToDevice, stream());
  // The caller may reuse the source at once, even if it is pinned memory.
  synchronize();
}

void CudaBackend::download(const void* source, void* target, const CopyShape& shape) {
  const auto timed = profiled("download");
  enqueue_copy(*this, source, target, shape, cudaMemcpyDeviceToHost, stream());
  synchronize();
}

void CudaBackend::copy(const void* source, void* target, const CopyShape& shape) {
  const auto timed = profiled("copy");
  enqueue_copy(*this, source, target, shape, cudaMemcpyDeviceToDevice, stream());
}

void CudaBackend::zero(void* target, std::size_t bytes) {
  if (bytes > 0) {
    const auto timed = profiled("zero");
    check(cudaMemsetAsync(target, 0, bytes, stream()), "clearing GPU memory");
  }
}

void CudaBackend::synchronize() {
  check(cudaStreamSynchronize(stream()), "work on the GPU");
}

}  // namespace cellwarp::gpu
