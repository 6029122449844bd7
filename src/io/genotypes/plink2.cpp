#include <algorithm>

#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/pgen.hpp"
#include "io/genotypes/vcf_rules.hpp"

namespace cellwarp::io {
namespace {

/// Filters and splits the variants by the rules of VCF, so that both formats give one answer.
class Plink2File final : public GenotypeFile {
 public:
  Plink2File(const std::filesystem::path& path, const GenotypeOptions& options)
      : options_(options), set_(path), has_record_(set_.next()) {}

  const std::vector<std::string>& samples() const override { return set_.samples(); }

  bool next(GenotypeBlock& block, GenotypeReport& report) override {
    if (!has_record_) {
      return false;
    }
    const std::string chromosome(set_.site().chromosome);
    const Index limit = variants_per_block(std::ssize(samples()));
    calls_.clear();
    dosages_.clear();
    for (;
         has_record_ && set_.site().chromosome == chromosome && std::ssize(block.variants) < limit;
         has_record_ = set_.next()) {
      add_record(block, report);
    }
    allocate_values(block, std::ssize(samples()), !dosages_.empty());
    if (dosages_.empty()) {
      std::ranges::copy(calls_, block.calls.data());
    } else {
      std::ranges::copy(dosages_, block.dosages.data());
    }
    return true;
  }

 private:
  void add_record(GenotypeBlock& block, GenotypeReport& report) {
    const Plink2Set::Site& site = set_.site();
    const PgenRecord& record = set_.record();
    const bool has_dosages =
        !record.dosages.empty() && !options_.hard_calls && site.alleles.size() == 2;
    const Index added = add_site(
        {site.chromosome, site.position, site.id, site.alleles, site.passed_filter,
         options_.min_imputation_r2 > 0 ? imputation_r2(site.info) : std::nullopt, has_dosages},
        options_, block, report);
    if (has_dosages && added > 0) {
      promote_calls();
      dosages_.resize(dosages_.size() + record.dosages.size());
      std::ranges::copy_backward(record.dosages, dosages_.end());
      return;
    }
    for (int allele = 1; allele <= added; ++allele) {
      calls_.resize(calls_.size() + record.calls.size());
      record.calls_of(allele, std::span(calls_).last(record.calls.size()));
    }
    if (!dosages_.empty()) {
      promote_calls();
    }
  }

  /// A block holds dosages for all its variants as soon as one has them.
  void promote_calls() {
    const std::size_t start = dosages_.size();
    dosages_.resize(start + calls_.size());
    std::ranges::transform(calls_, dosages_.data() + start,
                           [](Call call) { return to_dosage(call); });
    calls_.clear();
  }

  GenotypeOptions options_;
  Plink2Set set_;
  bool has_record_;
  Array<Call> calls_;
  Array<Dosage> dosages_;
};

}  // namespace

std::unique_ptr<GenotypeFile> open_plink2(const std::filesystem::path& path,
                                          const GenotypeOptions& options) {
  return std::make_unique<Plink2File>(path, options);
}

}  // namespace cellwarp::io
