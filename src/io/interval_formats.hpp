#pragma once

#include <filesystem>

namespace cellwarp::io {

/// Each judges by the first row that is no comment, track line or header.
bool is_gtf(const std::filesystem::path& path);
bool is_bed(const std::filesystem::path& path);

}  // namespace cellwarp::io
