#include "abundance_files.hpp"

#include <cmath>
#include <numbers>

#include "io/table_writer.hpp"

namespace cellwarp::cli {
namespace {

using io::Row;
using io::TableWriter;

std::string_view or_dot(const std::string& name) {
  return name.empty() ? std::string_view(".") : name;
}

void write_posterior(Run& run, std::span<const PosteriorRow> rows) {
  TableWriter table(run.context, run.output("posterior.tsv"),
                    {"quantity", "covariate", "level",      "node",     "mean",     "sd",
                     "q2.5",     "q25",       "q50",        "q75",      "q97.5",    "mcse_mean",
                     "mcse_sd",  "mcse_q2.5", "mcse_q97.5", "ess_bulk", "ess_tail", "rhat",
                     "p_up",     "p_down",    "q_value",    "unpooled"});
  table.write_rows(std::ssize(rows), [&](Index i, Row& out) {
    const PosteriorRow& row = rows[i];
    out.text(name_of(row.kind)).text(or_dot(row.covariate)).integer(row.level);
    out.text(or_dot(row.node)).number(row.mean).number(row.sd);
    out.numbers(std::span<const double>(row.quantiles)).number(row.mcse_mean).number(row.mcse_sd);
    out.number(row.mcse_lowest_quantile).number(row.mcse_highest_quantile);
    out.number(row.ess_bulk).number(row.ess_tail).number(row.rhat);
    out.number(row.p_up).number(row.p_down).number(row.q_value).number(row.unpooled);
  });
  table.close();
}

void write_nodes(Run& run, const PopulationTree& tree) {
  TableWriter table(run.context, run.output("nodes.tsv"), {"node", "parent", "level"});
  table.write_rows(tree.size() - 1, [&](Index i, Row& row) {
    const PopulationTree::Node& node = tree[i + 1];
    row.text(node.name).text(tree[node.parent].name).integer(node.level);
  });
  table.close();
}

void write_checks(Run& run, const PopulationTree& tree, std::span<const PredictiveCheck> checks) {
  TableWriter table(
      run.context, run.output("predictive.tsv"),
      {"level", "node", "statistic", "donors", "observed", "replicated", "p_greater", "flagged"});
  table.write_rows(2 * std::ssize(checks), [&](Index i, Row& row) {
    const PredictiveCheck& check = checks[i / 2];
    const PredictiveCheck::Replicated& replicated =
        i % 2 == 0 ? check.same_donors : check.new_donors;
    row.integer(tree[check.node].level).text(tree[check.node].name).text(check.statistic);
    row.text(i % 2 == 0 ? "same" : "new").number(check.observed).number(replicated.mean);
    row.number(replicated.p_greater).integer(replicated.flagged() ? 1 : 0);
  });
  table.close();
}

void write_outliers(Run& run, const AbundanceStudy& study,
                    std::span<const OutlyingCount> outliers) {
  TableWriter table(run.context, run.output("outliers.tsv"),
                    {"sample", "population", "count", "expected", "tail_probability"});
  table.write_rows(std::ssize(outliers), [&](Index i, Row& row) {
    const OutlyingCount& outlier = outliers[i];
    row.text(study.design.samples[outlier.sample]);
    row.text(study.tree[study.tree.leaf_node(outlier.leaf)].name);
    row.integer(static_cast<Index>(study.counts(outlier.sample, outlier.leaf)));
    row.number(outlier.expected).number(outlier.tail_probability);
  });
  table.close();
}

void write_counts(Run& run, const AbundanceStudy& study) {
  std::vector<std::string> header = study.tree.leaf_names();
  header.insert(header.begin(), "sample");
  TableWriter table(run.context, run.output("fitted_counts.tsv"), header);
  table.write_rows(study.counts.rows(), [&](Index sample, Row& row) {
    row.text(study.design.samples[sample]);
    for (const double count : study.counts.row(sample)) {
      row.integer(static_cast<Index>(count));
    }
  });
  table.close();
}

void write_draws(Run& run, const AbundanceResult& result) {
  std::vector<std::string> header = {"chain", "draw"};
  for (const PosteriorRow& row : result.posterior) {
    header.push_back(row.label());
  }
  TableWriter table(run.context, run.output("draws.tsv.gz"), header);
  table.write_rows(result.draws.cols(), [&](Index draw, Row& row) {
    row.integer(draw / result.sampler.draws + 1).integer(draw % result.sampler.draws + 1);
    for (Index quantity = 0; quantity < result.draws.rows(); ++quantity) {
      row.number(result.draws(quantity, draw));
    }
  });
  table.close();
}

void add_test(const NeighborhoodTest& test, Row& row) {
  row.number(test.log_fold_change).number(test.f).number(std::exp(test.log_p));
  row.number(test.log_p / std::numbers::ln10).number(test.fdr);
}

void write_tests(Run& run, const NeighborhoodStudy& study, std::span<const std::string> names,
                 const NeighborhoodResult& result) {
  std::vector<std::string> header = {
      "index_cell", "test",      "cells",           "radius",  "lfc",
      "F",          "pval",      "log10_pval",      "fdr",     "milo_lfc",
      "milo_F",     "milo_pval", "milo_log10_pval", "milo_fdr"};
  if (study.tree) {
    header.insert(header.end(), {"level", "node", "node_share", "lfc_parent", "F_parent",
                                 "pval_parent", "log10_pval_parent", "fdr_parent"});
  }
  TableWriter table(run.context, run.output("neighborhoods.tsv"), header);
  for (const NeighborhoodTests& tests : result.tests) {
    table.write_rows(std::ssize(names), [&](Index i, Row& row) {
      const Neighborhood& neighborhood = result.neighborhoods[i];
      row.text(names[i]).text(tests.hypothesis);
      row.integer(std::ssize(neighborhood.cells)).number(neighborhood.radius);
      add_test(tests.versus_total[i], row);
      add_test(tests.milo[i], row);
      if (study.tree) {
        const PopulationTree::Node& node = (*study.tree)[neighborhood.node];
        row.integer(node.level).text(node.name).number(neighborhood.node_share);
        add_test(tests.versus_parent[i], row);
      }
    });
  }
  table.close();
}

}  // namespace

void write_abundance(Run& run, const AbundanceStudy& study, const AbundanceResult& result) {
  write_posterior(run, result.posterior);
  write_nodes(run, study.tree);
  write_counts(run, study);
  if (!result.checks.empty()) {
    write_checks(run, study.tree, result.checks);
    write_outliers(run, study, result.outliers);
  }
  if (!result.draws.empty()) {
    write_draws(run, result);
  }
}

void write_neighborhoods(Run& run, const NeighborhoodStudy& study,
                         std::span<const std::string> cell_names,
                         const NeighborhoodResult& result) {
  std::vector<std::string> names;
  std::vector<std::pair<Index, Index>> memberships;
  for (const Neighborhood& neighborhood : result.neighborhoods) {
    names.push_back(cell_names[neighborhood.index_cell]);
    for (const std::int32_t cell : neighborhood.cells) {
      memberships.emplace_back(neighborhood.index_cell, cell);
    }
  }
  write_tests(run, study, names, result);
  io::write_matrix(run.context, run.output("neighborhood_counts.tsv.gz"), "index_cell", names,
                   study.design.samples, result.counts.view());

  TableWriter members(run.context, run.output("neighborhood_cells.tsv.gz"), {"index_cell", "cell"});
  members.write_rows(std::ssize(memberships), [&](Index i, Row& row) {
    row.text(cell_names[memberships[i].first]).text(cell_names[memberships[i].second]);
  });
  members.close();
  if (study.tree) {
    write_nodes(run, *study.tree);
  }
}

}  // namespace cellwarp::cli
