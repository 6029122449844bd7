#pragma once

// A result table as typed columns, for a caller that wants it in memory and not as text.

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::io {

/// In a typed Row, a field is this byte, then eight bytes of a value or of a text's length, then
/// the text, and last the separator.
enum class FieldType : char { missing = 1, integer, real, text };

/// One column in Apache Arrow's layout, except that `is_missing` has a byte for each row.
struct TypedColumn {
  /// `missing` until a value arrives. Integers become real numbers if one of those arrives.
  FieldType type = FieldType::missing;
  /// A leading 0, and then for each row an integer, the bits of a double, or the end of its text.
  Array<Index> words = {0};
  Array<std::uint8_t> text;
  Array<std::uint8_t> is_missing;

  void add(FieldType field_type, Index word, std::string_view field_text);
};

/// Takes consecutive rows of one table. It is called at least once.
using ColumnSink = std::function<void(std::vector<TypedColumn> columns)>;

/// Turns the bytes of typed Rows into batches of columns.
class ColumnCollector {
 public:
  ColumnCollector(Index width, ColumnSink sink) : columns_(width), sink_(std::move(sink)) {}

  /// Throws std::logic_error for rows of another width, or not of a typed Row.
  void append(std::string_view rows);
  void close() { flush(); }

 private:
  void flush();

  std::vector<TypedColumn> columns_;
  ColumnSink sink_;
  Index held_fields_ = 0;
};

}  // namespace cellwarp::io
