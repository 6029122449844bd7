#pragma once

#include <optional>
#include <span>

#include "cellwarp/inspect.hpp"

namespace cellwarp::inspection {

using Facts = std::vector<FileFact>;

/// The weights of `weighted_sum`, which changes if a reader shifts, reorders or transposes values.
constexpr Index observation_weight(Index cell_or_sample) {
  return 1 + cell_or_sample % 97;
}
constexpr Index variable_weight(Index feature_or_variant) {
  return 1 + feature_or_variant % 89;
}

inline void add_first_and_last(Facts& facts, std::span<const std::string> ids) {
  if (!ids.empty()) {
    facts.push_back({"first_id", ids.front()});
    facts.push_back({"last_id", ids.back()});
  }
}

Facts inspect_matrix(const Context& context, const std::filesystem::path& path,
                     const DatasetOptions& options);

/// `field` is GT or DS, or empty for DS where the header declares it.
Facts inspect_variant_calls(const Context& context, const std::filesystem::path& path,
                            std::string field);

/// Nothing unless the file holds genotypes.
std::optional<Facts> inspect_genotypes(const Context& context, const std::filesystem::path& path,
                                       const std::string& field);

}  // namespace cellwarp::inspection
