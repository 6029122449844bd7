#include "de/cell_totals.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "core/text.hpp"
#include "formula/arithmetic.hpp"
#include "formula/syntax.hpp"

namespace cellwarp::de {
namespace {

const std::string detected_name = "cngeneson";
const std::string mitochondrial_name = "pc_mito";

struct Sums {
  std::vector<double> all;
  std::vector<double> detected;
  std::vector<double> mitochondrial;
};

/// `shares` is 1 for each mitochondrial gene, else 0.
Sums sum_by_cell(const Context& context, const CountSource& counts,
                 const std::vector<float>& shares) {
  const CountShape shape = counts.shape();
  const std::vector<double> zeros(shape.cells);
  Sums sums{zeros, zeros, zeros};
  // Mitochondrial genes usually stand together, so a cell's row is searched only that far.
  const Index first_marked = std::ranges::find(shares, 1.0F) - shares.begin();
  const Index last_marked = std::ranges::find_last(shares, 1.0F).begin() - shares.begin();
  const auto add_cells = [&](const CountBlock& block, Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const std::span<const std::int32_t> genes = block.matrix.row_indices(row);
      const std::span<const float> values = block.matrix.row_values(row);
      const Index cell = block.first + row;
      sums.all[cell] = std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                                             [](float value) -> double { return value; });
      sums.detected[cell] = static_cast<double>(genes.size());
      for (Index i = std::ranges::lower_bound(genes, first_marked) - genes.begin();
           i < std::ssize(genes) && genes[i] <= last_marked; ++i) {
        sums.mitochondrial[cell] += shares[genes[i]] * values[i];
      }
    }
  };
  const auto add_genes = [&](const CountBlock& block, Index first_cell, Index end_cell) {
    for (Index row = 0; row < block.matrix.rows; ++row) {
      const std::span<const std::int32_t> cells = block.matrix.row_indices(row);
      const std::span<const float> values = block.matrix.row_values(row);
      for (Index i = std::ranges::lower_bound(cells, first_cell) - cells.begin();
           i < std::ssize(cells) && cells[i] < end_cell; ++i) {
        sums.all[cells[i]] += values[i];
        sums.detected[cells[i]] += 1;
        sums.mitochondrial[cells[i]] += shares[block.first + row] * values[i];
      }
    }
  };
  counts.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    if (shape.axis == Axis::cells) {
      parallel_rows(context, block.matrix.offsets, block.matrix.rows, entries_per_task,
                    [&](Index begin, Index end, int) { add_cells(block, begin, end); });
    } else {
      parallel_ranges(context, shape.cells, ceil_div(shape.cells, context.threads()),
                      [&](Index begin, Index end, int) { add_genes(block, begin, end); });
    }
  });
  return sums;
}

std::vector<float> mark_mitochondrial(std::span<const std::string> gene_symbols, Index genes) {
  std::vector<float> shares(genes);
  for (std::size_t gene = 0; gene < gene_symbols.size(); ++gene) {
    const std::string start = to_lower(std::string_view(gene_symbols[gene]).substr(0, 3));
    shares[gene] = start == "mt-" || start == "mt:" ? 1 : 0;
  }
  return shares;
}

void add_column(ColumnTable& table, Column column) {
  if (!std::ranges::contains(table.names, column.name())) {
    table.names.push_back(column.name());
  }
  table.read = [others = table.read, added = std::make_shared<const Column>(std::move(column))](
                   const std::string& name) {
    return name == added->name() ? *added : others(name);
  };
}

std::vector<double> read_library_sizes(const ColumnTable& cells, const std::string& name) {
  std::vector<double> sizes = cells.column(name).numbers();
  const auto bad = std::ranges::find_if(sizes, [](double x) { return x < 0 || std::isinf(x); });
  if (bad != sizes.end()) {
    fail_input(
        "the library size {} is {} in cell {}; name a column of total counts, not their logs",
        in_quotes(name), *bad, bad - sizes.begin() + 1);
  }
  return sizes;
}

}  // namespace

ColumnTable CellTotals::select(const std::vector<Index>& rows) const {
  ColumnTable selected = table.select(rows);
  if (computes_cngeneson) {
    std::vector<double> detected = selected.read(detected_name).numbers();
    formula::standardize(detected);
    add_column(selected, Column(detected_name, std::move(detected)));
  }
  return selected;
}

CellTotals find_cell_totals(const Context& context, const CountSource& counts,
                            std::span<const std::string> gene_symbols, const ColumnTable& cells,
                            const Formula& formula, const DeOptions& options) {
  CellTotals totals{.table = cells};
  bool computes_mitochondrial = false;
  for (const std::string& name : formula.columns()) {
    if (!find_name(cells.names, name)) {
      totals.computes_cngeneson |= name == detected_name;
      computes_mitochondrial |= name == mitochondrial_name;
      if (name != detected_name && name != mitochondrial_name) {
        // This throws, before the counts are read.
        cells.column(name);
      }
    }
  }
  const bool needs_sizes = !options.normalized && formula.syntax().offsets.empty();
  if (needs_sizes && !options.library_size.empty()) {
    totals.library_sizes = read_library_sizes(cells, options.library_size);
  }
  const bool computes_sizes = needs_sizes && options.library_size.empty();
  if (!computes_sizes && !totals.computes_cngeneson && !computes_mitochondrial) {
    return totals;
  }

  const std::vector<float> shares = mark_mitochondrial(gene_symbols, counts.shape().features);
  const Index mitochondrial_genes = std::ranges::count(shares, 1.0F);
  if (computes_mitochondrial && (options.normalized || mitochondrial_genes == 0)) {
    fail_input(
        "the metadata has no column 'pc_mito', and it cannot be computed {}; add it with "
        "--obs, or take it out of the formula",
        options.normalized ? "from normalised values" : "because no gene starts with 'MT-'");
  }
  Sums sums = sum_by_cell(context, counts, shares);
  if (totals.computes_cngeneson) {
    context.notice("computed cngeneson: the number of genes detected in a cell, standardised");
    add_column(totals.table, Column(detected_name, std::move(sums.detected)));
  }
  if (computes_mitochondrial) {
    context.notice(fmt::format("computed pc_mito: the percentage of counts in {} 'MT-' genes",
                               mitochondrial_genes));
    std::ranges::transform(sums.mitochondrial, sums.all, sums.mitochondrial.begin(),
                           [](double part, double all) { return all > 0 ? 100 * part / all : 0; });
    add_column(totals.table, Column(mitochondrial_name, std::move(sums.mitochondrial)));
  }
  if (computes_sizes) {
    totals.library_sizes = std::move(sums.all);
  }
  return totals;
}

}  // namespace cellwarp::de
