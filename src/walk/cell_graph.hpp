#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/sparse.hpp"
#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "walk/open_peaks.hpp"

namespace cellwarp::walking {

/// The widest panel that a graph multiplies at once.
inline constexpr Index panel_width = 64;

/// The symmetric weights between cells, known by their product with a panel.
class CellGraph {
 public:
  struct Traits {
    /// The weight of each cell's edge to itself.
    float diagonal = 1;
    /// No eigenvalue is negative, which lets the solver converge faster.
    bool is_semidefinite = false;
    /// The relative error to solve to.
    double tolerance = 2e-6;
    /// For an approximate graph, its mean relative error on a sample of pairs.
    std::optional<double> error;
  };

  virtual ~CellGraph() = default;

  /// out = update(graph * x). Rows are in `order()`; the width is a multiple of `panel_granule`.
  virtual void multiply(DeviceMatrix<const float> x, DeviceMatrix<float> out,
                        const PanelUpdate& update) const = 0;

  /// The weights in `order()`, if they are sparse.
  virtual std::optional<DeviceSparse> sparse_weights() const { return std::nullopt; }

  Index cells() const { return std::ssize(degrees_); }
  /// The sum of each cell's weights, by cell.
  const Array<double>& degrees() const { return degrees_; }
  /// The cell of each row. Empty if row i is cell i.
  std::span<const std::int32_t> order() const { return order_; }
  const Traits& traits() const { return traits_; }

 protected:
  CellGraph(Index cells, const Traits& traits) : traits_(traits), degrees_(cells) {}

  /// For a graph in the order of its cells.
  void find_degrees_by_product(Backend& backend);

  Traits traits_;
  Array<double> degrees_;
  Array<std::int32_t> order_;
};

/// The exact similarity between the open peaks of all pairs.
std::unique_ptr<CellGraph> make_overlap_graph(const Context& context, const OpenPeaks& open_peaks,
                                              SetSimilarity kind, float diagonal);

/// 1 - distance between all pairs of cells that are `is_placed`.
std::unique_ptr<CellGraph> make_distance_graph(const Context& context, const Matrix<double>& latent,
                                               const std::vector<bool>& is_placed, float diagonal);

/// Approximate Jaccard similarity between all pairs, without their matrix. `open_peaks` must
/// outlive it. Beyond `reserved_bytes`, spare memory is used to save time.
std::unique_ptr<CellGraph> make_factored_graph(const Context& context, const OpenPeaks& open_peaks,
                                               float diagonal, Index reserved_bytes);

/// `weights` is symmetric, with `diagonal` on its diagonal.
std::unique_ptr<CellGraph> make_sparse_graph(const Context& context, SparseMatrix weights,
                                             float diagonal);

}  // namespace cellwarp::walking
