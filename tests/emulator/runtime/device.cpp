// The CUDA runtime's view of one small GPU, with the limits of the oldest that cellwarp supports.
#include <cuda_runtime_api.h>

#include <cstdio>

#include "emulator/runtime/scheduler.hpp"

using namespace cellwarp::emulator;

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  return ordinal == 0 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  *properties = {};
  std::snprintf(properties->name, sizeof(properties->name), "CUDA emulator");
  properties->major = 7;
  properties->minor = 5;
  properties->multiProcessorCount = 3;
  properties->warpSize = lanes_per_warp;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 1024;
  properties->maxGridSize[0] = 0x7fffffff;
  properties->maxGridSize[1] = 0xffff;
  properties->sharedMemPerBlock = 48 << 10;
  properties->sharedMemPerBlockOptin = max_shared_bytes;
  properties->sharedMemPerMultiprocessor = max_shared_bytes;
  properties->l2CacheSize = 4 << 20;
  std::size_t free = 0;
  cudaMemGetInfo(&free, &properties->totalGlobalMem);
  return cudaSetDevice(ordinal);
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute /*attribute*/,
                                 int shared_bytes) {
  const bool fits = static_cast<std::size_t>(shared_bytes) <= max_shared_bytes;
  return fits ? cudaSuccess : cudaErrorInvalidValue;
}

// All work is finished when its call returns, so a stream is only a name.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(new char);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete reinterpret_cast<char*>(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return cudaSuccess;
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}
