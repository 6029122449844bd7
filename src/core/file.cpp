#include "core/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/fail.hpp"

namespace cellwarp {
namespace {

[[noreturn]] void fail_system(std::string_view action, const std::string& name) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), fmt::format("cannot {} {}", action, name));
}

std::string last_error() {
  return std::generic_category().message(errno);
}

}  // namespace

File File::open(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    fail_input("{} is a folder, but a file is expected", path.string());
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    fail_input("cannot open {}: {}", path.string(), last_error());
  }
  return {descriptor, path.string()};
}

File File::create(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) {
    fail_system("create", path.string());
  }
  return {descriptor, path.string()};
}

File File::temporary(const std::filesystem::path& folder) {
  std::string name = (folder / "cellwarp-XXXXXX").string();
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) {
    fail_input("cannot use the scratch folder {}: {}. Name another with --scratch", folder.string(),
               last_error());
  }
  ::unlink(name.c_str());
  return {descriptor, fmt::format("a scratch file in {}", folder.string())};
}

File::File(File&& other) noexcept : descriptor_(other.release()), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

Index File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    fail_system("examine", name_);
  }
  return status.st_size;
}

void File::read_at(Index position, void* destination, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, position + done);
    if (count == 0 || (count < 0 && errno == EINVAL)) {
      fail_input("{} ends before its data does. Copy or download it again", name_);
    }
    if (count < 0 && errno != EINTR) {
      fail_system("read", name_);
    }
    done += std::max<Index>(count, 0);
  }
}

void File::write_at(Index position, const void* source, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count = ::pwrite(descriptor_, static_cast<const char*>(source) + done,
                                   bytes - done, position + done);
    if (count < 0 && errno != EINTR) {
      fail_system("write", name_);
    }
    done += std::max<Index>(count, 0);
  }
}

std::string File::read_start(Index bytes) const {
  std::string start(std::min(bytes, size()), '\0');
  read_at(0, start.data(), std::ssize(start));
  return start;
}

void File::close() {
  if (::close(release()) != 0) {
    fail_system("write", name_);
  }
}

int File::release() {
  return std::exchange(descriptor_, -1);
}

}  // namespace cellwarp
