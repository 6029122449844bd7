#pragma once

#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "command.hpp"
#include "io/table_writer.hpp"

// What the commands that label regions share in writing their tables.

namespace cellwarp::cli {

inline void write_table(Run& run, const std::string& file, const std::vector<std::string>& header,
                        Index rows, const io::TableWriter::Formatter& format) {
  io::TableWriter table(run.context, run.output(file), header);
  table.write_rows(rows, format);
  table.close();
}

/// One row for each of `items`, from `format(item, row)`.
template <class Item, class Format>
void write_table(Run& run, const std::string& file, const std::vector<std::string>& header,
                 const std::vector<Item>& items, const Format& format) {
  write_table(run, file, header, std::ssize(items),
              [&](Index i, io::Row& row) { format(items[i], row); });
}

/// The columns pval, log10_pval and fdr, from a natural logarithm.
inline void add_test(io::Row& row, double log_pval, double fdr) {
  row.number(std::exp(log_pval)).number(log_pval / std::numbers::ln10).number(fdr);
}

inline std::string_view or_missing(std::string_view text) {
  return text.empty() ? "NA" : text;
}

template <class Items>
std::vector<std::string> names_of(const Items& items) {
  std::vector<std::string> names;
  for (const auto& item : items) {
    names.push_back(item.name);
  }
  return names;
}

/// Some of `names`, with commas between them.
template <class Positions>
std::string joined(std::span<const std::string> names, const Positions& positions) {
  std::string text;
  for (const auto position : positions) {
    text += (text.empty() ? "" : ",") + names[position];
  }
  return std::string(or_missing(text));
}

}  // namespace cellwarp::cli
