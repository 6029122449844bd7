// The tables of an abundance study: the tree, the counts and the samples.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "cellwarp/population_counts.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

bool holds_newick(const std::filesystem::path& path) {
  io::LineReader lines(path);
  for (std::string_view line; lines.next(line);) {
    if (!trim(line).empty()) {
      return trim(line).starts_with('(') || trim(line).starts_with('[');
    }
  }
  return false;
}

/// A population and the nodes above it, from the top level down.
struct Lineage {
  std::vector<std::string> names;
  Index line;
};

/// The column called so; or else the first, unless it repeats a name and so is the top level.
Index population_column(const io::TableReader& table, const std::vector<Lineage>& rows) {
  if (const std::optional<Index> named = table.find_column("population")) {
    return *named;
  }
  std::set<std::string> firsts;
  for (const Lineage& row : rows) {
    firsts.insert(row.names.front());
  }
  return firsts.size() == rows.size() ? 0 : std::ssize(table.header()) - 1;
}

/// All of one length: a short one repeats its population.
std::vector<Lineage> read_lineages(const std::filesystem::path& path) {
  io::TableReader table(path);
  std::vector<Lineage> rows;
  while (table.next()) {
    rows.push_back({.line = table.line_number()});
    for (Index column = 0; column < std::ssize(table.header()); ++column) {
      rows.back().names.emplace_back(table.text(column));
    }
  }
  const Index leaf_column = population_column(table, rows);
  // R and pandas save row numbers under an empty name.
  const bool numbered = table.header().front().empty() && leaf_column != 0;

  std::size_t depth = 0;
  for (Lineage& row : rows) {
    std::vector<std::string>& names = row.names;
    const std::string population = names[leaf_column];
    names.erase(names.begin() + leaf_column);
    names.erase(names.begin(), names.begin() + (numbered ? 1 : 0));
    std::erase_if(names, io::is_missing);
    if (!io::is_missing(population) && (names.empty() || names.back() != population)) {
      names.push_back(population);
    }
    if (names.empty()) {
      io::fail_at_line(path, row.line, "the row names no population");
    }
    depth = std::max(depth, names.size());
  }
  for (Lineage& row : rows) {
    row.names.resize(depth, std::string(row.names.back()));
  }
  return rows;
}

Tree read_level_table(const std::filesystem::path& path) {
  std::vector<Index> parents = {Tree::no_parent};
  std::vector<std::string> names = {"root"};
  std::map<std::pair<Index, std::string>, Index> nodes;
  for (const Lineage& row : read_lineages(path)) {
    Index parent = 0;
    for (Index level = 0; level < std::ssize(row.names); ++level) {
      const std::string& name = row.names[level];
      const auto [entry, is_new] = nodes.try_emplace({level, name}, std::ssize(names));
      if (is_new) {
        parents.push_back(parent);
        names.push_back(name);
      } else if (parents[entry->second] != parent) {
        io::fail_at_line(path, row.line,
                         fmt::format("{} has two parents, {} and {}. Give each node one, and put "
                                     "the columns in order from the top level down",
                                     in_quotes(name), in_quotes(names[parents[entry->second]]),
                                     in_quotes(names[parent])));
      }
      parent = entry->second;
    }
  }
  return {std::move(parents), std::move(names)};
}

/// Gathers counts by name, in the order in which the names come.
class CountCollector {
 public:
  explicit CountCollector(const io::TableReader& table) : table_(table) {}

  void add(std::string_view sample, std::string_view population, Index column) {
    if (sample.empty() || population.empty()) {
      table_.fail("a count lacks the name of its sample or population");
    }
    const double count = table_.number(column);
    if (!(count >= 0 && std::isfinite(count) && count == std::floor(count))) {
      table_.fail(fmt::format(
          "the count of {} in sample {} is {}. Give whole numbers of cells from 0 up; proportions "
          "do not say how many cells were counted",
          in_quotes(population), in_quotes(sample), in_quotes(table_.text(column))));
    }
    const std::pair place(samples_.number(sample), populations_.number(population));
    if (!counts_.emplace(place, count).second) {
      table_.fail(fmt::format("{} is counted a second time in sample {}. Give each pair once",
                              in_quotes(population), in_quotes(sample)));
    }
    if (std::ssize(samples_.names) * std::ssize(populations_.names) > PopulationCounts::max_size) {
      table_.fail(fmt::format("samples times populations exceed the limit of {}",
                              PopulationCounts::max_size));
    }
  }

  PopulationCounts finish() const {
    if (counts_.empty()) {
      fail_input("{} holds no counts", table_.path().string());
    }
    Matrix<double> values(std::ssize(samples_.names), std::ssize(populations_.names), 0);
    for (const auto& [place, count] : counts_) {
      values(place.first, place.second) = count;
    }
    return {samples_.names, populations_.names, std::move(values)};
  }

 private:
  struct Numbering {
    Index number(std::string_view name) {
      const auto [entry, is_new] = numbers.try_emplace(std::string(name), std::ssize(names));
      if (is_new) {
        names.emplace_back(name);
      }
      return entry->second;
    }

    std::map<std::string, Index> numbers;
    std::vector<std::string> names;
  };

  const io::TableReader& table_;
  Numbering samples_;
  Numbering populations_;
  std::map<std::pair<Index, Index>, double> counts_;
};

struct LongColumns {
  Index sample;
  Index population;
  Index count;
};

/// Nothing for a matrix. Columns that have other names are taken in the usual order.
std::optional<LongColumns> long_columns(const io::TableReader& table) {
  std::optional<Index> count;
  for (const char* name : {"cells", "n", "freq", "counts", "count"}) {
    count = table.find_column(name) ? table.find_column(name) : count;
  }
  const std::optional<Index> sample = table.find_column("sample");
  const std::optional<Index> population = table.find_column("population");
  const Index width = std::ssize(table.header());
  if (sample && population) {
    return LongColumns{*sample, *population, count.value_or(width - 1)};
  }
  const Index first = table.header().front().empty() ? 1 : 0;
  if (count != first + 2 || width != first + 3) {
    return std::nullopt;
  }
  const bool swapped = sample == first + 1 || population == first;
  return LongColumns{first + (swapped ? 1 : 0), first + (swapped ? 0 : 1), *count};
}

}  // namespace

PopulationTree read_population_tree(const std::filesystem::path& path) {
  const Tree tree = holds_newick(path) ? read_newick(path) : read_level_table(path);
  try {
    return PopulationTree(tree);
  } catch (const InputError& error) {
    fail_input("{}: {}", path.string(), error.what());
  }
}

PopulationCounts read_population_counts(const std::filesystem::path& path,
                                        std::span<const std::string> known_samples) {
  io::TableReader table(path);
  CountCollector collector(table);
  if (const std::optional<LongColumns> columns = long_columns(table)) {
    while (table.next()) {
      collector.add(table.text(columns->sample), table.text(columns->population), columns->count);
    }
    return collector.finish();
  }

  const std::vector<std::string>& header = table.header();
  const std::vector<Index> matches = io::match_names(std::span(header).subspan(1), known_samples);
  const bool samples_across = std::ranges::count(matches, -1) == 0 ||
                              table.find_column("population") == std::optional<Index>(0);
  while (table.next()) {
    for (Index column = 1; column < std::ssize(header); ++column) {
      const std::string_view down = table.text(0);
      const std::string_view across = header[column];
      collector.add(samples_across ? across : down, samples_across ? down : across, column);
    }
  }
  return collector.finish();
}

SampleTable read_sample_table(const std::filesystem::path& path) {
  io::Metadata metadata = io::read_metadata(path);
  const Index rows = std::ssize(metadata.ids);
  if (!metadata.id_name.empty()) {
    metadata.columns.emplace_back(metadata.id_name, make_factor(metadata.ids));
  }
  SampleTable table = {metadata.ids, column_table(std::move(metadata.columns), rows)};
  if (find_name(table.columns.names, "sample")) {
    table.names = labels_of(table.columns.column("sample").factor());
  }
  if (const std::optional<Index> repeat = find_repeat(table.names)) {
    fail_input("{} lists sample {} twice; give each sample one row", path.string(),
               in_quotes(table.names[*repeat]));
  }
  return table;
}

}  // namespace cellwarp
