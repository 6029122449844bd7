#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "core/text.hpp"
#include "io/table_writer.hpp"

// Groups of columns that several eQTL tables share.

namespace cellwarp::io {

/// Column names, added a few at a time as words parted by spaces.
struct ColumnNames : std::vector<std::string> {
  ColumnNames& add(std::string_view words, bool is_wanted = true) {
    while (is_wanted && !words.empty()) {
      emplace_back(take_word(words));
    }
    return *this;
  }
};

inline constexpr std::string_view place_columns = "chrom pos effect_allele other_allele";

inline Row& add_place(Row& row, const std::string& chromosome, const Variant& variant) {
  return row.text(chromosome)
      .integer(variant.position)
      .text(variant.effect_allele)
      .text(variant.other_allele);
}

inline constexpr std::string_view frequency_columns = "af ma_samples ma_count";

inline Row& add_frequency(Row& row, const TestedVariant& variant) {
  return row.number(variant.af).integer(variant.ma_samples).integer(variant.ma_count);
}

inline Row& add_effect(Row& row, const Effect& effect) {
  return row.number(effect.p.value()).number(effect.slope).number(effect.slope_se);
}

inline Row& add_interval(Row& row, const Effect& effect, double multiplier) {
  const double reach = multiplier * effect.slope_se;
  return row.number(effect.slope - reach).number(effect.slope + reach);
}

/// The suffixes of an interaction's terms, as tensorQTL has them.
inline std::vector<std::string> term_names(const DonorTable& variables) {
  if (variables.names.size() == 1) {
    return {"g", "i", "gi"};
  }
  std::vector<std::string> names = {"g"};
  names.insert(names.end(), variables.names.begin(), variables.names.end());
  for (const std::string& name : variables.names) {
    names.push_back("g-" + name);
  }
  return names;
}

/// The names that go with `add_effect` for each term.
inline void add_term_columns(ColumnNames& columns, const DonorTable& variables) {
  for (const std::string& term : term_names(variables)) {
    columns.insert(columns.end(), {"pval_" + term, "b_" + term, "b_" + term + "_se"});
  }
}

/// The names that go with `add_interval` for each term.
inline void add_term_interval_columns(ColumnNames& columns, const DonorTable& variables) {
  for (const std::string& term : term_names(variables)) {
    columns.insert(columns.end(), {"ci_low_" + term, "ci_high_" + term});
  }
}

inline void add_term_log_columns(ColumnNames& columns, const DonorTable& variables) {
  for (const std::string& term : term_names(variables)) {
    columns.push_back("log10_pval_" + term);
  }
}

}  // namespace cellwarp::io
