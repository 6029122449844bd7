#include "de/cell_layout.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/parallel.hpp"
#include "de/small_algebra.hpp"
#include "formula/factors.hpp"

namespace cellwarp::de {
namespace {

Factor find_units(const Design& design) {
  Factor units{.levels = {""}, .codes = std::vector<std::int32_t>(design.rows.size())};
  const auto split_by = [&](const Factor& factor) {
    if (!formula::refines(units, factor)) {
      units = formula::cross(units, factor);
    }
  };
  for (const RandomTerm& term : design.random) {
    split_by(term.factor);
  }
  for (const Covariate& covariate : design.covariates) {
    if (covariate.is_factor()) {
      split_by(covariate.factor);
    }
  }
  return units;
}

/// One unit's local columns, found by Gram-Schmidt as the design's columns are added.
struct LocalBasis {
  /// Without the constant.
  std::vector<std::vector<double>> columns;
  /// For each column added, its weights on the constant and on `columns`.
  std::vector<std::vector<double>> weights;
  Index random_dimensions = 1;

  void add(MatrixView<const double> values, Index column, std::span<const Index> rows) {
    const auto count = static_cast<double>(rows.size());
    const double first = values(rows.front(), column);
    std::vector<double>& weight = weights.emplace_back(1, first);
    if (std::ranges::all_of(rows, [&](Index row) { return values(row, column) == first; })) {
      return;
    }
    std::vector<double> rest(rows.size());
    std::ranges::transform(rows, rest.begin(),
                           [&](Index row) { return values(row, column) - first; });
    const double mean = std::accumulate(rest.begin(), rest.end(), 0.0) / count;
    weight[0] += mean;
    for (double& value : rest) {
      value -= mean;
    }
    const double rounding = 1e-16 * dot(rest, rest) + 1e-26 * count * first * first;
    for (const std::vector<double>& earlier : columns) {
      weight.push_back(dot(earlier, rest) / count);
      add_scaled(rest, -weight.back(), earlier);
    }
    const double squares = dot(rest, rest);
    if (squares <= rounding) {
      return;
    }
    if (std::ssize(columns) + 1 == CellLayout::max_dimensions) {
      fail_input(
          "the formula has more than the limit of {} numeric columns that vary within a sample",
          CellLayout::max_dimensions - 1);
    }
    weight.push_back(std::sqrt(squares / count));
    scale(rest, 1 / weight.back());
    columns.push_back(std::move(rest));
  }
};

LocalBasis find_basis(const Design& design, std::span<const Index> rows) {
  LocalBasis basis;
  for (const RandomTerm& term : design.random) {
    for (Index column = 0; column < term.values.cols(); ++column) {
      basis.add(term.values, column, rows);
    }
  }
  basis.random_dimensions = std::ssize(basis.columns) + 1;
  for (Index column = 0; column < design.values.cols(); ++column) {
    basis.add(design.values, column, rows);
  }
  return basis;
}

/// The three local columns in each row of the table of products. Fills `triple_rows`.
std::vector<std::array<Index, 3>> list_products(CellLayout& layout) {
  std::vector<std::array<Index, 3>> products;
  for (Index j = 0; j < layout.dimensions; ++j) {
    for (Index k = j; k < layout.dimensions; ++k) {
      products.push_back({0, j, k});
    }
  }
  for (Index j = 0; j < layout.random_dimensions; ++j) {
    for (Index k = 0; k < layout.random_dimensions; ++k) {
      for (Index l = 0; l < layout.dimensions; ++l) {
        std::array<Index, 3> triple = {j, k, l};
        std::ranges::sort(triple);
        const auto known = std::ranges::find(products, triple);
        layout.triple_rows.push_back(known - products.begin());
        if (known == products.end()) {
          products.push_back(triple);
        }
      }
    }
  }
  return products;
}

void store_unit(const LocalBasis& basis, Index unit, std::span<const std::array<Index, 3>> products,
                CellLayout& layout) {
  const Index random_columns = layout.random.rows();
  for (Index column = 0; column < std::ssize(basis.weights); ++column) {
    const std::span<double> local = column < random_columns
                                        ? layout.random.row(column)
                                        : layout.fixed.row(column - random_columns);
    for (Index j = 0; j < std::ssize(basis.weights[column]); ++j) {
      local[j * layout.units() + unit] = basis.weights[column][j];
    }
  }

  const Index cells = layout.unit_cells[unit];
  const auto place = [&](Index row) { return &layout.products(row, layout.unit_starts[unit]); };
  std::fill_n(place(0), cells, 1.0F);
  for (Index j = 0; j < std::ssize(basis.columns); ++j) {
    std::ranges::copy(basis.columns[j], place(j + 1));
  }
  for (Index row = layout.dimensions; row < std::ssize(products); ++row) {
    const auto [j, k, l] = products[row];
    for (Index i = 0; i < cells; ++i) {
      place(row)[i] = place(j)[i] * place(k)[i] * place(l)[i];
    }
  }
}

}  // namespace

CellLayout::CellLayout(const Context& context, const Design& design) {
  Factor factor = find_units(design);
  unit_of_row = std::move(factor.codes);
  std::vector<std::vector<Index>> members(factor.levels.size());
  for (Index row = 0; row < std::ssize(unit_of_row); ++row) {
    members[unit_of_row[row]].push_back(row);
  }
  unit_starts = {0};
  position_of_row.resize(unit_of_row.size());
  for (const std::vector<Index>& rows : members) {
    for (Index i = 0; i < std::ssize(rows); ++i) {
      position_of_row[rows[i]] = static_cast<std::int32_t>(unit_starts.back() + i);
    }
    unit_cells.push_back(std::ssize(rows));
    unit_rows.push_back(rows.front());
    unit_starts.push_back(unit_starts.back() + round_up(std::ssize(rows), UnitTable::granule));
  }

  std::vector<LocalBasis> bases(units());
  parallel_for(context, units(),
               [&](Index unit, int) { bases[unit] = find_basis(design, members[unit]); });
  for (const LocalBasis& basis : bases) {
    dimensions = std::max(dimensions, std::ssize(basis.columns) + 1);
    random_dimensions = std::max(random_dimensions, basis.random_dimensions);
  }

  const std::vector<std::array<Index, 3>> listed = list_products(*this);
  // The hurdle model keeps a float64 table of about the same shape beside this one.
  const Index bytes = std::ssize(listed) * positions() * Index{sizeof(float) + sizeof(double)};
  if (bytes > context.memory_available() || positions() > INT32_MAX) {
    fail_input(
        "{} numeric columns that vary within {} groups of cells need a table of {}; raise --memory "
        "or drop a term",
        dimensions - 1, units(), format_bytes(bytes));
  }
  products = Matrix<float>(std::ssize(listed), positions(), 0);
  fixed = Matrix<double>(design.values.cols(), local_size(), 0);
  random = Matrix<double>(std::ssize(bases.front().weights) - fixed.rows(), local_size(), 0);
  parallel_for(context, units(),
               [&](Index unit, int) { store_unit(bases[unit], unit, listed, *this); });
}

UnitTable CellLayout::shape() const {
  UnitTable table{.dimensions = dimensions};
  const Index last_random = random_dimensions - 1;
  table.widths[value_channel] = table.widths[softplus_channel] = 1;
  table.widths[score_channel] = table.widths[share_channel] = static_cast<int>(dimensions);
  table.widths[weight_channel] = static_cast<int>(pair_count(dimensions));
  table.widths[skew_channel] = static_cast<int>(std::ranges::max(triple_rows) + 1);
  table.widths[spread_channel] = static_cast<int>(pair(last_random, last_random) + 1);
  return table;
}

CellPlaces::CellPlaces(const CellLayout& layout, std::span<const Index> cells, Index matrix_cells)
    : positions_(matrix_cells, left_out), granule_units_(layout.positions() / UnitTable::granule) {
  for (std::size_t row = 0; row < cells.size(); ++row) {
    positions_[cells[row]] = layout.position_of_row[row];
    granule_units_[layout.position_of_row[row] / UnitTable::granule] = layout.unit_of_row[row];
  }
}

}  // namespace cellwarp::de
