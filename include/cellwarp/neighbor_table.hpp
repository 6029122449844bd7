#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/dataset.hpp"
#include "cellwarp/knn.hpp"

// The files on either side of a neighbour search. The readers throw InputError for bad input.

namespace cellwarp {

/// A table of numbers with one row for each cell.
struct CellTable {
  /// Empty if the table has no column of names.
  std::vector<std::string> names;
  Matrix<double> values;
};

/// Reads coordinates, with or without a header and a first column of names.
CellTable read_coordinates(const Context& context, const std::filesystem::path& path);

/// The coordinates of the cells of `dataset`, in its order. `key_or_path` names one of its
/// embeddings, or else a table, whose rows are matched by name if they have names.
Matrix<double> read_latent(const Context& context, const Dataset& dataset,
                           const std::string& key_or_path);

/// Writes the 0-based indices to one table and the distances to another, each behind `cell_names`.
void write_neighbors(const Context& context, const NeighborGraph& graph,
                     std::span<const std::string> cell_names,
                     const std::filesystem::path& neighbors_path,
                     const std::filesystem::path& distances_path);

/// Reads indices as `write_neighbors` writes them, for `cell_names` in that order; the header and
/// the names may be missing. `with_distances` also reads distances.tsv.gz from the same folder.
NeighborGraph read_neighbors(const Context& context, const std::filesystem::path& path,
                             std::span<const std::string> cell_names, bool with_distances = false);

}  // namespace cellwarp
