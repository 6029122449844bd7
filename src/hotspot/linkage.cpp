#include "hotspot/linkage.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace cellwarp::hotspot {
namespace {

/// The clusters not yet merged. Each lives in the row of its highest leaf.
class Clusters {
 public:
  explicit Clusters(Matrix<double> distances)
      : distances_(std::move(distances)), active_(distances_.rows()), sizes_(distances_.rows(), 1) {
    std::iota(active_.begin(), active_.end(), 0);
  }

  Index count() const { return std::ssize(active_); }
  Index first() const { return active_.front(); }

  /// Ties go to `preferred`, which is what ends a chain, and then to the lowest row.
  Index nearest(Index cluster, Index preferred) const {
    const auto row = distances_.row(cluster);
    Index best = preferred;
    double least = preferred < 0 ? std::numeric_limits<double>::infinity() : row[preferred];
    for (const Index other : active_) {
      if (row[other] < least && other != cluster) {
        least = row[other];
        best = other;
      }
    }
    return best;
  }

  /// The result names rows rather than nodes.
  Merge merge(Index low, Index high) {
    const Merge merged{low, high, distances_(low, high), sizes_[low] + sizes_[high]};
    std::erase(active_, low);
    for (const Index other : active_) {
      const double total =
          sizes_[low] * distances_(low, other) + sizes_[high] * distances_(high, other);
      distances_(high, other) = distances_(other, high) = total / merged.size;
    }
    sizes_[high] = merged.size;
    return merged;
  }

 private:
  Matrix<double> distances_;
  std::vector<Index> active_;
  std::vector<Index> sizes_;
};

/// Follows nearest neighbours until two are each other's, and merges those (Murtagh 1983).
std::vector<Merge> merge_by_chains(Clusters clusters) {
  std::vector<Merge> merges;
  std::vector<Index> chain;
  while (clusters.count() > 1) {
    if (chain.empty()) {
      chain.push_back(clusters.first());
    }
    const Index last = chain.back();
    const Index previous = chain.size() > 1 ? chain[chain.size() - 2] : -1;
    const Index nearest = clusters.nearest(last, previous);
    if (nearest == previous) {
      merges.push_back(clusters.merge(std::min(last, previous), std::max(last, previous)));
      chain.resize(chain.size() - 2);
    } else {
      chain.push_back(nearest);
    }
  }
  return merges;
}

/// Replaces each row by the node that holds it at the time of the merge.
void number_nodes(std::vector<Merge>& merges, Index leaves) {
  std::vector<Index> parents(2 * leaves);
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](Index node) {
    while (parents[node] != node) {
      parents[node] = parents[parents[node]];
      node = parents[node];
    }
    return node;
  };
  const auto size = [&](Index node) { return node < leaves ? 1 : merges[node - leaves].size; };

  Index next_node = leaves;
  for (Merge& merge : merges) {
    const Index a = root(merge.left);
    const Index b = root(merge.right);
    merge = {std::min(a, b), std::max(a, b), merge.height, size(a) + size(b)};
    parents[a] = parents[b] = next_node++;
  }
}

}  // namespace

std::vector<Merge> average_linkage(Matrix<double> distances) {
  const Index leaves = distances.rows();
  std::vector<Merge> merges = merge_by_chains(Clusters(std::move(distances)));
  std::ranges::stable_sort(merges, {}, &Merge::height);
  number_nodes(merges, leaves);
  return merges;
}

}  // namespace cellwarp::hotspot
