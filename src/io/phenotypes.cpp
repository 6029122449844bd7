#include "cellwarp/phenotypes.hpp"

#include <algorithm>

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

}  // namespace cellwarp
