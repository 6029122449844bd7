#include "cellwarp/concordance.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <numbers>

#include "command.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "de_files.hpp"
#include "io/table_reader.hpp"
#include "io/table_writer.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

/// By cell type, which is empty for a result without them.
using Results = std::map<std::string, GeneEvidence>;

std::string genes_file(const std::string& result) {
  return std::filesystem::is_directory(result) ? result + "/genes.tsv" : result;
}

Results read_results(const std::string& result, const std::string& p_column) {
  io::TableReader table(genes_file(result));
  const Index gene = table.column("gene");
  const std::optional<Index> group = table.find_column(de_group_column);
  const Index effect = table.column(p_column == "hurdle_p" ? "logFC" : "log2fc");
  const std::optional<Index> log10_p = table.find_column("log10_" + p_column);
  const Index p = log10_p ? *log10_p : table.column(p_column);
  Results results;
  while (table.next()) {
    const double value = table.number(p);
    if (log10_p ? value > 0 : value < 0 || value > 1) {
      table.fail(fmt::format("{} is {}, which no p-value gives", table.header()[p], value));
    }
    GeneEvidence& evidence = results[group ? std::string(table.text(*group)) : ""];
    evidence.genes.emplace_back(table.text(gene));
    evidence.effects.push_back(table.number(effect));
    evidence.log10_p.push_back(log10_p ? value : std::log10(value));
  }
  if (results.empty()) {
    fail_input("{} has no rows; give a result folder of `cellwarp de`", genes_file(result));
  }
  return results;
}

bool has_p_values(const Results& results) {
  return std::ranges::any_of(results, [](const auto& entry) {
    return !std::ranges::all_of(entry.second.log10_p, [](double x) { return std::isnan(x); });
  });
}

class ConcordanceCommand final : public Command {
 public:
  About about() const override {
    return {"concordance", "Compare two results of de: their overlap and agreement in direction",
            "cellwarp concordance de_a de_b --out concordance"};
  }

  void declare(Options& options) override {
    options.input("DIR_A", folder_a_, "A result folder of de, or its genes.tsv")
        .named("DIR")
        .required();
    options.input("DIR_B", folder_b_, "The result to compare it with").named("DIR").required();
    options.add("--fdr", fdr_, "A gene is significant at this false discovery rate").range(0, 1);
    options.choice(
        "--column", p_column_,
        {{"auto", "auto"}, {"pval", "pval"}, {"hurdle_p", "hurdle_p"}, {"nebula_p", "nebula_p"}},
        "The p-value; auto is pval, or the peer's where a formula was forced");
  }

  void run(Run& run) override {
    refuse_own_input(run);
    read(run.context);
    std::map<std::string, Concordance> comparisons;
    for (const auto& [group, evidence] : a_) {
      const auto other = b_.find(group);
      if (other != b_.end()) {
        comparisons[group] = naming_source(folder_a_ + " and " + folder_b_, [&] {
          return concordance(evidence, other->second, fdr_);
        });
      }
    }
    if (comparisons.empty()) {
      fail_input("{} and {} share no cell type; fit both with the same --by", folder_a_, folder_b_);
    }
    if (const Index lone = std::ssize(a_) + std::ssize(b_) - 2 * std::ssize(comparisons);
        lone > 0) {
      run.context.count_dropped("cell_types_in_one_result", lone);
    }
    write_summary(run, comparisons);
    write_genes(run, comparisons);
    summarize(run, comparisons);
  }

 private:
  void refuse_own_input(const Run& run) const {
    for (const std::string& folder : {folder_a_, folder_b_}) {
      std::error_code absent;
      const auto parent = std::filesystem::absolute(genes_file(folder)).parent_path();
      if (std::filesystem::equivalent(parent, run.results->folder(), absent) &&
          std::filesystem::exists(parent / "design.json")) {
        fail_input("--out would replace the run.json of {}; name another folder", folder);
      }
    }
  }

  void read(const Context& context) {
    const Stage stage(context, "read");
    const bool is_automatic = p_column_ == "auto";
    const auto read_both = [&](const std::string& column) {
      p_column_ = column;
      a_ = read_results(folder_a_, column);
      b_ = read_results(folder_b_, column);
    };
    read_both(is_automatic ? "pval" : p_column_);
    if (is_automatic && !(has_p_values(a_) && has_p_values(b_))) {
      const bool is_hurdle =
          io::TableReader(genes_file(folder_a_)).find_column("hurdle_p").has_value();
      read_both(is_hurdle ? "hurdle_p" : "nebula_p");
      context.notice(
          fmt::format("a result has no pval, so the uncalibrated {} is compared", p_column_));
    }
  }

  bool has_groups() const { return !a_.contains(""); }

  void write_summary(Run& run, const std::map<std::string, Concordance>& comparisons) const {
    std::vector<std::string> header = {
        "n_genes",       "sig_A",         "sig_B",           "sig_both",
        "expected_both", "overlap_p",     "log10_overlap_p", "same_sign",
        "agreement",     "agreement_low", "agreement_high",  "up_up",
        "up_down",       "down_up",       "down_down",       "rank_correlation"};
    if (has_groups()) {
      header.insert(header.begin(), de_group_column);
    }
    io::TableWriter table(run.context, run.output("concordance.tsv"), header);
    for (const auto& [group, c] : comparisons) {
      table.write_rows(1, [&](Index, io::Row& row) {
        if (has_groups()) {
          row.text(group);
        }
        row.integer(std::ssize(c.genes)).integer(c.significant_a).integer(c.significant_b);
        row.integer(c.significant_both).number(c.expected_both);
        row.number(std::exp(c.log_overlap_p)).number(c.log_overlap_p / std::numbers::ln10);
        row.integer(c.up_up + c.down_down);
        row.number(c.agreement).number(c.agreement_low).number(c.agreement_high);
        row.integer(c.up_up).integer(c.up_down).integer(c.down_up).integer(c.down_down);
        row.number(c.rank_correlation);
      });
    }
    table.close();
  }

  void write_genes(Run& run, const std::map<std::string, Concordance>& comparisons) const {
    std::vector<std::string> header = {"gene", "effect_A", "effect_B", "fdr_A", "fdr_B"};
    if (has_groups()) {
      header.insert(header.begin() + 1, de_group_column);
    }
    io::TableWriter table(run.context, run.output("shared_genes.tsv"), header);
    for (const auto& [group, comparison] : comparisons) {
      const GeneEvidence& a = a_.at(group);
      const GeneEvidence& b = b_.at(group);
      table.write_rows(std::ssize(comparison.genes), [&](Index i, io::Row& row) {
        const SharedGene& gene = comparison.genes[i];
        row.text(a.genes[gene.in_a]);
        if (has_groups()) {
          row.text(group);
        }
        row.number(a.effects[gene.in_a]).number(b.effects[gene.in_b]);
        row.number(gene.fdr_a).number(gene.fdr_b);
      });
    }
    table.close();
  }

  void summarize(Run& run, const std::map<std::string, Concordance>& comparisons) const {
    Index both = 0;
    Index same = 0;
    for (const auto& [group, comparison] : comparisons) {
      both += comparison.significant_both;
      same += comparison.up_up + comparison.down_down;
      if (comparison.is_suspect) {
        run.context.notice(fmt::format(
            "warning: {}the overlap is beyond chance, yet only {:.0f}% of its signs agree. That is "
            "the mark of a random effect at the wrong level",
            group.empty() ? "" : "in " + in_quotes(group) + ", ", 100 * comparison.agreement));
      }
    }
    run.found("sig_both", both);
    run.found("same_sign", same);
    if (!has_groups()) {
      run.found("overlap_p", std::exp(comparisons.at("").log_overlap_p));
    }
  }

  std::string folder_a_;
  std::string folder_b_;
  double fdr_ = 0.05;
  std::string p_column_ = "auto";
  Results a_;
  Results b_;
};

}  // namespace

std::unique_ptr<Command> concordance_command() {
  return std::make_unique<ConcordanceCommand>();
}

}  // namespace cellwarp::cli
