#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/label_nodes.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/walk_inputs.hpp"

namespace cellwarp::walking {

struct GeneGroup {
  std::string gene;
  std::vector<Index> regions;
};

/// In order of first appearance, without the regions that have no gene.
std::vector<GeneGroup> group_by_gene(std::span<const Region> regions);

/// The nodes among the labels of some regions, each once and in order. `label_of` takes a position.
template <class LabelOf>
std::vector<NodeId> distinct_labels(std::span<const Index> regions, const LabelOf& label_of) {
  std::set<NodeId> labels;
  for (const Index region : regions) {
    if (label_of(region) >= 0) {
      labels.insert(label_of(region));
    }
  }
  return {labels.begin(), labels.end()};
}

/// Between two of some rows; 0 for fewer than two.
template <class T>
double largest_l1_distance(const Matrix<T>& points, std::span<const Index> rows) {
  const auto gap = [](double a, double b) { return std::abs(a - b); };
  double largest = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto point = points.row(rows[i]);
    for (const Index other : rows.first(i)) {
      const double distance = std::transform_reduce(
          point.begin(), point.end(), points.row(other).begin(), 0.0, std::plus(), gap);
      largest = std::max(largest, distance);
    }
  }
  return largest;
}

}  // namespace cellwarp::walking
