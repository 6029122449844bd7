#include "walk_files.hpp"

#include <algorithm>

#include "io/output_file.hpp"
#include "label_tables.hpp"

namespace cellwarp::cli {
namespace {

using Names = std::span<const std::string>;

template <class T>
void write(Run& run, const std::string& file, std::string_view corner, Names rows, Names columns,
           const Matrix<T>& values) {
  if (!values.empty()) {
    io::write_matrix(run.context, run.output(file), corner, rows, columns, values.view());
  }
}

void write_cells(Run& run, Names cell_names, const WalkData& data, const WalkResult& result) {
  const LabelNodes& nodes = result.nodes;
  const CellLabels& cells = result.cells;
  const Names leaves = Names(nodes.names).first(nodes.leaves);
  write(run, "label_edges.tsv.gz", "cell", cell_names, leaves, result.label_edges);
  write(run, "influence.tsv.gz", "cell", cell_names, nodes.names, cells.influence);
  write(run, "cell_scores.tsv.gz", "cell", cell_names, nodes.names, cells.scores);
  write(run, "uncertain_pairs.tsv", "label", leaves, leaves, cells.uncertain_pairs);

  std::vector<std::string> header = {"cell",      "label",     "node",         "margin",
                                     "runner_up", "uncertain", "doublet_score"};
  const Index listed_sets = data.label_sets.size() > 1 ? std::ssize(data.label_sets) : 0;
  for (Index set = 0; set < listed_sets; ++set) {
    header.push_back("label_" + data.label_sets[set].name);
  }
  write_table(run, "cells.tsv", header, std::ssize(cell_names), [&](Index cell, io::Row& row) {
    row.text(cell_names[cell])
        .text(nodes.name_of(cells.label[cell]))
        .text(nodes.name_of(cells.node[cell]));
    row.number(cells.margin[cell]).text(nodes.name_of(cells.runner_up[cell]));
    row.integer(cells.uncertain[cell] ? 1 : 0).number(cells.doublet_score[cell]);
    for (Index set = 0; set < listed_sets; ++set) {
      row.text(nodes.name_of(cells.label_by_set(cell, set)));
    }
  });
}

/// Each edge once, between 0-based row numbers.
void write_graph(Run& run, SparseView graph) {
  io::TableWriter table(run.context, run.output("cell_graph.tsv.gz"), {"cell", "other", "weight"});
  const auto format = [&](Index cell, io::Row& row) {
    bool is_first = true;
    for (Index entry = graph.offsets[cell]; entry < graph.offsets[cell + 1]; ++entry) {
      if (graph.indices[entry] >= cell) {
        if (!std::exchange(is_first, false)) {
          row.end_row();
        }
        row.integer(cell).integer(graph.indices[entry]).number(graph.values[entry]);
      }
    }
  };
  table.write_rows(graph.rows, format, 2 * graph.entries() / graph.rows + 1);
  table.close();
}

void write_labels(Run& run, const WalkData& data, const WalkResult& result) {
  const LabelNodes& nodes = result.nodes;
  write_table(
      run, "nodes.tsv", {"node", "parent", "leaf", "set"}, nodes.size(),
      [&](Index node, io::Row& row) {
        const NodeId parent = nodes.parents[node];
        row.text(nodes.names[node])
            .text(nodes.name_of(parent == LabelNodes::no_parent ? no_label : parent));
        row.integer(node < nodes.leaves ? 1 : 0).text(data.label_sets[nodes.sets[node]].name);
      });
  write(run, "label_influence.tsv.gz", "label", nodes.names, nodes.names, result.label_influence);
  write(run, "label_z.tsv.gz", "label", nodes.names, nodes.names, result.label_z);
  if (result.inferred_tree) {
    io::OutputFile file(run.output("inferred_tree.nwk"));
    file.write(to_newick(*result.inferred_tree) + "\n");
    file.close();
  }
  write_table(run, "left_out.tsv", {"kind", "name"}, std::ssize(result.left_out),
              [&](Index i, io::Row& row) {
                row.text(result.left_out[i].kind).text(result.left_out[i].name);
              });
}

void write_tuning(Run& run, const WalkData& data, std::span<const TuningPoint> points) {
  std::vector<std::string> header;
  for (const LabelSet& set : data.label_sets) {
    header.push_back(data.label_sets.size() == 1 ? "weight" : "weight_" + set.name);
  }
  for (std::size_t filter = 1; filter <= data.filters.size(); ++filter) {
    header.push_back("filter_strength_" + std::to_string(filter));
  }
  header.insert(header.end(), {"homogeneity", "labels_used"});
  write_table(run, "tuning.tsv", header, std::ssize(points), [&](Index i, io::Row& row) {
    std::ranges::for_each(points[i].label_weights, [&](double weight) { row.number(weight); });
    std::ranges::for_each(points[i].filter_strengths,
                          [&](double strength) { row.number(strength); });
    row.number(points[i].homogeneity).integer(points[i].labels_used);
  });
}

std::string_view status_of(const RegionLabel& label) {
  if (label.open_cells > 0) {
    return "ok";
  }
  return label.peaks == 0 ? "on_no_peak" : "open_in_no_cell";
}

void write_regions(Run& run, std::span<const Region> regions, const WalkResult& result) {
  const LabelNodes& nodes = result.nodes;
  const std::vector<std::string> names = names_of(regions);
  write(run, "region_influence.tsv.gz", "region", names, nodes.names, result.regions.influence);
  write(run, "region_z.tsv.gz", "region", names, nodes.names, result.regions.z);
  write(run, "region_scores.tsv.gz", "region", names, nodes.names, result.regions.scores);

  std::vector<std::string> header = {"region", "gene", "label", "pval", "log10_pval", "fdr"};
  if (nodes.has_tree()) {
    header.insert(header.end(), {"tree_specific", "tree_top"});
  } else {
    header.emplace_back("flat");
  }
  header.insert(header.end(), {"binomial_label", "binomial_min_log_p", "peaks", "open_cells",
                               "status", "chrom", "start", "end", "ref", "alt"});
  const bool follows_genome = regions.front().alleles_follow_genome;
  if (!follows_genome) {
    header.resize(header.size() - 2);
    header.insert(header.end(), {"other_allele", "effect_allele"});
  }
  write_table(run, "regions.tsv", header, std::ssize(regions), [&](Index i, io::Row& row) {
    const Region& region = regions[i];
    const RegionLabel& label = result.regions.labels[i];
    row.text(region.name).text(or_missing(region.gene)).text(nodes.name_of(label.label));
    add_test(row, label.log_pval, label.fdr);
    if (nodes.has_tree()) {
      row.text(nodes.name_of(label.tree_specific)).text(nodes.name_of(label.tree_top));
    } else {
      row.text(nodes.name_of(label.flat));
    }
    row.text(nodes.name_of(label.binomial_label)).number(label.binomial_log_pval);
    row.integer(label.peaks).integer(label.open_cells).text(status_of(label));
    row.text(region.interval.chromosome)
        .integer(region.interval.start)
        .integer(region.interval.end);
    row.text(or_missing(region.reference_allele)).text(or_missing(region.alternative_allele));
  });

  const auto& labels = result.regions.labels;
  run.found("regions_scored", Index{std::ranges::count_if(
                                  labels, [](const RegionLabel& r) { return r.open_cells > 0; })});
  run.found("regions_labelled", Index{std::ranges::count_if(
                                    labels, [](const RegionLabel& r) { return r.label >= 0; })});
}

void write_genes(Run& run, const WalkResult& result) {
  const std::vector<std::string> header = {"gene",
                                           "divergent",
                                           "divergent_published",
                                           "labels",
                                           "published_labels",
                                           "n_labels",
                                           "n_published_labels",
                                           "max_l1",
                                           "regions",
                                           "scored_regions"};
  write_table(run, "genes.tsv", header, std::ssize(result.genes), [&](Index i, io::Row& row) {
    const GeneDivergence& gene = result.genes[i];
    row.text(gene.gene).integer(gene.divergent ? 1 : 0).integer(gene.divergent_published ? 1 : 0);
    row.text(joined(result.nodes.names, gene.labels))
        .text(joined(result.nodes.names, gene.published_labels));
    row.integer(std::ssize(gene.labels)).integer(std::ssize(gene.published_labels));
    row.number(gene.max_distance).integer(gene.regions).integer(gene.scored_regions);
  });
  run.found("divergent_genes",
            Index{std::ranges::count_if(result.genes, &GeneDivergence::divergent)});
}

}  // namespace

void write_walk(Run& run, Names cell_names, const WalkData& data, const WalkResult& result) {
  run.found("cells", std::ssize(cell_names));
  run.found("labels", Index{result.nodes.leaves});
  if (result.graph_error) {
    run.found("graph_error", *result.graph_error);
  }
  write_cells(run, cell_names, data, result);
  write_labels(run, data, result);
  if (result.cell_graph.rows() > 0) {
    write_graph(run, result.cell_graph);
  }
  if (!result.tuning.empty()) {
    write_tuning(run, data, result.tuning);
  }
  if (!data.regions.empty()) {
    write_regions(run, data.regions, result);
    write_genes(run, result);
  }
  const std::vector<std::string> sets = names_of(data.region_sets);
  write(run, "set_edges.tsv.gz", "cell", cell_names, sets, result.region_sets.edges);
  write(run, "set_influence.tsv.gz", "set", sets, result.nodes.names, result.region_sets.influence);
  write(run, "set_z.tsv.gz", "set", sets, result.nodes.names, result.region_sets.z);
}

}  // namespace cellwarp::cli
