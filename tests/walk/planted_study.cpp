#include "planted_study.hpp"

#include <cmath>

#include "core/random.hpp"

namespace cellwarp::test {
namespace {

/// Nodes are numbered as in a heap: the root is 1, and the children of n are 2n and 2n + 1.
std::string node_name(Index node) {
  return "type" + std::to_string(node);
}

bool is_under(Index leaf, Index node) {
  while (leaf > node) {
    leaf /= 2;
  }
  return leaf == node;
}

Tree balanced_tree(Index leaves) {
  std::vector<Index> parents;
  std::vector<std::string> names;
  for (Index node = 1; node < 2 * leaves; ++node) {
    parents.push_back(node / 2 - 1);
    names.push_back(node_name(node));
  }
  return {parents, names};
}

int poisson(Random& random, double mean) {
  int count = 0;
  double left = random.uniform();
  for (double mass = std::exp(-mean); left > mass && mass > 0; mass *= mean / ++count) {
    left -= mass;
  }
  return count;
}

}  // namespace

PlantedStudy::PlantedStudy(const PlantedDesign& design) {
  const Index leaves = Index{1} << design.levels;
  std::vector<Index> nodes;
  for (Index leaf = leaves; leaf < 2 * leaves; ++leaf) {
    nodes.insert(nodes.end(), design.markers_per_type, leaf);
  }
  marker_peaks = std::ssize(nodes);
  for (Index i = 0; i < (2 * leaves - 2) * design.peaks_per_node; ++i) {
    nodes.push_back(2 + i % (2 * leaves - 2));
  }
  nodes.insert(nodes.end(), design.broad_peaks, 1);

  Random random(design.seed);
  LabelSet set{.name = "types", .tree = balanced_tree(leaves)};
  std::vector<double> rates;
  for (Index peak = 0; peak < std::ssize(nodes); ++peak) {
    const Index start = 10'000 * (peak + 1);
    const std::string number = std::to_string(peak);
    data.peaks.push_back({"chr1", start, start + 500});
    data.genes.push_back({"g" + number, "", {"chr1", start + 400, start + 3000}});
    data.regions.push_back(
        {"r" + number, "e" + std::to_string(peak / 3), {"1", start + 9, start + 10}});
    peak_nodes.push_back(nodes[peak] == 1 ? "Broad" : node_name(nodes[peak]));
    rates.push_back(design.rate * std::exp((nodes[peak] == 1 ? 1.0 : 0.4) * random.normal()));
    if (peak < marker_peaks) {
      set.markers.push_back({"g" + number, node_name(nodes[peak]), 1 + random.uniform()});
    }
  }
  data.label_sets.push_back(set);

  counts.cols = std::ssize(nodes);
  for (Index cell = 0; cell < design.cells; ++cell) {
    const Index type = random.below(leaves);
    const double depth = std::exp(design.depth_spread * random.normal() +
                                  design.depth_trend * (type / (leaves - 1.0) - 0.5));
    cell_types.push_back(node_name(leaves + type));
    for (std::int32_t peak = 0; peak < counts.cols; ++peak) {
      const double fold = is_under(leaves + type, nodes[peak]) ? design.fold : 1;
      if (const int count = poisson(random, std::min(20.0, depth * fold * rates[peak]));
          count > 0) {
        counts.push(peak, static_cast<float>(count));
      }
    }
    counts.end_row();
  }
  use_counts();
}

void PlantedStudy::use_counts() {
  source_ = std::make_unique<MemoryCounts>(counts.view(), Axis::cells);
  data.counts = source_.get();
}

GeneMatrix PlantedStudy::as_gene_matrix(bool is_expression) const {
  GeneMatrix matrix{.counts = source_.get(), .is_expression = is_expression};
  for (const Gene& gene : data.genes) {
    matrix.genes.names.push_back(gene.id);
  }
  return matrix;
}

double PlantedStudy::cell_accuracy(const WalkResult& result) const {
  double right = 0;
  for (std::size_t cell = 0; cell < cell_types.size(); ++cell) {
    right += result.nodes.name_of(result.cells.label[cell]) == cell_types[cell] ? 1 : 0;
  }
  return right / static_cast<double>(cell_types.size());
}

}  // namespace cellwarp::test
