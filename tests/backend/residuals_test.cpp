#include "backend/residuals.hpp"

#include <limits>

#include "backend/buffer.hpp"
#include "core/random_matrix.hpp"
#include "hotspot/residualizer.hpp"
#include "support/devices.hpp"
#include "support/naive_residuals.hpp"

namespace cellwarp {
namespace {

using test::scaled;
using test::Vector;

/// Random genes, then an empty one, a full one and one with a single entry.
SparseMatrix make_genes(Index genes, Index cells) {
  SparseMatrix counts = random_sparse_counts(genes - 3, cells, 0.3, 9, Random(1));
  counts.end_row();
  for (std::int32_t cell = 0; cell < cells; ++cell) {
    counts.push(cell, static_cast<float>(1 + cell % 4));
  }
  counts.end_row();
  counts.push(static_cast<std::int32_t>(cells - 1), 40);
  counts.end_row();
  return counts;
}

/// Cells with tied depths, stored in a shuffled order.
struct Cells {
  explicit Cells(Index count) : row_of_cell(count) {
    Random random(2);
    for (Index cell = 0; cell < count; ++cell) {
      depth.push_back(10 * std::ceil(20 * std::exp(0.6 * random.normal())));
    }
    std::iota(row_of_cell.begin(), row_of_cell.end(), 0);
    random.shuffle(row_of_cell.data(), count);
  }

  Vector residuals_by_row(NullModel model, SparseView genes, Index gene) const {
    const Vector by_cell = test::naive_residuals(model, test::dense_row(genes, gene), depth);
    Vector by_row(by_cell.size());
    for (std::size_t cell = 0; cell < by_cell.size(); ++cell) {
      by_row[row_of_cell[cell]] = by_cell[cell];
    }
    return by_row;
  }

  Vector depth;
  std::vector<std::int32_t> row_of_cell;
};

/// The primitive computes r = y - Q Q' y whatever Q is, so a random one will do.
struct HostDesign {
  /// `strata` has the rows of each stratum of each group.
  HostDesign(Index cells, Index rank, const std::vector<std::vector<std::int32_t>>& strata)
      : edges(random_sparse_counts(cells, cells, 4.0 / cells, 2, Random(3))),
        owners(cells),
        basis(random_normal_matrix<float>(cells, rank, Random(4))),
        smoothed(cells, rank) {
    std::iota(owners.begin(), owners.end(), 0);
    for (Index row = 0; row < cells; ++row) {
      for (Index entry = edges.offsets[row]; entry < edges.offsets[row + 1]; ++entry) {
        edges.values[entry] *= edges.indices[entry] == row ? 0 : 1;
      }
    }
    const Vector sums = test::naive_graph_product(edges, Vector(cells, 1));
    degrees.assign(sums.begin(), sums.end());
    for (Index term = 0; term < rank; ++term) {
      Vector column;
      for (Index row = 0; row < cells; ++row) {
        column.push_back(basis(row, term) /= std::sqrt(static_cast<float>(cells)));
      }
      const Vector product = test::naive_graph_product(edges, column);
      for (Index row = 0; row < cells; ++row) {
        smoothed(row, term) = static_cast<float>(product[row]);
      }
    }
    cut_runs(strata);
  }

  void cut_runs(const std::vector<std::vector<std::int32_t>>& strata) {
    std::int32_t row = 0;
    for (std::int32_t group = 0; group < std::ssize(strata); ++group) {
      for (const std::int32_t rows : strata[group]) {
        const auto stratum = static_cast<std::int32_t>(stratum_runs.size() - 1);
        for (const std::int32_t end = row + rows; row < end; row = runs.back().end) {
          runs.push_back({row, std::min<std::int32_t>(row + max_run_rows, end), stratum, group});
        }
        stratum_runs.push_back(std::ssize(runs));
      }
      group_runs.push_back(std::ssize(runs));
    }
  }

  Vector naive_sums(const Vector& y) const {
    Matrix<double> coefficients(std::ssize(group_runs), basis.cols(), 0);
    for (const RowRun& run : runs) {
      for (Index row = run.first; row < run.end; ++row) {
        for (Index term = 0; term < basis.cols(); ++term) {
          coefficients(run.group, term) += basis(row, term) * y[row];
        }
      }
    }
    Vector sums(SumRows::count(std::ssize(stratum_runs) - 1), 0);
    Vector r = y;
    for (const RowRun& run : runs) {
      for (Index row = run.first; row < run.end; ++row) {
        for (Index term = 0; term < basis.cols(); ++term) {
          r[row] -= basis(row, term) * coefficients(run.group, term);
        }
        sums[SumRows::degree_squares] += degrees[row] * y[row] * y[row];
        for (const Index power : {2, 3, 4}) {
          sums[SumRows::moment(run.stratum, power)] += std::pow(r[row], power);
        }
      }
    }
    sums[SumRows::edges] = test::dot(y, test::naive_graph_product(edges, y)) / 2;
    sums[SumRows::projected_edges] = test::dot(r, test::naive_graph_product(edges, r)) / 2;
    return sums;
  }

  SparseMatrix edges;
  std::vector<std::int32_t> owners;
  std::vector<float> degrees;
  std::vector<RowRun> runs;
  std::vector<Index> stratum_runs = {0};
  std::vector<Index> group_runs = {0};
  Matrix<float> basis;
  Matrix<float> smoothed;
};

class Residuals : public test::DeviceTest {
 protected:
  struct Fitted {
    hotspot::Residualizer residualizer;
    DeviceSparseInput genes;
    DeviceBuffer<GeneFit> fits;
  };

  ResidualPrimitives& primitives() const { return backend().primitives<ResidualPrimitives>(); }

  Fitted fit(SparseView genes, const Cells& cells, NullModel model) const {
    Fitted fitted{{backend(), {model, cells.depth}, cells.row_of_cell},
                  {backend(), genes},
                  {backend(), genes.rows}};
    primitives().fit(fitted.genes.view(), fitted.residualizer.fit_design(), fitted.fits.span());
    return fitted;
  }

  void expect_naive_residuals(const SparseMatrix& genes, const Cells& cells,
                              NullModel model) const {
    const Fitted fitted = fit(genes, cells, model);
    const Index width = backend().primitives<TilePrimitives>().tile_width();
    const DeviceBuffer<float> memory(backend(), genes.cols * round_up(genes.rows(), width));
    const DeviceTiles<float> tiles(memory.data(), genes.cols, genes.rows(), width);
    primitives().expand(fitted.genes.view(), fitted.fits.span(), fitted.residualizer.rows(), tiles);

    for (Index tile = 0; tile < tiles.count(); ++tile) {
      const Matrix<float> values = to_host(backend(), tiles.tile(tile));
      for (Index col = 0; col < values.cols(); ++col) {
        const Vector expected = col < tiles.cols_in(tile)
                                    ? cells.residuals_by_row(model, genes, tile * width + col)
                                    : Vector(genes.cols, 0);
        for (Index row = 0; row < genes.cols; ++row) {
          ASSERT_NEAR(values(row, col), expected[row], scaled(2e-6, expected[row]))
              << "model " << static_cast<int>(model) << ", gene " << tile * width + col;
        }
      }
    }
  }

  void expect_naive_sums(Index gene_count, const HostDesign& host, NullModel model) const {
    const Cells cells(host.edges.rows());
    const SparseMatrix genes = make_genes(gene_count, host.edges.rows());
    const Fitted fitted = fit(genes, cells, model);
    const DeviceSparseInput edges(backend(), host.edges);
    const DeviceBuffer<double> result(backend(), SumRows::count(std::ssize(host.stratum_runs) - 1),
                                      gene_count);
    primitives().autocorrelation_sums(
        fitted.genes.view(), fitted.fits.span(), fitted.residualizer.rows(),
        {edges.view(), to_device(backend(), host.owners).span(),
         to_device(backend(), host.degrees).span(), to_device(backend(), host.runs).span(),
         to_device(backend(), host.stratum_runs).span(),
         to_device(backend(), host.group_runs).span(), to_device(backend(), host.basis).matrix(),
         to_device(backend(), host.smoothed).matrix()},
        /*workspace_bytes=*/0, result.matrix());

    const Matrix<double> sums = to_host(backend(), result.matrix());
    for (Index gene = 0; gene < gene_count; ++gene) {
      const Vector expected = host.naive_sums(cells.residuals_by_row(model, genes, gene));
      for (Index row = 0; row < sums.rows(); ++row) {
        const double size = std::abs(expected[row]) + expected[SumRows::degree_squares] / 10;
        ASSERT_NEAR(sums(row, gene), expected[row], 1e-5 * size)
            << "gene " << gene << ", row " << row;
      }
    }
  }
};

TEST_P(Residuals, MatchTheNaiveOnesUnderEveryModel) {
  for (const NullModel model : test::all_null_models) {
    expect_naive_residuals(make_genes(5, 701), Cells(701), model);
    expect_naive_residuals(make_genes(3, 4), Cells(4), model);
  }
}

TEST_P(Residuals, FillSeveralTilesOrNone) {
  const Index width = backend().primitives<TilePrimitives>().tile_width();
  expect_naive_residuals(make_genes(width + 3, 37), Cells(37), NullModel::danb);
  expect_naive_residuals(SparseMatrix{.cols = 9}, Cells(9), NullModel::danb);
}

TEST_P(Residuals, NeedNoSpreadOfDepth) {
  Cells cells(90);
  std::ranges::fill(cells.depth, 0.1);
  for (const NullModel model : test::all_null_models) {
    expect_naive_residuals(make_genes(5, 90), cells, model);
  }
}

TEST_P(Residuals, SurviveDepthsOfZeroAndBeyondTheSquareRootOfInt32) {
  Cells cells(90);
  for (double& depth : cells.depth) {
    depth *= 1000;
  }
  cells.depth[7] = 0;
  expect_naive_residuals(make_genes(5, 90), cells, NullModel::danb);
}

TEST_P(Residuals, FitsSayWhyAGeneHasNone) {
  Cells cells(4);
  cells.depth = {1, 2, 3, 4};
  const float infinity = std::numeric_limits<float>::infinity();
  SparseMatrix genes{.cols = 4};
  for (const std::vector<float>& values : std::vector<std::vector<float>>{
           {}, {3, 3, 3, 3}, {3, 3, 3}, {1, -1}, {1, 1.5}, {1, infinity}, {2, 4, 6, 8}}) {
    for (std::int32_t cell = 0; cell < std::ssize(values); ++cell) {
      genes.push(cell, values[cell]);
    }
    genes.end_row();
  }
  const auto outcomes = [&](NullModel model) {
    std::vector<FitOutcome> found;
    for (const GeneFit& gene : to_host(backend(), fit(genes, cells, model).fits.span())) {
      found.push_back(gene.outcome);
    }
    return found;
  };
  using enum FitOutcome;
  EXPECT_EQ(outcomes(NullModel::danb),
            (std::vector{constant, constant, fitted, negative, fractional, out_of_range, fitted}));
  EXPECT_EQ(outcomes(NullModel::normal),
            (std::vector{constant, constant, fitted, fitted, fitted, out_of_range, exact}));
}

TEST_P(Residuals, AutocorrelationSumsMatchTheNaiveOnesInOneGroup) {
  for (const NullModel model : test::all_null_models) {
    expect_naive_sums(4, HostDesign(300, 6, {{1, 260, 39}}), model);
  }
  expect_naive_sums(67, HostDesign(40, 1, {{40}}), NullModel::danb);
}

TEST_P(Residuals, AutocorrelationSumsMatchTheNaiveOnesInSeveralGroups) {
  expect_naive_sums(5, HostDesign(1400, 8, {{128, 1100}, {1}, {70, 101}}), NullModel::danb);
}

INSTANTIATE_ON_ALL_DEVICES(Residuals);

}  // namespace
}  // namespace cellwarp
