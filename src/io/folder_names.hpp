#pragma once

#include <span>
#include <string>
#include <vector>

namespace cellwarp::io {

/// A folder of results for each of a user's labels, such as cell types. Each is one component of a
/// path, differs from the others in more than letter case, and is not named like a result file.
std::vector<std::string> folder_names(std::span<const std::string> labels);

}  // namespace cellwarp::io
