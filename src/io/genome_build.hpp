#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cellwarp/context.hpp"

namespace cellwarp::io {

/// What the start of a file tells about the genome that its positions are on.
struct Coordinates {
  /// The human or mouse assembly, such as `GRCh38`. Empty unless the file declares exactly one.
  std::string_view build;
  /// The name of one chromosome, as the file spells it.
  std::string chromosome;
};

/// For genotypes, intervals, genes, fragments, FASTA and matrices of peaks. Nothing for other
/// files, and for one that cannot be read, which is for its own reader to report.
std::optional<Coordinates> find_coordinates(const std::filesystem::path& path);

/// Throws InputError if two of the files declare different assemblies, since positions from one
/// would then be matched to unrelated places in the other. Gives notice of files that declare none,
/// and of chromosomes that are spelled in two ways.
void compare_coordinates(const Context& context, std::span<const std::string> paths);

}  // namespace cellwarp::io
