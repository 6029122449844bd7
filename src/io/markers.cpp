#include <fmt/format.h>

#include <cmath>

#include "cellwarp/walk_inputs.hpp"
#include "core/fail.hpp"
#include "io/column_aliases.hpp"

namespace cellwarp {

std::vector<Marker> read_markers(const Context& context, const std::filesystem::path& path) {
  io::TableReader table(path);
  const Index gene = io::require_column(
      table, {"gene", "names", "entrez", "gene_id", "gene_name", "symbol", "feature"});
  const Index label = io::require_column(table, {"label", "cluster", "group", "cell_type", "type"});
  const auto fold_change =
      io::find_column(table, {"logfc", "avg_log2FC", "avg_logFC", "avg_diff", "logfoldchanges",
                              "log2fc", "log2FoldChange", "log_fold_change", "lfc"});
  const auto adjusted_pval = io::find_column(table, {"p_val_adj", "pvals_adj", "padj", "fdr"});
  if (!fold_change) {
    context.notice(
        fmt::format("{} has no column logfc, so its markers count alike", path.string()));
  }

  std::vector<Marker> markers;
  while (table.next()) {
    Marker marker{std::string(table.text(gene)), std::string(table.text(label))};
    if (marker.label.empty()) {
      table.fail("the marker has no label; name its cell type, or remove the row");
    }
    if (fold_change) {
      marker.log_fold_change = table.number(*fold_change);
    }
    if (!std::isfinite(marker.log_fold_change)) {
      table.fail(fmt::format("the log fold change is '{}'; give a finite number, or remove the row",
                             table.text(*fold_change)));
    }
    marker.adjusted_pval = adjusted_pval ? table.number(*adjusted_pval) : 0;
    markers.push_back(std::move(marker));
  }
  if (markers.empty()) {
    fail_input("{} holds no markers; give a row for each gene and label", path.string());
  }
  return markers;
}

}  // namespace cellwarp
