#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "io/table_reader.hpp"

namespace cellwarp::io {

/// The names that different tools give one column, the usual one first.
using Aliases = std::initializer_list<std::string_view>;

inline std::optional<Index> find_column(const TableReader& table, Aliases names) {
  for (const std::string_view name : names) {
    if (const auto column = table.find_column(name)) {
      return column;
    }
  }
  return std::nullopt;
}

/// Throws InputError, asking for the first of `names`, if the table has none of them.
inline Index require_column(const TableReader& table, Aliases names) {
  const auto column = find_column(table, names);
  return column ? *column : table.column(*names.begin());
}

}  // namespace cellwarp::io
