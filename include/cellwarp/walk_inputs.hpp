#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/genome.hpp"

namespace cellwarp {

/// A gene that is more, or less, active in cells of one type.
struct Marker {
  std::string gene;
  std::string label;
  double log_fold_change = 1;
  /// Used only with expression data; 0 if the table gives none.
  double adjusted_pval = 0;
};

/// Reads a table of gene, label and log fold change, with those names or the ones that Seurat,
/// scanpy and CellWalkR give them. Without fold changes, every marker counts alike.
std::vector<Marker> read_markers(const Context& context, const std::filesystem::path& path);

/// An interval or variant to label. An eSNP is a variant with the gene whose expression it changes.
struct Region {
  std::string name;
  /// Empty if none.
  std::string gene;
  Interval interval;
  /// Empty unless the source gives alleles.
  std::string reference_allele;
  std::string alternative_allele;
  /// False for an effect and an other allele, of which either may be the genome's.
  bool alleles_follow_genome = true;
};

/// Reads regions, told apart by their content, from
///  - BED, whose columns 4 and 5 are region and gene;
///  - VCF, with the gene in the INFO field GENE;
///  - a table with a chromosome and a 1-based position, a BED start and end, or variant IDs such
///    as `chr1_100_A_G`. Of a table of genes with q-values, only the eGenes up to `max_qval`.
std::vector<Region> read_regions(const Context& context, const std::filesystem::path& path,
                                 double max_qval = 0.05);

/// Named groups of intervals, such as the hits of each motif or the enhancers of each cell type.
struct IntervalSet {
  std::string name;
  std::vector<Interval> intervals;
};

/// Reads a BED file whose column 4 names the set, in order of first appearance.
std::vector<IntervalSet> read_interval_sets(const std::filesystem::path& path);

}  // namespace cellwarp
