#include "cellwarp/covariates.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/unmatched_names.hpp"

namespace cellwarp {
namespace {

using Names = std::vector<std::string>;

/// For each donor, one of its cells that has a value, or -1.
std::vector<Index> representative_cells(const Factor& donors, const Column& column) {
  const Factor values = column.factor();
  std::vector<Index> cells(donors.levels.size(), -1);
  for (Index cell = 0; cell < std::ssize(donors.codes); ++cell) {
    const std::int32_t donor = donors.codes[cell];
    if (donor == Factor::missing || values.codes[cell] == Factor::missing) {
      continue;
    }
    if (cells[donor] < 0) {
      cells[donor] = cell;
    }
    if (values.codes[cell] != values.codes[cells[donor]]) {
      fail_input(
          "the covariate {} is both {} and {} in donor {}, but a covariate must have one value for "
          "each donor. Leave it out, or give donor-level values in a table with --covariates",
          in_quotes(column.name()), in_quotes(values.levels[values.codes[cells[donor]]]),
          in_quotes(values.levels[values.codes[cell]]), in_quotes(donors.levels[donor]));
    }
  }
  return cells;
}

/// The table's columns with a row for each of `donors`.
std::vector<Column> align(const Context& context, const DonorMetadata& table, const Names& donors) {
  const std::vector<Index> rows = io::match_names(donors, table.donors);
  std::vector<Column> columns;
  for (const Column& column : table.columns) {
    columns.push_back(column.select(rows));
  }
  if (const Names unused = io::unmatched_names(table.donors, donors); !unused.empty()) {
    context.notice(fmt::format("{} donors of {} have no expression and are not used: {}",
                               unused.size(), table.source, list_some(unused, 5)));
  }
  return columns;
}

/// Both sources as one table, in which the columns of `categorical` are never numeric.
ColumnTable merge_sources(const ColumnTable& given, const ColumnTable& from_cells,
                          const Names& categorical) {
  ColumnTable merged = {.rows = given.rows, .names = given.names};
  merged.names.append_range(io::unmatched_names(from_cells.names, given.names));
  merged.read = [=](const std::string& name) {
    const Column column =
        (std::ranges::contains(given.names, name) ? given : from_cells).read(name);
    return find_name(categorical, name) ? Column(name, column.factor()) : column;
  };
  return merged;
}

std::vector<Column> design_columns(const Context& context, const Formula& formula,
                                   const ColumnTable& table) {
  if (!formula.random_terms().empty()) {
    fail_input(
        "--formula has the random term {}, but each donor is one observation here. Write a batch "
        "as factor(batch)",
        formula.random_terms().front());
  }
  const Design design = make_design(context, formula, table, {.row_noun = "donors"});
  if (!design.offset.empty()) {
    fail_input("--formula takes no offset here. Give library sizes with --offset");
  }
  std::vector<Column> columns;
  for (Index j = design.has_intercept ? 1 : 0; j < design.values.cols(); ++j) {
    std::vector<double> values(table.rows, NAN);
    for (Index i = 0; i < design.values.rows(); ++i) {
      values[design.rows[i]] = design.values(i, j);
    }
    columns.emplace_back(design.names[j], std::move(values));
  }
  return columns;
}

void report_types(const Context& context, const std::vector<Column>& columns) {
  Names numeric;
  for (const Column& column : columns) {
    if (column.is_numeric()) {
      numeric.push_back(column.name());
    } else {
      context.notice(fmt::format("the covariate {} is categorical, with {} levels",
                                 in_quotes(column.name()), column.factor().levels.size()));
    }
  }
  if (!numeric.empty()) {
    context.notice(fmt::format("numeric covariates: {}. --categorical makes groups of one",
                               list_some(numeric, std::ssize(numeric))));
  }
}

}  // namespace

ColumnTable donor_columns(const Factor& donors, const ColumnTable& cells) {
  return {std::ssize(donors.levels), cells.names, [donors, cells](const std::string& name) {
            const Column column = cells.read(name);
            return column.select(representative_cells(donors, column));
          }};
}

DonorMetadata donor_covariates(const Context& context, const Names& donors,
                               const DonorMetadata& table, const ColumnTable& from_cells,
                               const CovariateOptions& options) {
  DonorMetadata chosen = {donors, align(context, table, donors)};
  const ColumnTable sources = merge_sources(column_table(chosen.columns, std::ssize(donors)),
                                            from_cells, options.categorical);
  Names named = options.columns;
  named.append_range(options.categorical);
  if (sources.names.empty() && !(named.empty() && options.formula.empty())) {
    fail_input("--formula, --donor-covariate and --categorical need --covariates or cell metadata");
  }
  if (!options.formula.empty()) {
    if (!options.columns.empty()) {
      fail_input("--formula names all covariates, so move {} from --donor-covariate into it",
                 list_some(options.columns));
    }
    return {donors, design_columns(context, Formula(options.formula), sources)};
  }

  const Index from_table = std::ssize(chosen.columns);
  for (const std::string& name : named) {
    Column column = sources.column(name);
    const auto known = std::ranges::find(chosen.columns, column.name(), &Column::name);
    if (known == chosen.columns.end()) {
      chosen.columns.push_back(std::move(column));
    } else {
      *known = std::move(column);
    }
  }
  for (Index j = 0; j < std::ssize(chosen.columns); ++j) {
    const Column& column = chosen.columns[j];
    const std::string source = j < from_table ? table.source : "the cell metadata";
    if (column.factor().levels.empty()) {
      fail_input("{}: {} has no value for any donor. Remove it", source, in_quotes(column.name()));
    }
    if (!column.is_numeric() && !find_name(options.categorical, column.name())) {
      require_categories(column, source);
    }
  }
  report_types(context, chosen.columns);
  return chosen;
}

}  // namespace cellwarp
