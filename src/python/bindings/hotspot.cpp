// Hotspot's steps one at a time, as the `Hotspot` class calls them.

#include "cellwarp/hotspot.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "cellwarp/gene_modules.hpp"
#include "core/constant_features.hpp"
#include "core/fail.hpp"
#include "core/hold_counts.hpp"
#include "core/machine.hpp"
#include "element.hpp"
#include "execution.hpp"
#include "io/matrices/stored_matrix.hpp"
#include "monitor.hpp"

namespace cellwarp::python {
namespace {

template <class T>
using InputMatrix = nb::ndarray<const T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using InputVector = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;

template <class T>
MatrixView<const T> view(const InputMatrix<T>& array) {
  return {array.data(), static_cast<Index>(array.shape(0)), static_cast<Index>(array.shape(1))};
}

void open_context(Context* place, Monitor& monitor, const std::string& device) {
  cli::CommonOptions common{.device = device, .held_bytes = resident_memory_bytes()};
  new (place) Context(common.open_context(monitor, monitor.cancelled));
}

std::unique_ptr<io::StoredMatrix> open_matrix(const std::string& name, Element::Pointer element,
                                              CountShape shape) {
  const io::NodePtr node = to_node(name, std::move(element));
  return node->kind() == io::Node::Kind::group ? io::open_sparse(*node, shape, Values::any)
                                               : io::open_dense(*node, shape.axis, Values::any);
}

/// A matrix whose stored rows are cells, or else genes.
struct Counts {
  Counts(Element::Pointer element, Index cells, Index genes, bool rows_are_cells)
      : source(open_matrix("the counts", std::move(element),
                           {cells, genes, 0, rows_are_cells ? Axis::cells : Axis::features})) {}

  std::unique_ptr<const CountSource> source;
};

/// What the steps after the graph share.
class Study {
 public:
  Study(const Context& context, const Counts& counts, const InputMatrix<Index>& neighbors,
        const InputMatrix<double>& weights, NullModel model, const InputVector& depth, Names cells)
      : context_(context),
        counts_(*counts.source),
        cells_(std::move(cells)),
        depth_(depth.data(), depth.data() + depth.size()),
        model_{model, depth_, true, cells_},
        graph_(context, to_sparse(view(neighbors), view(weights)), cells_) {}
  Study(const Study&) = delete;

  nb::dict autocorrelation() const {
    const std::vector<GeneAutocorrelation> genes = without_gil([&] {
      const auto held = hold_genes(context_, hold_counts(context_, counts_, counts_.shape().axis));
      return cellwarp::autocorrelation(context_, *held, graph_, model_);
    });
    const auto column = [&](auto value) {
      std::vector<double> values(genes.size());
      std::ranges::transform(genes, values.begin(), value);
      return to_numpy(std::move(values));
    };
    nb::dict columns;
    columns["C"] = column([](const auto& gene) { return gene.c; });
    columns["Z"] = column([](const auto& gene) { return gene.z; });
    columns["Pval"] = column([](const auto& gene) { return gene.hotspot.pval; });
    columns["FDR"] = column([](const auto& gene) { return gene.hotspot.fdr; });
    columns["pval"] = column([](const auto& gene) { return gene.calibrated.pval; });
    columns["log10_pval"] = column([](const auto& gene) { return gene.calibrated.log10_pval; });
    columns["fdr"] = column([](const auto& gene) { return gene.calibrated.fdr; });
    return columns;
  }

  nb::tuple local_correlation(const std::vector<Index>& genes) const {
    LocalCorrelation pairs = without_gil(
        [&] { return cellwarp::local_correlation(context_, counts_, graph_, model_, genes); });
    return nb::make_tuple(to_numpy(std::move(pairs.z)), to_numpy(std::move(pairs.c)));
  }

  nb::object scores(const std::vector<std::vector<Index>>& sets) const {
    return to_numpy(
        without_gil([&] { return gene_set_scores(context_, counts_, graph_, model_, sets); }));
  }

 private:
  static SparseMatrix to_sparse(MatrixView<const Index> neighbors,
                                MatrixView<const double> weights) {
    if (neighbors.rows != weights.rows || neighbors.cols != weights.cols) {
      fail_input("`neighbors` is {} x {} but `weights` is {} x {}", neighbors.rows, neighbors.cols,
                 weights.rows, weights.cols);
    }
    SparseMatrix sparse{.cols = neighbors.rows};
    for (Index cell = 0; cell < neighbors.rows; ++cell) {
      for (Index rank = 0; rank < neighbors.cols; ++rank) {
        const Index neighbor = neighbors(cell, rank);
        if (neighbor < 0 || neighbor >= neighbors.rows) {
          fail_input("row {} of `neighbors` holds {}; give row numbers from 0 to {}", cell,
                     neighbor, neighbors.rows - 1);
        }
        if (weights(cell, rank) != 0) {
          sparse.push(static_cast<std::int32_t>(neighbor), static_cast<float>(weights(cell, rank)));
        }
      }
      sparse.end_row();
    }
    return sparse;
  }

  const Context& context_;
  const CountSource& counts_;
  Names cells_;
  std::vector<double> depth_;
  CellModel model_;
  CellGraph graph_;
};

/// Hotspot's `neighbors` and `weights`. A short row is filled with the cell itself, at weight 0.
nb::tuple to_tables(const SparseMatrix& directed) {
  const SparseMatrix merged = without_gil([&] { return merge_mutual_weights(directed); });
  const SparseView rows = merged.view();
  Index width = 0;
  for (Index cell = 0; cell < rows.rows; ++cell) {
    width = std::max(width, std::ssize(rows.row_indices(cell)));
  }
  Matrix<Index> neighbors(rows.rows, width);
  Matrix<double> weights(rows.rows, width, 0);
  for (Index cell = 0; cell < rows.rows; ++cell) {
    std::ranges::fill(neighbors.row(cell), cell);
    std::ranges::copy(rows.row_indices(cell), neighbors.row(cell).begin());
    std::ranges::copy(rows.row_values(cell), weights.row(cell).begin());
  }
  return nb::make_tuple(to_numpy(std::move(neighbors)), to_numpy(std::move(weights)));
}

/// The ways to a graph. Without a `neighborhood_factor` every neighbour weighs 1.
struct GraphMaker {
  const Context& context;
  Names cells;
  Index k;
  std::optional<double> neighborhood_factor;

  template <class FindNeighbors>
  nb::tuple weigh(const FindNeighbors& find) const {
    return to_tables(without_gil([&] {
      return neighborhood_factor ? gaussian_weights(context, find(), *neighborhood_factor)
                                 : unit_weights(find());
    }));
  }

  nb::tuple from_latent(const InputMatrix<double>& latent) const {
    return weigh([&] {
      return neighbor_distances(nearest_neighbors(context, view(latent), {.k = k, .names = cells}),
                                k);
    });
  }

  nb::tuple from_dense_distances(const InputMatrix<double>& distances) const {
    return weigh([&] { return neighbor_distances(context, view(distances), k, cells); });
  }

  nb::tuple from_sparse_distances(const Element::Pointer& csr) const {
    const auto distances =
        open_matrix("the distances", csr, {std::ssize(cells), std::ssize(cells)});
    return weigh(
        [&] { return neighbor_distances(context, distances->load_verbatim(context), k, cells); });
  }

  nb::tuple from_tree(std::vector<Index> parents, Names names) const {
    const Tree tree(std::move(parents), std::move(names));
    const std::uint64_t seed = cli::CommonOptions().seed;
    return to_tables(
        without_gil([&] { return tree_weights(context, tree, cells, {.k = k, .seed = seed}); }));
  }
};

nb::tuple modules(const Context& context, const InputMatrix<double>& z, Index min_genes,
                  bool core_only, double fdr_threshold, std::optional<double> z_threshold) {
  GeneModules found = without_gil([&] {
    return find_modules(context, view(z), {min_genes, core_only, fdr_threshold, z_threshold});
  });
  Matrix<double> linkage(std::ssize(found.linkage), 4);
  for (Index row = 0; row < linkage.rows(); ++row) {
    const Merge& merge = found.linkage[row];
    linkage(row, 0) = static_cast<double>(merge.left);
    linkage(row, 1) = static_cast<double>(merge.right);
    linkage(row, 2) = merge.height;
    linkage(row, 3) = static_cast<double>(merge.size);
  }
  return nb::make_tuple(to_numpy(std::move(found.labels)), to_numpy(std::move(linkage)));
}

}  // namespace

void bind_hotspot(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def("__init__", open_context, "monitor"_a, "device"_a, nb::keep_alive<1, 2>());

  nb::enum_<NullModel>(module, "NullModel")
      .value("danb", NullModel::danb)
      .value("bernoulli", NullModel::bernoulli)
      .value("normal", NullModel::normal)
      .value("none", NullModel::none);

  nb::class_<Counts>(module, "Counts")
      .def(nb::init<Element::Pointer, Index, Index, bool>(), "element"_a, "cells"_a, "genes"_a,
           "rows_are_cells"_a)
      .def("cell_sums",
           [](const Counts& counts, const Context& context) {
             return to_numpy(without_gil([&] { return cell_sums(context, *counts.source); }));
           })
      .def(
          "constant_genes",
          [](const Counts& counts, const Context& context) {
            return constant_features(context, *counts.source);
          },
          nb::call_guard<nb::gil_scoped_release>());

  nb::class_<GraphMaker>(module, "GraphMaker")
      .def(nb::init<const Context&, Names, Index, std::optional<double>>(), "context"_a, "cells"_a,
           "k"_a, "neighborhood_factor"_a.none(), nb::keep_alive<1, 2>())
      .def("from_latent", &GraphMaker::from_latent)
      .def("from_dense_distances", &GraphMaker::from_dense_distances)
      .def("from_sparse_distances", &GraphMaker::from_sparse_distances)
      .def("from_tree", &GraphMaker::from_tree);

  nb::class_<Study>(module, "Study")
      .def(nb::init<const Context&, const Counts&, const InputMatrix<Index>&,
                    const InputMatrix<double>&, NullModel, const InputVector&, Names>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::call_guard<nb::gil_scoped_release>())
      .def("autocorrelation", &Study::autocorrelation)
      .def("local_correlation", &Study::local_correlation)
      .def("scores", &Study::scores);

  module.def("find_modules", modules, "context"_a, "z"_a, "min_genes"_a, "core_only"_a,
             "fdr_threshold"_a, "z_threshold"_a.none());
}

}  // namespace cellwarp::python
