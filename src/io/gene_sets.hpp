#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/dataset.hpp"

namespace cellwarp::io {

struct GeneSets {
  std::vector<std::string> names;
  /// Feature numbers. No set is empty.
  std::vector<std::vector<Index>> genes;
};

/// The feature with each name, symbol or ID, or -1.
std::vector<Index> match_genes(const Features& features, std::span<const std::string> names);
/// The same, but throws InputError for a gene that is not there.
std::vector<Index> find_genes(const Features& features, std::span<const std::string> names);

/// Reads a GMT file, or a table with a row for each member and the columns `set` and `gene`. Genes
/// that are not among `features` are dropped and counted, as are sets that lose all theirs.
GeneSets read_gene_sets(const Context& context, const std::filesystem::path& path,
                        const Features& features);

}  // namespace cellwarp::io
