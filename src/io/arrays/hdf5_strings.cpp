#include "io/arrays/hdf5_strings.hpp"

#include <cstring>
#include <string_view>

namespace cellwarp::io {
namespace {

using Reference = Hdf5StringHeaps::Reference;

template <class T>
T field_at(const char* bytes, std::size_t position) {
  T value = 0;
  std::memcpy(&value, bytes + position, sizeof value);
  return value;
}

/// A "global heap collection" of the HDF5 file format specification.
class Heap {
 public:
  /// False if there is no heap at `position`.
  bool load(const File& file, std::uint64_t position) {
    const auto file_bytes = static_cast<std::uint64_t>(file.size());
    std::array<char, header_bytes> header{};
    if (position > file_bytes - header_bytes) {
      return false;
    }
    file.read_at(static_cast<Index>(position), header.data(), header_bytes);
    const auto size = field_at<std::uint64_t>(header.data(), size_position);
    if (std::string_view(header.data(), 4) != "GCOL" || size < header_bytes ||
        size > file_bytes - position) {
      return false;
    }
    bytes_.resize(size);
    file.read_at(static_cast<Index>(position), bytes_.data(), std::ssize(bytes_));
    list_objects();
    return true;
  }

  /// Empty if there is no such object.
  std::string_view object(std::uint32_t number) const {
    return number < objects_.size() ? objects_[number] : std::string_view();
  }

 private:
  /// The heap and each object in it start with a header that ends in their size.
  static constexpr std::size_t header_bytes = 16;
  static constexpr std::size_t size_position = 8;

  /// Stops at the free space, which has the number 0, or at damage.
  void list_objects() {
    constexpr std::size_t alignment = 8;
    objects_.clear();
    for (std::size_t start = 2 * header_bytes; start <= bytes_.size();) {
      const char* header = bytes_.data() + start - header_bytes;
      const auto number = field_at<std::uint16_t>(header, 0);
      const auto size = field_at<std::uint64_t>(header, size_position);
      if (number == 0 || size > bytes_.size() - start) {
        return;
      }
      objects_.resize(std::max<std::size_t>(objects_.size(), number + 1));
      objects_[number] = {bytes_.data() + start, size};
      start += (size + alignment - 1) / alignment * alignment + header_bytes;
    }
  }

  Array<char> bytes_;
  std::vector<std::string_view> objects_;
};

constexpr std::string_view reference_tag = "cellwarp string reference";

/// The conversion from a stored string to `reference_type`, which leaves the bytes as they are.
herr_t keep_reference(hid_t from, hid_t to, H5T_cdata_t* step, std::size_t /*count*/,
                      std::size_t /*stride*/, std::size_t /*background_stride*/, void* /*values*/,
                      void* /*background*/, hid_t /*transfer*/) {
  if (step->command != H5T_CONV_INIT) {
    return 0;
  }
  step->need_bkg = H5T_BKG_NO;
  const std::unique_ptr<char, decltype(&H5free_memory)> tag(H5Tget_tag(to), H5free_memory);
  return tag && tag.get() == reference_tag && H5Tget_size(from) == sizeof(Reference) ? 0 : -1;
}

}  // namespace

std::shared_ptr<const Hdf5StringHeaps> Hdf5StringHeaps::open(hid_t file,
                                                             std::shared_ptr<const File> bytes) {
  const Hdf5Id properties(H5Fget_create_plist(file));
  std::size_t address_bytes = 0;
  std::size_t size_bytes = 0;
  hsize_t user_block_bytes = 0;
  H5Pget_sizes(properties, &address_bytes, &size_bytes);
  H5Pget_userblock(properties, &user_block_bytes);
  if (address_bytes != sizeof(std::uint64_t) || size_bytes != sizeof(std::uint64_t)) {
    return nullptr;
  }
  return std::make_shared<const Hdf5StringHeaps>(std::move(bytes), user_block_bytes);
}

Hdf5Id Hdf5StringHeaps::reference_type() {
  const Hdf5Id type(H5Tcreate(H5T_OPAQUE, sizeof(Reference)));
  H5Tset_tag(type, reference_tag.data());
  static std::once_flag is_registered;
  std::call_once(is_registered, [&] {
    const Hdf5Id text(H5Tcopy(H5T_C_S1));
    H5Tset_size(text, H5T_VARIABLE);
    H5Tregister(H5T_PERS_SOFT, "string reference", text, type, keep_reference);
  });
  return type;
}

std::optional<std::vector<std::string>> Hdf5StringHeaps::follow(
    std::span<const Reference> references) const {
  std::vector<std::string> strings(references.size());
  Heap heap;
  std::optional<std::uint64_t> loaded_address;
  for (std::size_t i = 0; i < references.size(); ++i) {
    const auto length = field_at<std::uint32_t>(references[i].data(), 0);
    const auto address = field_at<std::uint64_t>(references[i].data(), 4);
    const auto number = field_at<std::uint32_t>(references[i].data(), 12);
    if (length == 0) {
      continue;
    }
    if (std::exchange(loaded_address, address) != address &&
        !heap.load(*file_, base_address_ + address)) {
      return std::nullopt;
    }
    const std::string_view text = heap.object(number);
    if (text.size() != length) {
      return std::nullopt;
    }
    strings[i] = text.substr(0, text.find('\0'));
  }
  return strings;
}

}  // namespace cellwarp::io
