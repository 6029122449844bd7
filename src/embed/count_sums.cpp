#include "embed/count_sums.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp::embedding {
namespace {

/// Adds `term(cell, count)` for each entry to its feature's moments. Each feature's terms are added
/// in the order of the cells by one thread, so the bits depend on neither threads nor blocks.
template <class Term>
void add_block(const Context& context, const CountBlock& block, Axis axis, const Term& term,
               std::vector<Moments>& features) {
  const SparseView& matrix = block.matrix;
  if (axis == Axis::features) {
    parallel_rows(context, matrix.offsets, matrix.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    for (Index row = begin; row < end; ++row) {
                      Moments moments;
                      for (Index at = matrix.offsets[row]; at < matrix.offsets[row + 1]; ++at) {
                        moments.add(term(matrix.indices[at], matrix.values[at]));
                      }
                      features[block.first + row] = moments;
                    }
                  });
    return;
  }
  const Index share = ceil_div(matrix.cols, context.threads());
  parallel_ranges(context, matrix.cols, share, [&](Index begin, Index end, int) {
    for (Index row = 0; row < matrix.rows; ++row) {
      const std::span<const std::int32_t> indices = matrix.row_indices(row);
      const float* values = matrix.row_values(row).data();
      const Index last = std::ranges::lower_bound(indices, end) - indices.begin();
      for (Index at = std::ranges::lower_bound(indices, begin) - indices.begin(); at < last; ++at) {
        features[indices[at]].add(term(block.first + row, values[at]));
      }
    }
  });
}

/// The sum of a row's counts, which are checked on the way.
double row_total(const CountBlock& block, Axis axis, Index row, bool binarize) {
  const std::span<const float> values = block.matrix.row_values(row);
  const float* data = values.data();
  double total = 0;
  int negatives = 0;
#pragma omp simd reduction(+ : total, negatives)
  for (std::size_t at = 0; at < values.size(); ++at) {
    total += data[at];
    negatives += data[at] < 0 ? 1 : 0;
  }
  if (negatives > 0 || !std::isfinite(total)) {
    const auto bad =
        std::ranges::find_if(values, [](float x) { return x < 0 || !std::isfinite(x); });
    fail_input("{} {} has the count {}; an embedding needs raw counts, which are never negative",
               axis == Axis::cells ? "cell" : "feature", block.first + row + 1, *bad);
  }
  return binarize ? static_cast<double>(values.size()) : total;
}

double cell_factor(double depth, const EmbedOptions& options) {
  return depth == 0 ? 0 : options.target_sum / depth;
}

/// For a source whose rows are features, the depths take a pass of their own.
std::vector<double> factors_from_features(const Context& context, const CountSource& counts,
                                          const EmbedOptions& options) {
  std::vector<double> depths(counts.shape().cells, 0);
  counts.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView& matrix = block.matrix;
    for (Index row = 0; row < matrix.rows; ++row) {
      row_total(block, Axis::features, row, options.binarize);
      for (Index at = matrix.offsets[row]; at < matrix.offsets[row + 1]; ++at) {
        depths[matrix.indices[at]] += options.binarize ? 1 : matrix.values[at];
      }
    }
  });
  std::ranges::transform(depths, depths.begin(),
                         [&](double depth) { return cell_factor(depth, options); });
  return depths;
}

}  // namespace

CountSums sum_counts(const Context& context, const CountSource& counts,
                     const EmbedOptions& options) {
  const CountShape shape = counts.shape();
  CountSums sums{std::vector<double>(shape.cells), std::vector<Moments>(shape.features)};
  if (shape.axis == Axis::features) {
    sums.cell_factors = factors_from_features(context, counts, options);
  }
  const bool normalize = options.method == EmbedMethod::pca;
  const bool binarize = options.binarize;
  double* factors = sums.cell_factors.data();
  const auto term = [=](Index cell, float count) {
    return (binarize ? 1 : count) * (normalize ? factors[cell] : 1);
  };

  counts.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    if (shape.axis == Axis::cells) {
      parallel_rows(context, block.matrix.offsets, block.matrix.rows, entries_per_task,
                    [&](Index begin, Index end, int) {
                      for (Index row = begin; row < end; ++row) {
                        const double depth = row_total(block, Axis::cells, row, binarize);
                        factors[block.first + row] = cell_factor(depth, options);
                      }
                    });
    }
    add_block(context, block, shape.axis, term, sums.features);
  });
  return sums;
}

std::vector<Moments> sum_values(const Context& context, const CountSource& values) {
  std::vector<Moments> features(values.shape().features);
  const auto term = [](Index, float value) { return value; };
  values.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    add_block(context, block, values.shape().axis, term, features);
  });
  const auto bad =
      std::ranges::find_if(features, [](const Moments& sums) { return !std::isfinite(sums.sum); });
  if (bad != features.end()) {
    fail_input("feature {} has a value that is not finite", bad - features.begin() + 1);
  }
  return features;
}

std::vector<Moments> sum_logarithms(const Context& context, const CountSource& counts,
                                    const std::vector<double>& cell_factors, bool binarize) {
  std::vector<Moments> features(counts.shape().features);
  const auto term = [&](Index cell, float count) {
    return std::log(1 + (binarize ? 1 : count) * cell_factors[cell]);
  };
  counts.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    add_block(context, block, counts.shape().axis, term, features);
  });
  return features;
}

}  // namespace cellwarp::embedding
