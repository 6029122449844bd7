#include "de/normal_equations.hpp"

#include "de/small_algebra.hpp"

namespace cellwarp::de {

void ModelStructure::predict(std::span<const double> coefficients, std::span<const double> effects,
                             std::vector<double>& local) const {
  local.resize(fixed.map.rows());
  for (Index row = 0; row < fixed.map.rows(); ++row) {
    local[row] = dot(fixed.map.row(row), coefficients);
  }
  for (Index unit = 0; unit < layout.units(); ++unit) {
    const std::span<double> part(&local[unit * layout.dimensions], layout.random_dimensions);
    for (Index column = 0; column < random.unit_effects.cols(); ++column) {
      add_scaled(part, effects[random.of_unit(unit)[column]], random.loading(unit, column));
    }
  }
}

void NormalEquations::assemble(const ModelStructure& model, const Quadratic& quadratic) {
  const RandomEffects& random = model.random;
  const Index dimensions = model.layout.dimensions;
  const Index random_dimensions = model.layout.random_dimensions;
  const Index columns = model.fixed.size();
  constant = quadratic.constant;
  fixed_start = random.widest_cluster;
  gradient_column = fixed_start + columns;
  reset(panel, random.size(), gradient_column + 1);
  reset(fixed, columns, columns + 1);

  for (Index unit = 0; unit < model.layout.units(); ++unit) {
    const auto x = model.fixed.map.view().row_range(unit * dimensions, dimensions);
    const auto h = quadratic.curvature.view().row_range(unit * dimensions, dimensions);
    reset(weighted_, dimensions, columns + 1);
    for (Index j = 0; j < dimensions; ++j) {
      for (Index k = 0; k < dimensions; ++k) {
        add_scaled(weighted_.row(j).first(columns), h(j, k), x.row(k));
      }
      weighted_(j, columns) = quadratic.gradient[unit * dimensions + j];
    }
    for (Index j = 0; j < dimensions; ++j) {
      for (Index column = 0; column < columns; ++column) {
        if (x(j, column) != 0) {
          add_scaled(fixed.row(column), x(j, column), weighted_.row(j));
        }
      }
    }

    const std::span<const Index> effects = random.of_unit(unit);
    const auto random_h = h.row_range(0, random_dimensions).col_range(0, random_dimensions);
    for (Index a = 0; a < std::ssize(effects); ++a) {
      const std::span<double> row = panel.row(effects[a]);
      const std::span<const double> z = random.loading(unit, a);
      for (Index j = 0; j < random_dimensions; ++j) {
        add_scaled(row.subspan(fixed_start), z[j], weighted_.row(j));
      }
      for (Index b = 0; b < std::ssize(effects); ++b) {
        row[random.slot(effects[b])] += bilinear(z, random_h, random.loading(unit, b));
      }
    }
  }

  for (Index column = 0; column < model.fixed.prior.rows(); ++column) {
    add_scaled(fixed.row(column).first(columns), 1, model.fixed.prior.row(column));
  }
}

}  // namespace cellwarp::de
