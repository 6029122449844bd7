#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "cellwarp/walk_inputs.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/column_aliases.hpp"

namespace cellwarp {
namespace {

constexpr Index max_position = Index{1} << 48;

const io::Aliases chromosome_names = {"chrom", "chr", "chromosome", "seqnames"};
const io::Aliases position_names = {"pos",         "position", "bp",
                                    "variant_pos", "snp_pos",  "base_pair_location"};
const io::Aliases region_names = {"region", "variant_id", "variant", "snp", "rsid", "id", "name"};
const io::Aliases gene_names = {
    "gene",      "phenotype_id", "gene_id", "egene", "molecular_trait_id",
    "gene_name", "gene_symbol",  "symbol"};

bool is_position(std::optional<Index> position) {
  return position && *position >= 1 && *position <= max_position;
}

/// A variant covers its reference allele.
void place_variant(std::string_view chromosome, Index position, Region& region) {
  const Index length = std::max<Index>(1, std::ssize(region.reference_allele));
  region.interval = {std::string(chromosome), position - 1, position - 1 + length};
}

void name_if_unnamed(Region& region) {
  if (region.name.empty() || region.name == ".") {
    region.name = peak_name(region.interval);
  }
}

/// An interval that ends where it starts can only mean the base at that position.
void widen_empty_intervals(const Context& context, const std::filesystem::path& path,
                           std::span<Region> regions) {
  Index widened = 0;
  for (Region& region : regions) {
    if (region.interval.start == region.interval.end && region.interval.end > 0) {
      --region.interval.start;
      ++widened;
    }
  }
  if (widened > 0) {
    context.notice(
        fmt::format("{}: {} regions end where they start, and are taken as 1-based positions",
                    path.string(), widened));
  }
}

bool is_vcf(const std::filesystem::path& path) {
  io::LineReader lines(path);
  std::string_view line;
  return lines.next(line) && (line.starts_with("##fileformat=VCF") ||
                              line.starts_with("#CHROM\tPOS\tID\tREF\tALT\tQUAL"));
}

/// In BED the first row with a number has two in columns 2 and 3, and no row above names a column.
bool is_bed(const std::filesystem::path& path) {
  io::TableReader table(path, {.header = false});
  while (table.next()) {
    const std::vector<std::string> fields(table.fields().begin(), table.fields().end());
    for (const io::Aliases& names : {position_names, region_names, gene_names}) {
      if (std::ranges::any_of(
              names, [&](std::string_view name) { return find_name(fields, name).has_value(); })) {
        return fields.size() > 2 && parse_integer(fields[1]) && parse_integer(fields[2]);
      }
    }
    if (fields.size() > 2 && parse_integer(fields[1])) {
      return parse_integer(fields[2]).has_value();
    }
  }
  return true;
}

/// Standard BED has a score up to 1000 in column 5, and the strand after it.
bool holds_scores(std::span<const std::string> fifth, std::span<const std::string> sixth) {
  constexpr double max_score = 1000;
  const auto is_score = [](const std::string& text) {
    const std::optional<double> number = parse_double(text);
    return number && *number <= max_score;
  };
  const auto is_strand = [](const std::string& text) {
    return text == "+" || text == "-" || text == ".";
  };
  return std::ranges::all_of(fifth, is_score) && std::ranges::all_of(sixth, is_strand);
}

std::vector<Region> read_bed_regions(const std::filesystem::path& path) {
  BedFile bed = read_bed(path, 3);
  if (holds_scores(bed.extra_columns[1], bed.extra_columns[2])) {
    std::ranges::fill(bed.extra_columns[1], "");
  }
  std::vector<Region> regions;
  for (std::size_t i = 0; i < bed.intervals.size(); ++i) {
    const std::string& gene = bed.extra_columns[1][i];
    regions.push_back({bed.extra_columns[0][i], gene == "." || io::is_missing(gene) ? "" : gene,
                       std::move(bed.intervals[i])});
  }
  return regions;
}

std::string_view genes_in_info(std::string_view info) {
  while (!info.empty()) {
    std::string_view entry = take_until(info, ';');
    if (to_lower(take_until(entry, '=')) == "gene") {
      return entry;
    }
  }
  return {};
}

/// A record gives one region for each of its alternative alleles and genes.
std::vector<Region> read_vcf_regions(const std::filesystem::path& path) {
  io::LineReader lines(path);
  std::vector<Region> regions;
  for (std::string_view line; lines.next(line);) {
    if (trim(line).empty() || line.starts_with('#')) {
      continue;
    }
    std::array<std::string_view, 8> fields;
    std::ranges::generate(fields, [&] { return take_until(line, '\t'); });
    auto [chromosome, position, id, reference, alternatives, quality, filter, info] = fields;
    if (!is_position(parse_integer(position)) || alternatives.empty()) {
      lines.fail("a VCF record needs tab-separated CHROM, a POS from 1, ID, REF and ALT");
    }
    while (!alternatives.empty()) {
      Region region;
      region.name = id;
      region.reference_allele = reference;
      region.alternative_allele = take_until(alternatives, ',');
      place_variant(chromosome, *parse_integer(position), region);
      std::string_view genes = genes_in_info(info);
      do {
        region.gene = take_until(genes, ',');
        regions.push_back(region);
      } while (!genes.empty());
    }
  }
  return regions;
}

/// Turns the rows of a table of variants or intervals into regions.
class RegionTable {
 public:
  explicit RegionTable(const io::TableReader& table)
      : table_(table),
        chromosome_(io::find_column(table, chromosome_names)),
        position_(io::find_column(table, position_names)),
        start_(io::find_column(table, {"start", "chromStart"})),
        end_(io::find_column(table, {"end", "chromEnd"})),
        width_(table.find_column("width")),
        name_(io::find_column(table, region_names)),
        gene_(io::find_column(table, gene_names)),
        reference_(io::find_column(table, {"ref", "reference_allele", "other_allele"})),
        alternative_(io::find_column(table, {"alt", "alternative_allele", "effect_allele"})),
        alleles_follow_genome_(io::find_column(table, {"ref", "reference_allele"}) || !reference_) {
    if (!has_coordinates() && !name_) {
      fail_input(
          "{} has the columns {}. Regions need chrom and pos, or chrom, start and end, or a "
          "variant_id such as chr1_100_A_G",
          table.path().string(), list_some(table.header()));
    }
  }

  /// Nothing for a row without a variant, as an untested gene has.
  std::optional<Region> current() const {
    Region region;
    region.name = text(name_);
    region.gene = text(gene_);
    region.reference_allele = text(reference_);
    region.alternative_allele = text(alternative_);
    region.alleles_follow_genome = alleles_follow_genome_;
    if (text(has_coordinates() ? chromosome_ : name_).empty()) {
      return std::nullopt;
    }
    if (!has_coordinates()) {
      place_by_name(region);
    } else if (position_) {
      if (!is_position(table_.integer(*position_))) {
        table_.fail(fmt::format("the position is {}, but positions count from 1", text(position_)));
      }
      place_variant(text(chromosome_), table_.integer(*position_), region);
    } else {
      region.interval = {text(chromosome_), table_.integer(*start_), table_.integer(*end_)};
      if (region.interval.end < region.interval.start || !is_position(region.interval.end) ||
          region.interval.start < 0) {
        table_.fail(fmt::format("{} to {} is no interval; it needs 0 <= start <= end", text(start_),
                                text(end_)));
      }
      // R's GRanges counts from 1 and includes the end, as its width shows.
      const Index length = region.interval.end - region.interval.start;
      if (region.interval.start > 0 && parse_integer(text(width_)) == length + 1) {
        --region.interval.start;
      }
    }
    return region;
  }

 private:
  bool has_coordinates() const { return chromosome_ && (position_ || (start_ && end_)); }

  std::string text(std::optional<Index> column) const {
    return std::string(!column || io::is_missing(table_.text(*column)) ? "" : table_.text(*column));
  }

  /// As `chr1_100_A_G`, `1:100:A:G`, `1-100-A-G`, or the interval `chr1:100-600`.
  void place_by_name(Region& region) const {
    std::string parts = region.name;
    std::ranges::replace_if(parts, [](char c) { return c == ':' || c == '-'; }, '_');
    std::string_view rest = parts;
    const std::string_view chromosome = take_until(rest, '_');
    const std::optional<Index> position = parse_integer(take_until(rest, '_'));
    if (!is_position(position)) {
      table_.fail(
          fmt::format("the variant {} does not say where it is; add the columns chrom and pos",
                      in_quotes(region.name)));
    }
    if (const std::optional<Index> end = parse_integer(rest);
        is_position(end) && *end >= *position) {
      region.interval = {std::string(chromosome), *position, *end};
      return;
    }
    if (!reference_) {
      region.reference_allele = take_until(rest, '_');
      region.alternative_allele = take_until(rest, '_');
    }
    place_variant(chromosome, *position, region);
  }

  const io::TableReader& table_;
  std::optional<Index> chromosome_;
  std::optional<Index> position_;
  std::optional<Index> start_;
  std::optional<Index> end_;
  std::optional<Index> width_;
  std::optional<Index> name_;
  std::optional<Index> gene_;
  std::optional<Index> reference_;
  std::optional<Index> alternative_;
  bool alleles_follow_genome_;
};

std::vector<Region> read_table_regions(const Context& context, const std::filesystem::path& path,
                                       double max_qval) {
  io::TableReader table(path);
  const RegionTable rows(table);
  // A table of signals holds only those of eGenes, whatever q-values it repeats.
  const bool holds_signals = io::find_column(table, {"rank", "cs_id", "pip"}).has_value();
  const std::optional<Index> qval = holds_signals ? std::nullopt : table.find_column("qval");
  std::vector<Region> regions;
  while (table.next()) {
    if (qval && !(table.number(*qval) <= max_qval)) {
      context.count_dropped("variants_of_no_egene", 1);
    } else if (std::optional<Region> region = rows.current()) {
      regions.push_back(std::move(*region));
    } else {
      context.count_dropped("rows_without_variant", 1);
    }
  }
  if (regions.empty() && qval) {
    fail_input("{} has no row with a qval of at most {}, so there is no eSNP to label",
               path.string(), max_qval);
  }
  return regions;
}

}  // namespace

std::vector<Region> read_regions(const Context& context, const std::filesystem::path& path,
                                 double max_qval) {
  std::vector<Region> regions;
  if (is_vcf(path)) {
    regions = read_vcf_regions(path);
  } else {
    regions = is_bed(path) ? read_bed_regions(path) : read_table_regions(context, path, max_qval);
  }
  if (regions.empty()) {
    fail_input("{} holds no regions; give a row for each variant or interval", path.string());
  }
  widen_empty_intervals(context, path, regions);
  std::ranges::for_each(regions, name_if_unnamed);
  if (std::ranges::all_of(regions, &std::string::empty, &Region::gene)) {
    context.notice(fmt::format(
        "{} names no genes; they go in column 5 of BED, in the INFO field GENE of VCF, or in a "
        "table's column gene",
        path.string()));
  }
  return regions;
}

std::vector<IntervalSet> read_interval_sets(const std::filesystem::path& path) {
  BedFile bed = read_bed(path, 1);
  std::vector<IntervalSet> sets;
  std::map<std::string, std::size_t> positions;
  for (std::size_t i = 0; i < bed.intervals.size(); ++i) {
    const std::string& name = bed.extra_columns[0][i];
    if (name.empty()) {
      fail_input("{}: the interval {} is in no set; name the set in column 4", path.string(),
                 peak_name(bed.intervals[i]));
    }
    const auto [position, is_new] = positions.try_emplace(name, sets.size());
    if (is_new) {
      sets.push_back({name});
    }
    sets[position->second].intervals.push_back(std::move(bed.intervals[i]));
  }
  return sets;
}

}  // namespace cellwarp
