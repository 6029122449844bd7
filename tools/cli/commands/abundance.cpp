#include <algorithm>

#include "abundance_files.hpp"
#include "cellwarp/neighbor_table.hpp"
#include "cellwarp/population_counts.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "counts_argument.hpp"
#include "io/name_join.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

constexpr double call_level = 0.05;

/// Replaces each row's level by that level's position in another list; -1 stays.
std::vector<std::int32_t> recode(const Factor& factor, std::span<const Index> position_of_level) {
  std::vector<std::int32_t> positions;
  for (const std::int32_t code : factor.codes) {
    positions.push_back(code < 0 ? -1 : static_cast<std::int32_t>(position_of_level[code]));
  }
  return positions;
}

void report_fit(Run& run, const AbundanceStudy& study, const AbundanceResult& result) {
  run.found("samples", study.counts.rows());
  run.found("populations", study.counts.cols());
  for (const QuantityKind kind : {QuantityKind::lfc_parent, QuantityKind::lfc_total}) {
    const auto is_call = [=](const PosteriorRow& row) {
      return row.kind == kind && row.q_value <= call_level;
    };
    run.found(fmt::format("calls_{}", name_of(kind)),
              Index{std::ranges::count_if(result.posterior, is_call)});
  }
  const SamplerReport& sampler = result.sampler;
  run.found("warmup_per_chain", sampler.warmup);
  run.found("draws_per_chain", sampler.draws);
  run.found("gradients", sampler.gradients);
  run.found("divergences", sampler.divergences);
  run.found("step_limit_hits", sampler.step_limit_hits);
  run.found("min_ess", sampler.min_ess);
  run.found("max_rhat", sampler.max_rhat);
  if (!result.checks.empty()) {
    Index flagged = 0;
    for (const PredictiveCheck& check : result.checks) {
      flagged += Index{check.same_donors.flagged()} + Index{check.new_donors.flagged()};
    }
    run.found("flagged_checks", flagged);
    run.found("outlying_counts", std::ssize(result.outliers));
  }
}

class AbundanceCommand final : public Command {
 public:
  About about() const override {
    return {.name = "abundance",
            .summary = "Find the cell populations, or neighbourhoods, whose share changes",
            .example =
                "cellwarp abundance --counts counts.tsv --samples samples.tsv "
                "--hierarchy tree.tsv --formula '~ case + age' --out changes"};
  }

  void declare(Options& options) override {
    declare_input(options);
    options.choice("--prior", fit_.prior,
                   {{"horseshoe", AbundancePrior::horseshoe}, {"normal", AbundancePrior::normal}},
                   "Prior of the effects; a normal one shrinks a lone change");
    options.add("--effect-scale", fit_.effect_scale, "Typical log fold change under the horseshoe")
        .range(0.01, 2);
    options.add("--contrast", contrasts_, "A further comparison: 'NAME: a=1, b=x vs a=0, b=y'");
    options.add("--threshold", fit_.threshold, "Smallest log fold change that counts").at_least(0);
    options.add("--min-ess", fit_.min_ess, "Effective draws that every quantity must reach")
        .range(1, 1e6);
    options.add("--chains", fit_.chains, "Chains, in eights; each eight can use a thread")
        .range(8, 1024);
    options.add("--max-draws", fit_.max_draws, "Draws a chain before a fit fails [10000 or more]")
        .at_least(0);
    options.flag("--draws", fit_.keep_draws, "Write draws.tsv.gz");
    options.flag("--no-checks", fit_.predictive_checks, "Skip the predictive checks", false);

    options.flag("--neighborhoods", tests_neighborhoods_,
                 "Test overlapping neighbourhoods of cells instead of populations");
    options.add("--latent", latent_, "Embedding for the neighbourhoods, such as X_pca, or a table")
        .named("KEY|TABLE");
    options.add("-k", neighborhoods_.k, "Neighbours of each cell").at_least(2);
    options.add("--dimensions", neighborhoods_.dimensions, "Leading dimensions of the embedding")
        .at_least(1);
    options.add("--sampled-share", neighborhoods_.sampled_share, "Share of cells to start from")
        .range(1e-6, 1);
    options.add("--test", tests_, "Term or contrast to test in the neighbourhoods [each column]")
        .named("TERM|CONTRAST");
  }

  void run(Run& run) override {
    check_combination();
    const Formula formula(formula_);
    if (!cells_.is_given()) {
      run_tree(run, formula);
      return;
    }
    const Dataset dataset = cells_.open(run.context, Values::unused);
    cell_columns_ = {std::ssize(dataset.cell_names()), dataset.cell_column_names(),
                     [&](const std::string& name) { return dataset.cell_column(name); }};
    if (tests_neighborhoods_) {
      run_neighborhoods(run, formula, dataset);
    } else {
      run_tree(run, formula);
    }
  }

 private:
  void declare_input(Options& options) {
    options.add("--formula", formula_, "Covariates of the samples, such as '~ case + age'")
        .required();
    options.input("--hierarchy,--tree", tree_path_,
                  "Tree of the populations: a table of levels, or Newick [one level]");
    options.input("--counts", counts_path_, "Table of sample, population and count, or a matrix");
    options.input("--samples", samples_path_, "Table of covariates, with a row for each sample");
    cells_.declare(options, "--cells");
    options.add("--sample", sample_column_, "With --cells: each cell's sample").named("COLUMN");
    options.add("--population", population_column_, "With --cells: each cell's population")
        .named("COLUMN");
    options.add("--donor", donor_column_, "Each sample's donor, for repeated measures")
        .named("COLUMN");
    options.add("--total", total_column_, "Each sample's measured total, for absolute changes")
        .named("COLUMN");
  }

  void check_combination() const {
    const auto require = [](bool holds, const char* rule) {
      if (!holds) {
        throw InputError(rule);
      }
    };
    const bool has_table = !counts_path_.empty();
    require(has_table != cells_.is_given(),
            "give either --counts and --samples, or --cells, --sample and --population");
    require(!has_table || !samples_path_.empty(), "--counts needs the covariates in --samples");
    require(has_table || !sample_column_.empty(), "--cells needs a --sample column");
    require(!has_table || (sample_column_.empty() && population_column_.empty()),
            "--sample and --population name columns of --cells; leave them out with --counts");
    if (tests_neighborhoods_) {
      require(!has_table && !latent_.empty(), "--neighborhoods needs --cells and --latent");
      require(tree_path_.empty() || !population_column_.empty(),
              "--hierarchy needs a --population column");
      require(contrasts_.empty() && total_column_.empty() && !fit_.keep_draws,
              "--contrast, --total and --draws do not apply to --neighborhoods; see --test");
    } else {
      require(has_table || !population_column_.empty(), "--cells needs a --population column");
      require(latent_.empty() && tests_.empty(),
              "--latent and --test need --neighborhoods; for populations, see --contrast");
    }
  }

  const std::string& samples_source() const {
    return samples_path_.empty() ? cells_.path() : samples_path_;
  }

  Factor cell_factor(const std::string& column) const {
    return naming_source(cells_.path(), [&] { return cell_columns_.column(column).factor(); });
  }

  SampleTable read_samples() const {
    return samples_path_.empty() ? samples_of_cells(cell_columns_, cell_factor(sample_column_))
                                 : read_sample_table(samples_path_);
  }

  /// Narrows `table` to the samples that have cells.
  SampleDesign design_for(const Context& context, const Formula& formula,
                          std::span<const std::string> counted, SampleTable& table) {
    return naming_source(samples_source(), [&] {
      if (const Index extra = std::ssize(table.names) - std::ssize(counted); extra > 0) {
        context.count_dropped("samples_without_counts", extra);
      }
      table = table.keep(counted);
      return make_sample_design(context, formula, table, donor_column_, expanded_);
    });
  }

  PopulationTree read_tree(std::span<const std::string> populations) const {
    return tree_path_.empty() ? PopulationTree::flat(populations)
                              : read_population_tree(tree_path_);
  }

  AbundanceStudy read_study(const Context& context, const Formula& formula) {
    const Stage stage(context, "read");
    SampleTable samples = read_samples();
    const PopulationCounts counts =
        cells_.is_given()
            ? count_cells(context, cell_factor(sample_column_), cell_factor(population_column_))
            : read_population_counts(counts_path_, samples.names);
    AbundanceStudy study = {read_tree(counts.populations),
                            design_for(context, formula, counts.samples, samples)};
    study.counts = naming_source(tree_path_, [&] {
      return arrange_counts(context, counts, study.tree, study.design.samples);
    });
    if (!total_column_.empty()) {
      study.totals = naming_source(samples_source(), [&] {
        return samples.columns.column(total_column_).select(expanded_.rows).numbers();
      });
    }
    return study;
  }

  void run_tree(Run& run, const Formula& formula) {
    const AbundanceStudy study = read_study(run.context, formula);
    fit_.seed = run.seed;
    for (const std::string& text : contrasts_) {
      fit_.contrasts.push_back(naming_source("--contrast " + in_quotes(text), [&] {
        return parse_abundance_contrast(expanded_, text);
      }));
    }
    const AbundanceResult result = fit_abundance(run.context, study, fit_);
    write_abundance(run, study, result);
    report_fit(run, study, result);
  }

  NeighborhoodStudy read_neighborhood_study(const Context& context, const Formula& formula,
                                            const Dataset& dataset) {
    const Stage stage(context, "read");
    const Factor sample_of_cell = cell_factor(sample_column_);
    SampleTable samples = read_samples();
    NeighborhoodStudy study = {
        .latent = read_latent(context, dataset, latent_),
        .design = design_for(context, formula, sample_of_cell.levels, samples)};
    study.sample_of_cell =
        recode(sample_of_cell, io::match_names(sample_of_cell.levels, study.design.samples));
    if (const Index uncounted = std::ranges::count(study.sample_of_cell, -1); uncounted > 0) {
      context.count_dropped("cells_without_sample", uncounted);
    }
    if (!population_column_.empty()) {
      const Factor populations = cell_factor(population_column_);
      study.tree = read_tree(populations.levels);
      study.leaf_of_cell = naming_source(tree_path_, [&] {
        return recode(populations, study.tree->find_leaves(populations.levels));
      });
    }
    return study;
  }

  void run_neighborhoods(Run& run, const Formula& formula, const Dataset& dataset) {
    const NeighborhoodStudy study = read_neighborhood_study(run.context, formula, dataset);
    neighborhoods_.seed = run.seed;
    for (const std::string& text : tests_) {
      neighborhoods_.hypotheses.push_back(parse_neighborhood_hypothesis(expanded_, text));
    }
    const NeighborhoodResult result = test_neighborhoods(run.context, study, neighborhoods_);
    write_neighborhoods(run, study, dataset.cell_names(), result);

    run.found("samples", std::ssize(study.design.samples));
    run.found("neighborhoods", std::ssize(result.neighborhoods));
    for (const NeighborhoodTests& tests : result.tests) {
      const auto is_call = [](const NeighborhoodTest& test) { return test.fdr <= call_level; };
      run.found("calls_" + tests.hypothesis,
                Index{std::ranges::count_if(tests.versus_total, is_call)});
    }
  }

  std::string formula_;
  std::string tree_path_;
  std::string counts_path_;
  std::string samples_path_;
  CountsArgument cells_;
  std::string sample_column_;
  std::string population_column_;
  std::string donor_column_;
  std::string total_column_;
  std::vector<std::string> contrasts_;
  AbundanceOptions fit_;
  bool tests_neighborhoods_ = false;
  std::string latent_;
  std::vector<std::string> tests_;
  NeighborhoodOptions neighborhoods_;

  /// Valid during `run`.
  ColumnTable cell_columns_;
  Design expanded_;
};

}  // namespace

std::unique_ptr<Command> abundance_command() {
  return std::make_unique<AbundanceCommand>();
}

}  // namespace cellwarp::cli
