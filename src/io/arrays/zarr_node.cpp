// The JSON metadata of Zarr versions 2 and 3.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/arrays/zarr_array.hpp"

namespace cellwarp::io {
namespace {

using Json = nlohmann::json;

struct TypeName {
  std::string_view version2;
  std::string_view version3;
  NumberType type;
};

constexpr std::array<TypeName, 11> type_names = {{
    {"|b1", "bool", NumberType::uint8},
    {"|i1", "int8", NumberType::int8},
    {"|u1", "uint8", NumberType::uint8},
    {"<i2", "int16", NumberType::int16},
    {"<u2", "uint16", NumberType::uint16},
    {"<i4", "int32", NumberType::int32},
    {"<u4", "uint32", NumberType::uint32},
    {"<i8", "int64", NumberType::int64},
    {"<u8", "uint64", NumberType::uint64},
    {"<f4", "float32", NumberType::float32},
    {"<f8", "float64", NumberType::float64},
}};

std::optional<NumberType> number_type(std::string_view name) {
  for (const TypeName& known : type_names) {
    if (name == known.version2 || name == known.version3) {
      return known.type;
    }
  }
  return std::nullopt;
}

/// Null if there is no such file.
Json read_json(const ZarrStore& store, const std::string& key, const std::string& file) {
  constexpr Index max_bytes = Index{1} << 26;
  constexpr int max_depth = 64;
  const std::optional<Index> size = store.size(key);
  if (!size) {
    return nullptr;
  }
  std::string text(std::min(*size, max_bytes), '\0');
  store.read(key, 0, std::as_writable_bytes(std::span(text)));

  const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > max_depth) {
      fail_input("{}: {} is nested more than {} deep", file, key, max_depth);
    }
    return true;
  };
  Json json = Json::parse(text, limit_depth, false);
  if (!json.is_object()) {
    fail_input("{}: {} is not a JSON object of at most 64 MiB. The store is corrupt", file, key);
  }
  return json;
}

class ZarrNode final : public Node {
 public:
  /// Null if the path holds neither a group nor an array.
  static NodePtr open(std::shared_ptr<const ZarrStore> store, const std::string& file,
                      const std::string& path) {
    const std::string prefix = path.empty() ? "" : path + "/";
    for (const char* name : {"zarr.json", ".zarray", ".zgroup"}) {
      Json metadata = read_json(*store, prefix + name, file);
      if (metadata.is_null()) {
        continue;
      }
      if (name[0] == '.') {
        metadata["attributes"] = read_json(*store, prefix + ".zattrs", file);
      }
      return std::make_shared<ZarrNode>(std::move(store), file, path, std::move(metadata));
    }
    return nullptr;
  }

  ZarrNode(std::shared_ptr<const ZarrStore> store, const std::string& file, const std::string& path,
           Json metadata)
      : Node(file, path),
        store_(std::move(store)),
        prefix_(path.empty() ? "" : path + "/"),
        metadata_(std::move(metadata)) {}

  Kind kind() const override {
    if (!metadata_.contains("shape")) {
      return Kind::group;
    }
    const std::string type = type_name();
    if (type == "bool" || type == "|b1") {
      return Kind::booleans;
    }
    if (type == "string" || type == "|O" || type.starts_with("<U") || type.starts_with("|S")) {
      return Kind::text;
    }
    return number_type(type) ? Kind::numbers : Kind::other;
  }

  std::vector<std::string> children() const override {
    std::vector<std::string> names =
        kind() == Kind::group ? store_->list(prefix_) : std::vector<std::string>();
    std::erase_if(names, [](const std::string& name) {
      return name.starts_with('.') || name == "zarr.json";
    });
    return names;
  }

  std::vector<std::string> text_attributes(const std::string& name) const override {
    return list_of<std::string>(member(member(metadata_, "attributes"), name), &Json::is_string);
  }

  std::vector<Index> integer_attributes(const std::string& name) const override {
    return list_of<Index>(member(member(metadata_, "attributes"), name), &Json::is_number_integer);
  }

  std::vector<Index> shape() const override {
    return list_of<Index>(member(metadata_, "shape"), &Json::is_number_integer);
  }

  std::unique_ptr<NumericArray> numbers() const override {
    const std::optional<NumberType> type = number_type(type_name());
    if (!type) {
      fail(fmt::format("expected an array of little-endian numbers, but its type is {}",
                       in_quotes(type_name())));
    }
    ZarrArray array = layout();
    array.type = *type;
    array.lists_sparse_entries = lists_sparse_entries();
    if (array.chunk.rows * array.chunk.cols > max_chunk_bytes / bytes_of(*type)) {
      fail(
          fmt::format("its chunks of {} x {} values are beyond the limit of 2 GiB. Save it again "
                      "with smaller ones",
                      array.chunk.rows, array.chunk.cols));
    }
    require_room(std::max(array.chunk.cols, array.extent.cols), array.chunk.rows * bytes_of(*type));
    return array.numbers();
  }

 private:
  static const Json& member(const Json& object, std::string_view name) {
    static const Json absent;
    const auto found = object.find(name);
    return found == object.end() ? absent : *found;
  }

  static std::string text_of(const Json& object, const std::string& name,
                             const std::string& otherwise = "") {
    const Json& value = member(object, name);
    return value.is_string() ? value.get<std::string>() : otherwise;
  }

  /// Empty unless all the values have the type. A scalar iterates as a list of one.
  template <class T>
  static std::vector<T> list_of(const Json& values, bool (Json::*has_type)() const noexcept) {
    std::vector<T> list;
    for (const Json& value : values) {
      if (!(value.*has_type)()) {
        return {};
      }
      list.push_back(value.get<T>());
    }
    return list;
  }

  NodePtr child(const std::string& name) const override {
    return open(store_, file(), path_of(name));
  }

  std::vector<std::string> read_text() const override {
    ZarrArray array = layout();
    if (array.is_matrix) {
      fail("expected a vector of text, but found a matrix");
    }
    require_room(array.extent.rows, sizeof(std::string));
    if (const std::string type = type_name(); type.starts_with("<U") || type.starts_with("|S")) {
      const bool is_utf32 = type[1] == 'U';
      array.text = is_utf32 ? ZarrArray::Text::utf32 : ZarrArray::Text::bytes;
      array.text_bytes =
          std::clamp<Index>(parse_integer(type.substr(2)).value_or(0), 0, Index{1} << 30) *
          (is_utf32 ? 4 : 1);
    }
    return array.strings();
  }

  bool lists_sparse_entries() const {
    const std::filesystem::path own(path());
    return (own.filename() == "data" || own.filename() == "indices") &&
           open(store_, file(), own.parent_path() / "indptr") != nullptr;
  }

  std::string type_name() const {
    return text_of(metadata_, "data_type", text_of(metadata_, "dtype"));
  }

  Extent chunk_extent(const Json& json) const {
    constexpr Index longest_side = (Index{1} << 31) - 1;
    const std::vector<Index> sizes = list_of<Index>(json, &Json::is_number_integer);
    if (sizes.empty() || sizes.size() != shape().size() || std::ranges::min(sizes) < 0 ||
        std::ranges::max(sizes) > longest_side) {
      fail("its chunk shape is missing or does not fit its shape");
    }
    return {std::max<Index>(sizes[0], 1), sizes.size() > 1 ? std::max<Index>(sizes[1], 1) : 1};
  }

  void add_codec(const std::string& name, const Json& configuration, ZarrArray& array) const {
    constexpr std::array<std::pair<std::string_view, Codec>, 4> compressors = {
        {{"blosc", Codec::blosc},
         {"zstd", Codec::zstd},
         {"gzip", Codec::gzip},
         {"zlib", Codec::zlib}}};
    const auto* compressor =
        std::ranges::find(compressors, name, &std::pair<std::string_view, Codec>::first);
    if (compressor != compressors.end() && !array.codec && !array.has_checksum) {
      array.codec = compressor->second;
    } else if (name == "crc32c" && !array.has_checksum) {
      array.has_checksum = true;
    } else if (name == "transpose") {
      array.is_column_major = list_of<Index>(member(configuration, "order"),
                                             &Json::is_number_integer) == std::vector<Index>{1, 0};
    } else if (name != "vlen-utf8" &&
               (name != "bytes" || text_of(configuration, "endian") == "big")) {
      fail(fmt::format(
          "the codec {} is not supported here. Save the store with Blosc, Zstandard or gzip",
          in_quotes(name)));
    }
  }

  void read_version2(ZarrArray& array) const {
    array.chunk = array.file_extent = chunk_extent(member(metadata_, "chunks"));
    array.key_separator = text_of(metadata_, "dimension_separator", ".");
    array.is_column_major = text_of(metadata_, "order") == "F";
    for (const Json& filter : member(metadata_, "filters")) {
      add_codec(text_of(filter, "id"), filter, array);
    }
    if (const Json& compressor = member(metadata_, "compressor"); !compressor.is_null()) {
      add_codec(text_of(compressor, "id"), compressor, array);
    }
  }

  void read_version3(ZarrArray& array) const {
    array.chunk = array.file_extent = chunk_extent(
        member(member(member(metadata_, "chunk_grid"), "configuration"), "chunk_shape"));
    const Json& keys = member(metadata_, "chunk_key_encoding");
    const bool has_version2_keys = text_of(keys, "name") == "v2";
    array.key_separator =
        text_of(member(keys, "configuration"), "separator", has_version2_keys ? "." : "/");
    array.key_prefix += has_version2_keys ? "" : "c" + array.key_separator;

    const Json* codecs = &member(metadata_, "codecs");
    if (codecs->is_array() && codecs->size() == 1 &&
        text_of(codecs->front(), "name") == "sharding_indexed") {
      const Json& sharding = member(codecs->front(), "configuration");
      codecs = &member(sharding, "codecs");
      array.is_sharded = true;
      array.chunk = chunk_extent(member(sharding, "chunk_shape"));
      array.has_index_at_start = text_of(sharding, "index_location") == "start";
      array.has_index_checksum = member(sharding, "index_codecs").size() > 1;
      if (array.file_extent.rows % array.chunk.rows != 0 ||
          array.file_extent.cols % array.chunk.cols != 0) {
        fail("its chunks do not tile its shards");
      }
      require_room(array.file_extent.rows / array.chunk.rows,
                   array.file_extent.cols / array.chunk.cols);
    }
    for (const Json& codec : *codecs) {
      add_codec(text_of(codec, "name"), member(codec, "configuration"), array);
    }
  }

  ZarrArray layout() const {
    ZarrArray array{.store = store_,
                    .place = place(),
                    .extent = extent(),
                    .is_matrix = shape().size() == 2,
                    .key_prefix = prefix_};
    if (metadata_.contains("dtype")) {
      read_version2(array);
    } else {
      read_version3(array);
    }
    if (array.key_separator != "." && array.key_separator != "/") {
      fail("its chunk keys must be parted by '.' or '/'");
    }

    const Json& fill = member(metadata_, "fill_value");
    array.fill_text = text_of(metadata_, "fill_value");
    array.fill_number = fill.is_number()
                            ? fill.get<double>()
                            : parse_double(array.fill_text).value_or(fill == true ? 1 : 0);
    return array;
  }

  std::shared_ptr<const ZarrStore> store_;
  std::string prefix_;
  Json metadata_;
};

}  // namespace

NodePtr open_zarr(const std::filesystem::path& path) {
  std::shared_ptr<const ZarrStore> store = ZarrStore::open(path);
  return store ? ZarrNode::open(std::move(store), path.string(), "") : nullptr;
}

}  // namespace cellwarp::io
