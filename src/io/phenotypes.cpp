#include "cellwarp/phenotypes.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

namespace fs = std::filesystem;

constexpr Index tensorqtl_columns = 4;
constexpr Index qtltools_columns = 6;

Index count_leading_columns(const fs::path& path) {
  io::TableReader table(path);
  if (std::ssize(table.header()) <= tensorqtl_columns || parse_integer(table.header()[1])) {
    fail_input("{} must begin with a header of #chr, start, end, phenotype_id and the donors",
               path.string());
  }
  if (!table.next()) {
    fail_input("{} has no phenotypes", path.string());
  }
  const auto is_strand = [](std::string_view text) {
    return text == "+" || text == "-" || text == ".";
  };
  const bool has_strand =
      std::ssize(table.header()) > qtltools_columns && is_strand(table.text(qtltools_columns - 1));
  return has_strand ? qtltools_columns : tensorqtl_columns;
}

/// A table of text with the donors along one axis.
struct TextVariables {
  std::vector<std::string> donors;
  std::vector<std::string> names;
  /// For each variable, its value in each donor.
  std::vector<std::vector<std::string>> values;
};

Index count_known(std::span<const std::string> names, std::span<const std::string> known) {
  return std::ssize(names) - std::ranges::count(io::match_names(names, known), -1);
}

TextVariables read_variables(io::TableReader& table, std::span<const std::string> expected) {
  // A list of donors and values may come without a header, and then its first row names a donor.
  const bool lacks_header = count_known(std::span(table.header()).first(1), expected) == 1 &&
                            count_known(table.header(), expected) == 1;
  std::vector<std::string> header = table.header();
  std::vector<std::vector<std::string>> columns(header.size());
  for (std::size_t j = 0; lacks_header && j < header.size(); ++j) {
    columns[j].push_back(std::exchange(header[j], fmt::format("column{}", j + 1)));
  }
  while (table.next()) {
    for (std::size_t j = 0; j < header.size(); ++j) {
      columns[j].emplace_back(table.fields()[j]);
    }
  }

  // PLINK puts a family before the donor.
  const Index id_column = header.size() > 2 && header[1] == "IID" ? 1 : 0;
  const std::span<const std::string> across = std::span(header).subspan(1);
  const Index donors_down = count_known(columns[id_column], expected);
  const Index donors_across = count_known(across, expected);
  if (donors_down == 0 && donors_across == 0) {
    const bool wide = across.size() > columns[id_column].size();
    fail_input("{} names none of the donors, in its header or in its first column. {}",
               table.path().string(),
               io::explain_mismatch(wide ? across : columns[id_column], expected));
  }
  if (donors_down > donors_across) {
    return {columns[id_column],
            {header.begin() + id_column + 1, header.end()},
            {columns.begin() + id_column + 1, columns.end()}};
  }
  TextVariables variables = {{across.begin(), across.end()}, columns[0]};
  for (std::size_t i = 0; i < variables.names.size(); ++i) {
    std::vector<std::string>& row = variables.values.emplace_back();
    for (std::size_t j = 1; j < header.size(); ++j) {
      row.push_back(std::move(columns[j][i]));
    }
  }
  return variables;
}

/// Appends a variable's numbers, or the indicators of its levels.
void encode_variable(const Context& context, const io::TableReader& table, const std::string& name,
                     const std::vector<std::string>& texts, std::vector<std::string>& names,
                     std::vector<double>& values) {
  std::set<std::string> levels;
  std::vector<std::string> words;
  for (const std::string& text : texts) {
    if (!io::is_missing(text) && levels.insert(text).second && !table.layout().number(text)) {
      words.push_back(text);
    }
  }
  if (words.empty()) {
    names.push_back(name);
    for (const std::string& text : texts) {
      values.push_back(*table.layout().number(text));
    }
    return;
  }
  if (2 * words.size() < levels.size() || 2 * levels.size() > texts.size() + 2) {
    fail_input(
        "{}: the variable {} holds {}, which is no number, and its {} values do not look like "
        "categories. Correct the value, write NA for a missing one, or remove the variable",
        table.path().string(), in_quotes(name), in_quotes(words[0]), levels.size());
  }
  context.notice(fmt::format("{} is categorical, with {} levels", in_quotes(name), levels.size()));
  levels.erase(levels.begin());
  for (const std::string& level : levels) {
    names.push_back(name + "=" + level);
    for (const std::string& text : texts) {
      values.push_back(io::is_missing(text) ? NAN : static_cast<double>(text == level));
    }
  }
}

}  // namespace

PhenotypeTable read_phenotypes(const Context& context, const fs::path& path) {
  const Stage stage(context, "read");
  const Index leading_columns = count_leading_columns(path);
  io::TableReader reader(path);
  io::NumericTable rows = io::read_numeric_table(context, reader, leading_columns);
  const std::vector<std::string>& ids = rows.text[3];
  if (const std::optional<Index> repeat = find_repeat(ids)) {
    fail_input("{} lists the phenotype {} twice. Give each its own ID", path.string(),
               in_quotes(ids[*repeat]));
  }
  if (const std::optional<Index> repeat = find_repeat(rows.column_names)) {
    fail_input(
        "{} lists the donor {} twice. Repeated samples are not independent: keep one, or "
        "their mean",
        path.string(), in_quotes(rows.column_names[*repeat]));
  }

  PhenotypeTable table = {std::move(rows.column_names), {}, std::move(rows.values)};
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::optional<Index> start = parse_integer(rows.text[1][i]);
    const std::optional<Index> end = parse_integer(rows.text[2][i]);
    if (!start || !end || *start < 0 || *end < *start) {
      fail_input("{}: phenotype {} runs from {} to {}. Give a 0-based start and an end after it",
                 path.string(), in_quotes(ids[i]), in_quotes(rows.text[1][i]),
                 in_quotes(rows.text[2][i]));
    }
    table.phenotypes.push_back({ids[i], rows.text[0][i], *start + 1, *end});
  }
  return table;
}

void read_phenotype_groups(const fs::path& path, PhenotypeTable& table) {
  std::vector<std::string> listed;
  std::vector<std::string> groups;
  for (io::TableReader rows(path, {.header = false}); rows.next();) {
    if (rows.fields().size() < 2) {
      rows.fail("expected a phenotype and its group");
    }
    listed.emplace_back(rows.text(0));
    groups.emplace_back(rows.text(1));
  }
  if (const std::optional<Index> repeat = find_repeat(listed)) {
    fail_input("{} lists the phenotype {} twice. Give it one group", path.string(),
               in_quotes(listed[*repeat]));
  }
  std::vector<std::string> ids;
  for (const Phenotype& phenotype : table.phenotypes) {
    ids.push_back(phenotype.id);
  }
  const std::vector<Index> rows = io::match_names(ids, listed);
  if (std::ranges::count(rows, -1) == std::ssize(rows)) {
    fail_input("{} names none of the phenotypes. {}", path.string(),
               io::explain_mismatch(listed, ids));
  }
  for (std::size_t i = 0; i < ids.size(); ++i) {
    table.phenotypes[i].group = rows[i] < 0 ? "" : groups[rows[i]];
  }
}

DonorTable read_donor_table(const Context& context, const fs::path& path,
                            std::span<const std::string> expected_donors) {
  const Stage stage(context, "read");
  io::TableReader reader(path);
  const TextVariables variables = read_variables(reader, expected_donors);
  if (const std::optional<Index> repeat = find_repeat(variables.donors)) {
    fail_input("{} lists the donor {} twice. Keep one", path.string(),
               in_quotes(variables.donors[*repeat]));
  }
  DonorTable table = {.donors = variables.donors};
  std::vector<double> values;
  for (std::size_t i = 0; i < variables.names.size(); ++i) {
    encode_variable(context, reader, variables.names[i], variables.values[i], table.names, values);
  }
  table.values = Matrix<double>(std::ssize(table.names), std::ssize(table.donors));
  std::ranges::copy(values, table.values.data());
  return table;
}

DonorTable join_variables(const DonorTable& first, const DonorTable& second) {
  if (first.names.empty() || second.names.empty()) {
    return first.names.empty() ? second : first;
  }
  DonorTable joined = {first.donors, first.names};
  joined.names.insert(joined.names.end(), second.names.begin(), second.names.end());
  joined.values = Matrix<double>(std::ssize(joined.names), std::ssize(joined.donors));
  std::ranges::copy(first.values.values(), joined.values.data());
  const std::vector<Index> columns = io::match_names(first.donors, second.donors);
  for (Index j = 0; j < second.values.rows(); ++j) {
    for (Index i = 0; i < std::ssize(columns); ++i) {
      joined.values(first.values.rows() + j, i) =
          columns[i] < 0 ? NAN : second.values(j, columns[i]);
    }
  }
  return joined;
}

}  // namespace cellwarp
