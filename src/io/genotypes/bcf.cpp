#include <htslib/hts.h>
#include <htslib/vcf.h>

#include <cstdlib>
#include <tuple>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/genotypes/hts_stream.hpp"
#include "io/genotypes/vcf_rules.hpp"

namespace cellwarp::io {
namespace {

using Record = std::unique_ptr<bcf1_t, decltype(&bcf_destroy)>;

/// A buffer that htslib grows with realloc.
template <class T>
struct FieldValues {
  FieldValues() = default;
  FieldValues(const FieldValues&) = delete;
  FieldValues& operator=(const FieldValues&) = delete;
  ~FieldValues() { std::free(memory); }

  const T& operator[](Index i) const { return static_cast<const T*>(memory)[i]; }

  void* memory = nullptr;
  int capacity = 0;
};

AlleleCount count_alleles(const FieldValues<std::int32_t>& codes, Index first, Index width,
                          int allele) {
  AlleleCount count;
  for (Index i = first; i < first + width && codes[i] != bcf_int32_vector_end; ++i) {
    ++count.ploidy;
    if (codes[i] == bcf_int32_missing || bcf_gt_is_missing(codes[i])) {
      count.incomplete = true;
    } else {
      count.copies += bcf_gt_allele(codes[i]) == allele ? 1 : 0;
    }
  }
  return count;
}

class BcfFile final : public GenotypeFile {
 public:
  BcfFile(const Context& context, const std::filesystem::path& path, const GenotypeOptions& options)
      : context_(context), name_(path.string()), options_(options) {
    HtsStream stream = open_hts_stream(path);
    file_.reset(hts_hopen(stream.get(), "genotypes.bcf", "r"));
    if (!file_) {
      fail_as_damaged();
    }
    std::ignore = stream.release();
    if (hts_check_EOF(file_.get()) == 0) {
      fail_as_damaged();
    }
    header_.reset(bcf_hdr_read(file_.get()));
    if (!header_) {
      fail_input("{}: its BCF header is damaged or names a sample twice", name_);
    }
    if (context.threads() > 1) {
      hts_set_threads(file_.get(), context.threads());
    }
    samples_.assign(header_->samples, header_->samples + bcf_hdr_nsamples(header_.get()));
    read_ahead();
  }

  const std::vector<std::string>& samples() const override { return samples_; }

  bool next(GenotypeBlock& block, GenotypeReport& report) override {
    if (!ahead_) {
      return false;
    }
    const int contig = ahead_->rid;
    const Index dosages_before = report.records_with_dosages;
    std::vector<std::pair<Record, Index>> records;
    while (ahead_ && ahead_->rid == contig &&
           std::ssize(records) < variants_per_block(4 * std::ssize(samples_))) {
      const Index first_row = std::ssize(block.variants);
      if (read_site(*ahead_, block, report) > 0) {
        records.emplace_back(std::move(ahead_), first_row);
      }
      read_ahead();
    }
    allocate_values(block, std::ssize(samples_), report.records_with_dosages > dosages_before);
    parallel_ranges(context_, std::ssize(records), 16, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        read_samples(*records[i].first, records[i].second, block);
      }
    });
    return true;
  }

 private:
  [[noreturn]] void fail_as_damaged() const {
    fail_input("{}: the BCF data is truncated or corrupt. Copy or download the file again", name_);
  }

  void read_ahead() {
    ahead_.reset(bcf_init());
    const int status = bcf_read(file_.get(), header_.get(), ahead_.get());
    if (status == -1 && ahead_->errcode == 0) {
      ahead_.reset();
    } else if (status < 0 || bcf_unpack(ahead_.get(), BCF_UN_ALL) < 0 || ahead_->n_allele == 0 ||
               ahead_->n_sample != samples_.size()) {
      fail_as_damaged();
    }
  }

  std::optional<double> imputation_r2(bcf1_t& record) const {
    FieldValues<float> values;
    for (const char* key : {"R2", "DR2"}) {
      if (bcf_get_info_values(header_.get(), &record, key, &values.memory, &values.capacity,
                              BCF_HT_REAL) > 0) {
        return std::nearbyint(values[0] * 1e6) / 1e6;
      }
    }
    return std::nullopt;
  }

  Index read_site(bcf1_t& record, GenotypeBlock& block, GenotypeReport& report) const {
    std::vector<std::string_view> alleles(record.d.allele, record.d.allele + record.n_allele);
    if (alleles.size() == 1) {
      alleles.emplace_back(".");
    }
    char pass[] = "PASS";
    const VcfSite site = {
        .chromosome = bcf_seqname_safe(header_.get(), &record),
        .position = record.pos + 1,
        .id = record.d.id,
        .alleles = alleles,
        .passed_filter = bcf_has_filter(header_.get(), &record, pass) == 1,
        .imputation_r2 = options_.min_imputation_r2 > 0 ? imputation_r2(record) : std::nullopt,
        .has_dosages =
            !options_.hard_calls && bcf_get_fmt(header_.get(), &record, "DS") != nullptr};
    return add_site(site, options_, block, report);
  }

  /// Returns the number of values for each sample, which is 0 if the record lacks the field.
  template <class T>
  Index read_field(bcf1_t& record, const char* key, int type, FieldValues<T>& values) const {
    const int count =
        bcf_get_format_values(header_.get(), &record, key, &values.memory, &values.capacity, type);
    if (count == -2) {
      fail_input(
          "{}: the header declares {} with the wrong type. Correct it with bcftools reheader",
          name_, key);
    }
    return std::max(count, 0) / std::ssize(samples_);
  }

  Dosage to_checked_dosage(float value, Index sample, const Variant& variant) const {
    const std::optional<Dosage> dosage = std::isnan(value) ? missing_dosage : checked_dosage(value);
    if (!dosage) {
      fail_input("{}, variant {}, sample {}: DS is {}, but must be from 0 to 2", name_,
                 in_quotes(variant.id), in_quotes(samples_[sample]), value);
    }
    return *dosage;
  }

  void read_samples(bcf1_t& record, Index first_row, GenotypeBlock& block) const {
    FieldValues<std::int32_t> gt;
    FieldValues<float> ds;
    const Index gt_width = read_field(record, "GT", BCF_HT_INT, gt);
    const Index ds_width = block.has_dosages() ? read_field(record, "DS", BCF_HT_REAL, ds) : 0;
    for (int allele = 1; allele < std::max<int>(record.n_allele, 2); ++allele) {
      const Index row = first_row + allele - 1;
      for (Index sample = 0; sample < std::ssize(samples_); ++sample) {
        const AlleleCount count = count_alleles(gt, sample * gt_width, gt_width, allele);
        if (block.has_dosages()) {
          const float value = allele <= ds_width ? ds[sample * ds_width + allele - 1] : NAN;
          block.dosages(row, sample) =
              count.dosage(to_checked_dosage(value, sample, block.variants[row]));
        } else {
          block.calls(row, sample) = count.call();
        }
      }
    }
  }

  const Context& context_;
  std::string name_;
  GenotypeOptions options_;
  std::unique_ptr<htsFile, decltype(&hts_close)> file_{nullptr, hts_close};
  std::unique_ptr<bcf_hdr_t, decltype(&bcf_hdr_destroy)> header_{nullptr, bcf_hdr_destroy};
  std::vector<std::string> samples_;
  /// The next record, or null at the end.
  Record ahead_{nullptr, bcf_destroy};
};

}  // namespace

std::unique_ptr<GenotypeFile> open_bcf(const Context& context, const std::filesystem::path& path,
                                       const GenotypeOptions& options) {
  return std::make_unique<BcfFile>(context, path, options);
}

}  // namespace cellwarp::io
