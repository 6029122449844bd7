#include "io/result_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "core/fail.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view staging_prefix = ".cellwarp-partial-";

/// A descriptor that holds the folder's lock, or -1 if it is taken or the file system has none.
int lock_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    close(descriptor);
    return -1;
  }
  return descriptor;
}

/// A killed run cannot clean up, but its lock dies with it.
void remove_abandoned_staging(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    // An empty one may belong to a run that is about to take its lock.
    if (!entry.path().filename().string().starts_with(staging_prefix) ||
        fs::is_empty(entry.path(), ignored)) {
      continue;
    }
    if (const int lock = lock_folder(entry.path()); lock >= 0) {
      fs::remove_all(entry.path(), ignored);
      close(lock);
    }
  }
}

}  // namespace

ResultFolder::ResultFolder(const std::string& folder, std::vector<std::string> inputs)
    : folder_(folder), inputs_(std::move(inputs)) {
  std::error_code error;
  for (fs::path missing = folder_;
       !missing.empty() && !fs::exists(fs::symlink_status(missing, error));
       missing = missing.parent_path()) {
    created_.push_back(missing);
  }
  fs::create_directories(folder_, error);
  remove_abandoned_staging(folder_);

  std::string staging = (folder_ / staging_prefix).string() + "XXXXXX";
  if (error || mkdtemp(staging.data()) == nullptr) {
    const std::string cause = error ? error.message() : std::strerror(errno);
    discard();
    fail_input("{}: cannot write results there ({}); name another folder with --out", folder,
               cause);
  }
  staging_ = staging;
  staging_lock_ = lock_folder(staging_);
}

ResultFolder::~ResultFolder() {
  discard();
}

void ResultFolder::discard() noexcept {
  std::error_code ignored;
  if (!staging_.empty()) {
    fs::remove_all(staging_, ignored);
  }
  if (staging_lock_ >= 0) {
    close(staging_lock_);
  }
  // This removes only empty folders.
  for (const fs::path& folder : created_) {
    rmdir(folder.c_str());
  }
}

void ResultFolder::check_target(const fs::path& name) const {
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end()) {
    fail_input("the result '{}' would lie outside {}", name.string(), folder_.string());
  }
  const fs::path target = folder_ / name;
  const bool blocked = fs::is_directory(target) || (fs::exists(target.parent_path()) &&
                                                    !fs::is_directory(target.parent_path()));
  if (blocked) {
    fail_input("{}: a file or folder is in the way of this result; name another folder with --out",
               target.string());
  }
  for (const std::string& input : inputs_) {
    std::error_code absent;
    if (fs::equivalent(target, input, absent)) {
      fail_input("{}: this input would be replaced by a result; name another folder with --out",
                 input);
    }
  }
}

std::string ResultFolder::file(const std::string& name) {
  check_target(name);
  const fs::path path = staging_ / name;
  fs::create_directories(path.parent_path());
  return path.string();
}

std::vector<std::string> ResultFolder::names() const {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(staging_)) {
    if (entry.is_regular_file()) {
      found.push_back(entry.path().lexically_relative(staging_).string());
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

void ResultFolder::commit(const std::string& last) {
  std::vector<std::string> order = names();
  std::stable_partition(order.begin(), order.end(),
                        [&](const std::string& name) { return name != last; });

  // All that can fail comes before the first earlier result is touched.
  for (const std::string& name : order) {
    check_target(name);
  }
  for (const std::string& name : order) {
    fs::create_directories((folder_ / name).parent_path());
  }

  // While the folder holds files of two runs, no `last` vouches for it.
  fs::remove(folder_ / last);
  for (const std::string& name : order) {
    fs::rename(staging_ / name, folder_ / name);
  }
}

std::string path_component(const std::string& label) {
  std::string name = label.empty() ? "_" : label;
  for (char& letter : name) {
    if (letter == '/' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') {
      letter = '_';
    }
  }
  if (name.front() == '.') {
    name.front() = '_';
  }
  return name;
}

}  // namespace cellwarp::io
