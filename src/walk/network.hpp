#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/cell_graph.hpp"
#include "walk/label_edges.hpp"
#include "walk/open_peaks.hpp"
#include "walk/region_sites.hpp"

namespace cellwarp::walking {

/// Those with peak counts, and after them those that only the gene matrix has.
Index count_cells(const WalkData& data);

bool has_expression(const WalkData& data);

/// What a walk takes from the count matrices, in one pass over the peak counts.
struct CellProfiles {
  std::unique_ptr<OpenPeaks> open_peaks;
  std::vector<bool> has_counts;
  /// Cells x columns of the markers, and cells x region sets.
  Matrix<float> label_shares;
  Matrix<float> set_shares;
  /// By peak: the cells with a count, for the marker peaks under a site.
  std::vector<std::vector<PeakShare>> marker_cells;
};

/// `reserved_bytes` of the memory budget are left for later work.
CellProfiles read_profiles(const Context& context, const WalkData& data, const IntervalIndex& peaks,
                           const MarkerWeights& markers, const RegionSites& sites,
                           Index reserved_bytes);

/// The graph that `automatic` stands for. Throws InputError for one that the data cannot give.
CellGraphKind resolve_graph(const WalkData& data, CellGraphKind requested);

/// `options.graph` must be resolved. `profiles` must outlive the graph. `kept_weights`, if given,
/// gets a copy of a sparse graph.
std::unique_ptr<CellGraph> make_cell_graph(const Context& context, const WalkData& data,
                                           const CellProfiles& profiles, const WalkOptions& options,
                                           Index reserved_bytes,
                                           SparseMatrix* kept_weights = nullptr);

/// The label weight at which labels pull on a cell as hard, beside its edges to other cells, as 100
/// does on the all-pairs graph. For expression, CellWalker2's 1.
double default_label_weight(const WalkData& data, const CellProfiles& profiles,
                            const CellGraph& graph, CellGraphKind kind);

}  // namespace cellwarp::walking
