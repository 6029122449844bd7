#pragma once

// HDF5 keeps strings of variable length in heaps that have no checksum, and the library believes
// whatever it finds there: one changed byte makes it crash or loop for ever. So it is asked only
// for the references to the strings, and those are followed here, which is also faster.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/arrays/hdf5.hpp"

namespace cellwarp::io {

class Hdf5StringHeaps {
 public:
  /// As it is stored: a length of 4 bytes, a heap's address of 8, and an object's number of 4.
  using Reference = std::array<char, 16>;

  /// Null for a file whose addresses do not have the usual 8 bytes.
  static std::shared_ptr<const Hdf5StringHeaps> open(hid_t file, std::shared_ptr<const File> bytes);

  /// Reading strings of variable length as this type gives their references.
  static Hdf5Id reference_type();

  Hdf5StringHeaps(std::shared_ptr<const File> file, Index base_address)
      : file_(std::move(file)), base_address_(base_address) {}

  /// Nothing if a reference or a heap is corrupt.
  std::optional<std::vector<std::string>> follow(std::span<const Reference> references) const;

 private:
  std::shared_ptr<const File> file_;
  Index base_address_;
};

}  // namespace cellwarp::io
