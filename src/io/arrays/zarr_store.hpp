#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::io {

/// The files of a Zarr hierarchy, in a folder or a zip archive. Safe from any thread.
class ZarrStore {
 public:
  /// Null unless `path` is a folder or a zip archive with Zarr metadata at its top.
  static std::shared_ptr<const ZarrStore> open(const std::filesystem::path& path);

  virtual ~ZarrStore() = default;

  /// Nothing if there is no such file.
  virtual std::optional<Index> size(const std::string& key) const = 0;
  /// Throws InputError if the file ends early.
  virtual void read(const std::string& key, Index position, std::span<std::byte> out) const = 0;
  /// The names directly under `prefix`, which is empty or ends in a slash.
  virtual std::vector<std::string> list(const std::string& prefix) const = 0;
};

}  // namespace cellwarp::io
