#include "cellwarp/neighbor_table.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/cell_table.hpp"
#include "io/table_writer.hpp"

namespace cellwarp {
namespace {

std::vector<std::string> numbered(std::string_view stem, Index count) {
  std::vector<std::string> names;
  for (Index rank = 1; rank <= count; ++rank) {
    names.push_back(fmt::format("{}_{}", stem, rank));
  }
  return names;
}

/// Rows are not matched by name, because the indices count in the order that the graph was made in.
Matrix<double> read_in_order(const Context& context, const std::filesystem::path& path,
                             std::span<const std::string> cell_names) {
  CellTable table = io::read_cell_table(context, path, std::ssize(cell_names));
  if (table.values.rows() != std::ssize(cell_names) || table.values.cols() == 0) {
    fail_input(
        "{}: the table has {} rows of {} numbers, but there are {} cells. Run `cellwarp knn` "
        "on these cells",
        path.string(), table.values.rows(), table.values.cols(), cell_names.size());
  }
  const auto [name, expected] = std::ranges::mismatch(table.names, cell_names);
  if (name != table.names.end()) {
    fail_input(
        "{}: row {} is for {}, but that cell is {}. Neighbours are row numbers, so the cells "
        "must be in the same order; run `cellwarp knn` on these cells",
        path.string(), name - table.names.begin() + 1, in_quotes(*name), in_quotes(*expected));
  }
  return std::move(table.values);
}

Matrix<std::int32_t> to_indices(const Matrix<double>& values, const std::filesystem::path& path,
                                std::span<const std::string> cell_names) {
  const Index cells = values.rows();
  Matrix<std::int32_t> indices(cells, values.cols());
  std::vector<Index> last_listed_by(cells, -1);
  for (Index cell = 0; cell < cells; ++cell) {
    for (Index rank = 0; rank < values.cols(); ++rank) {
      const double value = values(cell, rank);
      const auto refuse = [&](std::string_view problem) {
        fail_input(
            "{}: neighbour {} of cell {} is {}, {}. Give the row numbers of other cells, "
            "from 0 to {}, each once",
            path.string(), rank + 1, in_quotes(cell_names[cell]), value, problem, cells - 1);
      };
      if (!(value >= 0 && value < static_cast<double>(cells)) || value != std::floor(value)) {
        refuse("which is no row number");
      }
      const auto neighbor = static_cast<std::int32_t>(value);
      if (neighbor == cell) {
        refuse("the cell itself");
      }
      if (std::exchange(last_listed_by[neighbor], cell) == cell) {
        refuse("which is listed twice");
      }
      indices(cell, rank) = neighbor;
    }
  }
  return indices;
}

Matrix<double> read_distances(const Context& context, const std::filesystem::path& path,
                              std::span<const std::string> cell_names, Index k) {
  if (!std::filesystem::exists(path)) {
    fail_input(
        "{}: no such file, but the neighbours' distances are needed. Keep both tables of "
        "`cellwarp knn` in one folder",
        path.string());
  }
  Matrix<double> distances = read_in_order(context, path, cell_names);
  if (distances.cols() != k) {
    fail_input("{}: there are {} distances for {} neighbours. Use the two tables of one run",
               path.string(), distances.cols(), k);
  }
  const auto is_distance = [](double value) { return value >= 0 && std::isfinite(value); };
  for (Index cell = 0; cell < distances.rows(); ++cell) {
    const std::span<const double> row = distances.row(cell);
    if (!std::ranges::all_of(row, is_distance) || !std::ranges::is_sorted(row)) {
      fail_input("{}: the distances of cell {} must be finite, not negative and nearest first",
                 path.string(), in_quotes(cell_names[cell]));
    }
  }
  return distances;
}

}  // namespace

void write_neighbors(const Context& context, const NeighborGraph& graph,
                     std::span<const std::string> cell_names,
                     const std::filesystem::path& neighbors_path,
                     const std::filesystem::path& distances_path) {
  io::write_matrix(context, neighbors_path, "cell", cell_names, numbered("neighbor", graph.k()),
                   graph.indices.view());
  io::write_matrix(context, distances_path, "cell", cell_names, numbered("distance", graph.k()),
                   graph.distances.view());
}

NeighborGraph read_neighbors(const Context& context, const std::filesystem::path& path,
                             std::span<const std::string> cell_names, bool with_distances) {
  const Stage stage(context, "read");
  NeighborGraph graph{to_indices(read_in_order(context, path, cell_names), path, cell_names)};
  if (with_distances) {
    graph.distances =
        read_distances(context, path.parent_path() / "distances.tsv.gz", cell_names, graph.k());
  }
  return graph;
}

}  // namespace cellwarp
