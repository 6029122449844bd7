#include "io/cell_table.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace io {
namespace {

/// Nothing unless every field is a number.
std::optional<std::vector<double>> as_numbers(std::span<const std::string> fields,
                                              const TableLayout& layout) {
  std::vector<double> numbers;
  for (const std::string& field : fields) {
    const std::optional<double> number = layout.number(field);
    if (!number) {
      return std::nullopt;
    }
    numbers.push_back(*number);
  }
  return numbers;
}

/// True for 0, 1, 2, ... and 1, 2, 3, ..., which pandas and R give to unnamed columns.
bool counts_upward(std::span<const double> numbers) {
  const auto skips = [](double a, double b) { return b != a + 1; };
  return (numbers[0] == 0 || numbers[0] == 1) &&
         std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

/// The numbers of the first row after its first field, if that row is data and no header.
std::optional<std::vector<double>> first_row_as_data(const NumericTable& table,
                                                     const TableLayout& layout,
                                                     std::optional<Index> cells) {
  const auto numbers = as_numbers(table.column_names, layout);
  if (!numbers || numbers->empty() || table.text_names[0].empty()) {
    return std::nullopt;
  }
  const auto whole_row = as_numbers(layout.header, layout);
  const bool is_data =
      cells ? table.values.rows() == *cells - 1 : !counts_upward(whole_row.value_or(*numbers));
  return is_data ? numbers : std::nullopt;
}

/// The numbers of the first column, if it is data and not names. Cells are often just numbered: in
/// any way under a header, and in order without one.
std::optional<std::vector<double>> first_column_as_data(std::span<const std::string> column,
                                                        const TableLayout& layout,
                                                        bool has_header) {
  const auto numbers = as_numbers(column, layout);
  if (!numbers || numbers->empty() || layout.header[0].empty()) {
    return std::nullopt;
  }
  const auto is_whole = [](const std::string& text) { return std::ranges::all_of(text, is_digit); };
  const bool are_names = std::ranges::all_of(column, is_whole) &&
                         (has_header ? !find_repeat(column) : counts_upward(*numbers));
  return are_names ? std::nullopt : numbers;
}

}  // namespace

CellTable read_cell_table(const Context& context, const std::filesystem::path& path,
                          std::optional<Index> cells) {
  const Stage stage(context, "read");
  TableReader reader(path);
  NumericTable table = read_numeric_table(context, reader);
  std::vector<std::string>& first_column = table.text[0];

  const auto first_row = first_row_as_data(table, reader.layout(), cells);
  if (first_row) {
    first_column.insert(first_column.begin(), table.text_names[0]);
  }
  const auto first_values = first_column_as_data(first_column, reader.layout(), !first_row);
  if (!first_row && !first_values) {
    return {std::move(first_column), std::move(table.values)};
  }

  const Index top = first_row ? 1 : 0;
  const Index left = first_values ? 1 : 0;
  Matrix<double> values(top + table.values.rows(), left + table.values.cols());
  for (Index i = 0; i < values.rows(); ++i) {
    const std::span<const double> row = i < top ? std::span(*first_row) : table.values.row(i - top);
    std::ranges::copy(row, values.row(i).begin() + left);
    if (first_values) {
      values(i, 0) = (*first_values)[i];
    }
  }
  if (first_values) {
    first_column.clear();
  }
  return {std::move(first_column), std::move(values)};
}

}  // namespace io

namespace {

void refuse_repeats(const CellTable& table, const std::filesystem::path& path) {
  if (const std::optional<Index> repeat = find_repeat(table.names)) {
    fail_input("{}: the cell {} has two rows. Give each cell one row and a name of its own",
               path.string(), in_quotes(table.names[*repeat]));
  }
}

Matrix<double> in_cell_order(CellTable table, std::span<const std::string> cell_names,
                             const std::filesystem::path& path) {
  const Index cells = std::ssize(cell_names);
  if (table.names.empty() && table.values.rows() != cells) {
    fail_input(
        "{}: {} rows without names cannot be matched to {} cells. Put the cell names in the "
        "first column",
        path.string(), table.values.rows(), cells);
  }
  if (table.names.empty() || std::ranges::equal(table.names, cell_names)) {
    return std::move(table.values);
  }

  refuse_repeats(table, path);
  const std::vector<Index> rows = io::match_names(cell_names, table.names);
  std::vector<std::string> absent;
  Matrix<double> values(cells, table.values.cols());
  for (Index cell = 0; cell < cells; ++cell) {
    if (rows[cell] < 0) {
      absent.push_back(cell_names[cell]);
    } else {
      std::ranges::copy(table.values.row(rows[cell]), values.row(cell).begin());
    }
  }
  if (std::ssize(absent) == cells) {
    fail_input("{}: the first column names none of the cells. {}", path.string(),
               io::explain_mismatch(table.names, cell_names));
  }
  if (!absent.empty()) {
    fail_input("{}: {} of {} cells have no row: {}. Give coordinates for every cell", path.string(),
               absent.size(), cells, list_some(absent, 3));
  }
  return values;
}

}  // namespace

CellTable read_coordinates(const Context& context, const std::filesystem::path& path) {
  CellTable table = io::read_cell_table(context, path, std::nullopt);
  refuse_repeats(table, path);
  return table;
}

Matrix<double> read_latent(const Context& context, const Dataset& dataset,
                           const std::string& key_or_path) {
  const std::vector<std::string> keys = dataset.embedding_names();
  std::error_code unreadable;
  if (std::ranges::count(keys, key_or_path) > 0 ||
      !std::filesystem::is_regular_file(key_or_path, unreadable)) {
    return dataset.embedding<double>(key_or_path);
  }
  const std::vector<std::string>& cells = dataset.cell_names();
  return in_cell_order(io::read_cell_table(context, key_or_path, std::ssize(cells)), cells,
                       key_or_path);
}

}  // namespace cellwarp
