// Genotypes as they are written: nothing is filtered or split, and a haploid ALT counts as 1.

#include <htslib/vcf.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/fail.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "inspect/facts.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/hts_stream.hpp"
#include "io/genotypes/pgen.hpp"

namespace cellwarp::inspection {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

class DosageTotals {
 public:
  /// `dosage_of(sample)` is NaN for a missing call.
  template <class DosageOf>
  void add_variant(Index samples, const DosageOf& dosage_of) {
    double weighted = 0;
    for (Index sample = 0; sample < samples; ++sample) {
      const double dosage = dosage_of(sample);
      if (std::isnan(dosage)) {
        ++missing_;
      } else {
        sum_ += dosage;
        weighted += dosage * static_cast<double>(observation_weight(sample));
      }
    }
    weighted_ += weighted * static_cast<double>(variable_weight(variants_++));
  }

  Facts facts(std::string format, const Names& samples) const {
    Facts facts = {{"format", std::move(format)}, {"n_samples", std::ssize(samples)},
                   {"n_variants", variants_},     {"alt_dosage_sum", sum_},
                   {"n_missing", missing_},       {"weighted_sum", weighted_}};
    add_first_and_last(facts, samples);
    return facts;
  }

 private:
  Index variants_ = 0;
  Index missing_ = 0;
  double sum_ = 0;
  double weighted_ = 0;
};

double in_alleles(Dosage dosage) {
  return dosage == missing_dosage ? std::nan("") : static_cast<double>(dosage) / dosage_per_allele;
}

Facts inspect_plink1(const Context& context, const fs::path& path) {
  const std::unique_ptr<GenotypeSource> source = open_genotypes(context, {path});
  DosageTotals totals;
  for (GenotypeBlock block; source->next(block);) {
    for (Index i = 0; i < block.calls.rows(); ++i) {
      totals.add_variant(block.calls.cols(), [&](Index sample) {
        return in_alleles(to_dosage(block.calls(i, sample)));
      });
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
    totals.add_variant(std::ssize(record.calls), [&](Index sample) {
      return in_alleles(record.dosages.empty() ? to_dosage(record.calls[sample])
                                               : record.dosages[sample]);
    });
  }
  return totals.facts("plink2", set.samples());
}

/// One FORMAT field of the current record, in a buffer that htslib grows.
template <class T>
class FormatField {
 public:
  FormatField() = default;
  FormatField(const FormatField&) = delete;
  FormatField& operator=(const FormatField&) = delete;
  ~FormatField() { std::free(values_); }

  void load(const bcf_hdr_t* header, bcf1_t* record, const char* name, int type) {
    const int count = bcf_get_format_values(header, record, name, &values_, &capacity_, type);
    width_ = count > 0 ? count / bcf_hdr_nsamples(header) : 0;
  }

  /// Empty if the record lacks the field.
  std::span<const T> of(Index sample) const {
    return {static_cast<const T*>(values_) + sample * width_, static_cast<std::size_t>(width_)};
  }

 private:
  void* values_ = nullptr;
  int capacity_ = 0;
  int width_ = 0;
};

double count_alt_alleles(std::span<const std::int32_t> alleles) {
  int count = 0;
  for (const std::int32_t allele : alleles) {
    if (allele == bcf_int32_vector_end) {
      break;
    }
    if (allele == bcf_int32_missing || bcf_gt_is_missing(allele)) {
      return std::nan("");
    }
    count += bcf_gt_allele(allele) > 0 ? 1 : 0;
  }
  return alleles.empty() || alleles[0] == bcf_int32_vector_end ? std::nan("") : count;
}

/// htslib marks both missing values and padding with a NaN.
double add_dosages(std::span<const float> dosages) {
  double sum = dosages.empty() ? std::nan("") : dosages[0];
  for (std::size_t k = 1; k < dosages.size() && bcf_float_is_vector_end(dosages[k]) == 0; ++k) {
    sum += dosages[k];
  }
  return sum;
}

Facts inspect_variant_calls(const Context& context, const fs::path& path, std::string format,
                            std::string field) {
  io::HtsStream stream = io::open_hts_stream(path);
  const std::unique_ptr<htsFile, decltype(&hts_close)> file(
      hts_hopen(stream.get(), "genotypes", "r"), hts_close);
  if (file) {
    std::ignore = stream.release();  // The file owns it now.
  }
  const std::unique_ptr<bcf_hdr_t, decltype(&bcf_hdr_destroy)> header(
      file ? bcf_hdr_read(file.get()) : nullptr, bcf_hdr_destroy);
  if (!header) {
    fail_input("{}: the header is corrupt, or names a sample twice", path.string());
  }
  if (hts_check_EOF(file.get()) == 0) {
    fail_input("{} is truncated. Copy or download it again", path.string());
  }
  if (context.threads() > 1) {
    hts_set_threads(file.get(), context.threads());
  }

  const int dosage_key = bcf_hdr_id2int(header.get(), BCF_DT_ID, "DS");
  if (field.empty()) {
    field = bcf_hdr_idinfo_exists(header, BCF_HL_FMT, dosage_key) ? "DS" : "GT";
  }
  if (field != "GT" && field != "DS") {
    fail_input("{}: the element must be GT or DS, not {}", path.string(), in_quotes(field));
  }

  const Names samples(header->samples, header->samples + bcf_hdr_nsamples(header));
  const std::unique_ptr<bcf1_t, decltype(&bcf_destroy)> record(bcf_init(), bcf_destroy);
  FormatField<std::int32_t> calls;
  FormatField<float> dosages;
  DosageTotals totals;
  for (Index number = 1;; ++number) {
    context.throw_if_cancelled();
    const int status = bcf_read(file.get(), header.get(), record.get());
    if (status == -1) {
      break;
    }
    if (status < 0 || record->n_sample != samples.size()) {
      fail_input("{}: record {} is truncated or malformed", path.string(), number);
    }
    if (field == "GT") {
      calls.load(header.get(), record.get(), "GT", BCF_HT_INT);
      totals.add_variant(std::ssize(samples),
                         [&](Index sample) { return count_alt_alleles(calls.of(sample)); });
    } else {
      dosages.load(header.get(), record.get(), "DS", BCF_HT_REAL);
      totals.add_variant(std::ssize(samples),
                         [&](Index sample) { return add_dosages(dosages.of(sample)); });
    }
  }
  Facts facts = totals.facts(std::move(format), samples);
  facts.insert(facts.begin() + 1, {"element", field});
  return facts;
}

}  // namespace

std::optional<Facts> inspect_genotypes(const Context& context, const fs::path& path,
                                       const std::string& field) {
  if (File::open(path).read_start(2) == "\x6c\x1b") {
    return io::is_pgen(path) ? inspect_plink2(context, path) : inspect_plink1(context, path);
  }
  htsFormat format{};
  if (hts_detect_format(io::open_hts_stream(path).get(), &format) != 0 ||
      (format.format != vcf && format.format != bcf)) {
    return std::nullopt;
  }
  return inspect_variant_calls(context, path, format.format == vcf ? "vcf" : "bcf", field);
}

}  // namespace cellwarp::inspection
