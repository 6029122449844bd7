#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// An open local file. Failures of the system, such as a full disk, throw std::system_error.
class File {
 public:
  /// Throws InputError if the file is missing, unreadable or a folder.
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);
  /// A file without a name, which the system removes however the process ends.
  static File temporary(const std::filesystem::path& folder);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  Index size() const;

  /// Throws InputError if the file ends early. Safe from any thread, as is `write_at`.
  void read_at(Index position, void* destination, Index bytes) const;
  void write_at(Index position, const void* source, Index bytes) const;

  /// Up to `bytes` from the start of the file.
  std::string read_start(Index bytes) const;

  /// Reports the errors that some file systems keep until now.
  void close();

  /// Hands the descriptor over to the caller.
  int release();

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
};

}  // namespace cellwarp
