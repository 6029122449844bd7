#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// The base of a family of primitives: an interface that every back end implements.
class Primitives {
 public:
  virtual ~Primitives() = default;
};

/// A copy of `rows` runs of `row_bytes` bytes, each side with its own distance between runs.
struct CopyShape {
  std::size_t row_bytes = 0;
  std::size_t rows = 1;
  std::size_t source_pitch = row_bytes;
  std::size_t target_pitch = row_bytes;
};

/// One device: its memory, and its implementation of each family of primitives.
///
/// Work is done in the order in which it is asked for, but may still be running when a call
/// returns; a download waits for it. Call a back end from one thread at a time. Analyses use the
/// memory functions through the typed buffers of buffer.hpp.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  virtual std::string description() const = 0;

  /// Whether device memory is host memory, so that it needs no copies and counts against the
  /// context's budget.
  virtual bool shares_host_memory() const = 0;
  /// The bytes that can still be allocated, given what is left of the host's budget.
  virtual Index available_bytes(Index host_bytes_available) const = 0;

  /// Uninitialised, and aligned to at least 64 bytes.
  virtual void* allocate(std::size_t bytes) = 0;
  /// A fresh allocation that holds the source, packed. The copy overlaps earlier device work.
  virtual void* allocate_from_host(const void* source, const CopyShape& shape) = 0;
  virtual void release(void* memory) noexcept = 0;

  virtual void upload(const void* source, void* target, const CopyShape& shape) = 0;
  virtual void download(const void* source, void* target, const CopyShape& shape) = 0;
  virtual void copy(const void* source, void* target, const CopyShape& shape) = 0;
  virtual void zero(void* target, std::size_t bytes) = 0;
  virtual void synchronize() = 0;

  template <class Family>
  Family& primitives() const {
    return static_cast<Family&>(find(typeid(Family)));
  }

  /// Called while the back end is put together.
  template <class Family>
  void provide(std::unique_ptr<Family> family) {
    families_.emplace_back(typeid(Family), std::move(family));
  }

 protected:
  /// Families may own device memory, so a back end drops them before it shuts its device down.
  void drop_families() { families_.clear(); }

 private:
  Primitives& find(std::type_index family) const;

  std::vector<std::pair<std::type_index, std::unique_ptr<Primitives>>> families_;
};

}  // namespace cellwarp
