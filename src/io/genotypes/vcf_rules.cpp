#include "io/genotypes/vcf_rules.hpp"

#include "core/text.hpp"
#include "io/genotypes/genotype_file.hpp"

namespace cellwarp::io {

std::optional<double> imputation_r2(std::string_view info_text) {
  while (!info_text.empty()) {
    std::string_view entry = take_until(info_text, ';');
    const std::string_view key = take_until(entry, '=');
    if (key == "R2" || key == "DR2") {
      return parse_double(take_until(entry, ','));
    }
  }
  return std::nullopt;
}

Index add_site(const VcfSite& site, const GenotypeOptions& options, GenotypeBlock& block,
               GenotypeReport& report) {
  ++report.records;
  if (!site.passed_filter && !options.keep_filtered) {
    ++report.failed_filter;
    return 0;
  }
  if (site.imputation_r2 && *site.imputation_r2 < options.min_imputation_r2) {
    ++report.low_imputation_r2;
    return 0;
  }
  report.records_with_dosages += site.has_dosages ? 1 : 0;
  report.multiallelic += site.alleles.size() > 2 ? 1 : 0;

  block.chromosome = site.chromosome;
  for (const std::string_view alternate : site.alleles.subspan(1)) {
    Variant& variant = block.variants.emplace_back();
    variant.position = site.position;
    variant.effect_allele = alternate;
    variant.other_allele = site.alleles[0];
    variant.id = site.id == "." ? name_by_position(site.chromosome, variant) : std::string(site.id);
  }
  return std::ssize(site.alleles) - 1;
}

void allocate_values(GenotypeBlock& block, Index samples, bool as_dosages) {
  if (as_dosages) {
    block.dosages = Matrix<Dosage>(std::ssize(block.variants), samples);
  } else {
    block.calls = Matrix<Call>(std::ssize(block.variants), samples);
  }
}

}  // namespace cellwarp::io
