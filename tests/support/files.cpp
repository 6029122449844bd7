#include "support/files.hpp"

#include <htslib/bgzf.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>

namespace cellwarp::test {

namespace fs = std::filesystem;

std::string reference_file(const std::string& name) {
  const char* named = std::getenv("CELLWARP_REFERENCE");
  const fs::path folder = named != nullptr ? named : CELLWARP_SOURCE_DIR "/../shared/reference";
  return (folder / name).string();
}

std::string built_file(const std::string& name) {
  const char* named = std::getenv("CELLWARP_BUILD");
  const fs::path build =
      named != nullptr ? named : fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  return (build / name).string();
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (fs::temp_directory_path() / "cellwarp-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::runtime_error("cannot create " + pattern);
  }
  folder_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& content) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

std::string read_bytes(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::runtime_error("cannot open " + path);
  }
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

std::string read_text(const std::string& path) {
  const std::unique_ptr<BGZF, int (*)(BGZF*)> file(bgzf_open(path.c_str(), "r"), bgzf_close);
  if (!file) {
    throw std::runtime_error("cannot open " + path);
  }
  std::string content;
  std::array<char, 1 << 16> chunk;
  while (const ssize_t size = bgzf_read(file.get(), chunk.data(), chunk.size())) {
    if (size < 0) {
      throw std::runtime_error("cannot decompress " + path);
    }
    content.append(chunk.data(), size);
  }
  return content;
}

}  // namespace cellwarp::test
