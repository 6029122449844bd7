#pragma once

#include <span>
#include <string>

#include "cellwarp/neighborhoods.hpp"
#include "command.hpp"

namespace cellwarp::cli {

/// The posterior, the tree, the counts as fitted, and the checks and draws that the result holds.
void write_abundance(Run& run, const AbundanceStudy& study, const AbundanceResult& result);

void write_neighborhoods(Run& run, const NeighborhoodStudy& study,
                         std::span<const std::string> cell_names, const NeighborhoodResult& result);

}  // namespace cellwarp::cli
