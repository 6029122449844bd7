#include "walk/node_test.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "stats/binomial_tail.hpp"

namespace cellwarp::walking {

NodeTest::NodeTest(const LabelNodes& nodes, const Matrix<NodeId>& labels,
                   std::span<const std::int32_t> depths, Index sites)
    : nodes_(nodes),
      labels_(labels),
      depths_(depths),
      strata_(stratify(depths)),
      log_factorials_(stats::log_factorials(std::ssize(depths))),
      composition_{{strata_.count, nodes.leaves, 0}, {strata_.count, nodes.leaves, 0}},
      stratum_cells_(strata_.count),
      stratum_depths_(strata_.count),
      depth_shares_(nodes.size()),
      by_stratum_(sites, strata_.count, 0),
      by_leaf_(sites, nodes.leaves, 0) {
  const double total_depth = std::reduce(depths.begin(), depths.end(), 0.0);
  for (Index cell = 0; cell < std::ssize(depths); ++cell) {
    if (depths[cell] == 0) {
      continue;
    }
    const Index stratum = strata_.of_cell[cell];
    stratum_cells_[stratum] += 1;
    stratum_depths_[stratum] += depths[cell];
    for (const NodeId leaf : labels.row(cell)) {
      composition_.cells(stratum, leaf) += 1;
      composition_.depth(stratum, leaf) += depths[cell];
      depth_shares_[leaf] += depths[cell] / total_depth;
    }
  }
  nodes.sum_up(std::span(depth_shares_));
}

void NodeTest::count(Workers workers, Index first_cell, const graph::BinaryMatrix& open_cells) {
  constexpr Index sites_per_task = 256;
  parallel_ranges(workers, open_cells.rows, sites_per_task, [&](Index begin, Index end, int) {
    for (Index site = begin; site < end; ++site) {
      const auto by_stratum = by_stratum_.row(site);
      const auto by_leaf = by_leaf_.row(site);
      for (const std::uint16_t cell : open_cells.entries(0, site)) {
        ++by_stratum[strata_.of_cell[first_cell + cell]];
        for (const NodeId leaf : labels_.row(first_cell + cell)) {
          ++by_leaf[leaf];
        }
      }
    }
  });
}

std::vector<double> NodeTest::expected_counts(Index site, const Composition& composition) const {
  std::vector<double> expected(nodes_.size());
  for (Index stratum = 0; stratum < strata_.count; ++stratum) {
    const double open = by_stratum_(site, stratum);
    if (open == 0) {
      continue;
    }
    // A rare peak is open in proportion to depth; a peak that is open everywhere, regardless of it.
    const double saturation = open / stratum_cells_[stratum];
    const double per_cell = saturation * saturation;
    const double per_depth = (1 - saturation) * open / stratum_depths_[stratum];
    for (NodeId leaf = 0; leaf < nodes_.leaves; ++leaf) {
      expected[leaf] += per_cell * composition.cells(stratum, leaf) +
                        per_depth * composition.depth(stratum, leaf);
    }
  }
  nodes_.sum_up(std::span(expected));
  return expected;
}

void NodeTest::test_by_depth_share(std::vector<Index> counts, double significance,
                                   RegionLabel& label) const {
  nodes_.sum_up(std::span(counts));
  NodeId best = 0;
  Index tried = 0;
  label.binomial_log_pval = 0;
  for (NodeId node = 0; node < nodes_.size(); ++node) {
    if (!nodes_.is_root(node)) {
      ++tried;
      const double log_pval =
          stats::BinomialTail(log_factorials_, label.open_cells, depth_shares_[node])
              .log_tail(counts[node]);
      if (log_pval < label.binomial_log_pval) {
        label.binomial_log_pval = log_pval;
        best = node;
      }
    }
  }
  label.binomial_label =
      label.binomial_log_pval < std::log(significance / tried) ? best : broad_label;
}

RegionLabel NodeTest::test(Index site, std::span<const Relabelling> relabellings,
                           double significance) const {
  RegionLabel label;
  label.open_cells =
      std::reduce(by_stratum_.row(site).begin(), by_stratum_.row(site).end(), Index{0});
  if (label.open_cells == 0) {
    return label;
  }
  std::vector<Index> counts(by_leaf_.row(site).begin(), by_leaf_.row(site).end());
  counts.resize(nodes_.size());
  test_by_depth_share(counts, significance, label);

  Composition relabelled = relabellings.empty() ? Composition{} : composition_;
  for (const auto [cell, from, to] : relabellings) {
    for (const auto& [leaf, change] : {std::pair(from, -1), std::pair(to, 1)}) {
      counts[leaf] += change;
      relabelled.cells(strata_.of_cell[cell], leaf) += change;
      relabelled.depth(strata_.of_cell[cell], leaf) += change * depths_[cell];
    }
  }
  nodes_.sum_up(std::span(counts));
  const std::vector<double> expected =
      expected_counts(site, relabellings.empty() ? composition_ : relabelled);

  std::vector<stats::BinomialTail> tails;
  tails.reserve(nodes_.size());
  NodeId best = broad_label;
  double least = 0;
  for (NodeId node = 0; node < nodes_.size(); ++node) {
    tails.emplace_back(log_factorials_, label.open_cells, expected[node] / label.open_cells);
    const bool is_enriched = counts[node] > expected[node] * (1 + 1e-9);
    if (const double log_pval = is_enriched ? tails.back().log_tail(counts[node]) : 0;
        log_pval < least) {
      least = log_pval;
      best = node;
    }
  }
  double multiplier = 0;
  for (NodeId node = 0; node < nodes_.size() && best != broad_label; ++node) {
    multiplier += node == best ? 1 : tails[node].attained_share(least);
  }
  label.log_pval = best == broad_label ? 0 : std::min(0.0, least + std::log(multiplier));
  label.label = label.log_pval < std::log(significance) ? best : broad_label;
  return label;
}

}  // namespace cellwarp::walking
