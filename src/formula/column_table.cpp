#include <algorithm>

#include "cellwarp/formula.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "formula/near_matches.hpp"

namespace cellwarp {

Column ColumnTable::column(std::string_view name) const {
  if (const std::optional<Index> found = find_name(names, name)) {
    return read(names[*found]);
  }
  fail_input("the metadata has no column {}{}. Its columns are {}", in_quotes(name),
             formula::suggest(names, name), list_some(names, 40));
}

ColumnTable ColumnTable::select(std::vector<Index> kept) const {
  const auto shared = std::make_shared<const std::vector<Index>>(std::move(kept));
  return {std::ssize(*shared), names,
          [whole = read, shared](const std::string& name) { return whole(name).select(*shared); }};
}

ColumnTable column_table(std::vector<Column> columns, Index rows) {
  ColumnTable table{.rows = rows};
  for (const Column& column : columns) {
    if (column.size() != rows) {
      fail_input("column {} has {} values, but the table has {} rows", in_quotes(column.name()),
                 column.size(), rows);
    }
    table.names.push_back(column.name());
  }
  const auto shared = std::make_shared<const std::vector<Column>>(std::move(columns));
  table.read = [shared](const std::string& name) {
    return *std::ranges::find(*shared, name, &Column::name);
  };
  return table;
}

}  // namespace cellwarp
