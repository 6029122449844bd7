// VCF and BCF through htslib's own parser, which accepts every record that bcftools does.

#include <htslib/kseq.h>
#include <htslib/vcf.h>

#include <cmath>
#include <tuple>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "inspect/dosage_totals.hpp"
#include "io/genotypes/hts_stream.hpp"

namespace cellwarp::inspection {
namespace {

namespace fs = std::filesystem;
using HtsFile = std::unique_ptr<htsFile, decltype(&hts_close)>;
using Header = std::unique_ptr<bcf_hdr_t, decltype(&bcf_hdr_destroy)>;

/// What htslib's readers return at the end of a file. Anything lower is a failure.
constexpr int end_of_file = -1;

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

/// Holds one record at a time. Parsing may add to the header, so each thread has its own copy.
class RecordSummer {
 public:
  RecordSummer(const bcf_hdr_t* header, bool uses_dosages)
      : header_(bcf_hdr_dup(header), bcf_hdr_destroy), uses_dosages_(uses_dosages) {
    if (!header_ || !record_) {
      throw std::bad_alloc();
    }
  }

  bcf1_t* record() const { return record_.get(); }

  /// Overwrites `line`. False if it is malformed.
  bool parse(std::string& line) {
    kstring_t text = {line.size(), line.size() + 1 + padding_bytes, nullptr};
    line.resize(text.m);
    text.s = line.data();
    return vcf_parse(&text, header_.get(), record()) == 0;
  }

  /// Nothing if the record lacks samples.
  std::optional<VariantSums> sum() {
    const Index samples = bcf_hdr_nsamples(header_);
    if (record_->n_sample != samples) {
      return std::nullopt;
    }
    if (uses_dosages_) {
      dosages_.load(header_.get(), record(), "DS", BCF_HT_REAL);
      return sum_variant(samples, [&](Index sample) { return add_dosages(dosages_.of(sample)); });
    }
    calls_.load(header_.get(), record(), "GT", BCF_HT_INT);
    return sum_variant(samples, [&](Index sample) { return count_alt_alleles(calls_.of(sample)); });
  }

 private:
  /// With less room behind the text, htslib would reallocate it.
  static constexpr std::size_t padding_bytes = 16;

  Header header_;
  bool uses_dosages_;
  std::unique_ptr<bcf1_t, decltype(&bcf_destroy)> record_{bcf_init(), bcf_destroy};
  FormatField<std::int32_t> calls_;
  FormatField<float> dosages_;
};

class VariantFile {
 public:
  VariantFile(const Context& context, const fs::path& path) : context_(context), path_(path) {
    io::HtsStream stream = io::open_hts_stream(path);
    file_.reset(hts_hopen(stream.get(), "genotypes", "r"));
    if (file_) {
      std::ignore = stream.release();  // The file owns it now.
      header_.reset(bcf_hdr_read(file_.get()));
    }
    if (!header_) {
      fail_input("{}: the header is corrupt, or names a sample twice", path.string());
    }
    if (hts_check_EOF(file_.get()) == 0) {
      fail_input("{} is truncated. Copy or download it again", path.string());
    }
    if (context.threads() > 1) {
      hts_set_threads(file_.get(), context.threads());
    }
  }

  bool is_binary() const { return file_->format.format == bcf; }

  bool declares_dosages() const {
    const int key = bcf_hdr_id2int(header_.get(), BCF_DT_ID, "DS");
    return bcf_hdr_idinfo_exists(header_, BCF_HL_FMT, key);
  }

  std::vector<std::string> samples() const {
    return {header_->samples, header_->samples + bcf_hdr_nsamples(header_)};
  }

  DosageTotals sum_binary(bool uses_dosages) {
    RecordSummer summer(header_.get(), uses_dosages);
    DosageTotals totals;
    for (int status = 0;
         (status = bcf_read(file_.get(), header_.get(), summer.record())) != end_of_file;) {
      context_.throw_if_cancelled();
      add(status == 0 ? summer.sum() : std::nullopt, totals);
    }
    return totals;
  }

  DosageTotals sum_text(bool uses_dosages) {
    std::vector<std::optional<RecordSummer>> summers(context_.threads());
    std::vector<std::string> lines;
    DosageTotals totals;
    while (const Index count = read_lines(lines)) {
      std::vector<std::optional<VariantSums>> sums(count);
      parallel_for(context_, count, [&](Index i, int worker) {
        RecordSummer& summer = summers[worker]
                                   ? *summers[worker]
                                   : summers[worker].emplace(header_.get(), uses_dosages);
        sums[i] = summer.parse(lines[i]) ? summer.sum() : std::nullopt;
      });
      for (const std::optional<VariantSums>& variant : sums) {
        add(variant, totals);
      }
    }
    return totals;
  }

 private:
  void add(const std::optional<VariantSums>& variant, DosageTotals& totals) const {
    if (!variant) {
      fail_input("{}: record {} is truncated or malformed", path_.string(), totals.variants() + 1);
    }
    totals.add(*variant);
  }

  /// Reuses the strings of `lines`, and returns how many it filled.
  Index read_lines(std::vector<std::string>& lines) {
    constexpr Index bytes_per_thread = Index{1} << 19;
    Index count = 0;
    for (Index bytes = 0; bytes < bytes_per_thread * context_.threads();) {
      const int length = hts_getline(file_.get(), KS_SEP_LINE, &file_->line);
      if (length == end_of_file) {
        break;
      }
      if (length < 0) {
        fail_input("{} is truncated or corrupt. Copy or download it again", path_.string());
      }
      if (length > 0) {
        lines.resize(std::max(std::ssize(lines), count + 1));
        lines[count++].assign(file_->line.s, file_->line.l);
        bytes += length;
      }
    }
    return count;
  }

  const Context& context_;
  fs::path path_;
  HtsFile file_{nullptr, hts_close};
  Header header_{nullptr, bcf_hdr_destroy};
};

}  // namespace

Facts inspect_variant_calls(const Context& context, const fs::path& path, std::string field) {
  VariantFile file(context, path);
  if (field.empty()) {
    field = file.declares_dosages() ? "DS" : "GT";
  }
  if (field != "GT" && field != "DS") {
    fail_input("{}: the element must be GT or DS, not {}", path.string(), in_quotes(field));
  }
  const DosageTotals totals =
      file.is_binary() ? file.sum_binary(field == "DS") : file.sum_text(field == "DS");
  Facts facts = totals.facts(file.is_binary() ? "bcf" : "vcf", file.samples());
  facts.insert(facts.begin() + 1, {"element", field});
  return facts;
}

}  // namespace cellwarp::inspection
