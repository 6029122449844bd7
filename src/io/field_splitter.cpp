#include "io/field_splitter.hpp"

#include <csv.h>

#include <new>

#include "core/text.hpp"

namespace cellwarp::io {
namespace {

/// Where libcsv's callbacks leave the fields of one row.
struct Collector {
  std::string& storage;
  std::vector<std::string_view>& fields;
  bool skip_unquoted_empty_fields;
  bool row_ended = false;
};

void collect_field(void* text, std::size_t size, void* state) {
  auto& collector = *static_cast<Collector*>(state);
  if (text == nullptr && collector.skip_unquoted_empty_fields) {
    return;
  }
  const std::size_t start = collector.storage.size();
  if (text != nullptr) {
    collector.storage.append(static_cast<const char*>(text), size);
  }
  collector.fields.push_back(trim(std::string_view(collector.storage).substr(start)));
}

void note_row_end(int /*terminator*/, void* state) {
  static_cast<Collector*>(state)->row_ended = true;
}

/// Rewrites R's `\"` as the `""` that libcsv knows. A backslash that ends a field is left alone.
std::string with_doubled_quotes(std::string_view row, char separator) {
  std::string text(row);
  for (auto at = text.find("\\\""); at != std::string::npos; at = text.find("\\\"", at + 2)) {
    const bool ends_field =
        at + 2 == text.size() || (separator != ' ' && text[at + 2] == separator);
    if (!ends_field) {
      text[at] = '"';
    }
  }
  return text;
}

}  // namespace

bool FieldSplitter::split(std::string_view row) {
  fields_.clear();
  if (row.find('"') != std::string_view::npos) {
    return split_quoted(row);
  }
  if (separator_ == ' ') {
    split_at_blanks(row);
  } else {
    split_at_separators(row);
  }
  return true;
}

void FieldSplitter::split_at_separators(std::string_view row) {
  for (auto end = row.find(separator_); end != std::string_view::npos; end = row.find(separator_)) {
    fields_.push_back(trim(row.substr(0, end)));
    row.remove_prefix(end + 1);
  }
  fields_.push_back(trim(row));
}

void FieldSplitter::split_at_blanks(std::string_view row) {
  for (auto word = take_word(row); !word.empty(); word = take_word(row)) {
    fields_.push_back(word);
  }
}

bool FieldSplitter::split_quoted(std::string_view row) {
  const std::string text = with_doubled_quotes(row, separator_) + '\n';
  // The fields view `unquoted_`, which therefore must not move while they are collected.
  unquoted_.clear();
  unquoted_.reserve(text.size());
  Collector collector{unquoted_, fields_, separator_ == ' '};

  csv_parser parser{};
  csv_init(&parser, CSV_EMPTY_IS_NULL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator_));
  csv_set_blk_size(&parser, text.size());
  const std::size_t parsed =
      csv_parse(&parser, text.data(), text.size(), collect_field, note_row_end, &collector);
  csv_free(&parser);
  if (parsed != text.size()) {
    throw std::bad_alloc();
  }
  return collector.row_ended;
}

}  // namespace cellwarp::io
