#pragma once

#include <optional>

#include "cellwarp/neighbor_table.hpp"

namespace cellwarp::io {

/// Reads a table of numbers whose header, first column of names, or both may be missing, as when
/// NumPy saved it. The number of `cells`, where it is known, settles whether a first row of
/// numbers is a header.
CellTable read_cell_table(const Context& context, const std::filesystem::path& path,
                          std::optional<Index> cells);

}  // namespace cellwarp::io
