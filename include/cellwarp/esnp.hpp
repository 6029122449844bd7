#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/dataset.hpp"
#include "cellwarp/label_nodes.hpp"
#include "cellwarp/metadata.hpp"
#include "cellwarp/walk_inputs.hpp"

// What follows the labelling of eSNPs. Every function throws InputError for inputs that do not fit
// together, and gives equal bits for any thread count.

namespace cellwarp {

/// Regions with what a walk found of them.
struct LabelledRegions {
  std::vector<Region> regions;
  LabelNodes nodes;
  std::vector<NodeId> labels;
  std::set<std::string> divergent_genes;
  /// Regions x nodes, as `RegionLabels::z`.
  Matrix<double> z;
};

/// Reads the result folder of `cellwarp walk`. With `published`, labels and divergent genes are
/// those of the published rules.
LabelledRegions read_walk_folder(const Context& context, const std::filesystem::path& folder,
                                 bool published = false);

/// Regions x leaves: the z-scores of a flat walk, which are those across the leaves alone.
Matrix<double> leaf_z(const LabelledRegions& esnps);

/// A matrix with the names of its genes, and optionally the type of each cell.
struct ExpressionData {
  const CountSource* counts = nullptr;
  Features genes;
  Factor cell_types;
};

// Cells in which one eSNP of a gene is open, against those in which none is. Only genes with eSNPs
// in two or more peaks take part.

struct AccessibilityData {
  const CountSource* counts = nullptr;
  std::vector<Interval> peaks;
};

struct PeakGroup {
  std::string gene;
  Index peak = 0;
  /// The positions of the gene's regions on this peak.
  std::vector<Index> regions;
  /// The cells with this peak open and the gene's others closed, and those with all closed.
  Index cells = 0;
  Index reference_cells = 0;
};

/// Tests are NaN where a group is empty.
struct PeakExpression {
  PeakGroup group;
  /// ln(mean / reference mean), of raw counts and of counts over the cell's total.
  double log_ratio = 0;
  double normalized_log_ratio = 0;
  /// The published rank-sum test of raw counts, which depth confounds.
  double wilcoxon_pval = 0;
  /// A two-sided test among cells of like RNA depth.
  double log_pval = 0;
  double fdr = 0;
};

struct GeneExpression {
  std::string gene;
  Index tested_peaks = 0;
  /// Over the cells of all its groups. The paper calls more than 100 highly expressed.
  double total_count = 0;
  /// The second least of its peaks' rank-sum p-values.
  double wilcoxon_pval = 0;
  double wilcoxon_fdr = 0;
  /// Tests that at least two of its peaks go with a change in expression.
  double log_pval = 0;
  double fdr = 0;
};

struct EsnpExpression {
  std::vector<PeakExpression> peaks;
  std::vector<GeneExpression> genes;
};

/// `rna_rows` gives the row of `rna` for each cell of `atac`, or -1. Timed as stage "tests".
EsnpExpression compare_expression(const Context& context, std::span<const Region> regions,
                                  const AccessibilityData& atac, const ExpressionData& rna,
                                  std::span<const Index> rna_rows);

struct TypeEnrichment {
  Index cells = 0;
  Index reference_cells = 0;
  /// The type's share of the group over its share of the reference, with 1 added to each count.
  double enrichment = 0;
  /// A two-sided test among cells of like ATAC depth.
  double log_pval = 0;
  double fdr = 0;
};

struct PeakEnrichment {
  PeakGroup group;
  /// By level of the cell types.
  std::vector<TypeEnrichment> types;
};

std::vector<PeakEnrichment> find_enriched_types(const Context& context,
                                                std::span<const Region> regions,
                                                const AccessibilityData& atac,
                                                const Factor& cell_types);

// How evenly genes are expressed over cell types, by how many labels their eSNPs have.

struct GeneEntropy {
  std::string gene;
  Index labels = 0;
  /// Of the shares that the types have of the gene's mean counts per million. NaN if it has none.
  double entropy = 0;
  /// The paper's sum over (mean + 1) / 10^6, which mostly follows the level of expression.
  double published_entropy = 0;
};

struct EntropyGroup {
  /// 5 stands for five or more.
  Index labels = 0;
  Index genes = 0;
  double median_entropy = 0;
  double median_published_entropy = 0;
};

struct ExpressionEntropy {
  std::vector<GeneEntropy> genes;
  std::vector<EntropyGroup> groups;
};

ExpressionEntropy expression_entropy(const Context& context, const LabelledRegions& esnps,
                                     const ExpressionData& rna);

// Labels against cell type-specific peaks or enhancers.

struct GeneOverlap {
  std::string gene;
  /// The sets that hold an eSNP of the gene which no other set holds.
  std::vector<Index> sets;
};

struct SetOverlap {
  /// The sets that each region overlaps.
  std::vector<std::vector<Index>> sets_of_region;
  /// Scored regions by (node, then Broad) x (set, then none).
  Matrix<Index> counts;
  std::vector<GeneOverlap> genes;
  /// The share of the labelled regions that overlap some set.
  double labelled_share_in_sets = 0;
};

SetOverlap overlap_with_sets(const LabelledRegions& esnps, std::span<const IntervalSet> sets);

// Counts by exact set of labels, as an upset plot shows them. The largest come first.

struct LabelSetCount {
  std::vector<NodeId> labels;
  Index count = 0;
};

struct UpsetCounts {
  std::vector<LabelSetCount> divergent_genes;
  /// Regions by their leaves with z above 2; and those that have none, by the leaves above 1.
  std::vector<LabelSetCount> regions_above_2;
  std::vector<LabelSetCount> regions_above_1;
};

UpsetCounts count_label_sets(const LabelledRegions& esnps);

// Whether eSNPs of one gene lie further apart than eSNPs of one label.

struct DistanceOptions {
  Index permutations = 999;
  std::uint64_t seed = 0;
};

struct DistanceComparison {
  /// Pairs at distance 0 are left out. Beyond a million of a kind, a sample stands for them.
  Index same_gene_pairs = 0;
  Index same_label_pairs = 0;
  double same_gene_median = 0;
  double same_label_median = 0;
  /// The published rank-sum test, which takes the pairs to be independent.
  double wilcoxon_pval = 0;
  /// Two-sided, for the difference of the mean distances, from dealing the regions' genes and
  /// labels out to the points anew.
  double pval = 0;
};

/// `points` has a row for each region, such as `leaf_z` or a UMAP of it. Rows with NaN are left
/// out.
DistanceComparison compare_distances(const Context& context, const LabelledRegions& esnps,
                                     const Matrix<double>& points,
                                     const DistanceOptions& options = {});

struct GeneSpread {
  std::string gene;
  /// The largest L1 distance between the points of two of its regions.
  double max_distance = 0;
  /// The walk found it divergent, and that distance is above the threshold.
  bool divergent = false;
};

/// The paper's last condition on a divergent gene, which it puts on a UMAP. `points` is as above.
std::vector<GeneSpread> find_gene_spreads(const LabelledRegions& esnps,
                                          const Matrix<double>& points, double threshold = 8);

// Allele effects in a reporter assay.

/// Measured or predicted RNA/DNA ratios.
struct ReporterRatios {
  struct Variant {
    std::string name;
    double reference = 0;
    double alternative = 0;
  };
  std::vector<Variant> variants;
  std::vector<double> positive_controls;
  std::vector<double> negative_controls;
};

/// Reads the columns variant, ref and alt. A column `control` may mark rows as positive or
/// negative.
ReporterRatios read_reporter_ratios(const Context& context, const std::filesystem::path& path);

struct AlleleEffect {
  Index region = 0;
  /// ln(alternative / reference), and its rank by size among the gene's eSNPs, from 1.
  double effect = 0;
  Index rank = 0;
  bool functional = false;
  /// The stronger allele on a log scale from the negative controls' median (0) to the positive (1).
  double relative_activity = 0;
  /// Tests that an allele is more active than the negative controls. NaN without them.
  double activity_pval = 0;
  double activity_fdr = 0;
};

struct GeneAlleles {
  std::string gene;
  /// Positions in `AlleleEffects::variants` of its strongest eSNP and the next.
  Index first = 0;
  std::optional<Index> second;
  /// The second is functional too, and has a label unrelated to the first's.
  bool has_divergent_second = false;
};

/// A rank-sum test between two kinds of sequence; a variant counts by its reference allele.
struct ControlComparison {
  std::string first;
  std::string second;
  double first_median = 0;
  double second_median = 0;
  double log_pval = 0;
};

struct AlleleEffects {
  std::vector<AlleleEffect> variants;
  std::vector<GeneAlleles> genes;
  std::vector<ControlComparison> controls;
};

/// A variant is functional if its effect is larger in size than `threshold`.
AlleleEffects rank_allele_effects(const Context& context, const LabelledRegions& esnps,
                                  const ReporterRatios& ratios, double threshold = 0.2);

}  // namespace cellwarp
