#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/metadata.hpp"
#include "io/field_splitter.hpp"
#include "io/line_reader.hpp"
#include "io/table_layout.hpp"

namespace cellwarp::io {

/// Streams a delimited table as R, pandas, a spreadsheet or a person saves it. The separator and
/// the decimal mark are detected; titles, empty rows and empty trailing columns are skipped.
///
///     TableReader table(path);
///     const Index gene = table.column("gene");
///     while (table.next()) use(table.text(gene), table.number(1));
class TableReader {
 public:
  explicit TableReader(const std::filesystem::path& path, const TableOptions& options = {});

  /// A header that is one field short, as R writes it, gets an empty first name.
  const std::vector<std::string>& header() const { return layout_.header; }
  /// Matches as `find_name` does: exactly, or else ignoring letter case and punctuation.
  std::optional<Index> find_column(std::string_view name) const;
  /// Throws InputError, listing the columns, if there is no such column.
  Index column(std::string_view name) const;

  /// Moves to the next row. With a header, a row of another width is an InputError.
  bool next();
  /// The current row, valid until `next`.
  std::span<const std::string_view> fields() const { return fields_; }
  std::string_view text(Index column) const;
  /// NaN if missing (empty, NA, NaN). Throws InputError for anything else that is not a number.
  double number(Index column) const;
  /// Accepts `1e+05` and `34.0`. Throws InputError if missing or not whole.
  Index integer(Index column) const;

  const std::filesystem::path& path() const { return lines_.path(); }
  Index line_number() const { return record_.line; }
  /// Throws InputError with the file and the current line before `problem`.
  [[noreturn]] void fail(std::string_view problem) const;

  /// For readers that split rows on several threads: the next row's text, not yet split.
  const Record* next_record();
  const TableLayout& layout() const { return layout_; }

 private:
  bool next_line(Record& line);

  TableOptions options_;
  LineReader lines_;
  std::deque<Record> sampled_lines_;
  TableLayout layout_;
  FieldSplitter splitter_;
  Record record_;
  std::span<const std::string_view> fields_;
};

/// A table whose rows are named by one column, such as cell or donor metadata.
struct Metadata {
  std::string id_name;
  std::vector<std::string> ids;
  std::vector<Column> columns;
};

/// The IDs are in the column `id_name`, or else in the first. Throws InputError if one repeats.
Metadata read_metadata(const std::filesystem::path& path, std::string_view id_name = {});

/// A table of numbers behind one or more columns of text.
struct NumericTable {
  std::vector<std::string> text_names;
  /// `text[0]` holds the first column, which usually names the rows.
  std::vector<std::vector<std::string>> text;
  std::vector<std::string> column_names;
  /// NaN is missing.
  Matrix<double> values;
};

/// Reads the remaining rows of `table`, parsing them on all threads.
NumericTable read_numeric_table(const Context& context, TableReader& table, Index text_columns = 1);

/// The same, a few megabytes of rows at a time. `visit` may move the text and values away.
void scan_numeric_table(const Context& context, TableReader& table, Index text_columns,
                        const std::function<void(NumericTable&)>& visit);

}  // namespace cellwarp::io
