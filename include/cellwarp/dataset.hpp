#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/genome.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/metadata.hpp"

namespace cellwarp {

/// What an analysis needs of the matrix's values.
enum class Values {
  /// Whole and not negative. If X is not, `layers/counts` or `raw/X` is used when it is.
  counts,
  /// Not negative, as counts are after a correction for ambient RNA.
  corrected_counts,
  /// Any finite numbers, from X unless a layer is named.
  any,
  /// The matrix is not opened: only cell names, metadata, embeddings and graphs are read.
  unused,
};

/// Which features to keep when one file holds several kinds, as multiome files do.
enum class Modality { genes, peaks, all };

struct DatasetOptions {
  Values values = Values::counts;
  Modality modality = Modality::genes;
  /// Keeps this feature type, such as "Antibody Capture", in place of the modality's.
  std::string feature_type;
  /// A layer's name, `raw`, or the path of a matrix inside the file. Empty picks the default.
  std::string layer;
  /// A table of further cell metadata, joined by the cell name in its first column.
  std::filesystem::path cell_table;
  /// Cell names, and feature names or a BED file of peaks, for a bare MatrixMarket file or
  /// a fragments file.
  std::filesystem::path cell_names;
  std::filesystem::path feature_names;
  /// What the rows of a text matrix are, where its shape and names do not tell.
  std::optional<Axis> rows;
};

struct Features {
  /// What results are keyed on: the file's index, or its gene IDs if the index repeats a name.
  std::vector<std::string> names;
  /// Gene IDs and symbols, where the file gives them apart from the names; otherwise empty.
  std::vector<std::string> ids;
  std::vector<std::string> symbols;

  Features select(std::span<const Index> positions) const;
};

/// A cells x features matrix with its annotations, in any supported format. Opening reads the
/// names; everything else is read when asked for. All methods throw InputError for bad input.
class Dataset {
 public:
  /// Detects the format from the content, and reports the choices it makes as notices.
  /// `context` must outlive the dataset.
  Dataset(const Context& context, const std::filesystem::path& path,
          const DatasetOptions& options = {});
  Dataset(Dataset&& other) noexcept;
  Dataset& operator=(Dataset&& other) noexcept;
  ~Dataset();

  /// Such as `h5ad` or `10x-mtx`.
  const std::string& format() const;
  /// Where in the file the matrix is, such as `X` or `layers/counts`.
  const std::string& element() const;
  /// All that `DatasetOptions::layer` could choose.
  const std::vector<std::string>& matrix_names() const;

  /// False if the values are unused, or if Modality::all met a file without a matrix.
  bool has_counts() const;
  /// Blocks in the orientation of the file, valid as long as the dataset.
  const CountSource& counts() const;

  const std::vector<std::string>& cell_names() const;
  const Features& features() const;
  /// The features as intervals, from their names.
  std::vector<Interval> peaks() const;

  std::vector<std::string> cell_column_names() const;
  Column cell_column(std::string_view name) const;

  /// Cells x dimensions matrices (AnnData's `obsm`). T is float or double.
  std::vector<std::string> embedding_names() const;
  template <class T>
  Matrix<T> embedding(std::string_view name) const;

  /// Cells x cells matrices (AnnData's `obsp`). Stored zeros are kept, since a distance may be
  /// 0, so a dense matrix gives all its entries. Indices are in the order of the file.
  std::vector<std::string> graph_names() const;
  SparseMatrix graph(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cellwarp
