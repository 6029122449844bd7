#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cellwarp/genotypes.hpp"

namespace cellwarp::io {

class Node;

/// One pass over one file of genotypes. `open_genotypes` makes a source of one or more of these.
class GenotypeFile {
 public:
  virtual ~GenotypeFile() = default;
  virtual const std::vector<std::string>& samples() const = 0;
  /// Fills an empty `block`, and adds what it met to `report`. The block may stay empty if all its
  /// records were left out. Returns false at the end of the file.
  virtual bool next(GenotypeBlock& block, GenotypeReport& report) = 0;
};

/// Enough to share among threads, and few enough to stay in the cache.
inline Index variants_per_block(Index samples) {
  return std::clamp<Index>((Index{1} << 21) / std::max<Index>(samples, 1), 1, 8192);
}

/// The name of a variant whose file gives it none.
std::string name_by_position(std::string_view chromosome, const Variant& variant);

std::unique_ptr<GenotypeFile> open_vcf(const Context& context, const std::filesystem::path& path,
                                       const GenotypeOptions& options);
std::unique_ptr<GenotypeFile> open_bcf(const Context& context, const std::filesystem::path& path,
                                       const GenotypeOptions& options);
/// `root` holds `dosages` (variants x samples), `samples`, and for the variants `id`, `chromosome`,
/// `position`, `effect_allele` and `other_allele`.
std::unique_ptr<GenotypeFile> open_genotype_arrays(const Context& context,
                                                   std::shared_ptr<const Node> root);
/// `path` is the .bed file.
std::unique_ptr<GenotypeFile> open_plink1(const Context& context,
                                          const std::filesystem::path& path);
/// `path` is the .pgen file.
std::unique_ptr<GenotypeFile> open_plink2(const std::filesystem::path& path,
                                          const GenotypeOptions& options);

}  // namespace cellwarp::io
