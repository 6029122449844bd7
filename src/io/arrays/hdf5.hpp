#pragma once

// What the code that calls the HDF5 library shares.

#include <hdf5.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "core/file.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::io {

/// Owns an HDF5 identifier of any kind.
class Hdf5Id {
 public:
  Hdf5Id() = default;
  explicit Hdf5Id(hid_t id) : id_(id) {}
  Hdf5Id(const Hdf5Id& other) : id_(other.id_) {
    if (is_valid()) {
      H5Iinc_ref(id_);
    }
  }
  Hdf5Id& operator=(Hdf5Id other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Hdf5Id() {
    if (is_valid()) {
      H5Idec_ref(id_);
    }
  }

  bool is_valid() const { return id_ >= 0; }
  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// Keeps other threads out of the library, which may be built without locks of its own. Also
/// stops it printing errors, and teaches it the LZF, Blosc and Zstandard filters.
std::unique_lock<std::mutex> enter_hdf5();

/// The innermost cause of the last failure on this thread.
std::string hdf5_error();

/// A dataset of numbers. Usual layouts are read around the library, on all threads: `file` serves
/// contiguous data, and chunks are fetched raw and decoded here.
std::unique_ptr<NumericArray> open_hdf5_numbers(const Node& node, const Hdf5Id& dataset,
                                                Extent extent, std::shared_ptr<const File> file);

}  // namespace cellwarp::io
