#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "cellwarp/dataset.hpp"

namespace cellwarp {

struct FileFact {
  std::string key;
  std::variant<Index, double, std::string, std::vector<std::string>> value;
};

/// Reads a whole file of any supported format, and says what it holds, starting with its `format`.
/// `options.layer` picks a matrix, or GT or DS in a VCF. Throws InputError for a damaged file.
std::vector<FileFact> inspect(const Context& context, const std::filesystem::path& path,
                              DatasetOptions options = {});

}  // namespace cellwarp
