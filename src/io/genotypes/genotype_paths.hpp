#pragma once

#include <filesystem>
#include <vector>

namespace cellwarp::io {

/// The files of calls that a user's name stands for, each once. The name may hold wildcards, and
/// may give a PLINK set by any of its files or by their prefix. chr2 comes before chr10.
std::vector<std::filesystem::path> genotype_paths(const std::filesystem::path& name);

}  // namespace cellwarp::io
