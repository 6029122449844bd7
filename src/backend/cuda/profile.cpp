#include "backend/cuda/profile.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ranges>
#include <vector>

namespace cellwarp::gpu {

Profile::Scope::Scope(Profile& profile, cudaStream_t stream, const char* name)
    : profile_(profile), stream_(stream), name_(name) {
  if (profile_.enabled_) {
    cudaStreamSynchronize(stream_);
    start_ = std::chrono::steady_clock::now();
  }
}

Profile::Scope::~Scope() {
  if (!profile_.enabled_) {
    return;
  }
  cudaStreamSynchronize(stream_);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  Total& total = profile_.totals_[name_];
  total.seconds += elapsed.count();
  if (total.calls++ == 0) {
    total.first_seconds = elapsed.count();
  }
}

Profile::Profile() : enabled_(std::getenv("CELLWARP_CUDA_PROFILE") != nullptr) {}

Profile::~Profile() {
  if (totals_.empty()) {
    return;
  }
  auto rows = std::ranges::to<std::vector<std::pair<std::string, Total>>>(totals_);
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.seconds; });
  std::fprintf(stderr, "%-32s %9s %12s %12s\n", "GPU work", "calls", "total, ms", "first, ms");
  for (const auto& [name, total] : rows) {
    std::fprintf(stderr, "%-32s %9ld %12.2f %12.2f\n", name.c_str(), total.calls,
                 1e3 * total.seconds, 1e3 * total.first_seconds);
  }
}

}  // namespace cellwarp::gpu
