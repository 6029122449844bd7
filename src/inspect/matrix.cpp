#include <algorithm>

#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "inspect/facts.hpp"
#include "io/matrices/value_rule.hpp"

namespace cellwarp::inspection {
namespace {

struct RowSums {
  double plain = 0;
  double weighted = 0;
};

RowSums sum_row(std::span<const std::int32_t> indices, std::span<const float> values,
                const double* col_weights) {
  double plain = 0;
  double weighted = 0;
#pragma omp simd reduction(+ : plain, weighted)
  for (std::size_t k = 0; k < values.size(); ++k) {
    plain += values[k];
    weighted += values[k] * col_weights[indices[k]];
  }
  return {plain, weighted};
}

void add_sums(const Context& context, const CountSource& counts, Facts& facts) {
  const CountShape shape = counts.shape();
  const auto row_weight = shape.axis == Axis::cells ? observation_weight : variable_weight;
  const auto col_weight = shape.axis == Axis::cells ? variable_weight : observation_weight;
  std::vector<double> col_weights(shape.cols());
  for (Index j = 0; j < shape.cols(); ++j) {
    col_weights[j] = static_cast<double>(col_weight(j));
  }

  Index entries = 0;
  std::atomic<bool> are_counts = true;
  std::vector<RowSums> sums(shape.rows());
  Stage stage(context, "inspect", shape.rows());
  counts.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView& rows = block.matrix;
    parallel_rows(context, rows.offsets, rows.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    for (Index i = begin; i < end; ++i) {
                      sums[block.first + i] =
                          sum_row(rows.row_indices(i), rows.row_values(i), col_weights.data());
                    }
                    if (io::find_forbidden(
                            {rows.values + rows.offsets[begin], rows.values + rows.offsets[end]},
                            Values::counts)) {
                      are_counts = false;
                    }
                  });
    entries += rows.entries();
    stage.advance(rows.rows);
  });

  RowSums total;
  for (Index i = 0; i < shape.rows(); ++i) {
    total.plain += sums[i].plain;
    total.weighted += sums[i].weighted * static_cast<double>(row_weight(i));
  }
  facts.insert(facts.end(), {{"nnz", entries},
                             {"sum", total.plain},
                             {"weighted_sum", total.weighted},
                             {"values", are_counts ? "counts" : "not counts"},
                             {"stored_by", shape.axis == Axis::cells ? "cells" : "features"}});
}

void add_list(Facts& facts, const std::string& key, const std::vector<std::string>& names) {
  if (!names.empty()) {
    facts.push_back({key, names});
  }
}

}  // namespace

Facts inspect_matrix(const Context& context, const std::filesystem::path& path,
                     const DatasetOptions& options) {
  const Dataset dataset(context, path, options);
  Facts facts = {{"format", dataset.format()}};
  if (dataset.has_counts() && !dataset.element().empty()) {
    facts.push_back({"element", dataset.element()});
  }
  facts.push_back({"n_obs", std::ssize(dataset.cell_names())});
  facts.push_back({"n_var", std::ssize(dataset.features().names)});
  if (dataset.has_counts()) {
    add_sums(context, dataset.counts(), facts);
  }
  add_first_and_last(facts, dataset.cell_names());
  add_list(facts, "matrices", dataset.matrix_names());
  add_list(facts, "cell_columns", dataset.cell_column_names());
  add_list(facts, "embeddings", dataset.embedding_names());
  add_list(facts, "graphs", dataset.graph_names());
  return facts;
}

}  // namespace cellwarp::inspection
