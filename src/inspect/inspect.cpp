#include "cellwarp/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "cellwarp/motifs.hpp"
#include "cellwarp/tree.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "inspect/facts.hpp"
#include "io/fragments.hpp"
#include "io/genotypes/genotype_paths.hpp"
#include "io/interval_formats.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/matrix_market.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

namespace fs = std::filesystem;
using inspection::Facts;
using Names = std::vector<std::string>;

/// The first five lines that are not blank, trimmed.
Names first_lines(const fs::path& path) {
  Names first;
  io::LineReader lines(path);
  for (std::string_view line; first.size() < 5 && lines.next(line);) {
    if (!trim(line).empty()) {
      first.emplace_back(trim(line));
    }
  }
  if (first.empty()) {
    fail_input("{} is empty", path.string());
  }
  return first;
}

template <class Number>
Names as_texts(const std::vector<Number>& numbers) {
  Names texts;
  for (const Number number : numbers) {
    texts.push_back(fmt::format("{:.15g}", static_cast<double>(number)));
  }
  return texts;
}

/// Wider than a BED file of numbers would be.
bool is_row_of_counts(std::string_view line) {
  constexpr Index shortest_motif = 5;
  Index counts = 0;
  for (; !line.empty(); ++counts) {
    if (!parse_double(take_word(line))) {
      return false;
    }
  }
  return counts >= shortest_motif;
}

/// MEME, JASPAR, or JASPAR's four bare rows.
bool starts_like_motifs(const Names& lines) {
  const bool is_jaspar =
      lines.size() > 1 && lines[0].starts_with('>') && std::ranges::any_of(lines[1], is_digit);
  return lines[0].starts_with("MEME version") || is_jaspar ||
         (lines.size() == 4 && std::ranges::all_of(lines, is_row_of_counts));
}

Facts inspect_motifs(const fs::path& path) {
  Names factors;
  Names consensus;
  for (const Motif& motif : read_motifs(path)) {
    factors.push_back(motif.factor);
    std::string& bases = consensus.emplace_back();
    for (const BaseValues& counts : motif.counts) {
      bases += "ACGT"[std::ranges::max_element(counts) - counts.begin()];
    }
  }
  return {{"format", "motif"}, {"motifs", factors}, {"consensus", consensus}};
}

Facts inspect_fasta(const fs::path& path) {
  Names names;
  std::vector<Index> lengths;
  io::LineReader lines(path);
  for (std::string_view line; lines.next(line);) {
    line = trim(line);
    if (line.starts_with('>')) {
      names.emplace_back(take_word(line).substr(1));
      lengths.push_back(0);
    } else if (!line.empty()) {
      lengths.back() += std::ssize(line);
    }
  }
  return {{"format", "fasta"},
          {"sequences", names},
          {"lengths", as_texts(lengths)},
          {"length_sum", std::ranges::fold_left(lengths, Index{0}, std::plus())}};
}

Facts inspect_tree(const fs::path& path) {
  const Tree tree = read_newick(path);
  double length = 0;
  for (Index node = 0; node < tree.size(); ++node) {
    length += std::isnan(tree.branch_length(node)) ? 0 : tree.branch_length(node);
  }
  Names labels;
  for (const Index leaf : tree.leaves()) {
    labels.push_back(tree.name(leaf));
  }
  const Index leaves = std::ssize(labels);
  return {{"format", "newick"},
          {"leaves", leaves},
          {"inner_nodes", tree.size() - leaves},
          {"branch_length_sum", length},
          {"labels", labels}};
}

Facts inspect_intervals(std::string format, std::string unit, std::span<const Interval> intervals) {
  ChromosomeIndex chromosomes;
  double starts = 0;
  double lengths = 0;
  for (const Interval& interval : intervals) {
    chromosomes.add(interval.chromosome);
    starts += static_cast<double>(interval.start);
    lengths += static_cast<double>(interval.end - interval.start);
  }
  return {{"format", std::move(format)},
          {std::move(unit), std::ssize(intervals)},
          {"start_sum", starts},
          {"length_sum", lengths},
          {"chromosomes", chromosomes.names()}};
}

Facts inspect_gtf(const fs::path& path) {
  std::vector<Interval> bodies;
  Names start_sites;
  for (Gene& gene : read_genes(path)) {
    start_sites.push_back(fmt::format("{}:{}", gene.body.chromosome, gene.tss()));
    bodies.push_back(std::move(gene.body));
  }
  Facts facts = inspect_intervals("gtf", "genes", bodies);
  facts.push_back({"start_sites", start_sites});
  return facts;
}

Facts inspect_fragments(const Context& context, const fs::path& path) {
  struct Totals {
    Index rows = 0;
    double lengths = 0;
    Index reads = 0;
    std::unordered_set<std::string> barcodes;
  };
  std::vector<Totals> parts(context.threads());
  const auto add = [&](std::span<const io::Fragment> fragments, Index part) {
    double lengths = 0;
    Index reads = 0;
    std::string barcode;
    for (const io::Fragment& fragment : fragments) {
      lengths += static_cast<double>(fragment.end - fragment.start);
      std::string_view rest = fragment.further_fields;
      reads += std::clamp<Index>(parse_integer(take_word(rest)).value_or(0), 0, INT32_MAX);
      parts[part].barcodes.insert(barcode.assign(fragment.barcode));
    }
    parts[part].rows += std::ssize(fragments);
    parts[part].lengths += lengths;
    parts[part].reads += reads;
  };
  io::scan_fragments(context, path, add, [] {});

  Totals all;
  for (Totals& part : parts) {
    all.rows += part.rows;
    all.lengths += part.lengths;
    all.reads += part.reads;
    all.barcodes.merge(part.barcodes);
  }
  return {{"format", "fragments"},
          {"rows", all.rows},
          {"barcodes", std::ssize(all.barcodes)},
          {"length_sum", all.lengths},
          {"read_support", all.reads}};
}

Facts inspect_table(const fs::path& path) {
  io::TableReader table(path);
  const Index width = std::ssize(table.header());
  Names first_and_last;
  std::vector<bool> is_numeric(width, true);
  std::vector<double> sums(width);
  Index rows = 0;
  Index missing = 0;
  for (; table.next(); ++rows) {
    first_and_last.resize(std::min<Index>(rows, 1));
    first_and_last.emplace_back(table.text(0));
    for (Index j = 1; j < width; ++j) {
      const std::optional<double> value = table.layout().number(table.text(j));
      is_numeric[j] = is_numeric[j] && value;
      missing += io::is_missing(table.text(j)) ? 1 : 0;
      sums[j] += value && !std::isnan(*value) ? *value : 0;
    }
  }

  std::vector<double> numeric_sums;
  Names numeric;
  Names text;
  for (Index j = 1; j < width; ++j) {
    (is_numeric[j] ? numeric : text).push_back(table.header()[j]);
    if (is_numeric[j]) {
      numeric_sums.push_back(sums[j]);
    }
  }
  Facts facts = {{"format", "table"}, {"rows", rows}, {"data_columns", width - 1}};
  inspection::add_first_and_last(facts, first_and_last);
  facts.insert(facts.end(),
               {{"numeric_columns", numeric},
                {"column_sums", as_texts(numeric_sums)},
                {"text_columns", text},
                {"numeric_sum", std::ranges::fold_left(numeric_sums, 0.0, std::plus())},
                {"missing_values", missing}});
  return facts;
}

bool is_container(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || fs::is_fifo(path, ignored) || io::is_hdf5(path) ||
         io::open_zarr(path);
}

}  // namespace

std::vector<FileFact> inspect(const Context& context, const fs::path& name,
                              DatasetOptions options) {
  const std::vector<fs::path> paths = io::genotype_paths(name);
  const fs::path& path = paths.size() == 1 ? paths[0] : name;
  options.values = Values::any;
  options.modality = Modality::all;
  if (is_container(path)) {
    return inspection::inspect_matrix(context, path, options);
  }
  if (std::optional<Facts> facts = inspection::inspect_genotypes(context, path, options.layer)) {
    return std::move(*facts);
  }

  const bool is_told_to_be_matrix =
      options.rows || !options.cell_names.empty() || !options.feature_names.empty();
  if (is_told_to_be_matrix || io::MatrixMarketFile::has_banner(path) || io::is_sample_sheet(path)) {
    return inspection::inspect_matrix(context, path, options);
  }
  if (!options.layer.empty()) {
    fail_input("{} has no elements to choose from. Leave out --element", path.string());
  }
  const Names lines = first_lines(path);
  if (starts_like_motifs(lines)) {
    return inspect_motifs(path);
  }
  if (lines[0].starts_with('>')) {
    return inspect_fasta(path);
  }
  if (lines[0].starts_with('(') || lines[0].starts_with('[')) {
    return inspect_tree(path);
  }
  if (io::is_gtf(path)) {
    return inspect_gtf(path);
  }
  if (io::is_fragments_file(path)) {
    return inspect_fragments(context, path);
  }
  if (io::is_bed(path)) {
    return inspect_intervals("bed", "rows", read_bed(path).intervals);
  }
  if (io::is_delimited_matrix(path)) {
    return inspection::inspect_matrix(context, path, options);
  }
  return inspect_table(path);
}

}  // namespace cellwarp
