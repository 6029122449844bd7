#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "io/memory_folder.hpp"
#include "io/number_format.hpp"
#include "io/output_file.hpp"

namespace cellwarp::io {

/// Tab-separated text under construction. Each call adds one field to the current row.
class alignas(64) Row {  // Threads' rows do not share a cache line.
 public:
  /// A typed row holds the values themselves, for a table in memory; see `TableWriter::make_row`.
  explicit Row(bool is_typed = false) : is_typed_(is_typed) {}

  /// Quoted if it holds a tab, a line break or a quote. Text that a spreadsheet would run as a
  /// formula gets a leading apostrophe, which TableReader removes again.
  Row& text(std::string_view value);

  /// Seven significant digits; NaN is written as NA.
  Row& number(double value) {
    return is_typed_ ? exact(value) : finish_field(format_number(reserve(max_number_bytes), value));
  }
  /// As many digits as it takes to read the same double back.
  Row& exact(double value) {
    return is_typed_ ? typed(FieldType::real, std::bit_cast<Index>(value))
                     : finish_field(format_exact(reserve(max_number_bytes), value));
  }
  Row& integer(Index value) {
    return is_typed_ ? typed(FieldType::integer, value)
                     : finish_field(format_integer(reserve(max_number_bytes), value));
  }
  template <class T>
  Row& numbers(std::span<T> values) {
    for (const T value : values) {
      if constexpr (std::is_integral_v<T>) {
        integer(value);
      } else {
        number(value);
      }
    }
    return *this;
  }
  Row& missing() { return is_typed_ ? typed(FieldType::missing, 0) : formatted("NA"); }

  /// Adds fields that another row of the table gave as `str()`, for text that many rows repeat.
  Row& formatted(std::string_view fields) {
    return finish_field(std::copy(fields.begin(), fields.end(), reserve(fields.size())));
  }

  /// The fields so far, without a line end.
  std::string str() const { return {buffer_.data(), size_ == 0 ? 0 : size_ - 1}; }

  /// Starts another row. TableWriter ends the last one itself.
  void end_row() {
    if (size_ > 0) {
      buffer_[size_ - 1] = '\n';
    }
  }

  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

 private:
  char* reserve(std::size_t bytes) {
    if (size_ + bytes >= buffer_.size()) {
      buffer_.resize(2 * (size_ + bytes + 1));
    }
    return buffer_.data() + size_;
  }

  Row& finish_field(char* end) {
    *end = '\t';
    size_ = static_cast<std::size_t>(end + 1 - buffer_.data());
    return *this;
  }

  Row& typed(FieldType type, Index word, std::string_view text = {}) {
    char* field = reserve(1 + sizeof(word) + text.size());
    *field = static_cast<char>(type);
    std::memcpy(field + 1, &word, sizeof(word));
    return finish_field(std::copy(text.begin(), text.end(), field + 1 + sizeof(word)));
  }

  std::string buffer_;
  std::size_t size_ = 0;
  bool is_typed_;
};

/// Writes a tab-separated table, as BGZF if the name ends in `.gz`. The file's bytes depend
/// neither on the number of threads nor on how the rows are divided between calls. Below a
/// MemoryFolder there is no file, and the folder gets the values as typed columns.
///
///     TableWriter table(context, folder / "genes.tsv", {"gene", "pval"});
///     table.write_rows(n, [&](Index i, Row& row) { row.text(genes[i]).number(pvals[i]); });
///     table.close();
class TableWriter {
 public:
  using Formatter = std::function<void(Index item, Row& row)>;

  /// An empty `header` gives a table without one.
  TableWriter(const Context& context, const std::filesystem::path& path,
              const std::vector<std::string>& header);

  /// Formats items 0 to count - 1 on all threads and writes them in order. An item is usually one
  /// row; it may also add nothing, or several rows parted by `end_row`. `fields_per_item` sizes
  /// the threads' tasks, and by default is the width of the header.
  void write_rows(Index count, const Formatter& format, Index fields_per_item = 0);

  /// A row in which to prepare fields for `Row::formatted`.
  Row make_row() const { return Row(columns_.has_value()); }

  /// Must be called, or the file stays incomplete. Write errors throw std::system_error.
  void close();

 private:
  void collect_pieces(Index pieces, const OutputFile::Producer& produce);

  const Context& context_;
  /// Exactly one of these two is present.
  std::optional<OutputFile> file_;
  std::optional<ColumnCollector> columns_;
  Index width_;
  std::vector<Row> rows_;
};

/// Writes `corner` and the column names, then each row of numbers behind its name.
template <class T>
void write_matrix(const Context& context, const std::filesystem::path& path,
                  std::string_view corner, std::span<const std::string> row_names,
                  std::span<const std::string> column_names, MatrixView<T> values) {
  using View = MatrixView<const T>;
  if constexpr (std::is_constructible_v<decltype(NamedMatrix::values), View>) {
    if (MemoryFolder* folder = MemoryFolder::holding(path)) {
      folder->matrix(path, {corner, row_names, column_names, View(values)});
      return;
    }
  }
  std::vector<std::string> header{std::string(corner)};
  header.insert(header.end(), column_names.begin(), column_names.end());
  TableWriter table(context, path, header);
  table.write_rows(values.rows,
                   [&](Index i, Row& row) { row.text(row_names[i]).numbers(values.row(i)); });
  table.close();
}

}  // namespace cellwarp::io
