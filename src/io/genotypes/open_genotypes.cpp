#include <htslib/hts.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/file.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/genotype_paths.hpp"
#include "io/genotypes/hts_stream.hpp"
#include "io/genotypes/pgen.hpp"
#include "io/memory_folder.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<io::GenotypeFile> open_by_content(const Context& context, const fs::path& path,
                                                  const GenotypeOptions& options) {
  if (io::MemoryFolder* folder = io::MemoryFolder::holding(path)) {
    if (auto arrays = folder->hierarchy(path)) {
      return io::open_genotype_arrays(context, std::move(arrays));
    }
  }
  if (File::open(path).read_start(2) == "\x6c\x1b") {
    return io::is_pgen(path) ? io::open_plink2(path, options) : io::open_plink1(context, path);
  }
  htsFormat format{};
  if (hts_detect_format(io::open_hts_stream(path).get(), &format) == 0 && format.format == bcf) {
    return io::open_bcf(context, path, options);
  }
  if (std::string_view line; !io::LineReader(path).next(line) || format.format == bed) {
    fail_input("{} holds no genotypes. Give a VCF, BCF or PLINK file", path.string());
  }
  return io::open_vcf(context, path, options);
}

template <class Code>
void reorder_samples(Matrix<Code>& values, std::span<const Index> order) {
  std::vector<Code> original(values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    std::ranges::copy(values.row(row), original.begin());
    for (Index sample = 0; sample < values.cols(); ++sample) {
      values(row, sample) = original[order[sample]];
    }
  }
}

std::vector<std::string> rename_samples(std::vector<std::string> samples, const fs::path& map) {
  std::vector<std::string> old_names;
  std::vector<std::string> new_names;
  for (io::TableReader rows(map, {.header = false}); rows.next();) {
    if (rows.fields().size() < 2) {
      rows.fail("expected a sample of the genotypes and its new name");
    }
    old_names.emplace_back(rows.text(0));
    new_names.emplace_back(rows.text(1));
  }
  if (const std::optional<Index> repeat = find_repeat(old_names)) {
    fail_input("{} renames {} twice. Keep one row", map.string(), in_quotes(old_names[*repeat]));
  }
  const std::vector<Index> rows = io::match_names(samples, old_names);
  if (std::ranges::count(rows, -1) == std::ssize(rows)) {
    fail_input("the first column of {} names no sample of the genotypes. {}", map.string(),
               io::explain_mismatch(old_names, samples));
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    samples[i] = rows[i] < 0 ? samples[i] : new_names[rows[i]];
  }
  if (const std::optional<Index> repeat = find_repeat(samples)) {
    fail_input("{} leaves two samples with the name {}. Keep one genotype for each donor",
               map.string(), in_quotes(samples[*repeat]));
  }
  return samples;
}

/// Several files in turn, with the samples in the order of the first.
class GenotypeFiles final : public GenotypeSource {
 public:
  GenotypeFiles(const Context& context, std::vector<fs::path> paths, const GenotypeOptions& options)
      : context_(context), paths_(std::move(paths)), options_(options) {
    // A fault in the last file should show now, not after hours.
    for (std::size_t i = 0; i < paths_.size(); ++i) {
      open(i);
    }
    if (paths_.size() > 1) {
      open(0);
    }
    renamed_ = options.sample_map.empty() ? samples_ : rename_samples(samples_, options.sample_map);
  }

  std::string name() const override { return paths_[current_].string(); }
  const std::vector<std::string>& samples() const override { return renamed_; }
  GenotypeReport report() const override { return report_; }

  bool next(GenotypeBlock& block) override {
    const Stage stage(context_, "read");
    do {
      block = {};
      if (!file_->next(block, report_)) {
        if (current_ + 1 == paths_.size()) {
          return false;
        }
        open(current_ + 1);
      }
    } while (block.variants.empty());
    if (!std::ranges::is_sorted(order_)) {
      reorder_samples(block.calls, order_);
      reorder_samples(block.dosages, order_);
    }
    return true;
  }

  void rewind() override {
    if (report_.records > 0) {
      const Stage stage(context_, "read");
      report_ = {};
      open(0);
    }
  }

 private:
  void open(std::size_t number) {
    current_ = number;
    file_ = open_by_content(context_, paths_[number], options_);
    const std::vector<std::string>& found = file_->samples();
    if (found.empty()) {
      fail_input("{} lists no samples. Give a file with genotypes, not sites alone", name());
    }
    if (const std::optional<Index> repeat = find_repeat(found)) {
      fail_input("{} lists the sample {} twice. Keep one genotype for each donor", name(),
                 in_quotes(found[*repeat]));
    }
    if (samples_.empty()) {
      samples_ = found;
    }
    order_ = io::match_names(samples_, found);
    if (found.size() != samples_.size() || std::ranges::count(order_, -1) > 0) {
      fail_input(
          "{} ({} samples) and {} ({}) do not hold the same samples. Subset them to the same "
          "donors, or analyse them in separate runs",
          name(), found.size(), paths_[0].string(), samples_.size());
    }
  }

  const Context& context_;
  std::vector<fs::path> paths_;
  GenotypeOptions options_;
  std::vector<std::string> samples_;
  std::vector<std::string> renamed_;
  std::size_t current_ = 0;
  std::unique_ptr<io::GenotypeFile> file_;
  /// Where each of `samples_` is in the current file.
  std::vector<Index> order_;
  GenotypeReport report_;
};

}  // namespace

std::string io::name_by_position(std::string_view chromosome, const Variant& variant) {
  return fmt::format("{}:{}:{}:{}", chromosome, variant.position, variant.other_allele,
                     variant.effect_allele);
}

std::unique_ptr<GenotypeSource> open_genotypes(const Context& context,
                                               const std::vector<fs::path>& paths,
                                               const GenotypeOptions& options) {
  const Stage stage(context, "read");
  std::vector<fs::path> files;
  for (const fs::path& pattern : paths) {
    for (const fs::path& file : io::genotype_paths(pattern)) {
      if (!std::ranges::contains(files, file)) {
        files.push_back(file);
      }
    }
  }
  if (files.empty()) {
    fail_input("no genotype file was given");
  }
  return std::make_unique<GenotypeFiles>(context, std::move(files), options);
}

}  // namespace cellwarp
