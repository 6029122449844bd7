#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/metadata.hpp"

namespace cellwarp {

namespace formula {
struct Syntax;
}

/// A model formula as R and lme4 write it, such as `~ condition * age + (1|donor/sample)`.
class Formula {
 public:
  static constexpr Index max_length = 10'000;
  /// How deep brackets, calls and signs may nest.
  static constexpr Index max_nesting = 32;
  static constexpr Index max_terms = 500;

  /// Throws InputError, pointing at the place, for text that is no formula or is past a limit.
  explicit Formula(std::string text);

  const std::string& text() const;
  /// The metadata columns that it reads, as it spells them.
  std::vector<std::string> columns() const;
  /// Each random term as it is written, with its brackets.
  std::vector<std::string> random_terms() const;
  const formula::Syntax& syntax() const { return *syntax_; }

 private:
  std::shared_ptr<const formula::Syntax> syntax_;
};

/// Named columns of metadata, each read only when it is asked for.
struct ColumnTable {
  Index rows = 0;
  std::vector<std::string> names;
  /// Takes one of `names`.
  std::function<Column(const std::string&)> read;

  /// Forgives letter case and punctuation. Throws InputError, with the near matches, if there is
  /// no such column.
  Column column(std::string_view name) const;
  /// The given rows, in the given order.
  ColumnTable select(std::vector<Index> kept) const;
};

/// A table over columns in memory, all of one length.
ColumnTable column_table(std::vector<Column> columns, Index rows);

struct DesignOptions {
  /// The reference level of a factor, by column. The default is the first in sorted order.
  std::map<std::string, std::string> references;
  /// What the rows are, for messages and the counts of what was dropped.
  std::string row_noun = "cells";
  /// Whether to report the type taken for each covariate, and what was left out.
  bool report = true;
};

/// How one variable of the formula was read.
struct Covariate {
  std::string name;
  /// Empty for a numeric variable. The reference level comes first.
  Factor factor;

  bool is_factor() const { return !factor.levels.empty(); }
};

/// A fixed term, such as `sex` or `sex:age`.
struct DesignTerm {
  std::string name;
  /// Positions in `Design::covariates`.
  std::vector<Index> covariates;
  /// Positions in `Design::names`, without the columns that were dropped.
  std::vector<Index> columns;
};

/// Effects that vary between the levels of a factor, with a free covariance among them. `||` and
/// `/` give several such terms.
struct RandomTerm {
  /// Such as `sample`, or `donor:sample` if the samples' names recur in several donors.
  std::string group;
  /// lme4's name for it: `sample:donor` for the inner term of `donor/sample`.
  std::string label;
  Factor factor;
  /// "Intercept" comes first if it is among them.
  std::vector<std::string> names;
  /// Rows x `names`.
  Matrix<double> values;

  bool has_intercept() const { return names.front() == "Intercept"; }
};

/// A formula applied to a table.
struct Design {
  static constexpr Index max_columns = 1000;

  /// The rows of the table that have every variable. All else in the design is about these rows.
  std::vector<Index> rows;
  /// As R names them: `age`, `sexM`, `sexM:age`; but the first is "Intercept", if there is one.
  std::vector<std::string> names;
  /// Rows x `names`, of full column rank.
  Matrix<double> values;
  bool has_intercept = false;
  std::vector<Covariate> covariates;
  std::vector<DesignTerm> terms;
  /// The columns that were left out because they depend linearly on earlier ones.
  std::vector<std::string> dropped;
  /// The sum of the `offset(...)` terms; empty if there is none.
  std::vector<double> offset;
  std::vector<RandomTerm> random;
};

/// The rows that have a value in every column that the formula reads. The others are reported.
std::vector<Index> complete_rows(const Context& context, const Formula& formula,
                                 const ColumnTable& table, const DesignOptions& options = {});

/// Throws InputError for an unknown column, a value that is not finite, a factor with one level,
/// and a design without rows or too large for the memory budget.
Design make_design(const Context& context, const Formula& formula, const ColumnTable& table,
                   const DesignOptions& options = {});

/// The rows C of the hypothesis C beta = 0, over the design's columns. `text` is a term (`group`),
/// a coefficient (`groupB`) or a contrast (`groupB - groupC`), or several of these parted by
/// commas. Throws InputError, listing what can be tested, for anything else.
Matrix<double> make_contrast(const Design& design, std::string_view text);

}  // namespace cellwarp
