#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cellwarp/counts.hpp"
#include "cellwarp/genome.hpp"
#include "cellwarp/metadata.hpp"
#include "cellwarp/tree.hpp"

namespace cellwarp {

/// The sizes of a simulated study. Everything drawn is a function of these and the seed.
struct StudyDesign {
  std::uint64_t seed = 1;
  Index donors = 100;
  Index cell_types = 6;
  Index genes = 2000;
  Index chromosomes = 2;
  /// The bases of all chromosomes together. Genes, variants and peaks are spread evenly over them.
  Index genome_length = 8'000'000;

  Index cells = 20'000;
  /// The expected share of RNA counts that are not zero.
  double density = 0.15;
  Index latent_dimensions = 20;
  /// Sets of genes that follow one hidden activity, which is also a latent dimension.
  Index modules = 5;
  /// The share of genes whose expression differs between cases and controls.
  double differential_share = 0.05;

  Index variants = 20'000;
  /// The share of genes with a causal variant. At most 0.5.
  double eqtl_share = 0.1;
  Index covariates = 5;

  Index atac_cells = 3000;
  Index peaks = 20'000;
  /// The mean number of fragments in a cell.
  Index fragments = 1000;
  Index regions = 300;
};

/// What was planted in one gene.
struct GeneTruth {
  static constexpr Index none = -1;

  Index module = none;
  /// The cell type in which the gene is high, and its promoter open.
  Index marked_type = none;
  /// The natural logarithm of its expression in cases over that in controls.
  double case_effect = 0;

  Index causal_variant = none;
  /// Per ALT allele: the change of the donor-level phenotype, and the log fold change in cells.
  double slope = 0;
  double allele_effect = 0;
  /// The only cell type in which the variant acts, or `none` if it acts in all.
  Index eqtl_type = none;
};

struct SimulatedVariant {
  std::string chromosome;
  Index position = 0;  ///< 1-based.
  std::string id;
  char ref = 'A';
  char alt = 'G';
};

/// Cells with counts that are drawn anew, and the same, in every scan.
struct SimulatedCells {
  std::vector<std::string> names;
  std::vector<Column> columns;
  /// Cells x latent dimensions; empty for ATAC.
  Matrix<float> latent;
  std::unique_ptr<CountSource> counts;
};

struct SimulatedPeaks {
  static constexpr Index broad = -1;

  std::vector<Interval> intervals;
  /// The tree node in whose cell types each peak is open, or `broad`.
  std::vector<Index> nodes;
};

/// A single base in the middle of a peak, standing for an eSNP.
struct SimulatedRegion {
  Interval interval;
  Index gene = 0;
  Index node = SimulatedPeaks::broad;
};

/// A study with planted truth. Each part is drawn only when it is asked for.
class SimulatedStudy {
 public:
  /// How much higher a marker gene is in its cell type.
  static constexpr float marker_fold_change = 5;

  /// Throws InputError for sizes that do not fit together.
  explicit SimulatedStudy(const StudyDesign& design);

  const StudyDesign& design() const { return design_; }
  const std::vector<std::string>& donors() const { return donors_; }
  /// `sex`, `age` and `condition`, with one row for each donor.
  const std::vector<Column>& donor_columns() const { return donor_columns_; }
  const std::vector<Gene>& genes() const { return genes_; }
  const std::vector<GeneTruth>& truth() const { return truth_; }
  /// Its leaves are the cell types, in order.
  const Tree& tree() const { return tree_; }
  const std::vector<std::string>& cell_types() const { return cell_types_; }

  std::vector<std::string> chromosomes() const;
  Index chromosome_length() const { return design_.genome_length / design_.chromosomes; }

  SimulatedVariant variant(Index number) const;
  /// Fills variants x donors with ALT allele counts, from variant `first` on.
  void genotypes(Index first, MatrixView<std::uint8_t> calls) const;
  /// A variant's calls as imputation would give them: some are uncertain, to three decimals.
  std::vector<double> dosages(Index variant, std::span<const std::uint8_t> calls) const;

  std::vector<std::string> covariate_names() const;
  /// Covariates x donors.
  Matrix<double> covariates() const;
  /// Genes x donors: covariate effects, the causal variant's effect and standard normal noise.
  Matrix<double> phenotypes(const Context& context) const;

  SimulatedCells rna(const Context& context) const;

  SimulatedPeaks peaks() const;
  SimulatedCells atac(const SimulatedPeaks& peaks) const;
  std::vector<SimulatedRegion> regions(const SimulatedPeaks& peaks) const;

 private:
  void plant_expression();
  void plant_eqtls();

  StudyDesign design_;
  std::vector<std::string> donors_;
  std::vector<Column> donor_columns_;
  Tree tree_;
  std::vector<std::string> cell_types_;
  std::vector<Gene> genes_;
  /// Each gene's typical expression, up to a common factor.
  std::vector<double> abundance_;
  std::vector<GeneTruth> truth_;
};

}  // namespace cellwarp
