#include "walk/cell_labels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/dense.hpp"
#include "stats/quantile.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index cells_per_task = 2048;
constexpr double uncertain_share = 0.1;
constexpr float missing = std::numeric_limits<float>::quiet_NaN();

void touch_pages(Workers workers, std::span<float> values) {
  constexpr Index page = 4096 / sizeof(float);
  constexpr Index huge_page = 512 * page;
  parallel_ranges(workers, std::ssize(values), huge_page, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; i += page) {
      values[i] = 0;
    }
  });
}

ScoreScale find_scale(const Context& context, const Matrix<float>& influence,
                      const std::vector<bool>& has_counts) {
  const Index tasks = ceil_div(influence.rows(), cells_per_task);
  const Index nodes = influence.cols();
  Matrix<double> sums(tasks, nodes, 0);
  Matrix<float> maxima(tasks, nodes, std::numeric_limits<float>::lowest());
  parallel_ranges(context, influence.rows(), cells_per_task, [&](Index begin, Index end, int) {
    double* sum = sums.row(begin / cells_per_task).data();
    float* maximum = maxima.row(begin / cells_per_task).data();
    for (Index cell = begin; cell < end; ++cell) {
      if (has_counts[cell]) {
        const float* values = influence.row(cell).data();
        for (Index node = 0; node < nodes; ++node) {
          sum[node] += values[node];
          maximum[node] = std::max(maximum[node], values[node]);
        }
      }
    }
  });

  const auto cells = static_cast<double>(std::ranges::count(has_counts, true));
  ScoreScale scale;
  for (Index node = 0; node < nodes; ++node) {
    double sum = 0;
    float maximum = maxima(0, node);
    for (Index task = 0; task < tasks; ++task) {
      sum += sums(task, node);
      maximum = std::max(maximum, maxima(task, node));
    }
    const double mean = sum / cells;
    const bool varies = maximum - mean > std::numeric_limits<float>::epsilon() * std::abs(mean);
    scale.means.push_back(mean);
    scale.factors.push_back(varies ? 1 / (maximum - mean) : 0);
  }
  return scale;
}

void label_cell(const LabelNodes& nodes, Index cell, CellLabels& labels) {
  const auto scores = labels.scores.row(cell);
  NodeId best = scores[1] > scores[0] ? 1 : 0;
  NodeId second = 1 - best;
  for (NodeId leaf = 2; leaf < nodes.leaves; ++leaf) {
    if (scores[leaf] > scores[second]) {
      second = scores[leaf] > scores[best] ? std::exchange(best, leaf) : leaf;
    }
  }
  labels.label[cell] = labels.node[cell] = best;
  labels.runner_up[cell] = second;
  labels.margin[cell] = double{scores[best]} - scores[second];
  for (NodeId node = nodes.leaves; node < nodes.size(); ++node) {
    labels.node[cell] = scores[node] > scores[labels.node[cell]] ? node : labels.node[cell];
  }
  if (labels.label_by_set.cols() == 1) {
    labels.label_by_set(cell, 0) = best;
  } else {
    best_leaf_by_set(nodes, scores, labels.label_by_set.row(cell));
  }
}

/// Its scores stay 0 until the doublets are scored.
void leave_unlabelled(Index cell, CellLabels& labels) {
  std::ranges::fill(labels.influence.row(cell), missing);
  std::ranges::fill(labels.scores.row(cell), 0.0F);
  std::ranges::fill(labels.label_by_set.row(cell), no_label);
  labels.label[cell] = labels.runner_up[cell] = labels.node[cell] = no_label;
  labels.margin[cell] = labels.doublet_score[cell] = missing;
}

/// The scores are centred, so their products give their correlations.
void score_doublets(const Context& context, Index leaves, CellLabels& labels) {
  Backend& backend = context.backend();
  const DeviceInput<float> scores(backend, std::as_const(labels.scores).view());
  const DeviceMatrix<const float> of_leaves = scores.matrix().col_range(0, leaves);
  const DeviceBuffer<float> device_products(backend, leaves, leaves);
  backend.primitives<DensePrimitives>().multiply(of_leaves, of_leaves, device_products.matrix(),
                                                 {.transpose_a = true});
  const Matrix<float> products = to_host(backend, device_products.matrix());

  parallel_ranges(context, labels.scores.rows(), cells_per_task, [&](Index begin, Index end, int) {
    for (Index cell = begin; cell < end; ++cell) {
      const NodeId first = labels.label[cell];
      const NodeId second = labels.runner_up[cell];
      if (first == no_label) {
        std::ranges::fill(labels.scores.row(cell), missing);
      } else {
        const double correlation =
            products(first, second) /
            std::sqrt(double{products(first, first)} * products(second, second));
        labels.doublet_score[cell] = -std::exp(-correlation) * std::log(labels.margin[cell]);
      }
    }
  });
}

void find_uncertain(Index leaves, CellLabels& labels) {
  Array<double> margins(labels.margin.size());
  const auto is_number = [](double margin) { return !std::isnan(margin); };
  margins.erase(std::ranges::copy_if(labels.margin, margins.begin(), is_number).out, margins.end());
  const double threshold = stats::quantile(margins, uncertain_share);
  labels.uncertain.resize(labels.margin.size());
  labels.uncertain_pairs = Matrix<Index>(leaves, leaves, 0);
  for (std::size_t cell = 0; cell < labels.margin.size(); ++cell) {
    if (labels.margin[cell] < threshold) {
      labels.uncertain[cell] = true;
      ++labels.uncertain_pairs(labels.label[cell], labels.runner_up[cell]);
      ++labels.uncertain_pairs(labels.runner_up[cell], labels.label[cell]);
    }
  }
}

}  // namespace

void best_leaf_by_set(const LabelNodes& nodes, std::span<const float> scores,
                      std::span<NodeId> best) {
  std::ranges::fill(best, no_label);
  for (NodeId leaf = 0; leaf < nodes.leaves; ++leaf) {
    NodeId& of_set = best[nodes.sets[leaf]];
    if (of_set == no_label || scores[leaf] > scores[of_set]) {
      of_set = leaf;
    }
  }
}

CellLabels allocate_labels(const Context& context, Index cells, const LabelNodes& nodes) {
  CellLabels labels{.influence = Matrix<float>(cells, nodes.size()),
                    .scores = Matrix<float>(cells, nodes.size()),
                    .label = Array<NodeId>(cells),
                    .runner_up = Array<NodeId>(cells),
                    .node = Array<NodeId>(cells),
                    .label_by_set = Matrix<NodeId>(cells, std::ranges::max(nodes.sets) + 1),
                    .margin = Array<double>(cells),
                    .doublet_score = Array<double>(cells)};
  touch_pages(context, labels.influence.values());
  touch_pages(context, labels.scores.values());
  return labels;
}

ScoredCells label_cells(const Context& context, const Diffusion& diffusion, const LabelNodes& nodes,
                        const std::vector<bool>& has_counts, CellLabels labels) {
  const Index cells = diffusion.basis.rows();
  fetch_product(context, diffusion.basis.matrix(), diffusion.to_labels, labels.influence.view());
  const ScoreScale scale = find_scale(context, labels.influence, has_counts);

  parallel_ranges(context, cells, cells_per_task, [&](Index begin, Index end, int) {
    for (Index cell = begin; cell < end; ++cell) {
      if (!has_counts[cell]) {
        leave_unlabelled(cell, labels);
        continue;
      }
      const auto influence = labels.influence.row(cell);
      const auto scores = labels.scores.row(cell);
      for (Index node = 0; node < std::ssize(scores); ++node) {
        scores[node] = scale.score(node, influence[node]);
      }
      label_cell(nodes, cell, labels);
    }
  });
  score_doublets(context, nodes.leaves, labels);
  find_uncertain(nodes.leaves, labels);
  return {std::move(labels), scale};
}

}  // namespace cellwarp::walking
