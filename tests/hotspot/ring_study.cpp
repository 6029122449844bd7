#include "hotspot/ring_study.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/random.hpp"

namespace cellwarp::test {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr double typical_depth = 2000;

/// Poisson, by inversion, around a mean that is itself gamma distributed with shape 2.
float draw_count(double mean, Random& random) {
  const double rate = std::fmin(-mean * std::log(random.uniform() * random.uniform()) / 2, 500);
  double term = std::exp(-rate);
  double left = random.uniform() - term;
  int count = 0;
  while (left > 0 && term > 0) {
    term *= rate / ++count;
    left -= term;
  }
  return static_cast<float>(count);
}

SparseMatrix ring_neighbors(const std::vector<std::int32_t>& place_of_cell, Index k,
                            Random random) {
  const Index cells = std::ssize(place_of_cell);
  std::vector<std::int32_t> cell_at(cells);
  for (std::int32_t cell = 0; cell < cells; ++cell) {
    cell_at[place_of_cell[cell]] = cell;
  }
  std::vector<Index> steps;
  for (Index step = 1; std::ssize(steps) < 3 * k; ++step) {
    steps.insert(steps.end(), {step, cells - step});
  }

  SparseMatrix weights{.cols = cells};
  for (Index cell = 0; cell < cells; ++cell) {
    random.shuffle(steps.data(), std::ssize(steps));
    for (Index i = 0; i < k; ++i) {
      weights.push(cell_at[(place_of_cell[cell] + steps[i]) % cells], 1);
    }
    weights.end_row();
  }
  return weights;
}

}  // namespace

RingStudy::RingStudy(const RingOptions& options) : genes{.cols = options.cells} {
  Random random(options.seed);
  std::vector<std::int32_t> place_of_cell(options.cells);
  std::iota(place_of_cell.begin(), place_of_cell.end(), 0);
  random.shuffle(place_of_cell.data(), options.cells);
  weights = ring_neighbors(place_of_cell, options.k, random.fork(0));
  for (const std::int32_t place : place_of_cell) {
    angles.push_back(full_turn * place / options.cells);
    batch.push_back(static_cast<std::int32_t>(place * options.batches / options.cells));
    const double log_depth =
        options.depth_trend * std::sin(5 * angles.back()) + 0.3 * random.normal();
    depth.push_back(std::round(typical_depth * std::exp(log_depth)));
  }

  for (Index gene = 0; gene < options.genes; ++gene) {
    const Index program = gene / options.genes_per_program;
    const bool planted = program < options.programs;
    const double spread = std::pow(options.greatest_mean / options.least_mean, random.uniform());
    std::vector<double> levels(options.batches, planted ? 0.5 : options.least_mean * spread);
    for (double& level : levels) {
      level *= options.batches > 1 ? std::exp(1.5 * random.normal()) : 1;
    }
    for (std::int32_t cell = 0; cell < options.cells; ++cell) {
      const bool high =
          planted && place_of_cell[cell] * options.programs / options.cells == program;
      const double mean = levels[batch[cell]] * (high ? 8 : 1) * depth[cell] / typical_depth;
      if (const float count = draw_count(mean, random); count > 0) {
        genes.push(cell, count);
      }
    }
    genes.end_row();
  }
}

std::vector<std::string> numbered(const std::string& prefix, Index count) {
  std::vector<std::string> names;
  for (Index i = 0; i < count; ++i) {
    names.push_back(prefix + std::to_string(i));
  }
  return names;
}

}  // namespace cellwarp::test
