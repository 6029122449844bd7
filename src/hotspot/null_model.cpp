#include "cellwarp/null_model.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/fail.hpp"
#include "graph/cell_label.hpp"

namespace cellwarp {
namespace {

/// Empty if the model can take this depth.
std::string_view depth_problem(NullModel model, double depth) {
  if (!(std::abs(depth) < 1e30)) {
    return "every cell needs a finite depth";
  }
  if (model == NullModel::danb && depth < 0) {
    return "the danb model needs depths of 0 or more";
  }
  if (model == NullModel::bernoulli && depth <= 0) {
    return "the bernoulli model needs positive depths";
  }
  return {};
}

}  // namespace

void check_depth(const CellModel& model) {
  for (Index cell = 0; cell < std::ssize(model.depth); ++cell) {
    const std::string_view problem = depth_problem(model.model, model.depth[cell]);
    if (!problem.empty()) {
      const auto count = std::ranges::count_if(
          model.depth, [&](double depth) { return !depth_problem(model.model, depth).empty(); });
      fail_input("{} has depth {}, but {}. Remove the {} such {}, or choose another depth",
                 graph::cell_label(model.cell_names, cell), model.depth[cell], problem, count,
                 count == 1 ? "cell" : "cells");
    }
  }
  if (model.model == NullModel::danb && !model.depth.empty() &&
      std::ranges::max(model.depth) == 0) {
    fail_input("every cell has depth 0; the danb model needs each cell's total count");
  }
}

}  // namespace cellwarp
