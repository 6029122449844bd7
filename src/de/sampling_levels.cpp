#include "de/sampling_levels.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "formula/factors.hpp"

namespace cellwarp::de {
namespace {

using formula::cross;
using formula::refines;

const std::vector<std::string> usual_sample_names = {"sample", "sample_id", "sample_name",
                                                     "orig.ident"};
const std::vector<std::string> usual_individual_names = {
    "individual", "individual_id", "donor",       "donor_id",       "patient", "patient_id",
    "subject",    "subject_id",    "participant", "participant_id", "animal",  "mouse"};

bool is_complete(const Factor& factor) {
  return !std::ranges::contains(factor.codes, Factor::missing);
}

std::optional<Grouping> find_named(const ColumnTable& table, const std::string& given,
                                   const std::vector<std::string>& usual_names) {
  if (!given.empty()) {
    Grouping grouping{given, table.column(given).factor()};
    if (!is_complete(grouping.factor)) {
      fail_input("some cells have no {}; fill it in, or name another column", in_quotes(given));
    }
    return grouping;
  }
  for (const std::string& usual : usual_names) {
    if (const std::optional<Index> found = find_name(table.names, usual)) {
      Grouping grouping{table.names[*found], table.read(table.names[*found]).factor()};
      if (is_complete(grouping.factor) && grouping.levels() > 1 &&
          2 * grouping.levels() <= table.rows) {
        return grouping;
      }
    }
  }
  return std::nullopt;
}

/// A column that groups the cells just as `factor` does, or with `or_finer`, the coarsest one that
/// splits its levels further while leaving many cells in each.
std::optional<Grouping> find_column_like(const ColumnTable& table, const Design& design,
                                         const Factor& factor, bool or_finer) {
  constexpr Index least_cells = 10;
  std::optional<Grouping> best;
  for (const std::string& name : table.names) {
    const bool is_covariate = std::ranges::contains(design.covariates, name, &Covariate::name);
    const Column column = table.read(name);
    const auto is_whole = [](double x) { return x == std::floor(x); };
    if (is_covariate || (column.is_numeric() && !std::ranges::all_of(column.numbers(), is_whole))) {
      continue;
    }
    Grouping candidate{name, column.factor()};
    const bool is_as_fine = candidate.levels() == std::ssize(factor.levels);
    const bool fits = is_as_fine || (or_finer && least_cells * candidate.levels() <= table.rows);
    if (fits && is_complete(candidate.factor) && refines(candidate.factor, factor) &&
        (!best || candidate.levels() < best->levels())) {
      best = std::move(candidate);
    }
  }
  return best;
}

void infer_samples(const Design& design, const ColumnTable& table, SamplingLevels& levels) {
  Factor hidden = levels.modelled;
  for (Index column = 0; column < design.values.cols(); ++column) {
    if (!is_constant_within(design.values, column, hidden)) {
      hidden = split_by_label(hidden, design.values, column).value_or(hidden);
    }
  }
  for (const RandomTerm& term : design.random) {
    if (term.factor.levels.size() == hidden.levels.size()) {
      levels.samples = {term.group, term.factor};
      return;
    }
  }
  std::optional<Grouping> column = find_column_like(table, design, hidden, design.random.empty());
  levels.samples = column ? std::move(*column) : Grouping{"", std::move(hidden)};
}

}  // namespace

Factor single_level(Index rows) {
  return {.levels = {"all"}, .codes = std::vector<std::int32_t>(rows)};
}

bool is_constant_within(const Matrix<double>& values, Index column, const Factor& factor) {
  std::vector<double> seen(factor.levels.size(), not_estimated);
  for (Index row = 0; row < values.rows(); ++row) {
    double& first = seen[factor.codes[row]];
    const double value = values(row, column);
    // A value per sample may have been computed cell by cell, with rounding.
    if (std::abs(value - first) > 1e-12 * std::abs(first)) {
      return false;
    }
    first = std::isnan(first) ? value : first;
  }
  return true;
}

std::optional<Factor> split_by_label(const Factor& groups, const Matrix<double>& values,
                                     Index column) {
  // Either many cells share each value, or each group has few values and a few cells share them.
  constexpr Index many_cells = 20;
  constexpr Index few_cells = 3;
  const Index rows = values.rows();
  const Index most_parts = std::max(
      rows / many_cells, std::min(rows / few_cells, few_labels * std::ssize(groups.levels)));

  Factor parts;
  std::map<std::pair<std::int32_t, double>, std::int32_t> codes;
  for (Index row = 0; row < rows; ++row) {
    const std::int32_t group = groups.codes[row];
    const auto [entry, is_new] =
        codes.try_emplace({group, values(row, column)}, static_cast<std::int32_t>(codes.size()));
    if (std::ssize(codes) > most_parts) {
      return std::nullopt;
    }
    parts.codes.push_back(entry->second);
  }
  parts.levels.resize(codes.size());
  for (const auto& [key, code] : codes) {
    parts.levels[code] = fmt::format("{}:{}", groups.levels[key.first], key.second);
  }
  return parts;
}

SamplingLevels find_sampling_levels(const Design& design, const ColumnTable& table,
                                    const DeOptions& options) {
  SamplingLevels levels{.modelled = single_level(table.rows)};
  for (const RandomTerm& term : design.random) {
    if (refines(term.factor, levels.modelled)) {
      levels.modelled = term.factor;
    } else if (!refines(levels.modelled, term.factor)) {
      levels.modelled = cross(levels.modelled, term.factor);
    }
  }

  std::optional<Grouping> individuals =
      find_named(table, options.individual, usual_individual_names);
  levels.individuals_are_named = individuals.has_value();
  if (std::optional<Grouping> named = find_named(table, options.sample, usual_sample_names)) {
    levels.samples = std::move(*named);
    levels.samples_are_named = true;
  } else {
    infer_samples(design, table, levels);
  }

  if (individuals && refines(individuals->factor, levels.samples.factor)) {
    levels.samples_are_named |= individuals->levels() > levels.samples.levels();
    levels.samples =
        individuals->levels() > levels.samples.levels() ? *individuals : levels.samples;
  } else if (individuals && !refines(levels.samples.factor, individuals->factor)) {
    levels.sample_names_recur = levels.samples_are_named;
    levels.samples = {
        levels.samples.name.empty() ? "" : individuals->name + ":" + levels.samples.name,
        cross(individuals->factor, levels.samples.factor)};
  }
  for (const RandomTerm& term : design.random) {
    const Index count = std::ssize(term.factor.levels);
    const bool is_finest_so_far = !individuals || count > individuals->levels();
    if (!levels.individuals_are_named && is_finest_so_far && count < levels.samples.levels() &&
        refines(levels.samples.factor, term.factor)) {
      individuals = {term.group, term.factor};
    }
  }
  if (individuals && individuals->levels() < levels.samples.levels()) {
    levels.individuals = std::move(individuals);
  }
  return levels;
}

}  // namespace cellwarp::de
