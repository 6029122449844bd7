#include "de_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <numbers>
#include <ranges>
#include <set>

#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/folder_names.hpp"
#include "io/table_writer.hpp"

namespace cellwarp::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A numeric column of genes.tsv.
struct GeneColumn {
  std::string name;
  std::function<double(const DeFit&, Index)> value;
};

class GeneColumns {
 public:
  /// `fits` may differ in their coefficients, since a group may lack a level.
  GeneColumns(std::span<const DeFit> fits, const DeOptions& options) : fits_(fits) {
    add("n_detected", [](const DeGene& gene) { return static_cast<double>(gene.detected); });
    if (options.split) {
      add_split();
    }
    if (options.model == DeModel::hurdle) {
      add_hurdle();
    } else {
      add_negative_binomial();
    }
  }

  const std::vector<GeneColumn>& all() const { return columns_; }

 private:
  using Part = PartResult DeGene::*;

  template <class Value>
  void add(std::string name, Value value) {
    columns_.push_back({std::move(name), [value](const DeFit& fit, Index gene) -> double {
                          return std::invoke(value, fit.genes[gene]);
                        }});
  }

  template <class Value>
  void add(std::string name, Part part, Value value) {
    add(std::move(name), [=](const DeGene& gene) -> double {
      return static_cast<double>(std::invoke(value, gene.*part));
    });
  }

  template <class LogP>
  void add_p_value(const std::string& name, LogP log_p) {
    add(name, [=](const DeGene& gene) { return std::exp(std::invoke(log_p, gene)); });
    add("log10_" + name,
        [=](const DeGene& gene) { return std::invoke(log_p, gene) / std::numbers::ln10; });
  }

  /// A column for each name in some fit's list, and for each of the prefixes.
  void add_listed(
      std::vector<std::string> DeFit::* names, Part part,
      const std::vector<std::pair<std::string, std::vector<double> PartResult::*>>& kinds) {
    std::set<std::string> seen;
    for (const DeFit& owner : fits_) {
      for (const std::string& name : owner.*names) {
        if (!seen.insert(name).second) {
          continue;
        }
        for (const auto& [prefix, values] : kinds) {
          const auto value = [=](const DeFit& fit, Index gene) {
            const std::size_t position = std::ranges::find(fit.*names, name) - (fit.*names).begin();
            const std::vector<double>& listed = fit.genes[gene].*part.*values;
            return position < listed.size() ? listed[position] : not_estimated;
          };
          columns_.push_back({prefix + name, value});
        }
      }
    }
  }

  void add_coefficients(const std::string& prefix, Part part) {
    add_listed(
        &DeFit::coefficient_names, part,
        {{prefix + "coef_", &PartResult::coefficients}, {prefix + "se_", &PartResult::errors}});
  }

  void add_random_effects(const std::string& prefix, Part part) {
    if (is_mixed()) {
      add_listed(&DeFit::spread_names, part, {{prefix, &PartResult::spreads}});
      add(prefix + "singular", part,
          [](const PartResult& result) { return result.fitted ? result.singular : not_estimated; });
      add(prefix + "test_df", part, &PartResult::denominator_df);
    }
  }

  bool is_mixed() const { return !fits_.front().spread_names.empty(); }

  void add_hurdle() {
    for (const auto& [prefix, part] :
         {std::pair<std::string, Part>{"C_", &DeGene::expression}, {"D_", &DeGene::detection}}) {
      add_coefficients(prefix, part);
      add(prefix + "loglik", part, &PartResult::log_likelihood);
      add(prefix + "lrt", part, &PartResult::lrt);
      add(prefix + "df", part, &PartResult::df);
      add(prefix + "fitted", part, &PartResult::fitted);
      add_random_effects(prefix, part);
      if (is_mixed()) {
        add(prefix + "p", part, [](const PartResult& result) { return std::exp(result.log_p); });
      }
    }
    add("C_sigma", &DeGene::expression, &PartResult::dispersion);
    if (!is_mixed()) {
      add("C_var_ml", &DeGene::raw_variance);
      add("C_var_ml_shrunk", &DeGene::shrunk_variance);
      columns_.push_back({"prior_var", [](const DeFit& fit, Index) { return fit.prior_variance; }});
      columns_.push_back({"prior_df", [](const DeFit& fit, Index) { return fit.prior_df; }});
    }
    add("hurdle_lrt", [](const DeGene& gene) { return gene.expression.lrt + gene.detection.lrt; });
    add("hurdle_df", [](const DeGene& gene) {
      return static_cast<double>(gene.expression.df + gene.detection.df);
    });
    add_p_value("hurdle_p", &DeGene::peer_log_p);
    add("logFC", &DeGene::peer_fold_change);
    add("logFC_var", &DeGene::peer_fold_variance);
  }

  void add_negative_binomial() {
    constexpr Part part = &DeGene::expression;
    add_coefficients("", part);
    add_random_effects("", part);
    add("nb_size", part, &PartResult::dispersion);
    add("loglik", part, [](const PartResult& result) {
      return result.fitted ? result.log_likelihood : not_estimated;
    });
    add_p_value("nebula_p", &DeGene::peer_log_p);
  }

  void add_split() {
    const auto add_column = [&](std::string name, auto value) {
      columns_.push_back({std::move(name), [value](const DeFit& fit, Index gene) -> double {
                            return std::invoke(value, fit.split[gene]);
                          }});
    };
    add_column("log2fc_within", &SplitResult::log2fc_within);
    add_column("log2fc_between", &SplitResult::log2fc_between);
    add_column("split_pval", [](const SplitResult& split) { return std::exp(split.log_p); });
    add_column("log10_split_pval",
               [](const SplitResult& split) { return split.log_p / std::numbers::ln10; });
    add_column("split_fdr", &SplitResult::fdr);
    add_column("reversal", [](const SplitResult& split) {
      return std::isnan(split.log_p) ? not_estimated : split.reversal;
    });
  }

  std::span<const DeFit> fits_;
  std::vector<GeneColumn> columns_;
};

void write_genes(const Context& context, const std::string& path, std::span<const DeFit> fits,
                 const Features& genes, const DeOptions& options, bool names_groups) {
  std::vector<std::string> header = {"gene", "log2fc",     "ci_low", "ci_high",
                                     "pval", "log10_pval", "fdr",    "status"};
  if (names_groups) {
    header.insert(header.begin() + 1, de_group_column);
  }
  const GeneColumns columns(fits, options);
  for (const GeneColumn& column : columns.all()) {
    header.push_back(column.name);
  }
  if (!genes.symbols.empty()) {
    header.emplace_back("symbol");
  }
  io::TableWriter table(context, path, header);
  for (const DeFit& fit : fits) {
    table.write_rows(std::ssize(genes.names), [&](Index i, io::Row& row) {
      const DeGene& gene = fit.genes[i];
      row.text(genes.names[i]);
      if (names_groups) {
        row.text(fit.group);
      }
      row.number(gene.log2fc).number(gene.ci_low).number(gene.ci_high);
      row.number(std::exp(gene.log_p)).number(gene.log_p / std::numbers::ln10).number(gene.fdr);
      row.text(to_string(gene.status));
      for (const GeneColumn& column : columns.all()) {
        const double value = column.value(fit, i);
        // These are used in differences, which seven digits would lose.
        const bool is_exact =
            column.name.ends_with("loglik") || column.name.ends_with("coef_Intercept");
        is_exact ? row.exact(value) : row.number(value);
      }
      if (!genes.symbols.empty()) {
        row.text(genes.symbols[i]);
      }
    });
  }
  table.close();
}

void write_samples(const Context& context, const std::string& path, std::span<const DeFit> fits) {
  std::map<std::string, Index> cells;
  for (const DeFit& fit : fits) {
    for (std::size_t sample = 0; sample < fit.design.sample_names.size(); ++sample) {
      cells[fit.design.sample_names[sample]] += fit.design.sample_cells[sample];
    }
  }
  const std::vector<std::pair<std::string, Index>> samples(cells.begin(), cells.end());
  io::TableWriter table(context, path, {"sample", "cells"});
  table.write_rows(std::ssize(samples), [&](Index i, io::Row& row) {
    row.text(samples[i].first).integer(samples[i].second);
  });
  table.close();
}

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json describe_design(const DeFit& fit, const DeOptions& options) {
  const DesignReport& design = fit.design;
  const bool is_hurdle = options.model == DeModel::hurdle;
  Json json;
  json["formula"] = options.formula;
  json["test"] = options.test;
  json["accepted"] = design.problem.empty();
  json["problem"] = or_null(design.problem);
  json["suggested_formula"] = or_null(design.suggested_formula);
  json["warnings"] = design.warnings;
  json["model"] = is_hurdle                          ? "hurdle"
                  : fit.nb_effect == NbEffect::gamma ? "nb, gamma"
                                                     : "nb, lognormal";
  json["log2fc"] = fmt::format("{}, per unit of {}, with the other columns at their means",
                               is_hurdle ? "the change in mean log2 expression, zeros included"
                                         : "the log2 ratio of mean counts",
                               options.test);
  json["cells"] = design.cells;
  json["samples"] = design.sample_names.size();
  json["individuals"] = design.individuals;
  json["sample_column"] = or_null(design.sample);
  json["individual_column"] = or_null(design.individual);
  json["replicates"] = design.replicates;
  json["replicate_df"] = design.replicate_df;
  for (const auto& [name, levels] : design.covariates) {
    json["covariates"][name]["type"] = levels.empty() ? "numeric" : "factor";
    if (!levels.empty()) {
      json["covariates"][name]["levels"] = levels;
    }
  }
  json["columns"] = Json::array();
  for (const ColumnDiagnosis& column : design.columns) {
    Json& entry = json["columns"].emplace_back();
    entry["name"] = column.name;
    entry["between_individual"] = column.between_individuals;
    entry["between_sample"] = column.between_samples;
    entry["within_sample"] = column.within_samples;
    entry["vif_cells"] = column.vif_cells;
    entry["vif_samples"] = column.vif_samples;
  }
  json["dropped_columns"] = design.dropped_columns;
  return json;
}

void write_json(const std::string& path, const Json& json) {
  std::ofstream file(path);
  file << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  file.close();
  if (!file) {
    throw std::runtime_error("design.json could not be written; is the disk full?");
  }
}

}  // namespace

void write_de_files(Run& run, std::span<const DeFit> fits, const Features& genes,
                    const DeOptions& options) {
  const Context& context = run.context;
  const Stage stage(context, "write");
  const bool has_groups = !options.by.empty();
  write_genes(context, run.output("genes.tsv"), fits, genes, options, has_groups);
  write_samples(context, run.output("samples.tsv"), fits);
  if (!has_groups) {
    write_json(run.output("design.json"), describe_design(fits.front(), options));
    return;
  }

  Json designs;
  const auto groups = fits | std::views::transform(&DeFit::group) | std::ranges::to<std::vector>();
  for (const auto& [fit, folder] : std::views::zip(fits, io::folder_names(groups))) {
    Json design = describe_design(fit, options);
    write_genes(context, run.output(folder + "/genes.tsv"), {&fit, 1}, genes, options, false);
    write_samples(context, run.output(folder + "/samples.tsv"), {&fit, 1});
    write_json(run.output(folder + "/design.json"), design);
    design["folder"] = folder;
    designs["groups"][fit.group] = std::move(design);
  }
  write_json(run.output("design.json"), designs);
}

}  // namespace cellwarp::cli
