#include <algorithm>
#include <cmath>
#include <ranges>

#include "cellwarp/phenotypes.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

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

/// The column that names the most donors. One without a name may only number the rows, so it loses
/// a tie.
Index find_donor_column(std::span<const std::string> header,
                        std::span<const std::vector<std::string>> columns,
                        std::span<const std::string> expected) {
  const auto merit = [&](Index j) {
    return std::pair(count_known(expected, columns[j]), !header[j].empty());
  };
  const Index best = std::ranges::max(std::views::iota(Index{0}, std::ssize(header)), {}, merit);
  return merit(best).first > 0 ? best : 0;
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
  const bool has_families = header.size() > 2 && header[1] == "IID";
  const Index id_column = has_families ? 1 : find_donor_column(header, columns, expected);
  const std::span<const std::string> across = std::span(header).subspan(1);
  const Index donors_down = count_known(expected, columns[id_column]);
  const Index donors_across = count_known(across, expected);
  if (donors_down == 0 && donors_across == 0) {
    const bool wide = across.size() > columns[id_column].size();
    fail_input("{} names none of the donors, in its header or in its first column. {}",
               table.path().string(),
               io::explain_mismatch(wide ? across : columns[id_column], expected));
  }
  if (donors_down > donors_across) {
    TextVariables variables = {columns[id_column]};
    const bool skips_first = has_families || header[0].empty();
    for (Index j = skips_first ? 1 : 0; j < std::ssize(header); ++j) {
      if (j != id_column) {
        variables.names.push_back(header[j]);
        variables.values.push_back(std::move(columns[j]));
      }
    }
    return variables;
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

/// Numeric if every value is a number.
Column to_column(const io::TableLayout& layout, const std::string& name,
                 std::vector<std::string> texts) {
  std::vector<double> numbers;
  for (std::string& text : texts) {
    if (io::is_missing(text)) {
      numbers.push_back(NAN);
      text.clear();
    } else if (const std::optional<double> number = layout.number(text)) {
      numbers.push_back(*number);
      std::ranges::replace(text, ',', '.');
    }
  }
  return numbers.size() == texts.size() ? Column(name, std::move(numbers))
                                        : Column(name, make_factor(texts));
}

}  // namespace

DonorMetadata read_donor_metadata(const Context& context, const std::filesystem::path& path,
                                  std::span<const std::string> expected_donors) {
  const Stage stage(context, "read");
  io::TableReader reader(path);
  TextVariables variables = read_variables(reader, expected_donors);
  if (const std::optional<Index> repeat = find_repeat(variables.donors)) {
    fail_input("{} lists the donor {} twice. Keep one", path.string(),
               in_quotes(variables.donors[*repeat]));
  }
  DonorMetadata metadata = {.donors = std::move(variables.donors), .source = path.string()};
  for (std::size_t i = 0; i < variables.names.size(); ++i) {
    metadata.columns.push_back(
        to_column(reader.layout(), variables.names[i], std::move(variables.values[i])));
  }
  return metadata;
}

DonorTable read_donor_table(const Context& context, const std::filesystem::path& path,
                            std::span<const std::string> expected_donors) {
  const DonorMetadata metadata = read_donor_metadata(context, path, expected_donors);
  for (const Column& column : metadata.columns) {
    if (!column.is_numeric()) {
      require_categories(column, metadata.source);
      context.notice(fmt::format("{} is categorical, with {} levels", in_quotes(column.name()),
                                 column.factor().levels.size()));
    }
  }
  return encode_variables(metadata);
}

void require_categories(const Column& column, const std::string& source) {
  const std::vector<std::string> levels = column.factor().levels;
  std::vector<std::string> words = levels;
  std::erase_if(words, [](const std::string& level) { return parse_double(level).has_value(); });
  const bool is_mostly_numbers = 2 * words.size() < levels.size();
  const bool is_mostly_unique = 2 * std::ssize(levels) > column.size() + 2;
  if (!words.empty() && (is_mostly_numbers || is_mostly_unique)) {
    fail_input(
        "{}: the variable {} holds {}, which is no number, and its {} values do not look like "
        "categories. Correct the value, write NA for a missing one, or remove the variable. "
        "--categorical takes a covariate as it is",
        source, in_quotes(column.name()), in_quotes(words[0]), levels.size());
  }
}

DonorTable encode_variables(const DonorMetadata& metadata) {
  DonorTable table = {.donors = metadata.donors};
  std::vector<double> values;
  for (const Column& column : metadata.columns) {
    if (column.is_numeric()) {
      table.names.push_back(column.name());
      values.append_range(column.numbers());
      continue;
    }
    const Factor factor = column.factor();
    for (std::int32_t level = 1; level < std::ssize(factor.levels); ++level) {
      table.names.push_back(column.name() + "=" + factor.levels[level]);
      for (const std::int32_t code : factor.codes) {
        values.push_back(code == Factor::missing ? NAN : static_cast<double>(code == level));
      }
    }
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
