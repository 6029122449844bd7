#include "io/hotspot_tables.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cellwarp/neighbor_table.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"
#include "io/table_writer.hpp"

namespace cellwarp::io {
namespace {

/// The row of each cell.
std::vector<Index> find_rows(const std::filesystem::path& path, const CellTable& table,
                             std::span<const std::string> cell_names) {
  if (table.names.empty()) {
    if (table.values.rows() != std::ssize(cell_names)) {
      fail_input("{} has {} rows for {} cells; name the rows, or give one for each cell",
                 path.string(), table.values.rows(), cell_names.size());
    }
    std::vector<Index> rows(cell_names.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }
  std::vector<Index> rows = match_names(cell_names, table.names);
  const auto missing = std::ranges::find(rows, -1);
  if (missing != rows.end()) {
    const auto name = cell_names.subspan(missing - rows.begin(), 1);
    fail_input("{} has no row for cell {}. {}", path.string(), in_quotes(name[0]),
               explain_mismatch(name, table.names));
  }
  return rows;
}

/// The column of each cell, or nothing unless the header names them all.
std::vector<Index> find_named_columns(const std::filesystem::path& path, Index columns,
                                      std::span<const std::string> cell_names) {
  const TableReader table(path);
  if (std::ssize(table.header()) < columns) {
    return {};
  }
  std::vector<Index> found = match_names(cell_names, std::span(table.header()).last(columns));
  return std::ranges::min(found) < 0 ? std::vector<Index>() : found;
}

}  // namespace

Matrix<double> read_distance_table(const Context& context, const std::filesystem::path& path,
                                   std::span<const std::string> cell_names) {
  const Stage stage(context, "read");
  const CellTable table = read_coordinates(context, path);
  if (table.values.rows() != table.values.cols()) {
    fail_input("{} is {} x {}; a table of distances has one row and one column for each cell",
               path.string(), table.values.rows(), table.values.cols());
  }
  const std::vector<Index> rows = find_rows(path, table, cell_names);
  const std::vector<Index> named = find_named_columns(path, table.values.cols(), cell_names);
  const std::vector<Index>& columns = named.empty() ? rows : named;

  Matrix<double> distances(std::ssize(rows), std::ssize(rows));
  for (Index i = 0; i < distances.rows(); ++i) {
    for (Index j = 0; j < distances.cols(); ++j) {
      distances(i, j) = table.values(rows[i], columns[j]);
    }
  }
  return distances;
}

void write_gene_table(const Context& context, const std::filesystem::path& path,
                      const Features& features, std::span<const GeneAutocorrelation> genes,
                      std::span<const Index> order) {
  std::vector<std::string> header = {"gene",           "C",          "Z",
                                     "pval",           "fdr",        "hotspot_pval",
                                     "hotspot_fdr",    "log10_pval", "hotspot_log10_pval",
                                     "cells_detected", "status"};
  if (!features.symbols.empty()) {
    header.emplace_back("symbol");
  }
  TableWriter table(context, path, header);
  table.write_rows(std::ssize(order), [&](Index i, Row& row) {
    const GeneAutocorrelation& gene = genes[order[i]];
    row.text(features.names[order[i]]).number(gene.c).number(gene.z);
    row.number(gene.calibrated.pval).number(gene.calibrated.fdr);
    row.number(gene.hotspot.pval).number(gene.hotspot.fdr);
    row.number(gene.calibrated.log10_pval).number(gene.hotspot.log10_pval);
    row.integer(gene.detected).text(to_string(gene.status));
    if (!features.symbols.empty()) {
      row.text(features.symbols[order[i]]);
    }
  });
  table.close();
}

void write_module_table(const Context& context, const std::filesystem::path& path,
                        std::span<const std::string> names, const GeneModules& modules) {
  TableWriter table(context, path, {"gene", "module"});
  table.write_rows(std::ssize(names),
                   [&](Index i, Row& row) { row.text(names[i]).integer(modules.labels[i]); });
  table.close();
}

void write_linkage(const Context& context, const std::filesystem::path& path,
                   std::span<const Merge> linkage) {
  TableWriter table(context, path, {"left", "right", "height", "size"});
  table.write_rows(std::ssize(linkage), [&](Index i, Row& row) {
    const Merge& merge = linkage[i];
    row.integer(merge.left).integer(merge.right).number(merge.height).integer(merge.size);
  });
  table.close();
}

}  // namespace cellwarp::io
