// The tables that the analyses of eSNPs read: a walk's results, reporter ratios and motif hits.

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <unordered_map>

#include "cellwarp/motifs.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/column_aliases.hpp"

namespace cellwarp {
namespace {

const io::Aliases variant_names = {"variant", "region", "variant_id", "snp_id",
                                   "snp",     "rsid",   "id",         "name"};

LabelNodes read_nodes(const std::filesystem::path& path) {
  io::TableReader table(path);
  const Index name = table.column("node");
  const Index parent = table.column("parent");
  const Index leaf = table.column("leaf");
  const Index set = table.column("set");
  LabelNodes nodes;
  std::vector<std::string> parents;
  std::map<std::string, Index, std::less<>> sets;
  while (table.next()) {
    if (table.integer(leaf) == 1 && nodes.leaves++ != nodes.size()) {
      table.fail("a leaf follows an inner node; use the table as walk wrote it");
    }
    nodes.names.emplace_back(table.text(name));
    parents.emplace_back(table.text(parent));
    nodes.sets.push_back(sets.emplace(table.text(set), sets.size()).first->second);
  }
  for (NodeId node = 0; node < nodes.size(); ++node) {
    const auto found = std::find(nodes.names.begin() + std::max(node + 1, nodes.leaves),
                                 nodes.names.end(), parents[node]);
    if (found == nodes.names.end() && !io::is_missing(parents[node])) {
      fail_input("{}: the parent {} is no later inner node; use the table as walk wrote it",
                 path.string(), in_quotes(parents[node]));
    }
    nodes.parents.push_back(found == nodes.names.end()
                                ? LabelNodes::no_parent
                                : static_cast<NodeId>(found - nodes.names.begin()));
  }
  return nodes;
}

std::vector<NodeId> read_labels(const std::filesystem::path& path, const LabelNodes& nodes,
                                std::string_view column_name) {
  std::unordered_map<std::string_view, NodeId> ids;
  for (NodeId node = no_label; node < nodes.size(); ++node) {
    ids.emplace(nodes.name_of(node), node);
  }
  io::TableReader table(path);
  const Index column = table.column(column_name);
  std::vector<NodeId> labels;
  while (table.next()) {
    const auto id = ids.find(table.text(column));
    if (id == ids.end()) {
      table.fail(fmt::format("the label {} is not in nodes.tsv; use the tables of one walk",
                             in_quotes(table.text(column))));
    }
    labels.push_back(id->second);
  }
  return labels;
}

std::set<std::string> read_flagged_genes(const std::filesystem::path& path,
                                         std::string_view column_name) {
  io::TableReader table(path);
  const Index gene = table.column("gene");
  const Index flag = table.column(column_name);
  std::set<std::string> genes;
  while (table.next()) {
    if (table.integer(flag) == 1) {
      genes.emplace(table.text(gene));
    }
  }
  return genes;
}

double read_ratio(const io::TableReader& table, Index column) {
  const double ratio = table.number(column);
  if (ratio <= 0 || std::isinf(ratio)) {
    table.fail(
        fmt::format("the ratio is {}; give RNA/DNA ratios above 0, not their logarithms", ratio));
  }
  return ratio;
}

}  // namespace

LabelledRegions read_walk_folder(const Context& context, const std::filesystem::path& folder,
                                 bool published) {
  const Stage stage(context, "read");
  if (!std::filesystem::exists(folder / "regions.tsv")) {
    fail_input(
        "{} holds no regions.tsv; give the --out folder of a `cellwarp walk` that had --regions",
        folder.string());
  }
  LabelledRegions walk{.regions = read_regions(context, folder / "regions.tsv"),
                       .nodes = read_nodes(folder / "nodes.tsv")};
  const std::string_view published_rule = walk.nodes.has_tree() ? "tree_top" : "flat";
  walk.labels =
      read_labels(folder / "regions.tsv", walk.nodes, published ? published_rule : "label");
  walk.divergent_genes =
      read_flagged_genes(folder / "genes.tsv", published ? "divergent_published" : "divergent");
  io::TableReader table(folder / "region_z.tsv.gz");
  walk.z = io::read_numeric_table(context, table).values;
  if (walk.labels.size() != walk.regions.size() || walk.z.rows() != std::ssize(walk.regions) ||
      walk.z.cols() != walk.nodes.size()) {
    fail_input(
        "{}: regions.tsv, nodes.tsv and region_z.tsv.gz differ in size; use the tables of one walk",
        folder.string());
  }
  return walk;
}

ReporterRatios read_reporter_ratios(const Context& context, const std::filesystem::path& path) {
  io::TableReader table(path);
  const Index name = io::require_column(table, variant_names);
  const Index reference = io::require_column(table, {"ref_ratio", "ref", "reference"});
  const Index alternative = io::require_column(table, {"alt_ratio", "alt", "alternative"});
  const std::optional<Index> control = table.find_column("control");
  ReporterRatios ratios;
  std::set<std::string> seen;
  while (table.next()) {
    const std::string kind =
        !control || io::is_missing(table.text(*control)) ? "" : to_lower(table.text(*control));
    if (!kind.empty() && kind != "positive" && kind != "negative") {
      table.fail(
          fmt::format("the control is {}; write positive or negative, or nothing for a variant",
                      in_quotes(kind)));
    }
    const ReporterRatios::Variant row{std::string(table.text(name)), read_ratio(table, reference),
                                      read_ratio(table, alternative)};
    if (std::isnan(row.reference) || (kind.empty() && std::isnan(row.alternative))) {
      context.count_dropped("rows_without_ratios", 1);
    } else if (!kind.empty()) {
      (kind == "positive" ? ratios.positive_controls : ratios.negative_controls)
          .push_back(row.reference);
    } else if (seen.insert(row.name).second) {
      ratios.variants.push_back(row);
    } else {
      table.fail(fmt::format("the variant {} has a second row; combine replicates first",
                             in_quotes(row.name)));
    }
  }
  return ratios;
}

std::vector<DisruptedFactor> read_disrupted_factors(const Context& context,
                                                    const std::filesystem::path& path,
                                                    std::span<const Region> regions) {
  std::unordered_map<std::string_view, std::vector<Index>> by_name;
  for (Index region = 0; region < std::ssize(regions); ++region) {
    by_name[regions[region].name].push_back(region);
  }
  io::TableReader table(path);
  const Index variant = io::require_column(table, variant_names);
  const Index factor = io::require_column(table, {"factor", "tf", "geneSymbol"});
  std::vector<DisruptedFactor> disrupted;
  while (table.next()) {
    const auto found = by_name.find(table.text(variant));
    if (found == by_name.end() || io::is_missing(table.text(factor))) {
      context.count_dropped("disruptions_without_region_or_factor", 1);
      continue;
    }
    for (const Index region : found->second) {
      disrupted.push_back({region, std::string(table.text(factor))});
    }
  }
  if (disrupted.empty()) {
    fail_input("{}: none of its variants is among the regions; name the variants alike in both",
               path.string());
  }
  return disrupted;
}

}  // namespace cellwarp
