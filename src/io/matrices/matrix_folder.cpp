// A MatrixMarket file with the files that name its cells and features.

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/interval_formats.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/matrix_market.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

std::string name_without_gz(const fs::path& path) {
  return (path.extension() == ".gz" ? path.stem() : path.filename()).string();
}

fs::path find_matrix(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (name_without_gz(name).ends_with(".mtx") && !name.starts_with('.')) {
      names.push_back(name);
    }
  }
  if (error) {
    fail_input("cannot open {}: {}", folder.string(), error.message());
  }
  std::ranges::sort(names);
  if (names.empty()) {
    fail_input("the folder {} holds no matrix.mtx or matrix.mtx.gz, and is not a Zarr store",
               folder.string());
  }
  if (name_without_gz(names.front()) != name_without_gz(names.back())) {
    fail_input("the folder {} holds several matrices: {}. Give the path of one", folder.string(),
               list_some(names));
  }
  return folder / names.front();
}

/// A file beside the matrix that has its prefix, as GEO adds one, and one of the `endings`.
fs::path find_companion(const fs::path& matrix, std::initializer_list<std::string_view> endings,
                        std::string_view option) {
  const std::string name = name_without_gz(matrix);
  const std::string prefix =
      name.ends_with("matrix.mtx") ? name.substr(0, name.rfind("matrix.mtx")) : "";
  for (const std::string_view ending : endings) {
    for (const char* compression : {"", ".gz"}) {
      fs::path path = matrix.parent_path() / fmt::format("{}{}{}", prefix, ending, compression);
      if (std::error_code ignored; fs::exists(path, ignored)) {
        return path;
      }
    }
  }
  fail_input("{}: there is no {}{} beside it. Name the file with {}", matrix.string(), prefix,
             *endings.begin(), option);
}

/// Lists of names have no header in Cell Ranger's layout, but R and pandas add one.
bool is_header_word(std::string_view field) {
  const std::array<std::string, 16> words = {
      "barcode", "barcodes", "cell",     "cells", "cell_id", "feature", "feature_id", "gene",
      "genes",   "gene_id",  "gene_ids", "id",    "name",    "peak",    "V1",         "x"};
  return find_name(words, field).has_value();
}

/// The first three columns of a list of names. A column that any row lacks is empty.
std::array<std::vector<std::string>, 3> read_name_columns(const fs::path& path) {
  std::array<std::vector<std::string>, 3> columns;
  TableReader table(path, {.header = false, .split_on_spaces = false});
  for (bool is_first = true; table.next(); is_first = false) {
    if (is_first && is_header_word(table.text(0))) {
      continue;
    }
    for (Index j = 0; j < std::min(std::ssize(columns), std::ssize(table.fields())); ++j) {
      columns[j].emplace_back(table.text(j));
    }
  }
  for (std::vector<std::string>& column : columns) {
    if (column.size() != columns[0].size()) {
      column.clear();
    }
  }
  return columns;
}

void read_features(const fs::path& path, Contents& contents) {
  if (is_bed(path)) {
    for (const Interval& peak : read_bed(path).intervals) {
      contents.features.names.push_back(peak_name(peak));
    }
    return;
  }
  auto [ids, symbols, types] = read_name_columns(path);
  contents.features = {.names = std::move(ids), .symbols = std::move(symbols)};
  contents.feature_types = std::move(types);
}

}  // namespace

std::vector<std::string> read_cell_names(const fs::path& path) {
  return std::move(read_name_columns(path)[0]);
}

Contents read_matrix_market(const Context& context, const fs::path& path,
                            const DatasetOptions& options) {
  const fs::path matrix_path = fs::is_directory(path) ? find_matrix(path) : path;
  MatrixMarketFile file(context, matrix_path);
  const bool has_tenx_layout = options.cell_names.empty() && options.feature_names.empty();
  const fs::path cell_path = options.cell_names.empty()
                                 ? find_companion(matrix_path, {"barcodes.tsv"}, "--cells")
                                 : options.cell_names;
  const fs::path feature_path =
      options.feature_names.empty()
          ? find_companion(matrix_path, {"features.tsv", "genes.tsv", "peaks.bed"},
                           "--features or --peaks")
          : options.feature_names;
  Contents contents{.format = "10x-mtx", .cell_names = read_cell_names(cell_path)};
  read_features(feature_path, contents);

  const Index cells = std::ssize(contents.cell_names);
  const Index features = std::ssize(contents.features.names);
  const bool rows_fit_cells =
      file.rows() == cells && file.cols() == features && options.rows != Axis::features;
  const bool rows_fit_features =
      file.rows() == features && file.cols() == cells && options.rows != Axis::cells;
  if (!rows_fit_cells && !rows_fit_features) {
    fail_input(
        "{} is {} x {}, but {} names {} cells and {} names {} features. Check that the files "
        "belong together{}",
        matrix_path.string(), file.rows(), file.cols(), cell_path.string(), cells,
        feature_path.string(), features, options.rows ? ", and check --rows" : "");
  }
  if (rows_fit_cells && rows_fit_features && !has_tenx_layout) {
    fail_input("{} is square, so its orientation is unknown. Pass --rows cells or --rows features",
               matrix_path.string());
  }
  if (options.values == Values::unused) {
    return contents;
  }

  std::unique_ptr<EntryStore> store =
      file.read_entries(context, rows_fit_features ? Axis::features : Axis::cells, options.values);
  if (store->shape().axis == Axis::cells) {
    contents.entries_per_cell.assign(store->row_lengths().begin(), store->row_lengths().end());
  }
  contents.counts = std::move(store);
  return contents;
}

}  // namespace cellwarp::io
