#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace cellwarp::test {

/// The path of a peer's input or output, such as "hotspot/pbmc/counts.h5ad". These files are kept
/// outside the project, in the folder that CELLWARP_REFERENCE names or in ../shared/reference.
std::string reference_file(const std::string& name);

#define SKIP_WITHOUT_REFERENCE()                                            \
  if (!std::filesystem::exists(::cellwarp::test::reference_file("."))) {    \
    GTEST_SKIP() << "the reference data is absent; see CELLWARP_REFERENCE"; \
  }

/// A file of the build, such as "bin/cellwarp".
std::string built_file(const std::string& name);

/// A fresh folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string path(const std::string& name = "") const { return (folder_ / name).string(); }
  /// Writes a file and returns its path.
  std::string write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path folder_;
};

std::string read_bytes(const std::string& path);
/// The content of a plain or compressed text file.
std::string read_text(const std::string& path);

}  // namespace cellwarp::test
