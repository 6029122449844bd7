#include "walk/network.hpp"

#include <algorithm>
#include <numeric>

#include "cellwarp/embed.hpp"
#include "cellwarp/knn.hpp"
#include "core/stage.hpp"
#include "walk/limits.hpp"
#include "walk/multiome_neighbors.hpp"
#include "walk/neighbor_graphs.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index latent_dimensions = 30;
/// CellWalkR takes distances between expression profiles in fewer.
constexpr Index distance_components = 10;

bool all_have_peaks(const WalkData& data) {
  return data.counts != nullptr && data.counts->shape().cells == count_cells(data);
}

bool all_have_expression(const WalkData& data) {
  return has_expression(data) && data.gene_matrix->counts->shape().cells -
                                         std::ranges::count(data.gene_matrix->cells, -1) ==
                                     count_cells(data);
}

/// Cells x dimensions: as given, or else the principal components of expression, or else the LSI of
/// the peaks. `is_placed` is cleared for the cells that have no counts of that kind.
Matrix<double> latent_space(const Context& context, const WalkData& data, bool by_expression,
                            const WalkOptions& options, std::vector<bool>& is_placed) {
  if (!data.latent.empty()) {
    return data.latent;
  }
  const Index components =
      options.graph == CellGraphKind::distance ? distance_components : latent_dimensions;
  const Matrix<float> scores =
      by_expression ? embed(context, *data.gene_matrix->counts,
                            {.components = components, .scale = true, .seed = options.seed})
                          .scores
                    : embed(context, *data.counts,
                            {.method = EmbedMethod::lsi,
                             .components = latent_dimensions,
                             .binarize = true,
                             .seed = options.seed})
                          .scores;
  Matrix<double> latent(std::ssize(is_placed), scores.cols(), 0);
  std::vector<bool> has_row(is_placed.size());
  for (Index row = 0; row < scores.rows(); ++row) {
    const Index cell =
        by_expression && !data.gene_matrix->cells.empty() ? data.gene_matrix->cells[row] : row;
    if (cell >= 0) {
      std::ranges::copy(scores.row(row), latent.row(cell).begin());
      has_row[cell] = is_placed[cell];
    }
  }
  is_placed = has_row;
  return latent;
}

/// The k nearest placed cells of each placed cell. Other rows hold -1.
Matrix<std::int32_t> latent_neighbors(const Context& context, const Matrix<double>& latent,
                                      std::vector<bool> is_placed, Index k, Metric metric) {
  std::vector<std::int32_t> cells;
  for (std::int32_t cell = 0; cell < latent.rows(); ++cell) {
    const bool has_direction =
        std::ranges::any_of(latent.row(cell), [](double x) { return x != 0; });
    if (is_placed[cell] && (has_direction || metric != Metric::cosine)) {
      cells.push_back(cell);
    }
  }
  Matrix<double> points(std::ssize(cells), latent.cols());
  for (Index i = 0; i < points.rows(); ++i) {
    std::ranges::copy(latent.row(cells[i]), points.row(i).begin());
  }
  k = std::min(k, points.rows() - 1);
  const NeighborGraph found =
      nearest_neighbors(context, std::as_const(points).view(), {.k = k, .metric = metric});
  Matrix<std::int32_t> neighbors(latent.rows(), k, -1);
  for (Index i = 0; i < points.rows(); ++i) {
    std::ranges::transform(found.indices.row(i), neighbors.row(cells[i]).begin(),
                           [&](std::int32_t j) { return cells[j]; });
  }
  return neighbors;
}

SparseMatrix sparse_weights(const Context& context, const WalkData& data,
                            const CellProfiles& profiles, const WalkOptions& options,
                            float diagonal) {
  const Index usual_k = data.counts == nullptr ? 20 : 30;
  const Index k = std::min(options.k == 0 ? usual_k : options.k, count_cells(data) - 1);
  if (options.graph == CellGraphKind::knn) {
    return jaccard_neighbor_weights(context, *profiles.open_peaks, k, diagonal);
  }
  // A neighbourhood of k includes its own cell.
  const Index others = std::max<Index>(k - 1, 1);
  std::vector<bool> is_placed = profiles.has_counts;
  const bool by_expression = options.graph == CellGraphKind::multiome || all_have_expression(data);
  const Matrix<double> latent = latent_space(context, data, by_expression, options, is_placed);
  if (options.graph == CellGraphKind::multiome) {
    return shared_neighbor_weights(
        context,
        multiome_neighbors(context, data, *profiles.open_peaks, latent, is_placed, others, options),
        diagonal);
  }
  const Metric metric = data.latent.empty() && !by_expression ? Metric::cosine : Metric::euclidean;
  return shared_neighbor_weights(
      context, latent_neighbors(context, latent, is_placed, others, metric), diagonal);
}

}  // namespace

Index count_cells(const WalkData& data) {
  const Index with_peaks = data.counts == nullptr ? 0 : data.counts->shape().cells;
  if (!data.gene_matrix) {
    return with_peaks;
  }
  const std::vector<Index>& cells = data.gene_matrix->cells;
  return std::max(with_peaks, cells.empty() ? data.gene_matrix->counts->shape().cells
                                            : std::ranges::max(cells) + 1);
}

bool has_expression(const WalkData& data) {
  return data.gene_matrix && data.gene_matrix->is_expression;
}

CellProfiles read_profiles(const Context& context, const WalkData& data, const IntervalIndex& peaks,
                           const MarkerWeights& markers, const RegionSites& sites,
                           Index reserved_bytes) {
  const Index cells = count_cells(data);
  CellProfiles profiles{.has_counts = std::vector<bool>(cells)};
  if (data.counts != nullptr) {
    std::optional<WeightedShares> labels;
    std::optional<WeightedShares> sets;
    const SparseMatrix set_weights =
        weigh_region_sets(data.region_sets, peaks, std::ssize(data.peaks));
    if (!data.region_sets.empty()) {
      sets.emplace(context, set_weights, cells);
    }
    if (!data.gene_matrix) {
      labels.emplace(context, markers.weights, cells);
      for (const std::vector<Index>& site : sites.peaks) {
        std::ranges::for_each(site, [&](Index peak) { labels->watch(peak); });
      }
    }
    profiles.open_peaks = std::make_unique<OpenPeaks>(
        context, *data.counts, reserved_bytes, [&](const CountBlock& block) {
          for (std::optional<WeightedShares>* shares : {&labels, &sets}) {
            if (*shares) {
              (*shares)->add(block);
            }
          }
        });
    profiles.has_counts = profiles.open_peaks->has_any(cells);
    if (labels) {
      profiles.label_shares = labels->take_shares();
      profiles.marker_cells = labels->take_watched();
    }
    if (sets) {
      profiles.set_shares = sets->take_shares();
    }
  }
  if (data.gene_matrix) {
    profiles.label_shares =
        gene_matrix_shares(context, *data.gene_matrix, markers.weights, profiles.has_counts);
  }
  exclude_foreign_cells(data, markers, profiles.label_shares);
  return profiles;
}

CellGraphKind resolve_graph(const WalkData& data, CellGraphKind requested) {
  const Index cells = count_cells(data);
  const bool has_both = data.counts != nullptr && has_expression(data);
  if (requested == CellGraphKind::automatic) {
    if (has_both && cells <= max_multiome_cells) {
      requested = CellGraphKind::multiome;
    } else if (has_expression(data) || !data.latent.empty()) {
      requested = CellGraphKind::snn;
    } else {
      requested = cells <= max_exact_cells ? CellGraphKind::jaccard : CellGraphKind::factored;
    }
  }
  const bool is_latent = requested == CellGraphKind::snn || requested == CellGraphKind::distance;
  if (is_latent && data.latent.empty() && !all_have_peaks(data) && !all_have_expression(data)) {
    fail_input(
        "some cells have only peak counts and others only expression; give --latent, a space that "
        "holds both, or use --graph multiome");
  }
  if (requested == CellGraphKind::multiome && !has_both) {
    fail_input("the multiome graph needs both peak counts and expression; give --expression");
  }
  if (requested == CellGraphKind::multiome && cells > max_multiome_cells) {
    fail_input("the multiome graph takes at most {} cells, and there are {}; use --graph snn",
               max_multiome_cells, cells);
  }
  if (!is_latent && requested != CellGraphKind::multiome && !all_have_peaks(data)) {
    fail_input("this graph needs peak counts for every cell; use --graph snn or multiome");
  }
  return requested;
}

std::unique_ptr<CellGraph> make_cell_graph(const Context& context, const WalkData& data,
                                           const CellProfiles& profiles, const WalkOptions& options,
                                           Index reserved_bytes, SparseMatrix* kept_weights) {
  const float diagonal = options.self_loops ? 1 : 0;
  if (options.graph == CellGraphKind::jaccard) {
    return make_overlap_graph(context, *profiles.open_peaks, SetSimilarity::jaccard, diagonal);
  }
  if (options.graph == CellGraphKind::cosine) {
    return make_overlap_graph(context, *profiles.open_peaks, SetSimilarity::cosine, diagonal);
  }
  if (options.graph == CellGraphKind::distance) {
    std::vector<bool> is_placed = profiles.has_counts;
    const Matrix<double> latent =
        latent_space(context, data, all_have_expression(data), options, is_placed);
    return make_distance_graph(context, latent, is_placed, diagonal);
  }
  if (options.graph == CellGraphKind::factored) {
    return make_factored_graph(context, *profiles.open_peaks, diagonal, reserved_bytes);
  }
  SparseMatrix weights = sparse_weights(context, data, profiles, options, diagonal);
  if (kept_weights != nullptr) {
    *kept_weights = weights;
  }
  // Ordering and uploading a finished graph is the solver's set-up.
  const Stage stage(context, "diffusion");
  return make_sparse_graph(context, std::move(weights), diagonal);
}

double default_label_weight(const WalkData& data, const CellProfiles& profiles,
                            const CellGraph& graph, CellGraphKind kind) {
  constexpr double published_weight = 100;
  if (has_expression(data)) {
    return 1;
  }
  if (kind == CellGraphKind::jaccard || kind == CellGraphKind::factored) {
    return published_weight;
  }
  const auto cells = static_cast<double>(graph.cells());
  const double degree = std::reduce(graph.degrees().begin(), graph.degrees().end()) / cells;
  const double all_pairs_degree = 1 + (cells - 1) * profiles.open_peaks->mean_similarity();
  return published_weight * degree / all_pairs_degree;
}

}  // namespace cellwarp::walking
