#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "core/parallel.hpp"

namespace cellwarp::cpu {

/// The host as a device: threads from `workers`, and the best instruction set of this CPU.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Workers workers);
  ~CpuBackend() override;

  Workers workers() const { return workers_; }

  std::string name() const override { return "cpu"; }
  std::string description() const override;
  bool shares_host_memory() const override { return true; }
  Index available_bytes(Index host_bytes_available) const override { return host_bytes_available; }

  void* allocate(std::size_t bytes) override;
  void* allocate_from_host(const void* source, const CopyShape& shape) override;
  void release(void* memory) noexcept override;
  void upload(const void* source, void* target, const CopyShape& shape) override;
  void download(const void* source, void* target, const CopyShape& shape) override;
  void copy(const void* source, void* target, const CopyShape& shape) override;
  void zero(void* target, std::size_t bytes) override;
  void synchronize() override {}

 private:
  Workers workers_;
};

}  // namespace cellwarp::cpu
