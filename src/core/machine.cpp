#include "core/machine.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "core/arithmetic.hpp"

namespace cellwarp {
namespace {

/// The process's control group (version 2) and its ancestors, each of which may set a limit.
std::vector<std::string> control_group_folders() {
  const std::string root = "/sys/fs/cgroup";
  const std::string unified_prefix = "0::";
  std::vector<std::string> folders = {root};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with(unified_prefix)) {
      continue;
    }
    for (std::string path = line.substr(unified_prefix.size()); path.size() > 1;
         path.resize(path.rfind('/'))) {
      folders.push_back(root + path);
    }
  }
  return folders;
}

/// A line such as "VmRSS:  1234 kB" of the kernel's status page.
Index status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) {
      return std::stoll(line.substr(key.size())) * 1024;
    }
  }
  return 0;
}

}  // namespace

int allowed_cores() {
  Index cores = omp_get_num_procs();
  for (const std::string& folder : control_group_folders()) {
    // Without a quota the file starts with "max", and the read fails.
    Index quota = 0;
    Index period = 0;
    if (std::ifstream(folder + "/cpu.max") >> quota >> period) {
      cores = std::min(cores, ceil_div(quota, period));
    }
  }
  return static_cast<int>(std::max<Index>(cores, 1));
}

Index allowed_memory_bytes() {
  Index bytes = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : control_group_folders()) {
    Index limit = 0;
    if (std::ifstream(folder + "/memory.max") >> limit) {
      bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

Index resident_memory_bytes() {
  return status_bytes("VmRSS:");
}

Index peak_memory_bytes() {
  return status_bytes("VmHWM:");
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::string format_bytes(Index bytes) {
  constexpr double mebibyte = 1 << 20;
  constexpr double gibibyte = 1 << 30;
  const auto size = static_cast<double>(bytes);
  return size < gibibyte ? fmt::format("{:.1f} MiB", size / mebibyte)
                         : fmt::format("{:.1f} GiB", size / gibibyte);
}

}  // namespace cellwarp
