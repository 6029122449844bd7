#include "de/normal_equations.hpp"

#include "de/small_algebra.hpp"

namespace cellwarp::de {

void ModelStructure::predict(std::span<const double> coefficients, std::span<const double> effects,
                             std::vector<double>& local) const {
  local.assign(layout.local_size(), 0);
  for (Index column = 0; column < fixed.size(); ++column) {
    const std::span<const double> x = fixed.columns[column];
    add_scaled(std::span(local).first(x.size()), coefficients[column], x);
  }
  random.spread(effects, local);
}

void Quadratic::curve(std::span<const double> x, std::span<double> out) const {
  const Index units = curvature.cols();
  const Index dimensions = std::ssize(gradient) / units;
  for (Index j = 0; j * units < std::ssize(out); ++j) {
    const std::span<double> part = out.subspan(j * units, units);
    set_products(part, curvature.row(j), x);
    for (Index k = 1; k * units < std::ssize(x); ++k) {
      const Index pair = pair_position(std::min(j, k), std::max(j, k), dimensions);
      add_products(part, curvature.row(pair), x.subspan(k * units));
    }
  }
}

void NormalEquations::assemble(const ModelStructure& model, const Quadratic& quadratic) {
  const LocalColumns& x = model.fixed.columns;
  const Index columns = x.size();
  constant = quadratic.constant;
  curved_.resize(model.layout.local_size());
  reset(mixed, columns + 1, model.random.size());
  reshape(fixed, columns, columns + 1);
  assemble_random(model, quadratic);

  // A column meets the random ones and the fixed ones up to itself, and is needed only that far.
  std::size_t reach = model.layout.random_dimensions * model.layout.units();
  for (Index column = 0; column < columns; ++column) {
    reach = std::max(reach, x[column].size());
    quadratic.curve(x[column], std::span(curved_).first(reach));
    for (Index other = 0; other <= column; ++other) {
      fixed(column, other) = fixed(other, column) = dot(x[other], curved_);
    }
    fixed(column, columns) = dot(x[column], quadratic.gradient);
    model.random.collect(curved_, mixed.row(column));
  }
  model.random.collect(quadratic.gradient, mixed.row(columns));

  for (Index column = 0; column < model.fixed.prior.rows(); ++column) {
    add_scaled(fixed.row(column).first(columns), 1, model.fixed.prior.row(column));
  }
}

void NormalEquations::assemble_random(const ModelStructure& model, const Quadratic& quadratic) {
  const RandomEffects& effects = model.random;
  const Index units = model.layout.units();
  reset(random, effects.size(), effects.widest_cluster);
  for (Index b = 0; b < effects.columns.size(); ++b) {
    quadratic.curve(effects.columns[b],
                    std::span(curved_).first(model.layout.random_dimensions * units));
    for (Index a = 0; a < effects.columns.size(); ++a) {
      const std::span<const double> z = effects.columns[a];
      for (Index first = 0; first < std::ssize(z); first += units) {
        for (Index unit = 0; unit < units; ++unit) {
          random(effects.unit_effects(a, unit), effects.slot(effects.unit_effects(b, unit))) +=
              z[first + unit] * curved_[first + unit];
        }
      }
    }
  }
}

}  // namespace cellwarp::de
