#include "de/group_study.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "de/design_check.hpp"
#include "de/split_slopes.hpp"

namespace cellwarp::de {
namespace {

/// A fault of the formula, which no other group of cells would cure.
class WrongFormula : public InputError {
 public:
  using InputError::InputError;
};

/// The cells that have every covariate and a library size.
std::vector<Index> usable_cells(const Context& context, const Formula& formula,
                                const CellTotals& totals) {
  std::vector<Index> cells = complete_rows(context, formula, totals.table);
  if (!totals.library_sizes.empty()) {
    const auto empty =
        std::erase_if(cells, [&](Index cell) { return !(totals.library_sizes[cell] > 0); });
    if (empty > 0) {
      context.count_dropped("cells_without_library_size", static_cast<Index>(empty));
    }
  }
  if (cells.empty()) {
    fail_input("no cell that has every covariate has a library size above 0");
  }
  return cells;
}

/// The cells of each level of `by`, or all of them under an empty name.
std::map<std::string, std::vector<Index>> split_cells(const Context& context,
                                                      const ColumnTable& table,
                                                      const std::vector<Index>& cells,
                                                      const std::string& by) {
  if (by.empty()) {
    return {{"", cells}};
  }
  const Factor factor = table.column(by).factor();
  constexpr std::size_t max_groups = 1000;
  if (factor.levels.empty() || factor.levels.size() > max_groups) {
    fail_input("--by {} has {} levels; name a column of 1 to {} cell types", in_quotes(by),
               factor.levels.size(), max_groups);
  }
  std::map<std::string, std::vector<Index>> groups;
  Index unlabelled = 0;
  for (const Index cell : cells) {
    if (factor.codes[cell] == Factor::missing) {
      ++unlabelled;
    } else {
      groups[factor.levels[factor.codes[cell]]].push_back(cell);
    }
  }
  if (unlabelled > 0) {
    context.count_dropped("cells_without_group", unlabelled);
  }
  return groups;
}

/// Keeps the wanted samples, and draws the wanted number of cells from each.
std::vector<Index> restrict_samples(const Context& context, const std::vector<Index>& cells,
                                    const Factor& samples, const DeOptions& options) {
  std::vector<std::vector<Index>> members(samples.levels.size());
  for (std::size_t row = 0; row < cells.size(); ++row) {
    members[samples.codes[row]].push_back(cells[row]);
  }
  std::set<std::string> wanted;
  if (options.samples) {
    wanted.insert(options.samples->begin(), options.samples->end());
  }
  std::vector<Index> kept;
  for (std::size_t sample = 0; sample < members.size(); ++sample) {
    std::vector<Index>& drawn = members[sample];
    if (options.samples && !wanted.contains(samples.levels[sample])) {
      context.count_dropped("samples_not_listed", 1);
    } else if (std::ssize(drawn) < options.cells_per_sample) {
      context.count_dropped("samples_with_too_few_cells", 1);
    } else {
      Random(options.seed, drawn.front()).shuffle(drawn.data(), std::ssize(drawn));
      const Index count =
          options.cells_per_sample > 0 ? options.cells_per_sample : std::ssize(drawn);
      kept.insert(kept.end(), drawn.begin(), drawn.begin() + count);
    }
  }
  if (kept.empty()) {
    fail_input("no sample is both listed and has {} cells; the samples are {}",
               std::max<Index>(1, options.cells_per_sample), list_some(samples.levels, 5));
  }
  context.count_dropped("cells_not_drawn", std::ssize(cells) - std::ssize(kept));
  std::ranges::sort(kept);
  return kept;
}

class GroupPreparer {
 public:
  GroupPreparer(const Context& context, const Formula& formula, const CellTotals& totals,
                Index genes, const DeOptions& options)
      : context_(context), formula_(formula), totals_(totals), genes_(genes), options_(options) {}

  GroupStudy prepare(const std::string& group, std::vector<Index> cells) {
    if (options_.samples || options_.cells_per_sample > 0) {
      const ColumnTable table = totals_.select(cells);
      const Design design =
          make_design(context_, formula_, table, {options_.references, "cells", false});
      cells = restrict_samples(
          context_, cells, find_sampling_levels(design, table, options_).samples.factor, options_);
    }
    const ColumnTable table = totals_.select(cells);
    const Design design =
        make_design(context_, formula_, table, {options_.references, "cells", !has_reported_});
    const Matrix<double> contrast = make_contrast(design, options_.test);
    const SamplingLevels levels = find_sampling_levels(design, table, options_);
    GroupStudy study{.result = {.group = group,
                                .design = check_design(formula_, design, contrast, levels),
                                .coefficient_names = design.names,
                                .spread_names = spread_names(design)}};
    enforce(study.result);
    has_reported_ = true;

    std::vector<Comparison> comparisons;
    if (contrast.rows() == 1) {
      comparisons = {compare_at_means(design, contrast.row(0)),
                     compare_at_zero(design, contrast.row(0))};
    }
    study.fits = make_fits(design, contrast, comparisons, cells, options_.nb_effect);
    if (options_.split) {
      const SplitModel split(design, contrast, levels);
      study.split_fits =
          make_fits(split.design, split.contrast, split.comparisons, cells, NbEffect::lognormal);
    }
    return study;
  }

 private:
  void enforce(const DeFit& result) const {
    const DesignReport& report = result.design;
    const std::string place = result.group.empty() ? "" : "in " + in_quotes(result.group) + ", ";
    if (!report.problem.empty() && !options_.force_formula) {
      if (report.suggested_formula.empty()) {
        throw InputError(report.problem);
      }
      throw WrongFormula(
          fmt::format("{}{}. Its p-values would be far too small. Use\n  --formula '{}'\nor pass "
                      "--force-formula to fit it without a pval",
                      place, report.problem, report.suggested_formula));
    }
    if (!report.problem.empty()) {
      context_.notice(fmt::format("warning: {}{}. So pval is NA", place, report.problem));
    }
    for (const std::string& warning : report.warnings) {
      context_.notice(fmt::format("warning: {}{}", place, warning));
    }
    if (has_reported_ && !report.dropped_columns.empty()) {
      context_.notice(fmt::format("{}dropped the collinear columns {}", place,
                                  list_some(report.dropped_columns, 5)));
    }
  }

  std::unique_ptr<GeneFits> make_fits(const Design& design, const Matrix<double>& contrast,
                                      const std::vector<Comparison>& comparisons,
                                      const std::vector<Index>& cells, NbEffect effect) const {
    std::vector<double> sizes;
    if (!totals_.library_sizes.empty()) {
      for (const Index cell : cells) {
        sizes.push_back(totals_.library_sizes[cell]);
      }
    }
    const FitInput input{design, contrast, comparisons, cells, sizes, totals_.table.rows, genes_};
    return options_.model == DeModel::hurdle
               ? hurdle_fits(context_, input, options_)
               : negative_binomial_fits(context_, input, options_, effect);
  }

  const Context& context_;
  const Formula& formula_;
  const CellTotals& totals_;
  Index genes_;
  const DeOptions& options_;
  bool has_reported_ = false;
};

/// Why the test would mean something else in this group than in the others, or nothing. That is so
/// if the group lacks a factor's reference level, and the test names a coefficient of the factor
/// without taking it from the level that stands in.
std::string find_shifted_reference(const DeFit& fit, std::span<const GroupStudy> studies,
                                   const std::string& test) {
  for (const auto& [name, levels] : fit.design.covariates) {
    const auto is_named = [&](const std::string& level) { return test.contains(name + level); };
    if (levels.empty() || is_named(levels.front()) || std::ranges::none_of(levels, is_named)) {
      continue;
    }
    for (const GroupStudy& other : studies) {
      const std::vector<std::string>& usual = other.result.design.covariates.at(name);
      if (usual.front() != levels.front() && std::ranges::contains(usual, levels.front())) {
        return fmt::format("in {}, no cell has {}, the reference level of {}", in_quotes(fit.group),
                           in_quotes(usual.front()), in_quotes(name));
      }
    }
  }
  return {};
}

void leave_out_shifted(std::vector<GroupStudy>& studies, const std::string& test,
                       std::vector<std::string>& failures) {
  std::set<std::string> shifted;
  for (const GroupStudy& study : studies) {
    if (std::string reason = find_shifted_reference(study.result, studies, test); !reason.empty()) {
      shifted.insert(study.result.group);
      failures.push_back(std::move(reason));
    }
  }
  std::erase_if(studies,
                [&](const GroupStudy& study) { return shifted.contains(study.result.group); });
}

}  // namespace

std::vector<GroupStudy> prepare_groups(const Context& context, const Formula& formula,
                                       const CellTotals& totals, Index genes,
                                       const DeOptions& options) {
  const std::vector<Index> cells = usable_cells(context, formula, totals);
  GroupPreparer preparer(context, formula, totals, genes, options);
  std::vector<GroupStudy> studies;
  std::vector<std::string> failures;
  for (const auto& [group, members] : split_cells(context, totals.table, cells, options.by)) {
    try {
      studies.push_back(preparer.prepare(group, members));
    } catch (const WrongFormula&) {
      throw;
    } catch (const InputError& error) {
      failures.push_back(group.empty() ? error.what()
                                       : fmt::format("in {}, {}", in_quotes(group), error.what()));
    }
  }
  leave_out_shifted(studies, options.test, failures);
  if (studies.empty()) {
    throw InputError(failures.empty() ? "no cell has a value of --by" : failures.front());
  }
  for (const std::string& failure : failures) {
    context.notice("left out a group: " + failure);
    context.count_dropped("groups_not_fitted", 1);
  }
  return studies;
}

}  // namespace cellwarp::de
