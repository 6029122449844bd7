#include "io/gene_sets.hpp"

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::io {
namespace {

/// A set and a gene in each position.
struct Members {
  std::vector<std::string> sets;
  std::vector<std::string> genes;

  void add(std::string_view set, std::string_view gene) {
    if (!gene.empty()) {
      sets.emplace_back(set);
      genes.emplace_back(gene);
    }
  }
};

/// A line holds a set's name, a description and the genes, parted by tabs.
Members read_gmt(const std::filesystem::path& path) {
  Members members;
  TableReader table(path, {.header = false, .split_on_spaces = false});
  while (table.next()) {
    if (table.fields().size() < 3) {
      table.fail("expected a name, a description and at least one gene, parted by tabs");
    }
    for (const std::string_view gene : table.fields().subspan(2)) {
      members.add(table.text(0), gene);
    }
  }
  return members;
}

Members read_member_table(const std::filesystem::path& path) {
  Members members;
  TableReader table(path);
  const Index set = table.column("set");
  const Index gene = table.column("gene");
  while (table.next()) {
    if (table.text(set).empty()) {
      table.fail("the name of the set is empty");
    }
    members.add(table.text(set), table.text(gene));
  }
  return members;
}

}  // namespace

std::vector<Index> match_genes(const Features& features, std::span<const std::string> names) {
  std::vector<Index> found = match_names(names, features.names);
  for (const auto* aliases : {&features.symbols, &features.ids}) {
    std::ranges::transform(found, match_names(names, *aliases), found.begin(),
                           [](Index known, Index alias) { return known >= 0 ? known : alias; });
  }
  return found;
}

std::vector<Index> find_genes(const Features& features, std::span<const std::string> names) {
  std::vector<Index> found = match_genes(features, names);
  const auto missing = std::ranges::find(found, -1);
  if (missing != found.end()) {
    const auto name = names.subspan(missing - found.begin(), 1);
    fail_input("there is no gene {} in the counts. {}", in_quotes(name[0]),
               explain_mismatch(name, features.names));
  }
  return found;
}

GeneSets read_gene_sets(const Context& context, const std::filesystem::path& path,
                        const Features& features) {
  const Stage stage(context, "read");
  const std::string name = to_lower(path.filename().string());
  const bool is_gmt = name.ends_with(".gmt") || name.ends_with(".gmt.gz");
  const Members members = is_gmt ? read_gmt(path) : read_member_table(path);
  const std::vector<Index> found = match_genes(features, members.genes);

  GeneSets sets;
  std::map<std::string_view, Index> set_numbers;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] < 0) {
      context.count_dropped("set_members_not_in_counts", 1);
      continue;
    }
    const auto [entry, is_new] = set_numbers.try_emplace(members.sets[i], sets.names.size());
    if (is_new) {
      sets.names.push_back(members.sets[i]);
      sets.genes.emplace_back();
    }
    sets.genes[entry->second].push_back(found[i]);
  }
  if (sets.names.empty()) {
    fail_input("{}: none of its genes is in the counts. {}", path.string(),
               explain_mismatch(members.genes, features.names));
  }
  for (const std::string& set : members.sets) {
    if (set_numbers.try_emplace(set, -1).second) {
      context.count_dropped("sets_without_genes", 1);
    }
  }
  return sets;
}

}  // namespace cellwarp::io
