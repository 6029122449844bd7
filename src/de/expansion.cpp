#include "de/expansion.hpp"

#include "de/small_algebra.hpp"

namespace cellwarp::de {

// Where a gene is mostly detected, float32 would lose the few misses in the sum of the
// probabilities. Such a unit is passed with its signs turned, which sums the probabilities of a
// miss.

void Expansion::request(const CellLayout& layout, std::optional<double> log_size,
                        std::span<float> coefficients) {
  const Index units = layout.units();
  signs_.resize(units);
  for (Index unit = 0; unit < units; ++unit) {
    signs_[unit] = !log_size && point[unit] > 0 ? -1 : 1;
  }
  for (Index j = 0; j < layout.dimensions; ++j) {
    const double shift = j == 0 ? log_size.value_or(0) : 0;
    for (Index unit = 0; unit < units; ++unit) {
      const auto rounded = static_cast<float>(point[j * units + unit] - shift);
      coefficients[unit * layout.dimensions + j] = static_cast<float>(signs_[unit]) * rounded;
      point[j * units + unit] = rounded + shift;
    }
  }
}

void Expansion::read(const CellLayout& layout, std::span<const double> sums,
                     std::span<const double> detected) {
  // Under separation the weights of a group vanish. This floor keeps the equations solvable, and
  // leaves the maximum where it is.
  constexpr double least_weight = 1e-10;
  const UnitTable table = layout.shape();
  const Index units = layout.units();
  const MatrixView<const double> by_unit{sums.data(), units, std::ssize(sums) / units};
  const auto read_channel = [&](Channel channel, MatrixView<double> target) {
    copy_transposed(by_unit.col_range(table.channel_start(channel), target.rows), target);
  };
  const auto restore_signs = [&](MatrixView<double> rows) {
    for (Index row = 0; row < rows.rows; ++row) {
      set_products(rows.row(row), rows.row(row), signs_);
    }
  };

  quadratic.gradient.resize(point.size());
  reshape(quadratic.curvature, table.widths[weight_channel], units);
  reshape(skews, table.widths[skew_channel], units);
  const MatrixView<double> scores{quadratic.gradient.data(), layout.dimensions, units};
  read_channel(score_channel, scores);
  read_channel(weight_channel, quadratic.curvature.view());
  read_channel(skew_channel, skews.view());
  restore_signs(scores);
  restore_signs(skews.view());

  // The sums are derivatives at the point, and the quadratic is written about 0.
  double constant = -dot(quadratic.gradient, point);
  for (Index unit = 0; unit < units; ++unit) {
    const auto cells = static_cast<double>(layout.unit_cells[unit]);
    constant += by_unit(unit, value_channel);
    // Over all cells, the local columns other than the constant sum to 0.
    scores(0, unit) += (signs_[unit] - 1) / 2 * cells;
    for (Index j = 0; j < layout.dimensions; ++j) {
      quadratic.curvature(layout.pair(j, j), unit) += least_weight * cells;
    }
  }
  std::vector<double> pull(point.size());
  quadratic.curve(point, pull);
  quadratic.constant = constant - dot(pull, point) / 2;
  add_scaled(quadratic.gradient, 1, pull);
  add_scaled(std::span(quadratic.gradient).first(detected.size()), 1, detected);
}

void Expansion::find_tilt(const CellLayout& layout, const Matrix<double>& unit_covariances,
                          std::vector<double>& tilt) const {
  const Index width = layout.random_dimensions;
  tilt.assign(point.size(), 0);
  for (Index l = 0; l < layout.dimensions; ++l) {
    const std::span<double> part = std::span(tilt).subspan(l * layout.units(), layout.units());
    for (Index j = 0; j < width; ++j) {
      for (Index k = 0; k < width; ++k) {
        add_products(part, unit_covariances.row(j * width + k), skews.row(layout.triple(j, k, l)));
      }
    }
  }
  scale(tilt, -0.5);
}

Matrix<double> Expansion::find_stiffness(const ModelStructure& model,
                                         const Matrix<double>& unit_covariances) const {
  const CellLayout& layout = model.layout;
  std::vector<double> curvatures;
  for (Index j = 0; j < layout.dimensions; ++j) {
    for (Index unit = 0; unit < layout.units(); ++unit) {
      const double share = unit_covariances(0, unit) * quadratic.curvature(layout.pair(j, j), unit);
      // The random effect takes up most of a change in a unit's intercept, but none in its slopes.
      curvatures.push_back(j == 0 ? share * (1 - share) * (1 - share) / 2 : share / 2);
    }
  }
  const LocalColumns& x = model.fixed.columns;
  Matrix<double> stiffness(x.size(), x.size());
  std::vector<double> curved;
  for (Index column = 0; column < x.size(); ++column) {
    curved.assign(point.size(), 0);
    set_products(std::span(curved).first(x[column].size()), x[column], curvatures);
    for (Index other = 0; other < x.size(); ++other) {
      stiffness(column, other) = dot(x[other], curved);
    }
  }
  return stiffness;
}

double Expansion::weighted_product(std::span<const double> a, std::span<const double> b) const {
  std::vector<double> curved(b.size());
  quadratic.curve(b, curved);
  return dot(a, curved);
}

}  // namespace cellwarp::de
