#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays/codecs.hpp"
#include "io/arrays/node.hpp"
#include "io/arrays/zarr_store.hpp"

namespace cellwarp::io {

/// How one array of Zarr version 2 or 3 is stored.
struct ZarrArray {
  enum class Text { variable, bytes, utf32 };

  std::shared_ptr<const ZarrStore> store;
  /// For messages.
  std::string place;
  Extent extent;
  Extent chunk;
  /// The part of the array in one file: one chunk, or a shard of them.
  Extent file_extent;
  bool is_matrix = false;
  bool is_sharded = false;
  bool has_index_at_start = false;
  bool has_index_checksum = false;
  /// A file's key is the prefix and its coordinates, parted by the separator.
  std::string key_prefix;
  std::string key_separator;

  std::optional<Codec> codec;
  bool has_checksum = false;
  bool is_column_major = false;

  NumberType type = NumberType::float64;
  double fill_number = 0;
  /// It is the `data` or the `indices` of a sparse matrix.
  bool lists_sparse_entries = false;
  Text text = Text::variable;
  Index text_bytes = 0;
  std::string fill_text;

  std::unique_ptr<NumericArray> numbers() const;
  std::vector<std::string> strings() const;
};

}  // namespace cellwarp::io
