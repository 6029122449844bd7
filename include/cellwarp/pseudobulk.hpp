#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/counts.hpp"
#include "cellwarp/dataset.hpp"
#include "cellwarp/genome.hpp"
#include "cellwarp/genotypes.hpp"
#include "cellwarp/metadata.hpp"
#include "cellwarp/phenotypes.hpp"

namespace cellwarp {

/// The cells of one donor and one cell type.
struct PseudobulkSample {
  std::string cell_type;
  std::string donor;
  Index cells = 0;
  /// The sum over all features.
  double library_size = 0;
};

struct Pseudobulk {
  /// Sorted by cell type and then donor. A pair without cells has no sample.
  std::vector<PseudobulkSample> samples;
  /// Samples x features.
  Matrix<double> sums;

  std::vector<std::string> cell_types() const;
};

/// Sums the counts of each donor and cell type in one scan. Cells that lack either are left out.
Pseudobulk pseudobulk(const Context& context, const CountSource& counts, const Factor& donors,
                      const Factor& cell_types);

/// What the cis window surrounds.
enum class WindowAnchor { start_site, gene_body };

/// A feature of the matrix and its place in the genome.
struct LocatedFeature {
  Index feature = 0;
  Phenotype phenotype;
};

/// Finds the features in an annotation, and sorts them by position. Those that match no gene, or
/// several, are left out with a notice. Throws InputError if none is found.
std::vector<LocatedFeature> locate_features(const Context& context, const Features& features,
                                            std::span<const Gene> genes,
                                            WindowAnchor anchor = WindowAnchor::start_site);

enum class PhenotypeScale {
  /// Rank-based, which guards against outliers. Slopes are in standard deviations.
  inverse_normal,
  /// log2(1 + counts per million). Slopes are log2 fold changes.
  log2_cpm,
};

struct PhenotypeOptions {
  /// If not empty, other donors are left out. Give the genotyped ones.
  std::vector<std::string> donors;
  /// Donors with fewer cells of the type are left out.
  Index min_cells = 10;
  /// A cell type with fewer donors left is skipped.
  Index min_donors = 5;
  /// Genes must have a count in this share of the donors.
  double min_detected = 0.5;
  /// Corrects library sizes for composition by edgeR's trimmed mean of M-values.
  bool tmm = true;
  PhenotypeScale scale = PhenotypeScale::inverse_normal;
  /// Without a number, the elbow of the scree plot is taken.
  std::optional<Index> expression_pcs;
};

/// One cell type, ready for association tests. All members have the donors of `phenotypes`.
struct CellTypePhenotypes {
  PhenotypeTable phenotypes;
  /// The expression PCs and then the donor metadata, with categories as indicators. Those that
  /// are constant or collinear in these donors are left out.
  DonorTable covariates;
  Index expression_pcs = 0;
  /// Raw sums and log2(1 + CPM), shaped like `phenotypes.values`.
  Matrix<double> counts;
  Matrix<double> log2_cpm;
  /// Each donor's position in `Pseudobulk::samples`, library size and TMM factor.
  std::vector<Index> samples;
  std::vector<double> library_sizes;
  std::vector<double> tmm_factors;
};

/// Filters donors and genes, normalises, and finds the covariates. Expression PCs use all genes
/// that pass the filter, located or not. Gives nothing, with a notice, if too little is left.
std::optional<CellTypePhenotypes> make_phenotypes(const Context& context, const Pseudobulk& sums,
                                                  const std::string& cell_type,
                                                  std::span<const LocatedFeature> features,
                                                  const DonorMetadata& metadata = {},
                                                  const PhenotypeOptions& options = {});

/// Replaces each phenotype's values by the normal quantiles of rank / (n + 1). Ties share their
/// mean rank. A phenotype with a missing value stays as it is.
void inverse_normal_transform(const Context& context, PhenotypeTable& table);

/// Principal component scores of the standardised phenotypes, named `expression_PC1` and so on.
/// Without a `count`, the elbow of the scree plot is taken, up to a quarter of the donors. The
/// donors come out sorted.
DonorTable expression_pcs(const Context& context, const PhenotypeTable& table,
                          std::optional<Index> count = {});

/// Principal component scores of common, LD-pruned autosomal variants, named `genotype_PC1` and so
/// on, for those of `donors` who are genotyped. Reads `genotypes` to its end and rewinds it.
DonorTable genotype_pcs(const Context& context, GenotypeSource& genotypes,
                        std::span<const std::string> donors, Index count);

}  // namespace cellwarp
