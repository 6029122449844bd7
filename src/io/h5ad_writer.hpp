#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "cellwarp/counts.hpp"
#include "cellwarp/metadata.hpp"

namespace cellwarp::io {

struct H5adContents {
  const CountSource& counts;
  std::span<const std::string> cell_names;
  std::span<const std::string> feature_names;
  std::span<const Column> cell_columns;
  /// Stored as `obsm/X_pca`, unless it is empty.
  MatrixView<const float> latent;
};

/// Streams the counts into a file of anndata 0.8's layout, with gzip on all threads if asked.
/// Throws std::runtime_error if the file cannot be written.
void write_h5ad(const Context& context, const std::filesystem::path& path,
                const H5adContents& contents, bool compress = false);

}  // namespace cellwarp::io
