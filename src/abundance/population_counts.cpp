#include "cellwarp/population_counts.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"

namespace cellwarp {
namespace {

/// Throws InputError for a random term that is not one intercept for each donor.
std::vector<std::string> donors_of(const Design& design, const SampleTable& table,
                                   const std::string& donor_column) {
  if (design.random.size() > 1 ||
      (design.random.size() == 1 &&
       (design.random[0].names.size() > 1 || !design.random[0].has_intercept()))) {
    fail_input("the only random term that abundance fits is one (1|donor); drop the others");
  }
  if (donor_column.empty()) {
    return design.random.empty() ? std::vector<std::string>() : labels_of(design.random[0].factor);
  }
  const Column column = table.columns.column(donor_column);
  if (!design.random.empty() && !find_name(std::span(&column.name(), 1), design.random[0].group)) {
    fail_input("the donors are given as both {} and {}; keep one", in_quotes(donor_column),
               in_quotes(design.random[0].group));
  }
  return labels_of(column.select(design.rows).factor());
}

void require_plain_design(const Design& design, const Formula& formula) {
  if (!design.has_intercept || !design.offset.empty()) {
    fail_input(
        "the formula {} must keep its intercept and have no offset: the samples' sizes are "
        "accounted for already",
        in_quotes(formula.text()));
  }
  if (!design.dropped.empty()) {
    fail_input(
        "the design has deficient rank: in these {} samples, {} cannot be told from the columns "
        "{}. Drop a term from the formula",
        design.rows.size(), list_some(design.dropped), list_some(design.names));
  }
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = text.find(separator); end != text.npos; end = text.find(separator)) {
    parts.push_back(trim(text.substr(0, end)));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(trim(text));
  return parts;
}

/// Sets the design's columns that one "name=value" speaks of. Column 0 is the intercept.
void apply_setting(const Design& design, std::string_view setting, std::vector<double>& row) {
  const std::vector<std::string_view> sides = split(setting, "=");
  if (sides.size() != 2) {
    fail_input("{} is not of the form covariate=value", in_quotes(setting));
  }
  const auto covariate = std::ranges::find(design.covariates, sides[0], &Covariate::name);
  if (covariate != design.covariates.end() && covariate->is_factor()) {
    const std::vector<std::string>& levels = covariate->factor.levels;
    if (std::ranges::count(levels, sides[1]) == 0) {
      fail_input("{} has no level {}; its levels are {}", in_quotes(sides[0]), in_quotes(sides[1]),
                 list_some(levels));
    }
    for (const std::string& level : levels) {
      const auto column = std::ranges::find(design.names, covariate->name + level);
      if (column != design.names.end()) {
        row[column - design.names.begin()] = level == sides[1] ? 1 : 0;
      }
    }
    return;
  }
  const std::span<const std::string> columns = std::span(design.names).subspan(1);
  const std::optional<Index> column = find_name(columns, sides[0]);
  const std::optional<double> value = parse_double(sides[1]);
  if (!column || !value || !std::isfinite(*value)) {
    fail_input("{} must set a factor to a level, or one of {} to a number", in_quotes(setting),
               list_some(columns));
  }
  row[1 + *column] = *value;
}

double column_mean(const Design& design, Index column) {
  double sum = 0;
  for (Index row = 0; row < design.values.rows(); ++row) {
    sum += design.values(row, column);
  }
  return sum / static_cast<double>(design.values.rows());
}

/// The product of an interaction's parts, if any of them is set; otherwise NaN.
double implied_value(const Design& design, Index column, const std::vector<double>& row) {
  double product = 1;
  bool any_is_set = false;
  std::string_view absent;
  for (const std::string_view part : split(design.names[column], ":")) {
    const Index main = std::ranges::find(design.names, part) - design.names.begin();
    if (main == std::ssize(design.names)) {
      absent = part;
      continue;
    }
    any_is_set |= !std::isnan(row[main]);
    product *= std::isnan(row[main]) ? column_mean(design, main) : row[main];
  }
  if (any_is_set && !absent.empty()) {
    fail_input("{} is no column of its own, so set {} to a number too", in_quotes(absent),
               in_quotes(design.names[column]));
  }
  return any_is_set ? product : PosteriorRow::none;
}

std::vector<double> parse_side(const Design& design, std::string_view text) {
  std::vector<double> row(design.names.size(), PosteriorRow::none);
  for (const std::string_view setting : split(text, ",")) {
    apply_setting(design, setting, row);
  }
  for (Index column = 1; column < std::ssize(row); ++column) {
    if (std::isnan(row[column])) {
      row[column] = implied_value(design, column, row);
    }
  }
  row.erase(row.begin());
  return row;
}

}  // namespace

std::vector<std::string> labels_of(const Factor& factor) {
  std::vector<std::string> labels;
  for (const std::int32_t code : factor.codes) {
    labels.push_back(code == Factor::missing ? "" : factor.levels[code]);
  }
  return labels;
}

SampleTable SampleTable::keep(std::span<const std::string> wanted) const {
  std::vector<Index> rows = io::match_names(wanted, names);
  std::vector<std::string> absent;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0) {
      absent.push_back(wanted[i]);
    }
  }
  if (!absent.empty()) {
    fail_input("there is no row for sample {}; add one. {}", list_some(absent),
               absent.size() == wanted.size() ? io::explain_mismatch(wanted, names)
                                              : "The samples listed are " + list_some(names, 5));
  }
  std::ranges::sort(rows);
  SampleTable kept = {.columns = columns.select(rows)};
  for (const Index row : rows) {
    kept.names.push_back(names[row]);
  }
  return kept;
}

PopulationCounts count_cells(const Context& context, const Factor& samples,
                             const Factor& populations) {
  if (std::ssize(samples.levels) * std::ssize(populations.levels) > PopulationCounts::max_size) {
    fail_input("{} samples times {} populations exceed the limit of {}; check the two columns",
               samples.levels.size(), populations.levels.size(), PopulationCounts::max_size);
  }
  Matrix<double> values(std::ssize(samples.levels), std::ssize(populations.levels), 0);
  Index unlabelled = 0;
  for (std::size_t cell = 0; cell < samples.codes.size(); ++cell) {
    if (samples.codes[cell] == Factor::missing || populations.codes[cell] == Factor::missing) {
      ++unlabelled;
    } else {
      values(samples.codes[cell], populations.codes[cell]) += 1;
    }
  }
  if (unlabelled > 0) {
    context.count_dropped("cells_unlabelled", unlabelled);
  }
  return {samples.levels, populations.levels, std::move(values)};
}

SampleTable samples_of_cells(const ColumnTable& cells, const Factor& samples) {
  std::vector<Index> first_cells(samples.levels.size(), -1);
  for (Index cell = cells.rows - 1; cell >= 0; --cell) {
    if (samples.codes[cell] != Factor::missing) {
      first_cells[samples.codes[cell]] = cell;
    }
  }
  const auto read = [cells, samples, first_cells](const std::string& name) {
    const Column column = cells.read(name);
    const Factor values = column.factor();
    for (Index cell = 0; cell < cells.rows; ++cell) {
      const std::int32_t sample = samples.codes[cell];
      if (sample != Factor::missing && values.codes[cell] != values.codes[first_cells[sample]]) {
        fail_input(
            "{} differs between the cells of sample {}; use columns that describe whole "
            "samples, or split the sample",
            in_quotes(name), in_quotes(samples.levels[sample]));
      }
    }
    return column.select(first_cells);
  };
  return {samples.levels, {std::ssize(first_cells), cells.names, read}};
}

SampleDesign make_sample_design(const Context& context, const Formula& formula,
                                const SampleTable& table, const std::string& donor_column,
                                Design& expanded) {
  // The first pass is silent, since it would announce that it drops what is an error here.
  DesignOptions settings = {.row_noun = "samples", .report = false};
  require_plain_design(make_design(context, formula, table.columns, settings), formula);
  settings.report = true;
  expanded = make_design(context, formula, table.columns, settings);

  SampleDesign design = {
      .covariates = {expanded.names.begin() + 1, expanded.names.end()},
      .values = Matrix<double>(expanded.values.rows(), expanded.values.cols() - 1),
      .donors = donors_of(expanded, table, donor_column)};
  for (Index sample = 0; sample < design.values.rows(); ++sample) {
    design.samples.push_back(table.names[expanded.rows[sample]]);
    std::ranges::copy(expanded.values.row(sample).subspan(1), design.values.row(sample).begin());
  }
  return design;
}

Matrix<double> arrange_counts(const Context& context, const PopulationCounts& counts,
                              const PopulationTree& tree, std::span<const std::string> samples) {
  const std::vector<Index> leaves = tree.find_leaves(counts.populations);
  std::vector<Index> population_of(tree.leaves(), -1);
  for (Index population = 0; population < std::ssize(leaves); ++population) {
    const Index earlier = std::exchange(population_of[leaves[population]], population);
    if (earlier >= 0) {
      fail_input("{} and {} are the same leaf of the tree; spell the population one way",
                 in_quotes(counts.populations[earlier]), in_quotes(counts.populations[population]));
    }
  }

  const std::vector<Index> rows = io::match_names(samples, counts.samples);
  Matrix<double> arranged(std::ssize(samples), tree.leaves(), 0);
  std::vector<std::string> uncounted;
  for (Index leaf = 0; leaf < tree.leaves(); ++leaf) {
    if (population_of[leaf] < 0) {
      uncounted.push_back(tree[tree.leaf_node(leaf)].name);
      continue;
    }
    for (Index sample = 0; sample < arranged.rows(); ++sample) {
      arranged(sample, leaf) =
          rows[sample] < 0 ? 0 : counts.values(rows[sample], population_of[leaf]);
    }
  }
  if (!uncounted.empty()) {
    context.notice("leaves of the tree without counts are fitted as 0 in every sample: " +
                   list_some(uncounted));
  }
  return arranged;
}

AbundanceContrast parse_abundance_contrast(const Design& design, std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view name = trim(text.substr(0, colon));
  const std::vector<std::string_view> sides = split(text.substr(colon + 1), " vs ");
  if (colon == text.npos || name.empty() || sides.size() != 2) {
    fail_input("write a contrast as 'NAME: a=1, b=x vs a=0, b=y'");
  }
  return {std::string(name), parse_side(design, sides[1]), parse_side(design, sides[0])};
}

NeighborhoodHypothesis parse_neighborhood_hypothesis(const Design& design, std::string_view text) {
  const Matrix<double> weights = make_contrast(design, text);
  NeighborhoodHypothesis hypothesis = {std::string(text), {weights.rows(), weights.cols() - 1}};
  for (Index row = 0; row < weights.rows(); ++row) {
    if (weights(row, 0) != 0) {
      fail_input("{} involves the intercept, which is no change; test covariates", in_quotes(text));
    }
    std::ranges::copy(weights.row(row).subspan(1), hypothesis.weights.row(row).begin());
  }
  return hypothesis;
}

}  // namespace cellwarp
