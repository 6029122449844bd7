#include "io/table_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "cellwarp/errors.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/text_encoding.hpp"

namespace cellwarp::io {
namespace {

constexpr Index sampled_rows = 64;
constexpr std::size_t sampled_bytes = std::size_t{1} << 18;
constexpr Index fewest_sampled_rows = 8;
constexpr Index max_lines_per_row = 1000;

bool is_empty_row(std::string_view text, char separator) {
  return std::ranges::all_of(text,
                             [&](char c) { return c == separator || c == '"' || is_blank(c); });
}

std::deque<Record> sample_lines(LineReader& lines) {
  std::deque<Record> sample;
  Index rows = 0;
  std::size_t bytes = 0;
  std::string_view line;
  while (rows < (bytes < sampled_bytes ? sampled_rows : fewest_sampled_rows) && lines.next(line)) {
    if (trim(line).empty()) {
      continue;
    }
    sample.push_back({std::string(line), lines.line_number()});
    normalize_text(sample.back().text);
    rows += line.starts_with('#') ? 0 : 1;
    bytes += line.size();
  }
  return sample;
}

/// One row of a table, with what it takes to say where a problem lies.
struct RowView {
  const std::filesystem::path& path;
  const TableLayout& layout;
  Index line;
  std::span<const std::string_view> fields;

  [[noreturn]] void fail(Index column, std::string_view problem) const {
    const bool is_named = column < std::ssize(layout.header) && !layout.header[column].empty();
    const std::string name =
        is_named ? in_quotes(layout.header[column]) : std::to_string(column + 1);
    fail_at_line(path, line,
                 fmt::format("{} in column {} {}", in_quotes(fields[column]), name, problem));
  }

  /// The fields under the header, after checking that there are enough and no others.
  std::span<const std::string_view> under_header() const {
    const std::size_t width = layout.header.size();
    if (fields.size() < width ||
        !std::ranges::all_of(fields.subspan(width), &std::string_view::empty)) {
      fail_at_line(
          path, line,
          fmt::format("the row has {} fields but the table has {} columns. Look for a "
                      "stray or missing separator, a note below the table, or a cut-off file",
                      fields.size(), width));
    }
    return fields.first(width);
  }

  std::string_view text(Index column) const {
    if (column >= std::ssize(fields)) {
      fail_at_line(
          path, line,
          fmt::format("the row has {} fields, but needs at least {}", fields.size(), column + 1));
    }
    const std::string_view field = fields[column];
    return field.starts_with('\'') && looks_like_formula(field.substr(1)) ? field.substr(1) : field;
  }

  double number(Index column) const {
    const std::optional<double> value = layout.number(text(column));
    if (!value) {
      fail(column,
           "is not a number, or is ambiguous. Write numbers without units or thousands "
           "separators, and NA for a missing value");
    }
    return *value;
  }
};

RowView current_row(const TableReader& table) {
  return {table.path(), table.layout(), table.line_number(), table.fields()};
}

/// Builds a metadata column as its rows arrive, holding each distinct value once.
class ColumnBuilder {
 public:
  void add(std::string_view field) {
    if (is_missing(field)) {
      factor_.codes.push_back(Factor::missing);
      return;
    }
    const auto next_code = static_cast<std::int32_t>(factor_.levels.size());
    const auto [entry, is_new] = codes_.try_emplace(std::string(field), next_code);
    if (is_new) {
      factor_.levels.push_back(entry->first);
    }
    factor_.codes.push_back(entry->second);
  }

  Column finish(std::string name, const TableLayout& layout) {
    sort_levels(factor_);
    std::vector<double> level_numbers;
    for (const std::string& level : factor_.levels) {
      const std::optional<double> value = layout.number(level);
      if (!value) {
        return {std::move(name), std::move(factor_)};
      }
      level_numbers.push_back(*value);
    }
    std::vector<double> numbers;
    for (const std::int32_t code : factor_.codes) {
      numbers.push_back(code == Factor::missing ? std::nan("") : level_numbers[code]);
    }
    return {std::move(name), std::move(factor_), std::move(numbers)};
  }

 private:
  Factor factor_;
  std::unordered_map<std::string, std::int32_t> codes_;
};

/// Copies the next few megabytes of rows into `batch`, reusing its strings. Returns their number.
Index read_batch(TableReader& table, std::vector<Record>& batch) {
  constexpr std::size_t batch_bytes = std::size_t{4} << 20;
  Index count = 0;
  for (std::size_t bytes = 0; bytes < batch_bytes; ++count) {
    const Record* record = table.next_record();
    if (record == nullptr) {
      break;
    }
    if (count == std::ssize(batch)) {
      batch.emplace_back();
    }
    batch[count] = *record;
    bytes += record->text.size();
  }
  return count;
}

NumericTable empty_numeric_table(const TableReader& table, Index text_columns) {
  const std::vector<std::string>& header = table.header();
  if (std::ssize(header) <= text_columns) {
    throw InputError(
        fmt::format("{}: expected {} column(s) of names and then numbers, but found only {}",
                    table.path().string(), text_columns, list_some(header)));
  }
  return {.text_names = {header.begin(), header.begin() + text_columns},
          .text = std::vector<std::vector<std::string>>(text_columns),
          .column_names = {header.begin() + text_columns, header.end()}};
}

/// Replaces the rows of `result` by those of `batch`, parsing on all threads.
void parse_batch(const Context& context, const TableReader& table, std::span<const Record> batch,
                 NumericTable& result) {
  const Index text_columns = std::ssize(result.text);
  const Index width = std::ssize(result.column_names);
  for (auto& column : result.text) {
    column.resize(batch.size());
  }
  result.values = Matrix<double>(std::ssize(batch), width);

  constexpr Index fields_per_task = 8192;
  const Index rows_per_task = 1 + fields_per_task / (width + text_columns);
  parallel_ranges(context, std::ssize(batch), rows_per_task, [&](Index begin, Index end, int) {
    FieldSplitter splitter(table.layout().separator);
    for (Index i = begin; i < end; ++i) {
      splitter.split(batch[i].text);
      RowView row{table.path(), table.layout(), batch[i].line, splitter.fields()};
      row.fields = row.under_header();
      for (Index j = 0; j < text_columns; ++j) {
        result.text[j][i] = row.text(j);
      }
      for (Index j = 0; j < width; ++j) {
        result.values(i, j) = row.number(text_columns + j);
      }
    }
  });
}

}  // namespace

TableReader::TableReader(const std::filesystem::path& path, const TableOptions& options)
    : options_(options),
      lines_(path),
      sampled_lines_(sample_lines(lines_)),
      layout_(detect_layout(sampled_lines_, options, path)),
      splitter_(layout_.separator) {}

std::optional<Index> TableReader::find_column(std::string_view name) const {
  const std::optional<Index> column = find_name(header(), name);
  if (column && std::ranges::count(header(), header()[*column]) > 1) {
    throw InputError(fmt::format("{}: more than one column is named {}. Rename all but one",
                                 path().string(), in_quotes(name)));
  }
  return column;
}

Index TableReader::column(std::string_view name) const {
  if (const std::optional<Index> found = find_column(name)) {
    return *found;
  }
  throw InputError(fmt::format("{}: there is no column {}. The header row names {}",
                               path().string(), in_quotes(name), list_some(header())));
}

bool TableReader::next_line(Record& line) {
  if (!sampled_lines_.empty()) {
    line = std::move(sampled_lines_.front());
    sampled_lines_.pop_front();
    return true;
  }
  std::string_view text;
  if (!lines_.next(text)) {
    return false;
  }
  line.text = text;
  normalize_text(line.text);
  line.line = lines_.line_number();
  return true;
}

const Record* TableReader::next_record() {
  do {
    if (!next_line(record_)) {
      return nullptr;
    }
  } while (is_empty_row(record_.text, layout_.separator) ||
           (!options_.header && record_.text.starts_with('#')));

  if (record_.text.find('"') == std::string::npos) {
    return &record_;
  }
  Record continuation;
  for (Index lines = 1; !splitter_.split(record_.text); ++lines) {
    if (lines == max_lines_per_row || !next_line(continuation)) {
      fail("a quoted field starts here and never ends. Close the quote, or remove it");
    }
    record_.text += '\n' + continuation.text;
  }
  return &record_;
}

bool TableReader::next() {
  if (next_record() == nullptr) {
    return false;
  }
  splitter_.split(record_.text);
  fields_ = splitter_.fields();
  if (options_.header) {
    fields_ = current_row(*this).under_header();
  }
  return true;
}

std::string_view TableReader::text(Index column) const {
  return current_row(*this).text(column);
}

double TableReader::number(Index column) const {
  return current_row(*this).number(column);
}

Index TableReader::integer(Index column) const {
  if (const std::optional<Index> value = parse_integer(text(column));
      value && !layout_.decimal_comma) {
    return *value;
  }
  const double value = layout_.number(text(column)).value_or(std::nan(""));
  if (!(std::abs(value) <= 0x1p53) || std::trunc(value) != value) {
    current_row(*this).fail(column, "is not a whole number");
  }
  return static_cast<Index>(value);
}

void TableReader::fail(std::string_view problem) const {
  fail_at_line(path(), record_.line, problem);
}

Metadata read_metadata(const std::filesystem::path& path, std::string_view id_name) {
  TableReader table(path);
  const Index id_column = id_name.empty() ? 0 : table.column(id_name);
  std::vector<Index> columns;
  for (Index j = 0; j < std::ssize(table.header()); ++j) {
    if (j != id_column && !table.header()[j].empty()) {
      columns.push_back(table.column(table.header()[j]));
    }
  }

  Metadata metadata{.id_name = table.header()[id_column]};
  std::vector<Index> lines;
  std::vector<ColumnBuilder> builders(columns.size());
  while (table.next()) {
    metadata.ids.emplace_back(table.text(id_column));
    lines.push_back(table.line_number());
    for (std::size_t k = 0; k < columns.size(); ++k) {
      builders[k].add(table.text(columns[k]));
    }
  }
  if (const std::optional<Index> repeat = find_repeat(metadata.ids)) {
    fail_at_line(path, lines[*repeat],
                 fmt::format("{} appears a second time. Column {} must name each row once",
                             in_quotes(metadata.ids[*repeat]), id_column + 1));
  }
  for (std::size_t k = 0; k < columns.size(); ++k) {
    metadata.columns.push_back(builders[k].finish(table.header()[columns[k]], table.layout()));
  }
  return metadata;
}

void scan_numeric_table(const Context& context, TableReader& table, Index text_columns,
                        const std::function<void(NumericTable&)>& visit) {
  NumericTable rows = empty_numeric_table(table, text_columns);
  std::vector<Record> batch;
  while (const Index count = read_batch(table, batch)) {
    parse_batch(context, table, std::span(batch).first(count), rows);
    visit(rows);
  }
}

NumericTable read_numeric_table(const Context& context, TableReader& table, Index text_columns) {
  NumericTable result = empty_numeric_table(table, text_columns);
  std::vector<Matrix<double>> parts;
  scan_numeric_table(context, table, text_columns, [&](NumericTable& rows) {
    for (Index j = 0; j < text_columns; ++j) {
      std::ranges::move(rows.text[j], std::back_inserter(result.text[j]));
    }
    parts.push_back(std::move(rows.values));
  });

  result.values = Matrix<double>(std::ssize(result.text[0]), std::ssize(result.column_names));
  double* next = result.values.data();
  for (Matrix<double>& part : parts) {
    next = std::ranges::copy(part.values(), next).out;
    part = {};
  }
  return result;
}

}  // namespace cellwarp::io
