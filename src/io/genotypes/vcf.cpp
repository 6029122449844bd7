#include <fmt/core.h>

#include <array>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/vcf_rules.hpp"
#include "io/genotypes/vcf_samples.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {
namespace {

constexpr Index text_bytes_per_block = Index{1} << 22;
enum FixedColumn { chrom, pos, id, ref, alt, qual, filter, info, format, fixed_columns };

/// Counts from 0, and is -1 if the list lacks the item.
int position_in(std::string_view list, char separator, std::string_view item) {
  for (int position = 0; !list.empty(); ++position) {
    if (take_until(list, separator) == item) {
      return position;
    }
  }
  return -1;
}

class VcfFile final : public GenotypeFile {
 public:
  VcfFile(const Context& context, const std::filesystem::path& path, const GenotypeOptions& options)
      : context_(context), options_(options), lines_(path, context.threads()) {
    read_header();
  }

  const std::vector<std::string>& samples() const override { return samples_; }

  bool next(GenotypeBlock& block, GenotypeReport& report) override {
    if (unparsed_.empty() && !lines_.next_lines(text_bytes_per_block, unparsed_)) {
      return false;
    }
    rows_.clear();
    while (!unparsed_.empty() &&
           (rows_.empty() || unparsed_.substr(0, unparsed_.find('\t')) == block.chromosome)) {
      ++line_;
      read_site(take_until(unparsed_, '\n'), block, report);
    }
    const auto has_dosages = [](const Row& row) { return row.columns.ds_field >= 0; };
    allocate_values(block, std::ssize(samples_), std::ranges::any_of(rows_, has_dosages));
    parallel_ranges(context_, std::ssize(rows_), 16, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row) {
        read_samples(row, block);
      }
    });
    return true;
  }

 private:
  struct Row {
    SampleColumns columns;
    Index line;
  };

  void read_header() {
    std::string_view line;
    while (lines_.next(line) && (line.starts_with("##") || line.empty())) {
    }
    if (!line.starts_with("#CHROM\t")) {
      lines_.fail("expected the tab-separated #CHROM line that ends a VCF header");
    }
    for (int column = 0; !line.empty(); ++column) {
      const std::string_view name = take_until(line, '\t');
      if (column >= fixed_columns) {
        samples_.emplace_back(name);
      }
    }
    line_ = lines_.line_number();
  }

  void read_site(std::string_view text, GenotypeBlock& block, GenotypeReport& report) {
    while (text.ends_with('\r')) {
      text.remove_suffix(1);
    }
    if (text.empty()) {
      return;
    }
    std::array<std::string_view, fixed_columns> fields;
    for (std::string_view& field : fields) {
      field = take_until(text, '\t');
    }
    if (text.empty()) {
      fail_at_line(lines_.path(), line_, "it has no sample columns. The file may be truncated");
    }
    const std::optional<Index> position = parse_integer(fields[pos]);
    if (!position || *position < 0) {
      fail_at_line(lines_.path(), line_,
                   fmt::format("POS is {}, not a position", in_quotes(fields[pos])));
    }
    alleles_.assign(1, fields[ref]);
    do {
      alleles_.push_back(take_until(fields[alt], ','));
    } while (!fields[alt].empty());

    SampleColumns columns = {
        .text = text,
        .gt_field = position_in(fields[format], ':', "GT"),
        .ds_field = options_.hard_calls ? -1 : position_in(fields[format], ':', "DS"),
        .alternates = static_cast<int>(alleles_.size()) - 1};
    const VcfSite site = {
        .chromosome = fields[chrom],
        .position = *position,
        .id = fields[id],
        .alleles = alleles_,
        .passed_filter = fields[filter] == "." || position_in(fields[filter], ';', "PASS") >= 0,
        .imputation_r2 =
            options_.min_imputation_r2 > 0 ? imputation_r2(fields[info]) : std::nullopt,
        .has_dosages = columns.ds_field >= 0};
    const Index added = add_site(site, options_, block, report);
    for (columns.allele = 1; columns.allele <= added; ++columns.allele) {
      rows_.push_back({columns, line_});
    }
  }

  void read_samples(Index row, GenotypeBlock& block) const {
    const std::optional<SampleFault> fault =
        block.has_dosages() ? parse_samples(rows_[row].columns, block.dosages.row(row))
                            : parse_samples(rows_[row].columns, block.calls.row(row));
    if (fault) {
      const std::string who =
          fault->sample < 0 ? "" : fmt::format("sample {}: ", in_quotes(samples_[fault->sample]));
      fail_at_line(lines_.path(), rows_[row].line, who + fault->problem);
    }
  }

  const Context& context_;
  GenotypeOptions options_;
  LineReader lines_;
  std::vector<std::string> samples_;
  std::string_view unparsed_;
  Index line_ = 0;
  std::vector<std::string_view> alleles_;
  std::vector<Row> rows_;
};

}  // namespace

std::unique_ptr<GenotypeFile> open_vcf(const Context& context, const std::filesystem::path& path,
                                       const GenotypeOptions& options) {
  return std::make_unique<VcfFile>(context, path, options);
}

}  // namespace cellwarp::io
