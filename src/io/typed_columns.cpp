#include "io/typed_columns.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace cellwarp::io {
namespace {

/// About 40 MB, which also makes a good row group for Parquet.
constexpr Index fields_per_batch = Index{1} << 22;

Index as_real(Index integer) {
  return std::bit_cast<Index>(static_cast<double>(integer));
}

}  // namespace

void TypedColumn::add(FieldType field_type, Index word, std::string_view field_text) {
  if (field_type == FieldType::missing) {
    word = std::ssize(text);
  } else if (type == FieldType::missing || type == field_type) {
    type = field_type;
  } else if (type == FieldType::text || field_type == FieldType::text) {
    throw std::logic_error("a column of a result mixes text and numbers");
  } else if (type == FieldType::real) {
    word = as_real(word);
  } else {
    for (Index& earlier : words) {
      earlier = as_real(earlier);
    }
    type = FieldType::real;
  }

  if (field_type == FieldType::text) {
    const std::size_t start = text.size();
    text.resize(start + field_text.size());
    std::ranges::copy(field_text, text.data() + start);
    word = std::ssize(text);
  }

  words.push_back(word);
  is_missing.push_back(field_type == FieldType::missing ? 1 : 0);
}

void ColumnCollector::append(std::string_view rows) {
  if (held_fields_ >= fields_per_batch) {
    flush();
  }
  constexpr std::size_t head_bytes = 1 + sizeof(Index);
  while (!rows.empty()) {
    for (TypedColumn& column : columns_) {
      const auto type = static_cast<FieldType>(rows.front());
      if (type < FieldType::missing || type > FieldType::text) {
        throw std::logic_error("a result has fields that no row of its table formatted");
      }
      Index word = 0;
      std::memcpy(&word, rows.data() + 1, sizeof(word));
      const std::string_view text = rows.substr(head_bytes, type == FieldType::text ? word : 0);
      column.add(type, word, text);

      const bool ends_row = rows[head_bytes + text.size()] == '\n';
      if (ends_row != (&column == &columns_.back())) {
        throw std::logic_error("a row of a result is not as wide as its header");
      }
      rows.remove_prefix(head_bytes + text.size() + 1);
    }
    held_fields_ += std::ssize(columns_);
  }
}

void ColumnCollector::flush() {
  sink_(std::exchange(columns_, std::vector<TypedColumn>(columns_.size())));
  held_fields_ = 0;
}

}  // namespace cellwarp::io
