#include "io/table_writer.hpp"

#include <algorithm>

#include "core/stage.hpp"
#include "io/table_layout.hpp"

namespace cellwarp::io {

Row& Row::text(std::string_view value) {
  if (is_typed_) {
    return value == "NA" ? missing() : typed(FieldType::text, std::ssize(value), value);
  }
  const bool needs_quotes = std::ranges::any_of(
      value, [](char c) { return c == '\t' || c == '\n' || c == '\r' || c == '"'; });
  const bool needs_apostrophe = looks_like_formula(value);
  if (!needs_quotes && !needs_apostrophe) {
    return formatted(value);
  }

  std::string field = needs_apostrophe ? "'" : "";
  for (const char c : value) {
    field.append(c == '"' ? 2 : 1, c);
  }
  return formatted(needs_quotes ? '"' + field + '"' : field);
}

TableWriter::TableWriter(const Context& context, const std::filesystem::path& path,
                         const std::vector<std::string>& header)
    : context_(context), width_(std::ssize(header)), rows_(context.threads()) {
  if (MemoryFolder* folder = header.empty() ? nullptr : MemoryFolder::holding(path)) {
    columns_.emplace(width_, folder->table(path, header));
    std::ranges::fill(rows_, make_row());
    return;
  }

  Row row;
  for (const std::string& name : header) {
    row.text(name);
  }
  row.end_row();
  file_.emplace(path).write(row.bytes());
}

void TableWriter::write_rows(Index count, const Formatter& format, Index fields_per_item) {
  // About 300 kB of text, which stays in a core's cache from formatting to compression.
  constexpr Index fields_per_piece = 32768;
  constexpr Index assumed_width = 8;
  if (fields_per_item <= 0) {
    fields_per_item = width_ > 0 ? width_ : assumed_width;
  }
  const Index items_per_piece = ceil_div(fields_per_piece, fields_per_item);

  const auto produce = [&](Index piece, int worker) {
    Row& row = rows_[worker];
    row.clear();
    const Index end = std::min(count, (piece + 1) * items_per_piece);
    for (Index item = piece * items_per_piece; item < end; ++item) {
      format(item, row);
      row.end_row();
    }
    return row.bytes();
  };

  const Stage stage(context_, "write");
  const Index pieces = ceil_div(count, items_per_piece);
  if (file_) {
    file_->write_pieces(context_, pieces, produce);
  } else {
    collect_pieces(pieces, produce);
  }
}

void TableWriter::collect_pieces(Index pieces, const OutputFile::Producer& produce) {
  const Index slots = std::ssize(rows_);
  for (Index first = 0; first < pieces; first += slots) {
    const Index count = std::min(slots, pieces - first);
    parallel_for(context_, count,
                 [&](Index slot, int) { produce(first + slot, static_cast<int>(slot)); });
    for (Index slot = 0; slot < count; ++slot) {
      columns_->append(rows_[slot].bytes());
    }
  }
}

void TableWriter::close() {
  if (file_) {
    file_->close();
  } else {
    columns_->close();
  }
}

}  // namespace cellwarp::io
