#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "core/fail.hpp"
#include "io/arrays/hdf5_strings.hpp"

namespace cellwarp::io {
namespace {

/// Reads a whole dataset or attribute as the given type, or throws.
using Reader = std::function<void(hid_t memory_type, void* out)>;

/// What is read around the library. Both are null for an object that a link may have placed in
/// another file.
struct DirectAccess {
  std::shared_ptr<const File> bytes;
  std::shared_ptr<const Hdf5StringHeaps> heaps;
};

/// Call this straight after the read, while the library still knows why it failed.
void check_read(const Node& node, herr_t status) {
  if (status < 0) {
    node.fail(fmt::format("cannot be read ({}). The file may be corrupt", hdf5_error()));
  }
}

/// Strings of fixed or variable length.
std::vector<std::string> read_strings(const Node& node, hid_t stored_type, Index count,
                                      const DirectAccess& direct, const Reader& read) {
  const Hdf5Id type(H5Tcopy(stored_type));
  const std::size_t width = H5Tget_size(type);
  node.require_room(count, static_cast<Index>(sizeof(std::string) + width));
  std::vector<std::string> strings;
  if (count == 0) {
    return strings;
  }
  if (H5Tis_variable_str(type) > 0 && direct.heaps) {
    std::vector<Hdf5StringHeaps::Reference> references(count);
    read(Hdf5StringHeaps::reference_type(), references.data());
    std::optional<std::vector<std::string>> found = direct.heaps->follow(references);
    if (!found) {
      node.fail("its text is corrupt. Copy or download the file again");
    }
    return std::move(*found);
  }

  strings.reserve(count);
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    read(type, pointers.data());
    for (char* pointer : pointers) {
      strings.emplace_back(pointer == nullptr ? "" : pointer);
      H5free_memory(pointer);
    }
    return strings;
  }
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  std::string bytes(count * width, '\0');
  read(type, bytes.data());
  for (std::size_t start = 0; start < bytes.size(); start += width) {
    strings.emplace_back(&bytes[start], strnlen(&bytes[start], width));
  }
  return strings;
}

std::vector<Index> to_shape(std::span<const hsize_t> sizes, int rank) {
  return {sizes.begin(), sizes.begin() + std::max(rank, 0)};
}

std::vector<Index> dataset_shape(hid_t dataset) {
  const Hdf5Id space(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) {
    return {0};
  }
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  return to_shape(sizes, H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
}

Node::Kind kind_of_type(hid_t type) {
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_FLOAT:
      return Node::Kind::numbers;
    case H5T_ENUM:
      return Node::Kind::booleans;
    case H5T_STRING:
      return Node::Kind::text;
    case H5T_COMPOUND:
      return Node::Kind::group;
    default:
      return Node::Kind::other;
  }
}

/// One field of a dataset of records, as in files of anndata 0.6.
class Hdf5Field final : public Node {
 public:
  Hdf5Field(std::string file, std::string path, Hdf5Id dataset, std::string name, Hdf5Id type,
            DirectAccess direct)
      : Node(std::move(file), std::move(path)),
        dataset_(dataset),
        name_(std::move(name)),
        type_(type),
        direct_(std::move(direct)) {}

  Kind kind() const override {
    if (H5Tget_class(type_) != H5T_ARRAY) {
      return kind_of_type(type_) == Kind::group ? Kind::other : kind_of_type(type_);
    }
    return kind_of_type(Hdf5Id(H5Tget_super(type_))) == Kind::numbers ? Kind::numbers : Kind::other;
  }
  std::vector<std::string> children() const override { return {}; }
  std::vector<std::string> text_attributes(const std::string& /*name*/) const override {
    return {};
  }
  std::vector<Index> integer_attributes(const std::string& /*name*/) const override { return {}; }

  std::vector<Index> shape() const override {
    std::vector<Index> sizes = dataset_shape(dataset_);
    if (H5Tget_class(type_) == H5T_ARRAY) {
      std::array<hsize_t, H5S_MAX_RANK> inner{};
      std::ranges::copy(to_shape(inner, H5Tget_array_dims2(type_, inner.data())),
                        std::back_inserter(sizes));
    }
    return sizes;
  }

  std::unique_ptr<NumericArray> numbers() const override {
    const Extent size = extent();
    require_room(size.rows * size.cols, sizeof(double));
    Matrix<double> values(size.rows, size.cols);
    const auto width = static_cast<hsize_t>(size.cols);
    const Hdf5Id type(H5Tget_class(type_) == H5T_ARRAY
                          ? H5Tarray_create2(H5T_NATIVE_DOUBLE, 1, &width)
                          : H5Tcopy(H5T_NATIVE_DOUBLE));
    read(type, values.data());
    return make_memory_array(std::move(values));
  }

 private:
  NodePtr child(const std::string& /*name*/) const override { return nullptr; }

  std::vector<std::string> read_text() const override {
    return read_strings(*this, type_, extent().rows * extent().cols, direct_,
                        [&](hid_t type, void* out) { read(type, out); });
  }

  void read(hid_t memory_type, void* out) const {
    const Hdf5Id record(H5Tcreate(H5T_COMPOUND, H5Tget_size(memory_type)));
    H5Tinsert(record, name_.c_str(), 0, memory_type);
    check_read(*this, H5Dread(dataset_, record, H5S_ALL, H5S_ALL, H5P_DEFAULT, out));
  }

  Hdf5Id dataset_;
  std::string name_;
  Hdf5Id type_;
  DirectAccess direct_;
};

class Hdf5Node final : public Node {
 public:
  Hdf5Node(std::string file, std::string path, Hdf5Id object, DirectAccess direct)
      : Node(std::move(file), std::move(path)),
        object_(object),
        direct_(std::move(direct)),
        type_(H5Iget_type(object_) == H5I_DATASET ? H5Dget_type(object_) : H5I_INVALID_HID) {}

  Kind kind() const override { return is_dataset() ? kind_of_type(type_) : Kind::group; }

  std::vector<std::string> children() const override {
    std::vector<std::string> names;
    if (!is_dataset()) {
      const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/,
                          void* list) -> herr_t {
        static_cast<std::vector<std::string>*>(list)->emplace_back(name);
        return 0;
      };
      if (H5Literate(object_, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names) < 0) {
        fail_to_open();
      }
      // As they lie in the file, which is nearly always as they were written.
      std::ranges::stable_sort(names, {},
                               [&](const std::string& name) { return address_of(name); });
    } else if (kind() == Kind::group) {
      for (int i = 0; i < H5Tget_nmembers(type_); ++i) {
        const std::unique_ptr<char, decltype(&H5free_memory)> name(H5Tget_member_name(type_, i),
                                                                   H5free_memory);
        names.emplace_back(name ? name.get() : "");
      }
    }
    return names;
  }

  std::vector<std::string> text_attributes(const std::string& name) const override {
    const Attribute attribute = open_attribute(name, H5T_STRING);
    if (attribute.count == 0) {
      return {};
    }
    return read_strings(
        *this, Hdf5Id(H5Aget_type(attribute.id)), attribute.count, direct_,
        [&](hid_t type, void* out) { check_read(*this, H5Aread(attribute.id, type, out)); });
  }

  std::vector<Index> integer_attributes(const std::string& name) const override {
    Attribute attribute = open_attribute(name, H5T_INTEGER);
    if (attribute.count == 0) {
      attribute = open_attribute(name, H5T_FLOAT);  // As R writes them.
    }
    std::vector<Index> values(attribute.count);
    if (attribute.count > 0) {
      check_read(*this, H5Aread(attribute.id, H5T_NATIVE_INT64, values.data()));
    }
    return values;
  }

  std::vector<Index> shape() const override {
    return is_dataset() ? dataset_shape(object_) : std::vector<Index>();
  }

  std::unique_ptr<NumericArray> numbers() const override {
    if (kind() != Kind::numbers && kind() != Kind::booleans) {
      fail("expected an array of numbers");
    }
    return open_hdf5_numbers(*this, object_, extent(), direct_.bytes);
  }

 private:
  struct Attribute {
    Hdf5Id id;
    Index count = 0;
  };

  bool is_dataset() const { return type_.is_valid(); }

  unsigned long address_of(const std::string& name) const {
    H5G_stat_t status{};
    H5Gget_objinfo(object_, name.c_str(), /*follow_link=*/false, &status);
    return status.objno[0];
  }

  [[noreturn]] void fail_to_open() const {
    fail(fmt::format(
        "a member cannot be opened ({}). The file is corrupt, or was written with "
        "libver='latest' by a newer HDF5 than {}.{}; if so, save it again without that option",
        hdf5_error(), H5_VERS_MAJOR, H5_VERS_MINOR));
  }

  Attribute open_attribute(const std::string& name, H5T_class_t wanted) const {
    if (H5Aexists(object_, name.c_str()) <= 0) {
      return {};
    }
    const Hdf5Id attribute(H5Aopen(object_, name.c_str(), H5P_DEFAULT));
    const Hdf5Id type(H5Aget_type(attribute));
    if (H5Tget_class(type) != wanted) {
      return {};
    }
    const Index count =
        std::max<Index>(H5Sget_simple_extent_npoints(Hdf5Id(H5Aget_space(attribute))), 0);
    require_room(count, sizeof(Index));
    return {attribute, count};
  }

  NodePtr child(const std::string& name) const override {
    if (is_dataset()) {
      const int field = H5Tget_member_index(type_, name.c_str());
      if (field < 0) {
        return nullptr;
      }
      return std::make_shared<Hdf5Field>(file(), path_of(name), object_, name,
                                         Hdf5Id(H5Tget_member_type(type_, field)), direct_);
    }
    const htri_t exists = H5Lexists(object_, name.c_str(), H5P_DEFAULT);
    if (exists < 0) {
      fail_to_open();
    }
    if (exists == 0) {
      return nullptr;
    }

    H5L_info_t link{};
    H5Lget_info(object_, name.c_str(), &link, H5P_DEFAULT);
    const Hdf5Id object(H5Oopen(object_, name.c_str(), H5P_DEFAULT));
    if (!object.is_valid()) {
      fail_to_open();
    }
    return std::make_shared<Hdf5Node>(file(), path_of(name), object,
                                      link.type == H5L_TYPE_HARD ? direct_ : DirectAccess());
  }

  std::vector<std::string> read_text() const override {
    return read_strings(
        *this, type_, extent().rows * extent().cols, direct_, [&](hid_t type, void* out) {
          check_read(*this, H5Dread(object_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out));
        });
  }

  Hdf5Id object_;
  DirectAccess direct_;
  Hdf5Id type_;
};

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  // A user block, as h5mu has, moves the signature to offset 512, 1024 and so on.
  constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
  constexpr Index longest_user_block = 4096;
  const std::string start = File::open(path).read_start(longest_user_block + std::ssize(signature));
  for (std::size_t offset = 0; offset < start.size();
       offset = std::max<std::size_t>(512, 2 * offset)) {
    if (start.compare(offset, signature.size(), signature) == 0) {
      return true;
    }
  }
  return false;
}

NodePtr open_hdf5(const std::filesystem::path& path) {
  const auto bytes = std::make_shared<const File>(File::open(path));
  const auto lock = enter_hdf5();
  const Hdf5Id file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  const Hdf5Id root(file.is_valid() ? H5Oopen(file, "/", H5P_DEFAULT) : H5I_INVALID_HID);
  if (!root.is_valid()) {
    fail_input(
        "{}: cannot be opened as HDF5 ({}). The file is truncated, corrupt or still open in the "
        "program that wrote it, or a newer HDF5 than {}.{} wrote it with libver='latest'",
        path.string(), hdf5_error(), H5_VERS_MAJOR, H5_VERS_MINOR);
  }
  return std::make_shared<Hdf5Node>(path.string(), "", root,
                                    DirectAccess{bytes, Hdf5StringHeaps::open(file, bytes)});
}

}  // namespace cellwarp::io
