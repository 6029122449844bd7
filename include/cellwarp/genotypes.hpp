#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cellwarp/calls.hpp"
#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

struct Variant {
  Index position = 0;  ///< 1-based.
  std::string id;
  std::string effect_allele;  ///< The allele that is counted.
  std::string other_allele;
};

/// Consecutive variants of one chromosome. Exactly one of the two matrices (variants x samples) is
/// filled.
struct GenotypeBlock {
  std::string chromosome;
  std::vector<Variant> variants;
  Matrix<Call> calls;
  Matrix<Dosage> dosages;

  bool has_dosages() const { return dosages.rows() > 0; }
};

/// What a source has met since it was opened or rewound.
struct GenotypeReport {
  Index records = 0;
  Index records_with_dosages = 0;
  Index multiallelic = 0;  ///< Records with several alternate alleles.
  Index failed_filter = 0;
  Index low_imputation_r2 = 0;
};

/// Genotypes, handed out a block at a time in file order.
class GenotypeSource {
 public:
  virtual ~GenotypeSource() = default;

  /// The file's name, for messages.
  virtual std::string name() const = 0;
  virtual const std::vector<std::string>& samples() const = 0;
  /// Replaces `block` by the next one, which is never empty. Returns false at the end.
  virtual bool next(GenotypeBlock& block) = 0;
  virtual void rewind() = 0;
  virtual GenotypeReport report() const = 0;
};

/// Genotypes that are already in memory.
class GenotypesInMemory final : public GenotypeSource {
 public:
  /// Throws InputError if a block's shape disagrees with its variants or with `samples`.
  GenotypesInMemory(std::vector<std::string> samples, std::vector<GenotypeBlock> blocks);

  std::string name() const override { return "the genotypes"; }
  const std::vector<std::string>& samples() const override { return samples_; }
  bool next(GenotypeBlock& block) override;
  void rewind() override;
  GenotypeReport report() const override { return report_; }

 private:
  std::vector<std::string> samples_;
  std::vector<GenotypeBlock> blocks_;
  std::size_t next_block_ = 0;
  GenotypeReport report_;
};

struct GenotypeOptions {
  /// Use hard calls even where a file has dosages.
  bool hard_calls = false;
  /// Keep VCF records that failed a FILTER.
  bool keep_filtered = false;
  /// Leave out VCF records whose imputation quality (R2 or DR2 in INFO) is below this.
  double min_imputation_r2 = 0;
  /// A table of two columns that renames samples: as the genotypes name them, then as the rest do.
  std::filesystem::path sample_map;
};

/// Opens VCF, BCF or PLINK genotypes, told apart by content. A PLINK set is named by any of its
/// files or by their prefix. Several files, such as one for each chromosome, are read in turn; they
/// must hold the same samples, in any order. `context` must outlive the source.
std::unique_ptr<GenotypeSource> open_genotypes(const Context& context,
                                               const std::vector<std::filesystem::path>& paths,
                                               const GenotypeOptions& options = {});

}  // namespace cellwarp
