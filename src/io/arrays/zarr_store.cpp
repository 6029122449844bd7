#include "io/arrays/zarr_store.hpp"

#include <zip.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/fail.hpp"
#include "core/file.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

class FolderStore final : public ZarrStore {
 public:
  explicit FolderStore(fs::path folder) : folder_(std::move(folder)) {}

  std::optional<Index> size(const std::string& key) const override {
    std::error_code error;
    const auto bytes = static_cast<Index>(fs::file_size(folder_ / key, error));
    if (!error) {
      return bytes;
    }
    // Only absence may be passed over, since an absent chunk reads as zeros.
    if (error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory) {
      fail_input("cannot open {}: {}", (folder_ / key).string(), error.message());
    }
    return std::nullopt;
  }

  void read(const std::string& key, Index position, std::span<std::byte> out) const override {
    File::open(folder_ / key).read_at(position, out.data(), std::ssize(out));
  }

  std::vector<std::string> list(const std::string& prefix) const override {
    std::vector<std::string> names;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / prefix, ignored)) {
      names.push_back(entry.path().filename().string());
    }
    std::ranges::sort(names);
    return names;
  }

 private:
  fs::path folder_;
};

class ZipStore final : public ZarrStore {
 public:
  explicit ZipStore(const fs::path& path)
      : name_(path.string()), archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (!archive_) {
      fail_input("{} is a truncated or corrupt zip archive. Copy or download it again", name_);
    }
    for (zip_int64_t number = 0; number < zip_get_num_entries(archive_.get(), 0); ++number) {
      zip_stat_t entry;
      if (zip_stat_index(archive_.get(), number, 0, &entry) == 0) {
        entries_[entry.name] = entry;
      }
    }
    // Zipping the store's folder, and not its content, puts everything one level down.
    std::vector<std::string> top = list("");
    std::erase(top, "__MACOSX");
    if (top.size() == 1) {
      root_ = top[0] + "/";
    }
  }

  std::optional<Index> size(const std::string& key) const override {
    const auto entry = entries_.find(root_ + key);
    return entry == entries_.end() ? std::nullopt
                                   : std::optional(static_cast<Index>(entry->second.size));
  }

  void read(const std::string& key, Index position, std::span<std::byte> out) const override {
    const zip_stat_t& entry = entries_.at(root_ + key);
    const std::lock_guard lock(mutex_);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose);
    // The library compares an entry's checksum only on a read past its end.
    char beyond = 0;
    if (!file || !skip(file.get(), entry, position) ||
        zip_fread(file.get(), out.data(), out.size()) != std::ssize(out) ||
        (out.size() == entry.size && zip_fread(file.get(), &beyond, 1) != 0)) {
      fail_input("{}: cannot read {} from the archive. It may be corrupt or encrypted", name_, key);
    }
  }

  std::vector<std::string> list(const std::string& prefix) const override {
    const std::string start = root_ + prefix;
    std::set<std::string> names;
    for (auto entry = entries_.upper_bound(start);
         entry != entries_.end() && entry->first.starts_with(start); ++entry) {
      names.insert(
          entry->first.substr(start.size(), entry->first.find('/', start.size()) - start.size()));
    }
    return {names.begin(), names.end()};
  }

 private:
  static bool skip(zip_file_t* file, const zip_stat_t& entry, Index bytes) {
    if (bytes == 0) {
      return true;
    }
    if (entry.comp_method == ZIP_CM_STORE) {
      return zip_fseek(file, bytes, SEEK_SET) == 0;
    }
    Array<std::byte> skipped(std::min<Index>(bytes, Index{1} << 20));
    while (bytes > 0) {
      const zip_int64_t count =
          zip_fread(file, skipped.data(), std::min(bytes, std::ssize(skipped)));
      if (count <= 0) {
        return false;
      }
      bytes -= count;
    }
    return true;
  }

  std::string name_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
  std::map<std::string, zip_stat_t> entries_;
  std::string root_;
  mutable std::mutex mutex_;
};

}  // namespace

std::shared_ptr<const ZarrStore> ZarrStore::open(const fs::path& path) {
  std::shared_ptr<const ZarrStore> store;
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    store = std::make_shared<FolderStore>(path);
  } else if (File::open(path).read_start(4) == "PK\x03\x04") {
    store = std::make_shared<ZipStore>(path);
  }
  return store && (store->size("zarr.json") || store->size(".zgroup")) ? store : nullptr;
}

}  // namespace cellwarp::io
