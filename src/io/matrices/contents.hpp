#pragma once

// What each format's reader hands to Dataset.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cellwarp/dataset.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::io {

/// Named elements that are read only when asked for, so that an odd one does no harm.
template <class T>
struct Catalog {
  std::vector<std::string> names;
  std::vector<std::function<T()>> readers;

  void add(std::string name, std::function<T()> reader) {
    names.push_back(std::move(name));
    readers.push_back(std::move(reader));
  }
};

struct Contents {
  std::string format;
  std::string element;
  /// The elements that could have been chosen.
  std::vector<std::string> matrix_names;
  std::vector<std::string> cell_names;
  Features features;
  /// Such as "Gene Expression", for each feature; empty if the file does not say.
  std::vector<std::string> feature_types;
  /// Null if the values are unused.
  std::unique_ptr<CountSource> counts;
  /// The number of entries of each cell, where that is known without a scan.
  std::vector<Index> entries_per_cell;
  Catalog<Column> cell_columns;
  Catalog<std::unique_ptr<NumericArray>> embeddings;
  Catalog<SparseMatrix> graphs;
};

/// `root` is an h5ad file, an AnnData Zarr store or a modality of an h5mu file.
Contents read_anndata(const Context& context, const NodePtr& root, const DatasetOptions& options);
Contents read_mudata(const Context& context, const NodePtr& root, const DatasetOptions& options);
Contents read_tenx_hdf5(const Context& context, const NodePtr& root, const DatasetOptions& options);
Contents read_loom(const Context& context, const NodePtr& root, const DatasetOptions& options);

/// `path` is the matrix file or its folder.
Contents read_matrix_market(const Context& context, const std::filesystem::path& path,
                            const DatasetOptions& options);

/// True for a table whose names tell cells from features, and whose first row is whole numbers.
bool is_delimited_matrix(const std::filesystem::path& path);
Contents read_delimited_matrix(const Context& context, const std::filesystem::path& path,
                               const DatasetOptions& options);

Contents count_fragments(const Context& context, const std::filesystem::path& path,
                         const DatasetOptions& options);

/// True for a table with the columns `library` and `path`.
bool is_sample_sheet(const std::filesystem::path& path);
Contents read_sample_sheet(const Context& context, const std::filesystem::path& path,
                           const DatasetOptions& options);

/// The first column of a list such as `barcodes.tsv`.
std::vector<std::string> read_cell_names(const std::filesystem::path& path);

}  // namespace cellwarp::io
