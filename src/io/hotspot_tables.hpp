#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "cellwarp/dataset.hpp"
#include "cellwarp/gene_modules.hpp"
#include "cellwarp/hotspot.hpp"

namespace cellwarp::io {

/// Reads a square table of distances, in the order of `cell_names`. Rows and columns are matched by
/// name where they have names; columns without names are in the order of the rows.
Matrix<double> read_distance_table(const Context& context, const std::filesystem::path& path,
                                   std::span<const std::string> cell_names);

/// A row for each gene of `order`, which ends with its symbol if the features have symbols.
void write_gene_table(const Context& context, const std::filesystem::path& path,
                      const Features& features, std::span<const GeneAutocorrelation> genes,
                      std::span<const Index> order);

void write_module_table(const Context& context, const std::filesystem::path& path,
                        std::span<const std::string> names, const GeneModules& modules);

void write_linkage(const Context& context, const std::filesystem::path& path,
                   std::span<const Merge> linkage);

}  // namespace cellwarp::io
