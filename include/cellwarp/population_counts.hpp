#pragma once

// The steps from tables, or from cell metadata, to the input of an abundance analysis. All throw
// InputError for bad input.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/abundance.hpp"
#include "cellwarp/formula.hpp"
#include "cellwarp/neighborhoods.hpp"

namespace cellwarp {

struct PopulationCounts {
  static constexpr Index max_size = 10'000'000;

  std::vector<std::string> samples;
  std::vector<std::string> populations;
  /// Samples x populations.
  Matrix<double> values;
};

/// Named samples and their metadata.
struct SampleTable {
  std::vector<std::string> names;
  ColumnTable columns;

  /// The wanted samples, in the order of this table.
  SampleTable keep(std::span<const std::string> wanted) const;
};

/// Each row's level; empty where it is missing.
std::vector<std::string> labels_of(const Factor& factor);

/// Reads Newick, or a table with a row for each population and a column for each level.
PopulationTree read_population_tree(const std::filesystem::path& path);

/// Reads the columns sample, population and count; or a matrix, whose samples are its rows unless
/// its header holds `known_samples`.
PopulationCounts read_population_counts(const std::filesystem::path& path,
                                        std::span<const std::string> known_samples);

SampleTable read_sample_table(const std::filesystem::path& path);

/// Leaves out, and reports, the cells that lack either label.
PopulationCounts count_cells(const Context& context, const Factor& samples,
                             const Factor& populations);

/// A row for each sample. Reading a column that varies within a sample throws InputError.
SampleTable samples_of_cells(const ColumnTable& cells, const Factor& samples);

/// Leaves out the samples that lack a covariate. The donors are in `donor_column`, or else in the
/// formula's term (1|donor), if either is given. `expanded` receives the formula's whole design.
SampleDesign make_sample_design(const Context& context, const Formula& formula,
                                const SampleTable& table, const std::string& donor_column,
                                Design& expanded);

/// The design's samples x the tree's leaves.
Matrix<double> arrange_counts(const Context& context, const PopulationCounts& counts,
                              const PopulationTree& tree, std::span<const std::string> samples);

/// Reads "NAME: a=1, b=x vs a=0, b=y". A side sets columns of the design to numbers, or factors to
/// levels. Interactions follow their parts, and all else stays at its mean.
AbundanceContrast parse_abundance_contrast(const Design& design, std::string_view text);

/// Reads a term or contrast as `make_contrast` does. The intercept cannot be tested.
NeighborhoodHypothesis parse_neighborhood_hypothesis(const Design& design, std::string_view text);

}  // namespace cellwarp
