#include "de/design_check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "de/column_diagnosis.hpp"
#include "formula/factors.hpp"
#include "formula/scanner.hpp"
#include "formula/syntax.hpp"

namespace cellwarp::de {
namespace {

using formula::refines;

constexpr Index few_levels = 5;
constexpr double high_inflation = 5;

/// A grouping such as `donor:cell type` as a formula must spell it.
std::string spelled(std::string_view grouping) {
  const std::size_t colon = grouping.find(':');
  const std::string_view name = grouping.substr(0, colon);
  const bool is_plain =
      !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, formula::is_name_part);
  const std::string first = is_plain ? std::string(name) : fmt::format("`{}`", name);
  return colon == std::string_view::npos ? first
                                         : first + ":" + spelled(grouping.substr(colon + 1));
}

class DesignCheck {
 public:
  DesignCheck(const Formula& formula, const Design& design, const SamplingLevels& levels)
      : formula_(formula), design_(design), levels_(levels) {
    describe();
  }

  DesignReport run(const Matrix<double>& contrast) && {
    for (Index column = 0; column < contrast.cols(); ++column) {
      bool is_tested = false;
      for (Index row = 0; row < contrast.rows(); ++row) {
        is_tested |= contrast(row, column) != 0;
      }
      if (is_tested && report_.problem.empty()) {
        check_column(column);
      }
    }
    if (report_.problem.empty() && report_.replicate_df < few_levels) {
      warn(fmt::format("the levels of {} leave {} degrees of freedom, so the test has little power",
                       in_quotes(report_.replicates), report_.replicate_df));
    }
    warn_of_random_terms();
    warn_of_collinearity();
    return std::move(report_);
  }

 private:
  void describe() {
    report_.cells = design_.values.rows();
    report_.sample = levels_.samples.name;
    report_.sample_names = levels_.samples.factor.levels;
    report_.sample_cells = group_sizes(levels_.samples.factor);
    report_.individual = levels_.individuals ? levels_.individuals->name : "";
    report_.individuals = levels_.individuals.value_or(levels_.samples).levels();
    report_.replicates = "cells";
    report_.replicate_df = design_.values.rows() - design_.values.cols();
    for (const Covariate& covariate : design_.covariates) {
      report_.covariates[covariate.name] = covariate.factor.levels;
    }
    report_.columns = diagnose_columns(design_, levels_);
    report_.dropped_columns = design_.dropped;
  }

  void warn(std::string warning) {
    if (!std::ranges::contains(report_.warnings, warning)) {
      report_.warnings.push_back(std::move(warning));
    }
  }

  bool is_constant(Index column, const Factor& factor) const {
    return is_constant_within(design_.values, column, factor);
  }

  const DesignTerm* term_of(Index column) const {
    const auto found = std::ranges::find_if(design_.terms, [&](const DesignTerm& term) {
      return std::ranges::contains(term.columns, column);
    });
    return found == design_.terms.end() ? nullptr : &*found;
  }

  std::string name_of(Index column) const {
    return in_quotes(term_of(column) == nullptr ? design_.names[column] : term_of(column)->name);
  }

  /// Whether the term lets the column's effect differ between replicates: the column is constant in
  /// each of its levels, or is a function of its slopes there.
  bool covers(const RandomTerm& term, Index column) const {
    if (is_constant(column, term.factor)) {
      return term.has_intercept();
    }
    Factor parts = term.factor;
    for (Index slope = term.has_intercept() ? 1 : 0; slope < term.values.cols(); ++slope) {
      if (term.names[slope] == design_.names[column]) {
        return true;
      }
      parts = split_by_label(parts, term.values, slope).value_or(parts);
    }
    return is_constant(column, parts);
  }

  /// Whether a column that varies within samples sorts cells into batches, as a cell type does.
  bool labels_cells(Index column) const {
    const std::optional<Factor> parts = split_by_label(levels_.modelled, design_.values, column);
    // Many values in each known sample are a rounded measurement, however many cells share one.
    const Index known = std::max(levels_.samples.levels(), std::ssize(levels_.modelled.levels));
    return parts && (!levels_.samples_are_named || std::ssize(parts->levels) <= few_labels * known);
  }

  void check_column(Index column) {
    const RandomTerm* coarsest = nullptr;
    for (const RandomTerm& term : design_.random) {
      if (covers(term, column) &&
          (coarsest == nullptr || term.factor.levels.size() < coarsest->factor.levels.size())) {
        coarsest = &term;
      }
    }
    const bool is_per_sample = is_constant(column, levels_.samples.factor);
    if (design_.random.empty()) {
      reject_without_random_terms(column, is_per_sample);
    } else if (coarsest != nullptr) {
      check_replicates(column, *coarsest);
    } else if (is_per_sample || labels_cells(column)) {
      reject_uncovered(column, is_per_sample);
    } else {
      warn_of_cell_level_column(column);
    }
  }

  void check_replicates(Index column, const RandomTerm& term) {
    const std::optional<Grouping>& individuals = levels_.individuals;
    if (individuals && levels_.individuals_are_named && is_constant(column, individuals->factor) &&
        !refines(individuals->factor, term.factor)) {
      report_.problem = fmt::format(
          "{} is the same in all samples of each {}, so it has {} replicates, but the formula "
          "counts the {} levels of {}",
          name_of(column), in_quotes(individuals->name), individuals->levels(),
          term.factor.levels.size(), in_quotes(term.group));
      suggest_adding(fmt::format("(1|{})", spelled(individuals->name)));
      return;
    }

    Index df = std::ssize(term.factor.levels) - 1;
    if (is_constant(column, term.factor)) {
      df += design_.has_intercept ? 0 : 1;
      for (Index other = design_.has_intercept ? 1 : 0; other < design_.values.cols(); ++other) {
        df -= is_constant(other, term.factor) ? 1 : 0;
      }
    }
    if (df < report_.replicate_df) {
      report_.replicates = term.group;
      report_.replicate_df = df;
    }
    if (df < 1) {
      report_.problem = fmt::format(
          "{} has no replicates: the {} levels of {} are all used up by columns that are constant "
          "within them. Take such columns out of the formula, or add samples",
          name_of(column), term.factor.levels.size(), in_quotes(term.group));
    }
  }

  void suggest_adding(const std::string& term) {
    report_.suggested_formula = fmt::format("{} + {}", trim(formula_.text()), term);
  }

  void reject_without_random_terms(Index column, bool is_per_sample) {
    const std::string& samples = levels_.samples.name;
    report_.problem = "the formula has no random term, so it counts each cell as a replicate";
    if (is_per_sample && !samples.empty()) {
      report_.problem += fmt::format(", but {} has one value in each of the {} levels of {}",
                                     name_of(column), levels_.samples.levels(), in_quotes(samples));
    }
    if (samples.empty()) {
      report_.problem += ". No column seems to name the samples, so add one";
      suggest_adding("(1|sample)");
    } else if (levels_.individuals && !samples.starts_with(levels_.individuals->name + ":")) {
      suggest_adding(
          fmt::format("(1|{}/{})", spelled(levels_.individuals->name), spelled(samples)));
    } else if (levels_.individuals) {
      suggest_adding(
          fmt::format("(1|{}) + (1|{})", spelled(levels_.individuals->name), spelled(samples)));
    } else {
      suggest_adding(fmt::format("(1|{})", spelled(samples)));
    }
  }

  /// The metadata columns behind a column of the design, as a grouping: `a:b`.
  std::string source_columns(Index column) const {
    std::string names;
    for (const Index covariate : term_of(column)->covariates) {
      const auto variable =
          std::ranges::find(formula_.syntax().variables, design_.covariates[covariate].name,
                            &formula::Variable::name);
      for (const formula::Step& step : variable->steps) {
        names += step.column.empty() ? "" : ":" + step.column;
      }
    }
    return names.substr(std::min<std::size_t>(1, names.size()));
  }

  void reject_uncovered(Index column, bool is_per_sample) {
    const RandomTerm& finest = *std::ranges::max_element(
        design_.random, {}, [](const RandomTerm& term) { return term.factor.levels.size(); });
    const std::string group = spelled(finest.group);
    if (is_constant(column, finest.factor)) {
      report_.problem =
          fmt::format("{} has one value in each level of {}, which has no random intercept",
                      name_of(column), in_quotes(finest.group));
      suggest_adding(fmt::format("(1|{})", group));
      return;
    }
    if (!is_per_sample || levels_.samples.name.empty()) {
      report_.problem = fmt::format(
          "{} takes a few values in each level of {}, each shared by many cells, but the formula "
          "counts those cells as replicates of its effect",
          name_of(column), in_quotes(finest.group));
      suggest_adding(fmt::format("(1|{}:{})", group, spelled(source_columns(column))));
      return;
    }

    const std::string& samples = levels_.samples.name;
    const auto diagnosis =
        std::ranges::find(report_.columns, design_.names[column], &ColumnDiagnosis::name);
    report_.problem = fmt::format(
        "{} has one value in each of the {} levels of {}, but no random term is at that level. The "
        "formula counts cells as replicates of the differences between samples",
        name_of(column), levels_.samples.levels(), in_quotes(samples));
    if (levels_.individuals) {
      report_.problem +=
          fmt::format(" of one {}, which are {:.0f}% of its variation",
                      in_quotes(levels_.individuals->name), 100 * diagnosis->between_samples);
    }
    suggest_adding(fmt::format("(1|{})", spelled(samples)));
    const std::string nested =
        spelled(samples.starts_with(finest.group + ":") ? samples.substr(finest.group.size() + 1)
                                                        : samples);
    for (const std::string& written : formula_.random_terms()) {
      std::string compact = written;
      std::erase(compact, ' ');
      if (compact == "(1|" + group + ")" && nested.find(':') == std::string::npos &&
          refines(levels_.samples.factor, finest.factor)) {
        report_.suggested_formula = formula_.text();
        report_.suggested_formula.replace(formula_.text().find(written), written.size(),
                                          fmt::format("(1|{}/{})", group, nested));
      }
    }
  }

  void warn_of_cell_level_column(Index column) {
    const Grouping& samples = levels_.samples;
    if (levels_.samples_are_named && !refines(levels_.modelled, samples.factor)) {
      warn(fmt::format(
          "no random term is at the level of {}; add (1|{}) unless {} is unrelated to it",
          in_quotes(samples.name), spelled(samples.name), name_of(column)));
    }
    const DesignTerm* term = term_of(column);
    if (term != nullptr && term->covariates.size() > 1) {
      warn(
          fmt::format("the test of {} takes a slope to be the same in all samples; a random slope "
                      "would let it differ",
                      name_of(column)));
    }
  }

  void warn_of_random_terms() {
    for (const RandomTerm& term : design_.random) {
      if (std::ssize(term.factor.levels) < few_levels) {
        warn(fmt::format("{} has only {} levels, so its variance is poorly known",
                         in_quotes(term.group), term.factor.levels.size()));
      }
      if (term.has_intercept() && report_.covariates.contains(term.group)) {
        warn(fmt::format("{} is both a fixed and a random term; keep one", in_quotes(term.group)));
      }
    }
    if (levels_.sample_names_recur) {
      warn(
          fmt::format("a sample's name recurs in different individuals; samples were taken to be "
                      "the levels of {}",
                      in_quotes(levels_.samples.name)));
    }
    const std::optional<Grouping>& individuals = levels_.individuals;
    const auto models_individuals = [&](const RandomTerm& term) {
      return refines(individuals->factor, term.factor);
    };
    const auto names_individuals = [&](const Covariate& covariate) {
      return covariate.is_factor() && refines(covariate.factor, individuals->factor);
    };
    if (individuals && !design_.random.empty() &&
        std::ranges::none_of(design_.covariates, names_individuals) &&
        std::ranges::none_of(design_.random, models_individuals)) {
      warn(fmt::format(
          "the {} samples come from {} levels of {}, which the formula ignores; add (1|{})",
          levels_.samples.levels(), individuals->levels(), in_quotes(individuals->name),
          spelled(individuals->name)));
    }
  }

  void warn_of_collinearity() {
    std::string inflated;
    for (const ColumnDiagnosis& column : report_.columns) {
      // Without an intercept, the levels of a factor always determine one another.
      if (design_.has_intercept &&
          (column.vif_cells > high_inflation || column.vif_samples > high_inflation)) {
        inflated +=
            fmt::format("{}{} ({:.3g} on cells, {:.3g} on samples)", inflated.empty() ? "" : ", ",
                        in_quotes(column.name), column.vif_cells, column.vif_samples);
      }
    }
    if (!inflated.empty()) {
      warn("collinear columns, with a variance inflation factor (VIF) above 5: " + inflated);
    }
  }

  const Formula& formula_;
  const Design& design_;
  const SamplingLevels& levels_;
  DesignReport report_;
};

}  // namespace

DesignReport check_design(const Formula& formula, const Design& design,
                          const Matrix<double>& contrast, const SamplingLevels& levels) {
  return DesignCheck(formula, design, levels).run(contrast);
}

}  // namespace cellwarp::de
