#pragma once

#include <span>
#include <string>

#include "cellwarp/dataset.hpp"
#include "cellwarp/de.hpp"
#include "command.hpp"

namespace cellwarp::cli {

/// The column that tells the groups apart in the tables that hold them all.
inline const std::string de_group_column = "cell_type";

/// Writes genes.tsv, samples.tsv and design.json. With `DeOptions::by`, they cover all groups, and
/// each group also has its own in a folder.
void write_de_files(Run& run, std::span<const DeFit> fits, const Features& genes,
                    const DeOptions& options);

}  // namespace cellwarp::cli
