#include "io/memory_folder.hpp"

#include <algorithm>
#include <mutex>

namespace cellwarp::io {
namespace {

std::mutex folders_mutex;
std::vector<MemoryFolder*> folders;

}  // namespace

MemoryFolder::MemoryFolder(std::filesystem::path root) : root_(std::move(root)) {
  const std::lock_guard lock(folders_mutex);
  folders.push_back(this);
}

MemoryFolder::~MemoryFolder() {
  const std::lock_guard lock(folders_mutex);
  std::erase(folders, this);
}

MemoryFolder* MemoryFolder::holding(const std::filesystem::path& path) {
  const std::lock_guard lock(folders_mutex);
  for (MemoryFolder* folder : folders) {
    if (std::ranges::mismatch(folder->root_, path).in1 == folder->root_.end()) {
      return folder;
    }
  }
  return nullptr;
}

}  // namespace cellwarp::io
