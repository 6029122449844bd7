#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/esnp.hpp"

namespace cellwarp {

/// One value for each of A, C, G and T.
using BaseValues = std::array<double, 4>;

struct Motif {
  std::string id;
  /// The transcription factor. `FOS::JUN` is a pair that binds together.
  std::string factor;
  /// By position.
  std::vector<BaseValues> counts;
  BaseValues background = {0.25, 0.25, 0.25, 0.25};
};

inline constexpr Index max_motif_length = 100;

/// Reads JASPAR or MEME text, told apart by their content.
std::vector<Motif> read_motifs(const std::filesystem::path& path);

/// A variant's two alleles, and the genome on either side. All are in capitals.
struct VariantSequence {
  Index region = 0;
  std::string before;
  std::string reference;
  std::string alternative;
  std::string after;
};

/// Reads `flank` bases around each variant, in one pass over a FASTA file, which may be compressed
/// and needs no index. Variants without plain alleles, or on a chromosome that the file lacks, are
/// counted and left out. Throws InputError for a reference allele that the genome does not have.
std::vector<VariantSequence> read_variant_sequences(const Context& context,
                                                    const std::filesystem::path& fasta,
                                                    std::span<const Region> regions, Index flank);

struct MotifOptions {
  /// Added to each position's counts, shared out by the background.
  double pseudocount = 0.8;
  /// The better allele must match at least this well: the chance that background sequence does.
  double max_match_pval = 1e-4;
  /// The other allele must score at least this many bits less.
  double min_score_change = 2;
};

/// Scores are log2 odds of the best site that covers the variant, on either strand.
struct MotifDisruption {
  Index region = 0;
  Index motif = 0;
  double reference_score = 0;
  double alternative_score = 0;
  double reference_match_pval = 0;
  double alternative_match_pval = 0;
};

/// The sites that a variant breaks or makes, by variant and then motif. Timed as stage "motifs".
std::vector<MotifDisruption> find_disruptions(const Context& context,
                                              std::span<const VariantSequence> variants,
                                              std::span<const Motif> motifs,
                                              const MotifOptions& options = {});

struct DisruptedFactor {
  Index region = 0;
  std::string factor;
};

/// Reads a table of variant and factor, as motifbreakR writes it, for the regions of those names.
std::vector<DisruptedFactor> read_disrupted_factors(const Context& context,
                                                    const std::filesystem::path& path,
                                                    std::span<const Region> regions);

struct FactorSummary {
  struct Triple {
    std::string gene;
    NodeId label = 0;
    std::string factor;

    auto operator<=>(const Triple&) const = default;
  };
  struct Count {
    std::string factor;
    NodeId label = 0;
    Index genes = 0;
  };
  struct Pair {
    std::string first;
    std::string second;
    /// Pairs of one gene's triples that have these factors and two labels, and the genes with one.
    Index triple_pairs = 0;
    Index genes = 0;
  };

  /// For the divergent genes in which expressed factors are disrupted under two or more labels.
  std::vector<Triple> triples;
  /// The most frequent first.
  std::vector<Count> counts;
  std::vector<Pair> pairs;
  Index genes = 0;
};

/// A factor is expressed at a node if the mean of ln(counts per 10,000), taking 0 for no count, is
/// above 0.01 over the cells under it. Without `rna.counts`, every factor counts as expressed.
FactorSummary summarize_factors(const Context& context, const LabelledRegions& esnps,
                                std::span<const DisruptedFactor> disrupted,
                                const ExpressionData& rna);

}  // namespace cellwarp
