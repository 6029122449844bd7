#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <map>
#include <string>

#include "cellwarp/array.hpp"

namespace cellwarp::gpu {

/// With the environment variable CELLWARP_CUDA_PROFILE set, times each kernel, copy and library
/// call on its own, and prints the totals to standard error when the back end closes.
class Profile {
 public:
  /// Times what happens while it lives, and waits for the stream at both ends.
  class Scope {
   public:
    Scope(Profile& profile, cudaStream_t stream, const char* name);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Profile& profile_;
    cudaStream_t stream_;
    const char* name_;
    std::chrono::steady_clock::time_point start_;
  };

  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

 private:
  struct Total {
    Index calls = 0;
    double seconds = 0;
    /// A kernel's first call also loads it.
    double first_seconds = 0;
  };

  bool enabled_;
  std::map<std::string, Total> totals_;
};

}  // namespace cellwarp::gpu
