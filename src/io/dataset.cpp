#include "cellwarp/dataset.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/fragments.hpp"
#include "io/matrices/cell_columns.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/matrix_market.hpp"
#include "io/memory_folder.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

using io::Contents;
using Names = std::vector<std::string>;

Contents read_hierarchy(const Context& context, const io::NodePtr& root,
                        const DatasetOptions& options) {
  if (root->find("mod")) {
    return io::read_mudata(context, root, options);
  }
  if (root->find("obs")) {
    return io::read_anndata(context, root, options);
  }
  if (root->find("col_attrs")) {
    return io::read_loom(context, root, options);
  }
  return io::read_tenx_hdf5(context, root, options);
}

void refuse_name_files(const std::filesystem::path& path, const DatasetOptions& options) {
  if (!options.cell_names.empty() || !options.feature_names.empty()) {
    fail_input(
        "{} names its own cells and features. Files of names are only for MatrixMarket and "
        "fragments",
        path.string());
  }
}

Contents read_contents(const Context& context, const std::filesystem::path& path,
                       const DatasetOptions& options) {
  if (io::MemoryFolder* folder = io::MemoryFolder::holding(path)) {
    if (const io::NodePtr root = folder->hierarchy(path)) {
      return read_hierarchy(context, root, options);
    }
  }
  std::error_code ignored;
  if (std::filesystem::is_fifo(path, ignored)) {
    fail_input("{} is a pipe, but a matrix is read more than once. Save it to a file first",
               path.string());
  }
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (!is_folder && io::is_hdf5(path)) {
    refuse_name_files(path, options);
    return read_hierarchy(context, io::open_hdf5(path), options);
  }
  if (const io::NodePtr root = io::open_zarr(path)) {
    refuse_name_files(path, options);
    Contents contents = root->find("mod") ? io::read_mudata(context, root, options)
                                          : io::read_anndata(context, root, options);
    contents.format = "zarr";
    return contents;
  }
  if (io::is_sample_sheet(path)) {
    return io::read_sample_sheet(context, path, options);
  }

  if (!options.layer.empty()) {
    fail_input("{} holds one matrix and no layers. Leave out --layer", path.string());
  }
  if (is_folder || io::MatrixMarketFile::has_banner(path)) {
    return io::read_matrix_market(context, path, options);
  }
  if (io::is_fragments_file(path, !options.cell_names.empty() || !options.feature_names.empty())) {
    return io::count_fragments(context, path, options);
  }
  refuse_name_files(path, options);
  return io::read_delimited_matrix(context, path, options);
}

/// The column whose first rows name the most cells; empty for the first column.
std::string find_cell_column(const std::filesystem::path& path, const Names& cells) {
  constexpr Index sampled_rows = 1000;
  const std::unordered_set<std::string_view> known(cells.begin(), cells.end());
  io::TableReader table(path);
  std::vector<std::unordered_set<std::string>> named(table.header().size());
  for (Index row = 0; row < sampled_rows && table.next(); ++row) {
    for (Index j = 0; j < std::ssize(named); ++j) {
      if (known.contains(table.text(j))) {
        named[j].emplace(table.text(j));
      }
    }
  }
  const auto best = std::ranges::max_element(named, {}, &std::unordered_set<std::string>::size);
  // Cells that are named by numbers could match a column of counts or clusters by chance.
  const bool is_convincing = best != named.begin() && !parse_double(*best->begin());
  return is_convincing ? table.header()[best - named.begin()] : "";
}

Names select_names(const Names& names, std::span<const Index> positions) {
  Names selected;
  for (const Index i : names.empty() ? std::span<const Index>() : positions) {
    selected.push_back(names[i]);
  }
  return selected;
}

}  // namespace

Features Features::select(std::span<const Index> positions) const {
  return {select_names(names, positions), select_names(ids, positions),
          select_names(symbols, positions)};
}

struct Dataset::State {
  const Context& context;
  std::string file;
  Contents contents;
  /// The features of one type, where the file holds several.
  std::unique_ptr<CountSource> subset;

  void check_shape() const {
    const Features& features = contents.features;
    const Index count = std::ssize(features.names);
    for (const Names* names : {&features.ids, &features.symbols, &contents.feature_types}) {
      if (!names->empty() && std::ssize(*names) != count) {
        fail_input(
            "{}: the columns that describe the features differ in length. The file is corrupt",
            file);
      }
    }
    if (!contents.counts) {
      return;
    }
    const CountShape shape = contents.counts->shape();
    if (shape.cells != std::ssize(contents.cell_names) || shape.features != count) {
      fail_input(
          "{}: the matrix {} is {} cells x {} features, but the file names {} cells and {} "
          "features",
          file, contents.element, shape.cells, shape.features, contents.cell_names.size(), count);
    }
  }

  /// Library sizes summed over genes and peaks, or genes and antibodies, would mean nothing.
  void keep_one_feature_type(const DatasetOptions& options) {
    const Factor types = make_factor(contents.feature_types);
    const bool keeps_all = options.feature_type.empty() &&
                           (options.modality == Modality::all || types.levels.size() <= 1);
    if (keeps_all || options.feature_type == "all" || !contents.counts) {
      return;
    }
    const std::string usual = options.modality == Modality::peaks ? "Peaks" : "Gene Expression";
    const std::string wanted = options.feature_type.empty() ? usual : options.feature_type;
    const std::optional<Index> type = find_name(types.levels, wanted);
    if (!type) {
      fail_input(
          "{}: no feature has the type {}. Its types are {}; choose one, or all, with "
          "--feature-type",
          file, in_quotes(wanted), list_some(types.levels));
    }
    std::vector<Index> kept;
    for (Index i = 0; i < std::ssize(types.codes); ++i) {
      if (types.codes[i] == *type) {
        kept.push_back(i);
      }
    }
    context.notice(fmt::format("{}: using the {} features of type {}, out of {}", file, kept.size(),
                               in_quotes(wanted), types.codes.size()));
    context.count_dropped("features_of_other_types", std::ssize(types.codes) - std::ssize(kept));
    subset = keep_features(*contents.counts, kept);
    contents.features = contents.features.select(kept);
  }

  void resolve_repeated_names() {
    if (const std::optional<Index> repeat = find_repeat(contents.cell_names)) {
      context.notice(fmt::format(
          "{}: cell names repeat, such as {}. The cells are kept apart, in the order of the file",
          file, in_quotes(contents.cell_names[*repeat])));
    }
    Features& features = contents.features;
    const std::optional<Index> repeat = find_repeat(features.names);
    if (!repeat) {
      return;
    }
    const bool has_unique_ids = !features.ids.empty() && !find_repeat(features.ids);
    context.notice(fmt::format(
        "{}: feature names repeat, such as {}. {}", file, in_quotes(features.names[*repeat]),
        has_unique_ids ? "The gene IDs are used as names"
                       : "The features are kept apart, in the order of the file"));
    if (has_unique_ids) {
      features = {.names = std::move(features.ids), .symbols = std::move(features.names)};
    }
  }

  void warn_of_empty_droplets() const {
    constexpr Index few_entries = 10;
    constexpr Index fewest_features_to_judge = 1000;
    const Index nearly_empty = std::ranges::count_if(
        contents.entries_per_cell, [](Index entries) { return entries < few_entries; });
    if (2 * nearly_empty > std::ssize(contents.cell_names) &&
        std::ssize(contents.features.names) >= fewest_features_to_judge) {
      context.notice(
          fmt::format("{}: {} of {} barcodes have fewer than {} features. If this is a raw matrix "
                      "with empty droplets, use the filtered one",
                      file, nearly_empty, contents.cell_names.size(), few_entries));
    }
  }

  void join_cell_table(const std::filesystem::path& path) {
    const Names& cells = contents.cell_names;
    if (const std::optional<Index> repeat = find_repeat(cells)) {
      fail_input(
          "{} cannot be joined to {}, where several cells are named {}. Put the library's name "
          "before each barcode in both files",
          path.string(), file, in_quotes(cells[*repeat]));
    }
    const io::Metadata table = io::read_metadata(path, find_cell_column(path, cells));
    const std::vector<Index> rows = io::match_names(cells, table.ids);
    const Index unmatched = std::ranges::count(rows, -1);
    if (unmatched == std::ssize(cells)) {
      fail_input("{} and {} share no cell name. {}", file, path.string(),
                 io::explain_mismatch(cells, table.ids));
    }
    if (unmatched > 0) {
      context.notice(fmt::format(
          "{} lacks {} of the {} cells, such as {}; their values are missing", path.string(),
          unmatched, cells.size(), in_quotes(cells[std::ranges::find(rows, -1) - rows.begin()])));
    }
    io::Catalog<Column> columns;
    for (const Column& column : table.columns) {
      columns.add(column.name(), [joined = column.select(rows)] { return joined; });
    }
    io::add_unreplaced_columns(columns, contents.cell_columns);
    contents.cell_columns = std::move(columns);
  }

  template <class T>
  T read(const io::Catalog<T>& catalog, std::string_view kind, std::string_view name) const {
    const std::optional<Index> found = find_name(catalog.names, name);
    if (!found) {
      fail_input("{}: there is no {} {}. It has {}", file, kind, in_quotes(name),
                 list_some(catalog.names, 50));
    }
    return catalog.readers[*found]();
  }

  void require_cells(Index count, std::string_view name) const {
    if (count != std::ssize(contents.cell_names)) {
      fail_input("{}: {} is for {} cells, but the file has {}", file, in_quotes(name), count,
                 contents.cell_names.size());
    }
  }
};

Dataset::Dataset(const Context& context, const std::filesystem::path& path,
                 const DatasetOptions& options) {
  const Stage stage(context, "read");
  state_ =
      std::make_unique<State>(State{context, path.string(), read_contents(context, path, options)});
  state_->check_shape();
  state_->warn_of_empty_droplets();
  state_->keep_one_feature_type(options);
  state_->resolve_repeated_names();
  if (!options.cell_table.empty()) {
    state_->join_cell_table(options.cell_table);
  }
}

Dataset::Dataset(Dataset&& other) noexcept = default;
Dataset& Dataset::operator=(Dataset&& other) noexcept = default;
Dataset::~Dataset() = default;

const std::string& Dataset::format() const {
  return state_->contents.format;
}
const std::string& Dataset::element() const {
  return state_->contents.element;
}
const Names& Dataset::matrix_names() const {
  return state_->contents.matrix_names;
}
bool Dataset::has_counts() const {
  return state_->contents.counts != nullptr;
}

const CountSource& Dataset::counts() const {
  if (!has_counts()) {
    fail_input("{}: no matrix is open", state_->file);
  }
  return state_->subset ? *state_->subset : *state_->contents.counts;
}

const Names& Dataset::cell_names() const {
  return state_->contents.cell_names;
}
const Features& Dataset::features() const {
  return state_->contents.features;
}

std::vector<Interval> Dataset::peaks() const {
  std::vector<Interval> peaks;
  for (const std::string& name : features().names) {
    std::optional<Interval> peak = parse_peak_name(name);
    if (!peak) {
      fail_input("{}: the feature {} is not a peak. Peaks must be named like chr1:100-600",
                 state_->file, in_quotes(name));
    }
    peaks.push_back(std::move(*peak));
  }
  return peaks;
}

Names Dataset::cell_column_names() const {
  return state_->contents.cell_columns.names;
}

Column Dataset::cell_column(std::string_view name) const {
  const Stage stage(state_->context, "read");
  if (cell_column_names().empty()) {
    fail_input("{} has no cell metadata, so no column {}. Give a table of it with --obs",
               state_->file, in_quotes(name));
  }
  Column column = state_->read(state_->contents.cell_columns, "cell metadata column", name);
  state_->require_cells(column.size(), name);
  return column;
}

Names Dataset::embedding_names() const {
  return state_->contents.embeddings.names;
}

template <class T>
Matrix<T> Dataset::embedding(std::string_view name) const {
  const Stage stage(state_->context, "read");
  const std::unique_ptr<io::NumericArray> array =
      state_->read(state_->contents.embeddings, "embedding (obsm)", name);
  state_->require_cells(array->rows(), name);
  if (array->rows() * array->cols() > state_->context.memory_available() / Index{sizeof(T)}) {
    fail_input("{}: {} is {} x {}, more than is left of the memory budget. Raise --memory",
               state_->file, in_quotes(name), array->rows(), array->cols());
  }
  Matrix<T> matrix(array->rows(), array->cols());
  array->read(state_->context, 0, matrix.rows(), matrix.data());
  return matrix;
}

template Matrix<float> Dataset::embedding(std::string_view) const;
template Matrix<double> Dataset::embedding(std::string_view) const;

Names Dataset::graph_names() const {
  return state_->contents.graphs.names;
}

SparseMatrix Dataset::graph(std::string_view name) const {
  const Stage stage(state_->context, "read");
  SparseMatrix graph = state_->read(state_->contents.graphs, "cell graph (obsp)", name);
  state_->require_cells(graph.rows(), name);
  state_->require_cells(graph.cols, name);
  return graph;
}

}  // namespace cellwarp
