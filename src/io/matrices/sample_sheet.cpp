// Several libraries, listed in a table, as one matrix.

#include <algorithm>

#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "core/text.hpp"
#include "io/matrices/cell_columns.hpp"
#include "io/matrices/contents.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

struct Library {
  std::string name;
  Dataset dataset;
  /// For each of its features, the position among the shared ones, or -1.
  std::vector<Index> shared_position;
  std::unique_ptr<CountSource> by_cells;
};

using Libraries = std::shared_ptr<std::vector<Library>>;

class JoinedCounts final : public CountSource {
 public:
  JoinedCounts(Libraries libraries, Index features)
      : libraries_(std::move(libraries)), shape_{.features = features} {
    for (const Library& library : *libraries_) {
      shape_.cells += library.by_cells->shape().cells;
      shape_.entries += library.by_cells->shape().entries;
    }
  }

  CountShape shape() const override { return shape_; }

  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override {
    SparseMatrix renumbered{.cols = shape_.features};
    Index first_cell = 0;
    for (const Library& library : *libraries_) {
      const bool has_shared_order = std::ssize(library.shared_position) == shape_.features &&
                                    std::ranges::is_sorted(library.shared_position);
      library.by_cells->scan(context, max_entries, [&](const CountBlock& block) {
        if (!has_shared_order) {
          renumber(context, block.matrix, library.shared_position, renumbered);
        }
        visit({first_cell + block.first, has_shared_order ? block.matrix : renumbered.view()});
      });
      first_cell += library.by_cells->shape().cells;
    }
  }

 private:
  static void renumber(const Context& context, const SparseView& rows,
                       std::span<const Index> positions, SparseMatrix& out) {
    shape_block(out, rows.offsets, 0, rows.rows);
    parallel_ranges(context, out.entries(), entries_per_task, [&](Index begin, Index end, int) {
      for (Index k = begin; k < end; ++k) {
        // A feature that is not shared becomes a zero, which is then removed.
        const Index position = positions[rows.indices[rows.offsets[0] + k]];
        out.indices[k] = static_cast<std::int32_t>(std::max<Index>(position, 0));
        out.values[k] = position < 0 ? 0 : rows.values[rows.offsets[0] + k];
      }
    });
    canonicalize(context, out);
  }

  Libraries libraries_;
  CountShape shape_;
};

/// Each row's text in a column of the sheet; empty if there is no such column.
Names sheet_column(const Metadata& sheet, std::string_view name) {
  for (const Column& column : sheet.columns) {
    if (find_name({&column.name(), 1}, name)) {
      return column.labels();
    }
  }
  return {};
}

Libraries open_libraries(const Context& context, const fs::path& path, const Metadata& sheet,
                         DatasetOptions options) {
  const Names& names = sheet.ids;
  const Names files = sheet_column(sheet, "path");
  const Names barcodes = sheet_column(sheet, "barcodes");
  if (names.empty() || find_repeat(files) ||
      std::ranges::count(names, "") + std::ranges::count(files, "") > 0) {
    fail_input("{}: a sample sheet needs a different library and a different path in each row",
               path.string());
  }
  options.cell_table.clear();
  auto libraries = std::make_shared<std::vector<Library>>();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const fs::path file = path.parent_path() / files[i];
    if (is_sample_sheet(file)) {
      fail_input("{}: {} is another sample sheet. List its libraries here instead", path.string(),
                 file.string());
    }
    options.cell_names =
        barcodes.empty() || barcodes[i].empty() ? fs::path() : path.parent_path() / barcodes[i];
    libraries->push_back({names[i], Dataset(context, file, options)});
  }
  return libraries;
}

const Names& feature_keys(const Library& library) {
  const Features& features = library.dataset.features();
  return features.ids.empty() ? features.names : features.ids;
}

/// A feature that one library lacks is unknown there, not zero, so only shared ones are kept.
Features join_features(const Context& context, const fs::path& path,
                       std::vector<Library>& libraries) {
  const Library& first = libraries.front();
  Names shared = feature_keys(first);
  Index most = 0;
  for (const Library& library : libraries) {
    const Names& keys = feature_keys(library);
    if (const std::optional<Index> repeat = find_repeat(keys)) {
      fail_input(
          "{}: the library {} has two features named {}. Libraries are joined on unique feature "
          "IDs",
          path.string(), in_quotes(library.name), in_quotes(keys[*repeat]));
    }
    const std::vector<Index> matches = match_names(shared, keys);
    const bool lacks_some = keys.size() != shared.size() || std::ranges::count(matches, -1) > 0;
    if (lacks_some && !keys.empty() && parse_peak_name(keys[0])) {
      fail_input(
          "{}: the libraries {} and {} have different peaks. List their fragments files instead, "
          "and give one set with --peaks",
          path.string(), in_quotes(first.name), in_quotes(library.name));
    }
    if (std::ranges::count(matches, -1) == std::ssize(matches)) {
      fail_input("{}: the library {} shares no feature with those before it. {}", path.string(),
                 in_quotes(library.name), explain_mismatch(shared, keys));
    }
    Names kept;
    for (std::size_t i = 0; i < shared.size(); ++i) {
      if (matches[i] >= 0) {
        kept.push_back(shared[i]);
      }
    }
    shared = std::move(kept);
    most = std::max(most, std::ssize(keys));
  }
  if (std::ssize(shared) < most) {
    context.count_dropped("features_not_in_every_library", most - std::ssize(shared));
    context.notice(
        fmt::format("{}: using the {} features that all libraries have; the largest has {}",
                    path.string(), shared.size(), most));
  }

  for (Library& library : libraries) {
    library.shared_position = match_names(feature_keys(library), shared);
  }
  return first.dataset.features().select(match_names(shared, feature_keys(first)));
}

Column join_column(const std::vector<Library>& libraries, const std::string& name) {
  Names labels;
  std::vector<double> numbers;
  for (const Library& library : libraries) {
    const Column column = library.dataset.cell_column(name);
    std::ranges::move(column.labels(), std::back_inserter(labels));
    if (column.is_numeric()) {
      numbers.insert(numbers.end(), column.numbers().begin(), column.numbers().end());
    }
  }
  return numbers.size() == labels.size() ? Column(name, make_factor(labels), std::move(numbers))
                                         : Column(name, make_factor(labels));
}

void add_columns(const Metadata& sheet, const Libraries& libraries,
                 std::vector<Index> library_of_cell, Catalog<Column>& columns) {
  const auto rows = std::make_shared<const std::vector<Index>>(std::move(library_of_cell));
  std::vector<Column> of_sheet = sheet.columns;
  of_sheet.emplace_back(sheet.id_name, make_factor(sheet.ids));
  for (const Column& column : of_sheet) {
    columns.add(column.name(), [=] { return column.select(*rows); });
  }
  Catalog<Column> of_libraries;
  for (const std::string& name : libraries->front().dataset.cell_column_names()) {
    of_libraries.add(name, [=] { return join_column(*libraries, name); });
  }
  add_unreplaced_columns(columns, of_libraries);
}

}  // namespace

bool is_sample_sheet(const fs::path& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) {
    return false;
  }
  try {
    const TableReader table(path);
    return table.find_column("library") && table.find_column("path");
  } catch (const InputError&) {
    return false;  // Not a table. Its own reader will say what is wrong with it.
  }
}

Contents read_sample_sheet(const Context& context, const fs::path& path,
                           const DatasetOptions& options) {
  if (!options.cell_names.empty()) {
    fail_input("{}: give each library's cells in a column named barcodes, not with an option",
               path.string());
  }
  const Metadata sheet = read_metadata(path, "library");
  const Libraries libraries = open_libraries(context, path, sheet, options);
  Contents contents{.format = "sample-sheet"};
  std::vector<Index> library_of_cell;
  for (Index i = 0; i < std::ssize(*libraries); ++i) {
    const Library& library = (*libraries)[i];
    for (const std::string& barcode : library.dataset.cell_names()) {
      contents.cell_names.push_back(library.name + ":" + barcode);
    }
    library_of_cell.resize(contents.cell_names.size(), i);
  }
  add_columns(sheet, libraries, std::move(library_of_cell), contents.cell_columns);
  if (options.values == Values::unused) {
    return contents;
  }

  contents.features = join_features(context, path, *libraries);
  for (Library& library : *libraries) {
    library.by_cells = orient(context, library.dataset.counts(), Axis::cells);
  }
  contents.counts = std::make_unique<JoinedCounts>(libraries, std::ssize(contents.features.names));
  return contents;
}

}  // namespace cellwarp::io
