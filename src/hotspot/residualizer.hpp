#pragma once

#include <cstdint>
#include <span>

#include "backend/buffer.hpp"
#include "backend/residuals.hpp"
#include "cellwarp/cell_graph.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/null_model.hpp"

namespace cellwarp::hotspot {

/// Throws InputError unless the counts, the graph and the depths fit each other and the model.
void check_inputs(const CountSource& counts, const CellGraph& graph, const CellModel& model);

/// Throws InputError if the fit found values that the model cannot take.
void check_fit(const GeneFit& fit);

/// A null model's view of the cells, on the device: what fits genes and expands their residuals.
class Residualizer {
 public:
  /// `model` must have passed `check_inputs`. Cell i goes to row `row_of_cell[i]` of the residuals.
  Residualizer(Backend& backend, const CellModel& model, std::span<const std::int32_t> row_of_cell);

  FitDesign fit_design() const { return {summary_, predictors_.span(), bins_.span()}; }
  ResidualRows rows() const {
    return {summary_.model, row_of_cell_.span(), rounded_predictors_.span()};
  }

 private:
  CellSummary summary_;
  DeviceBuffer<double> predictors_;
  DeviceBuffer<std::uint8_t> bins_;
  DeviceBuffer<std::int32_t> row_of_cell_;
  DeviceBuffer<float> rounded_predictors_;
};

}  // namespace cellwarp::hotspot
