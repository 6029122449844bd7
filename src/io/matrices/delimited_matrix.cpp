// A dense matrix as text, with names along both edges.

#include <algorithm>

#include "core/entry_store.hpp"
#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "core/text.hpp"
#include "io/fragments.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/value_rule.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::io {
namespace {

/// What a name is the name of, if its form tells.
std::optional<Axis> axis_of_name(std::string_view name) {
  if (looks_like_barcode(name)) {
    return Axis::cells;
  }
  if (is_ensembl_id(name) || (name.starts_with("chr") && parse_peak_name(name))) {
    return Axis::features;
  }
  return std::nullopt;
}

/// What the rows are, if the names in the header and the current row tell.
std::optional<Axis> row_axis_by_names(const TableReader& table) {
  if (const std::optional<Axis> axis = axis_of_name(table.text(0))) {
    return axis;
  }
  if (const std::optional<Axis> axis = axis_of_name(table.header()[1])) {
    return other_axis(*axis);
  }
  const std::string corner = to_lower(table.header()[0]);
  if (corner.starts_with("cell") || corner.starts_with("barcode")) {
    return Axis::cells;
  }
  for (const char* word : {"gene", "feature", "peak", "symbol"}) {
    if (corner.starts_with(word)) {
      return Axis::features;
    }
  }
  return std::nullopt;
}

/// A wrong guess would swap cells and genes silently, so without evidence the user is asked.
Axis detect_row_axis(const std::filesystem::path& path) {
  TableReader table(path);
  if (table.header().size() < 2 || !table.next()) {
    fail_input(
        "{} is not h5ad, h5mu, loom, 10x HDF5, Zarr or MatrixMarket, nor a table of numbers with "
        "names along both edges",
        path.string());
  }
  if (const std::optional<Axis> axis = row_axis_by_names(table)) {
    return *axis;
  }
  fail_input(
      "{} is read as a table, but names such as {} do not tell whether its rows are cells or "
      "features. Pass --rows cells or --rows features",
      path.string(), in_quotes(table.text(0)));
}

EntryRun to_run(const Matrix<double>& values, Index first_row) {
  return make_run(first_row, first_row + values.rows(), [&](auto emit) {
    for (Index i = 0; i < values.rows(); ++i) {
      for (std::int32_t j = 0; j < values.cols(); ++j) {
        if (const auto value = static_cast<float>(values(i, j)); value != 0) {
          emit(first_row + i, j, value);
        }
      }
    }
  });
}

}  // namespace

bool is_delimited_matrix(const std::filesystem::path& path) {
  TableReader table(path);
  if (table.header().size() < 2 || !table.next() || !row_axis_by_names(table)) {
    return false;
  }
  return std::ranges::all_of(table.fields().subspan(1), [](std::string_view field) {
    return parse_integer(field).has_value();
  });
}

Contents read_delimited_matrix(const Context& context, const std::filesystem::path& path,
                               const DatasetOptions& options) {
  const Axis axis = options.rows ? *options.rows : detect_row_axis(path);
  TableReader table(path);
  std::vector<std::string> column_names(table.header().begin() + 1, table.header().end());
  std::vector<std::string> row_names;
  auto store = std::make_unique<EntryStore>(context, axis, std::ssize(column_names),
                                            EntryStore::Order::canonical);

  std::vector<float> row;
  scan_numeric_table(context, table, 1, [&](NumericTable& rows) {
    for (Index i = 0; i < rows.values.rows(); ++i) {
      row.assign(rows.values.row(i).begin(), rows.values.row(i).end());
      if (const std::optional<float> value = find_forbidden(row, options.values)) {
        fail_for_value(fmt::format("{}, row {},", path.string(), in_quotes(rows.text[0][i])),
                       *value);
      }
    }
    store->add(to_run(rows.values, std::ssize(row_names)));
    std::ranges::move(rows.text[0], std::back_inserter(row_names));
  });

  if (axis == Axis::features) {
    std::swap(row_names, column_names);
  }
  return {.format = "table",
          .cell_names = std::move(row_names),
          .features = {.names = std::move(column_names)},
          .counts = std::move(store)};
}

}  // namespace cellwarp::io
