#include "cellwarp/gene_modules.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "hotspot/linkage.hpp"
#include "stats/tails.hpp"

namespace cellwarp {
namespace {

constexpr Index unassigned = GeneModules::unassigned;

void check_arguments(MatrixView<const double> z, const ModuleOptions& options) {
  if (z.rows != z.cols) {
    fail_input("the matrix of Z scores is {} x {}; it must be square", z.rows, z.cols);
  }
  if (options.min_genes < 1) {
    fail_input("the least size of a module is {}; it must be positive", options.min_genes);
  }
  if (!(options.fdr_threshold > 0 && options.fdr_threshold <= 1)) {
    fail_input("the FDR threshold of modules is {}; it must be above 0 and at most 1",
               options.fdr_threshold);
  }
}

std::vector<double> upper_triangle(MatrixView<const double> z) {
  std::vector<double> pairs;
  pairs.reserve(z.rows * (z.rows - 1) / 2);
  for (Index a = 0; a < z.rows; ++a) {
    for (Index b = a + 1; b < z.rows; ++b) {
      if (!std::isfinite(z(a, b))) {
        fail_input("the Z score of genes {} and {} is {}; leave constant genes out", a, b, z(a, b));
      }
      pairs.push_back(z(a, b));
    }
  }
  return pairs;
}

/// The least Z that Benjamini-Hochberg accepts. Dropping the pairs that fail the bound for the
/// number still left, until none does, finds it without sorting millions of them.
std::optional<double> least_significant_z(std::vector<double> pairs, double fdr) {
  const auto tests = static_cast<double>(pairs.size());
  while (!pairs.empty()) {
    const double bound = stats::normal_upper_quantile(fdr * std::ssize(pairs) / tests);
    if (std::erase_if(pairs, [&](double z) { return z <= bound; }) == 0) {
      return std::ranges::min(pairs);
    }
  }
  return std::nullopt;
}

Matrix<double> distances_below(double largest, MatrixView<const double> z) {
  Matrix<double> distances(z.rows, z.rows, 0);
  for (Index a = 0; a < z.rows; ++a) {
    for (Index b = a + 1; b < z.rows; ++b) {
      distances(a, b) = distances(b, a) = largest - z(a, b);
    }
  }
  return distances;
}

struct Node {
  Index size = 1;
  /// The sum of the heights of the node's own merge and all below it.
  double total_height = 0;
  Index label = unassigned;

  bool is_gene() const { return size == 1; }
  double spread() const { return is_gene() ? 0 : total_height / static_cast<double>(size - 1); }
};

/// The label of a merge that is tight enough to count. `modules` counts the labels given out.
Index merged_label(const Node& left, const Node& right, const ModuleOptions& options,
                   Index& modules) {
  const bool left_big = left.size >= options.min_genes;
  const bool right_big = right.size >= options.min_genes;
  if (left_big && right_big) {
    const Index wider = left.spread() >= right.spread() ? left.label : right.label;
    return options.core_only ? unassigned : wider;
  }
  if (left_big || right_big) {
    return left_big ? left.label : right.label;
  }
  return left.size + right.size >= options.min_genes ? ++modules : unassigned;
}

std::vector<Node> label_merges(GeneModules& result, double max_height,
                               const ModuleOptions& options) {
  std::vector<Node> nodes(result.labels.size());
  for (const Merge& merge : result.linkage) {
    const Node left = nodes[merge.left];
    const Node right = nodes[merge.right];
    const bool tight = merge.height <= max_height;
    nodes.push_back({merge.size, left.total_height + right.total_height + merge.height,
                     tight ? merged_label(left, right, options, result.count) : unassigned});
  }
  return nodes;
}

/// Gives each gene the label of its nearest labelled ancestor.
void label_genes(std::vector<Node>& nodes, GeneModules& result) {
  const Index genes = std::ssize(result.labels);
  for (Index node = std::ssize(nodes) - 1; node >= genes; --node) {
    const Merge& merge = result.linkage[node - genes];
    for (const Index child : {merge.left, merge.right}) {
      if (nodes[child].label == unassigned) {
        nodes[child].label = nodes[node].label;
      }
    }
  }
  std::ranges::transform(std::span(nodes).first(genes), result.labels.begin(), &Node::label);
}

void order_for_display(std::span<const Node> nodes, std::vector<Merge>& linkage) {
  for (Merge& merge : linkage) {
    const Node& left = nodes[merge.left];
    const Node& right = nodes[merge.right];
    if (!right.is_gene() && (left.is_gene() || right.spread() < left.spread())) {
      std::swap(merge.left, merge.right);
    }
  }
}

}  // namespace

GeneModules find_modules(const Context& context, MatrixView<const double> z,
                         const ModuleOptions& options) {
  const Stage stage(context, "modules");
  check_arguments(z, options);
  GeneModules result{.labels = std::vector<Index>(z.rows, unassigned)};
  if (z.rows < 2) {
    return result;
  }

  std::vector<double> pairs = upper_triangle(z);
  const double largest = std::ranges::max(pairs);
  result.z_threshold =
      options.z_threshold
          ? *options.z_threshold
          : least_significant_z(std::move(pairs), options.fdr_threshold).value_or(largest + 1);

  result.linkage = hotspot::average_linkage(distances_below(largest, z));
  std::vector<Node> nodes = label_merges(result, largest - result.z_threshold, options);
  label_genes(nodes, result);
  order_for_display(nodes, result.linkage);
  return result;
}

std::vector<std::vector<Index>> module_members(const GeneModules& modules,
                                               std::span<const Index> genes) {
  if (genes.size() != modules.labels.size()) {
    fail_input("{} genes were given for {} module labels", genes.size(), modules.labels.size());
  }
  std::vector<std::vector<Index>> members(modules.count);
  for (Index row = 0; row < std::ssize(genes); ++row) {
    if (modules.labels[row] != unassigned) {
      members.at(modules.labels[row] - 1).push_back(genes[row]);
    }
  }
  return members;
}

}  // namespace cellwarp
