// BED and GTF files.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cellwarp/errors.hpp"
#include "cellwarp/genome.hpp"
#include "core/text.hpp"
#include "io/interval_formats.hpp"
#include "io/line_reader.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

/// Far above any chromosome, and far enough below 2^63 that adding a window cannot overflow.
constexpr Index max_coordinate = Index{1} << 48;

bool is_track_line(std::string_view first_field) {
  const std::string_view word = take_word(first_field);
  return word == "track" || word == "browser";
}

/// True for a title or a row of column names: neither coordinate holds a digit.
bool is_heading(std::span<const std::string_view> fields) {
  const auto has_digit = [&](std::size_t i) {
    return i < fields.size() && std::ranges::any_of(fields[i], is_digit);
  };
  return !has_digit(1) && !has_digit(2);
}

bool names_bed_columns(std::span<const std::string_view> fields) {
  return fields.size() >= 3 && to_lower(fields[1]).ends_with("start") &&
         to_lower(fields[2]).ends_with("end");
}

/// Calls `visit(interval, table)` for each row of a BED file.
template <class Visit>
void for_each_bed_row(const std::filesystem::path& path, Visit visit) {
  io::TableReader table(path, {.header = false});
  Index rows = 0;
  while (table.next()) {
    if (is_track_line(table.text(0)) || (rows == 0 && is_heading(table.fields()))) {
      continue;
    }
    Interval interval{std::string(table.text(0)), table.integer(1), table.integer(2)};
    if (interval.start < 0 || interval.end < interval.start || interval.end > max_coordinate) {
      table.fail(fmt::format("{} to {} is no interval. BED needs 0 <= start <= end <= 2^48",
                             interval.start, interval.end));
    }
    visit(std::move(interval), table);
    ++rows;
  }
  if (rows == 0) {
    throw InputError(fmt::format(
        "{} holds no intervals. Each row of a BED file needs a chromosome, a start and an end",
        path.string()));
  }
}

std::vector<Gene> read_bed_genes(const std::filesystem::path& path) {
  std::vector<Gene> genes;
  for_each_bed_row(path, [&](Interval body, const io::TableReader& table) {
    // The strand is column 6, or column 5 where the score was left out.
    const auto fields = table.fields();
    if (fields.size() < 4) {
      table.fail("a BED file of genes needs the gene's ID in column 4");
    }
    const std::string_view strand =
        fields.size() > 4 ? fields[std::min<std::size_t>(5, fields.size() - 1)] : "";
    genes.push_back({std::string(table.text(3)), "", std::move(body), strand == "-"});
  });
  return genes;
}

struct GtfRow {
  std::string_view chromosome;
  std::string_view feature;
  Index start = 0;
  Index end = 0;
  bool minus_strand = false;
  std::string_view attributes;
};

std::optional<GtfRow> parse_gtf_row(std::string_view line) {
  std::array<std::string_view, 8> fields;
  for (std::string_view& field : fields) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string_view::npos) {
      return std::nullopt;
    }
    field = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  const std::optional<Index> first = parse_integer(fields[3]);
  const std::optional<Index> last = parse_integer(fields[4]);
  if (!first || !last || *first < 1 || *last < *first || *last > max_coordinate) {
    return std::nullopt;
  }
  return GtfRow{fields[0], fields[2], *first - 1, *last, fields[6] == "-", line};
}

/// The value of the first `key "value";` or `key value;`, or nothing.
std::string_view attribute(std::string_view attributes, std::string_view key) {
  while (!attributes.empty()) {
    const std::string_view name = take_word(attributes);
    attributes = trim(attributes);
    const bool is_quoted = attributes.starts_with('"');
    if (is_quoted) {
      attributes.remove_prefix(1);
    }
    const std::string_view value = attributes.substr(0, attributes.find(is_quoted ? '"' : ';'));
    if (name == key) {
      return trim(value);
    }

    const std::size_t end = attributes.find(';', value.size());
    if (end == std::string_view::npos) {
      break;
    }
    attributes.remove_prefix(end + 1);
  }
  return {};
}

bool next_data_line(io::LineReader& lines, std::string_view& line) {
  while (lines.next(line)) {
    if (!trim(line).empty() && !line.starts_with('#') && !is_track_line(line)) {
      return true;
    }
  }
  return false;
}

/// Gathers genes from GTF rows. A gene without a row of its own spans its other rows.
class GtfGenes {
 public:
  void add(std::string_view id, const GtfRow& row) {
    if (genes_.empty() || genes_[current_].id != id ||
        genes_[current_].body.chromosome != row.chromosome) {
      select(id, row);
    }
    if (has_own_row_[current_]) {
      return;
    }
    Gene& gene = genes_[current_];
    const bool is_own_row = row.feature == "gene";
    gene.body.start = is_own_row ? row.start : std::min(gene.body.start, row.start);
    gene.body.end = is_own_row ? row.end : std::max(gene.body.end, row.end);
    if (gene.symbol.empty()) {
      gene.symbol = attribute(row.attributes, "gene_name");
    }
    has_own_row_[current_] = is_own_row;
  }

  std::vector<Gene> take() { return std::move(genes_); }

 private:
  void select(std::string_view id, const GtfRow& row) {
    const auto [entry, is_new] =
        positions_.try_emplace(fmt::format("{}\t{}", row.chromosome, id), genes_.size());
    current_ = entry->second;
    if (!is_new) {
      return;
    }
    Interval body{std::string(row.chromosome), row.start, row.end};
    genes_.push_back({std::string(id), "", std::move(body), row.minus_strand});
    has_own_row_.push_back(false);
  }

  std::vector<Gene> genes_;
  std::vector<bool> has_own_row_;
  std::unordered_map<std::string, std::size_t> positions_;
  std::size_t current_ = 0;
};

std::vector<Gene> read_gtf_genes(const std::filesystem::path& path) {
  io::LineReader lines(path);
  GtfGenes genes;
  for (std::string_view line; next_data_line(lines, line);) {
    const std::optional<GtfRow> row = parse_gtf_row(line);
    if (!row) {
      lines.fail(
          "a GTF row needs nine tab-separated columns, with 1 <= start <= end in columns 4 and 5");
    }
    const std::string_view id = attribute(row->attributes, "gene_id");
    if (!id.empty()) {
      genes.add(id, *row);
    }
  }
  std::vector<Gene> result = genes.take();
  if (result.empty()) {
    throw InputError(fmt::format(
        "{}: no row has a gene_id attribute. If this is GFF3, convert it with 'gffread -T'",
        path.string()));
  }
  return result;
}

}  // namespace

bool io::is_gtf(const std::filesystem::path& path) {
  LineReader lines(path);
  std::string_view line;
  return next_data_line(lines, line) && parse_gtf_row(line) && !is_bed(path);
}

bool io::is_bed(const std::filesystem::path& path) {
  for (TableReader table(path, {.header = false}); table.next();) {
    const std::span<const std::string_view> fields = table.fields();
    if (!is_track_line(fields[0]) && !names_bed_columns(fields)) {
      return fields.size() >= 3 && parse_integer(fields[1]) && parse_integer(fields[2]);
    }
  }
  return false;
}

BedFile read_bed(const std::filesystem::path& path, int extra_columns) {
  BedFile bed;
  bed.extra_columns.resize(extra_columns);
  for_each_bed_row(path, [&](Interval interval, const io::TableReader& table) {
    bed.intervals.push_back(std::move(interval));
    for (Index j = 0; j < extra_columns; ++j) {
      bed.extra_columns[j].emplace_back(3 + j < std::ssize(table.fields()) ? table.text(3 + j)
                                                                           : "");
    }
  });
  return bed;
}

std::vector<Gene> read_genes(const std::filesystem::path& path) {
  return io::is_gtf(path) ? read_gtf_genes(path) : read_bed_genes(path);
}

}  // namespace cellwarp
