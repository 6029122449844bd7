#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

/// One row of a linkage in SciPy's layout. Nodes below the number of genes m are the genes, and
/// merge r creates node m + r.
struct Merge {
  Index left = 0;
  Index right = 0;
  double height = 0;
  /// The number of genes under the new node.
  Index size = 0;
};

struct ModuleOptions {
  /// A module is born when a branch reaches this many genes, and then absorbs smaller branches.
  Index min_genes = 20;
  /// Leaves out the genes that join the tree above the point where two modules meet.
  bool core_only = true;
  /// Branches merge only while their mean Z passes this Benjamini-Hochberg cut over all pairs.
  double fdr_threshold = 0.05;
  /// Replaces the Z that `fdr_threshold` would give.
  std::optional<double> z_threshold;
};

struct GeneModules {
  static constexpr Index unassigned = -1;

  /// For each row of the Z matrix, a module number from 1 to `count`, or `unassigned`.
  std::vector<Index> labels;
  Index count = 0;
  /// Average linkage on max Z - Z, by rising height. Children are in the order for display: a
  /// branch before a single gene, and the tighter of two branches first.
  std::vector<Merge> linkage;
  /// The cut that was used.
  double z_threshold = 0;
};

/// Clusters genes by their local correlation Z. Only the upper triangle is read, and it must be
/// finite. Timed as stage "modules".
GeneModules find_modules(const Context& context, MatrixView<const double> z,
                         const ModuleOptions& options = {});

/// The genes of modules 1, 2 and so on, where `genes` names the rows of the Z matrix.
std::vector<std::vector<Index>> module_members(const GeneModules& modules,
                                               std::span<const Index> genes);

}  // namespace cellwarp
