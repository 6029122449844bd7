#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "cellwarp/dataset.hpp"
#include "command.hpp"
#include "counts_argument.hpp"

namespace cellwarp::cli {

/// The options that say which cells are alike.
class SimilarityOptions {
 public:
  /// `counts` names the file that keys refer to, and must outlive this.
  explicit SimilarityOptions(const CountsArgument& counts) : counts_(counts) {}

  void declare(Options& options);

  /// Throws InputError for options that clash.
  void check() const;

  /// Directed weights between the cells. `counts` is embedded if no source was given; `values` is
  /// what it was allowed to hold.
  SparseMatrix weights(const Run& run, const Dataset& dataset, const CountSource& counts,
                       Values values);

  /// For messages: the file, and the key in it, that the graph comes from.
  std::string source_name(const Dataset& dataset) const;

  /// Records, and warns, if the graph comes from the genes that are tested on it.
  void report_circularity(Run& run) const;

 private:
  SparseMatrix stored_weights(const Dataset& dataset) const;
  SparseMatrix nearest_by_distance(const Context& context, const Dataset& dataset) const;
  NeighborGraph nearest_in_space(const Run& run, const Dataset& dataset, const CountSource& counts,
                                 Values values) const;
  /// The options among the sources that were given.
  std::vector<std::string> sources() const;

  const CountsArgument& counts_;
  std::string latent_;
  std::string distances_;
  std::string graph_;
  std::string neighbors_;
  std::string tree_;
  std::optional<Index> k_;
  bool weighted_ = false;
  double neighborhood_factor_ = 3;
  Metric metric_ = Metric::euclidean;
  TreeTies tree_ties_ = TreeTies::random;
  Index components_ = 30;
};

}  // namespace cellwarp::cli
