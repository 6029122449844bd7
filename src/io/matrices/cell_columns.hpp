#pragma once

#include <algorithm>

#include "core/text.hpp"
#include "io/matrices/contents.hpp"

namespace cellwarp::io {

/// Adds the columns of a matrix's file to those of a user's table, but for the ones that the table
/// replaces. As when a column is looked up, `Donor` stands for `donor` if there is no other match.
inline void add_unreplaced_columns(Catalog<Column>& of_table, const Catalog<Column>& of_file) {
  std::vector<bool> is_replaced(of_file.names.size());
  for (const std::string& name : of_table.names) {
    if (const std::optional<Index> found = find_name(of_file.names, name)) {
      is_replaced[*found] = true;
    }
  }
  for (std::size_t j = 0; j < is_replaced.size(); ++j) {
    if (!is_replaced[j] && !std::ranges::contains(of_table.names, of_file.names[j])) {
      of_table.add(of_file.names[j], of_file.readers[j]);
    }
  }
}

}  // namespace cellwarp::io
