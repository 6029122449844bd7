#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cellwarp::io {

/// The human or mouse assembly, such as `GRCh38`, that the header of a VCF, BCF, PLINK 2, GTF or
/// fragments file declares. Nothing for other files, and for a header that names several.
std::optional<std::string_view> declared_build(const std::filesystem::path& path);

/// Throws InputError if two of the files declare different assemblies, since positions from one
/// would then be matched to unrelated places in the other.
void require_one_build(std::span<const std::string> paths);

}  // namespace cellwarp::io
