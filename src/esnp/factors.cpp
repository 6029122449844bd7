#include <algorithm>
#include <cmath>
#include <map>

#include "cellwarp/motifs.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "esnp/gene_rows.hpp"

namespace cellwarp {
namespace {

using Triple = FactorSummary::Triple;

constexpr double min_mean_expression = 0.01;

/// The genes behind a motif's name: `FOS::JUN(var.2)` gives FOS and JUN.
std::vector<std::string> genes_of(std::string_view factor) {
  factor = trim(factor.substr(0, factor.find('(')));
  std::vector<std::string> genes;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = factor.find("::");
    genes.emplace_back(factor.substr(0, end));
    factor.remove_prefix(end == std::string_view::npos ? 0 : end + 2);
  }
  return genes;
}

/// The node of each level of the cell types, or -1.
std::vector<Index> match_types(const Context& context, const Factor& types,
                               const LabelNodes& nodes) {
  std::vector<Index> node_of_type;
  std::vector<std::string> unknown;
  for (const std::string& type : types.levels) {
    node_of_type.push_back(find_name(nodes.names, type).value_or(-1));
    if (node_of_type.back() < 0) {
      unknown.push_back(type);
    }
  }
  if (unknown.size() == types.levels.size()) {
    fail_input(
        "no cell type of the expression matrix is a node: the types are {}, the nodes {}. Name "
        "them alike",
        list_some(types.levels, 5), list_some(nodes.names, 5));
  }
  if (!unknown.empty()) {
    context.count_dropped("cell_types_not_in_tree", std::ssize(unknown));
    context.notice(
        fmt::format("cell types that are no node, and are left out: {}", list_some(unknown)));
  }
  return node_of_type;
}

/// The (gene, node) pairs at which a factor's gene is expressed.
std::set<std::pair<std::string, NodeId>> find_expressed(const Context& context,
                                                        const std::set<Triple>& triples,
                                                        const LabelNodes& nodes,
                                                        const ExpressionData& rna) {
  if (std::ssize(rna.cell_types.codes) != rna.counts->shape().cells) {
    fail_input("the expression matrix needs a type for each cell");
  }
  std::set<std::string> distinct;
  for (const Triple& triple : triples) {
    std::ranges::copy(genes_of(triple.factor), std::inserter(distinct, distinct.end()));
  }
  const std::vector<std::string> genes(distinct.begin(), distinct.end());
  const std::vector<Index> node_of_type = match_types(context, rna.cell_types, nodes);
  const esnp::GeneRows rows =
      esnp::read_gene_rows(context, rna, genes, "factors_without_expression");
  const auto add_to_lineage = [&](Index cell, double value, std::vector<double>& sums) {
    const std::int32_t type = rna.cell_types.codes[cell];
    for (Index node = type == Factor::missing ? -1 : node_of_type[type]; node >= 0;
         node = nodes.parents[node]) {
      sums[node] += value;
    }
  };
  std::vector<double> cells(nodes.size());
  for (Index cell = 0; cell < std::ssize(rows.depths); ++cell) {
    add_to_lineage(cell, 1, cells);
  }

  std::set<std::pair<std::string, NodeId>> expressed;
  for (Index row = 0; row < rows.counts.rows(); ++row) {
    std::vector<double> sums(nodes.size());
    for (Index entry = rows.counts.offsets[row]; entry < rows.counts.offsets[row + 1]; ++entry) {
      const Index cell = rows.counts.indices[entry];
      add_to_lineage(cell, std::log(1e4 * rows.counts.values[entry] / rows.depths[cell]), sums);
    }
    for (NodeId node = 0; node < nodes.size(); ++node) {
      if (sums[node] > min_mean_expression * cells[node]) {
        expressed.emplace(genes[rows.found[row]], node);
      }
    }
  }
  return expressed;
}

using PairCounts = std::map<std::pair<std::string, std::string>, FactorSummary::Pair>;

void count_pairs(std::span<const Triple> of_gene, PairCounts& counts) {
  std::set<const FactorSummary::Pair*> seen;
  for (const Triple& first : of_gene) {
    for (const Triple& second : of_gene) {
      if (first.factor < second.factor && first.label != second.label) {
        FactorSummary::Pair& pair =
            counts
                .try_emplace({first.factor, second.factor},
                             FactorSummary::Pair{first.factor, second.factor})
                .first->second;
        ++pair.triple_pairs;
        pair.genes += seen.insert(&pair).second ? 1 : 0;
      }
    }
  }
}

}  // namespace

FactorSummary summarize_factors(const Context& context, const LabelledRegions& esnps,
                                std::span<const DisruptedFactor> disrupted,
                                const ExpressionData& rna) {
  const Stage stage(context, "factors");
  std::set<Triple> triples;
  for (const auto& [region, factor] : disrupted) {
    const std::string& gene = esnps.regions[region].gene;
    if (esnps.labels[region] >= 0 && esnps.divergent_genes.contains(gene)) {
      triples.insert({gene, esnps.labels[region], factor});
    }
  }
  if (rna.counts != nullptr && !triples.empty()) {
    const auto expressed = find_expressed(context, triples, esnps.nodes, rna);
    std::erase_if(triples, [&](const Triple& triple) {
      return std::ranges::any_of(genes_of(triple.factor), [&](const std::string& gene) {
        return !expressed.contains({gene, triple.label});
      });
    });
  }

  FactorSummary summary;
  std::map<std::pair<std::string, NodeId>, Index> counts;
  PairCounts pairs;
  for (auto next = triples.begin(); next != triples.end();) {
    const auto end = std::find_if(next, triples.end(),
                                  [&](const Triple& triple) { return triple.gene != next->gene; });
    const std::vector<Triple> of_gene(std::exchange(next, end), end);
    if (of_gene.front().label != of_gene.back().label) {
      ++summary.genes;
      for (const Triple& triple : of_gene) {
        summary.triples.push_back(triple);
        ++counts[{triple.factor, triple.label}];
      }
      count_pairs(of_gene, pairs);
    }
  }
  for (const auto& [key, genes] : counts) {
    summary.counts.push_back({key.first, key.second, genes});
  }
  for (const auto& [key, pair] : pairs) {
    summary.pairs.push_back(pair);
  }
  std::ranges::stable_sort(summary.counts, std::greater(), &FactorSummary::Count::genes);
  std::ranges::stable_sort(summary.pairs, std::greater(), &FactorSummary::Pair::genes);
  return summary;
}

}  // namespace cellwarp
