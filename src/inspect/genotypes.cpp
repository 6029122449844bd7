// Genotypes as they are written: nothing is filtered or split, and a haploid ALT counts as 1.

#include <htslib/hts.h>

#include <cmath>

#include "core/file.hpp"
#include "core/stage.hpp"
#include "inspect/dosage_totals.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/hts_stream.hpp"
#include "io/genotypes/pgen.hpp"

namespace cellwarp::inspection {
namespace {

namespace fs = std::filesystem;

double in_alleles(Dosage dosage) {
  return dosage == missing_dosage ? std::nan("") : static_cast<double>(dosage) / dosage_per_allele;
}

Facts inspect_plink1(const Context& context, const fs::path& path) {
  const std::unique_ptr<GenotypeSource> source = open_genotypes(context, {path});
  DosageTotals totals;
  for (GenotypeBlock block; source->next(block);) {
    for (Index i = 0; i < block.calls.rows(); ++i) {
      totals.add(sum_variant(block.calls.cols(), [&](Index sample) {
        return in_alleles(to_dosage(block.calls(i, sample)));
      }));
    }
  }
  return totals.facts("plink1", source->samples());
}

Facts inspect_plink2(const Context& context, const fs::path& path) {
  io::Plink2Set set(path);
  DosageTotals totals;
  while (set.next()) {
    context.throw_if_cancelled();
    const io::PgenRecord& record = set.record();
    totals.add(sum_variant(std::ssize(record.calls), [&](Index sample) {
      return in_alleles(record.dosages.empty() ? to_dosage(record.calls[sample])
                                               : record.dosages[sample]);
    }));
  }
  return totals.facts("plink2", set.samples());
}

}  // namespace

std::optional<Facts> inspect_genotypes(const Context& context, const fs::path& path,
                                       const std::string& field) {
  const Stage stage(context, "read");
  if (File::open(path).read_start(2) == "\x6c\x1b") {
    return io::is_pgen(path) ? inspect_plink2(context, path) : inspect_plink1(context, path);
  }
  htsFormat format{};
  if (hts_detect_format(io::open_hts_stream(path).get(), &format) != 0 ||
      (format.format != vcf && format.format != bcf)) {
    return std::nullopt;
  }
  return inspect_variant_calls(context, path, field);
}

}  // namespace cellwarp::inspection
