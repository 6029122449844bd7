#include "cellwarp/genome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace cellwarp {
namespace {

constexpr Index last_human_autosome = 22;

/// ENSG00000141510.17 without its `.17`. Other IDs are kept whole: AL627309.1 is not AL627309.5.
std::string_view without_version(std::string_view id) {
  const std::size_t point = id.rfind('.');
  if (!is_ensembl_id(id) || point == std::string_view::npos) {
    return id;
  }
  return std::ranges::all_of(id.substr(point + 1), is_digit) ? id.substr(0, point) : id;
}

/// Removes a separator and the coordinate after it from the end of `name`.
std::optional<Index> take_coordinate(std::string_view& name) {
  const std::size_t separator = name.find_last_of(":-_");
  if (separator == std::string_view::npos) {
    return std::nullopt;
  }
  const std::optional<Index> coordinate = parse_integer(name.substr(separator + 1));
  name = name.substr(0, separator);
  return coordinate;
}

}  // namespace

std::string chromosome_key(std::string_view name) {
  if (name.size() > 3 && to_lower(name.substr(0, 3)) == "chr") {
    name.remove_prefix(3);
  }
  const std::string lower = to_lower(name);
  if (lower == "m" || lower == "mt") {
    return "MT";
  }
  if (lower == "x") {
    return "X";
  }
  if (lower == "y") {
    return "Y";
  }
  return std::string(name);
}

Index ChromosomeIndex::add(std::string_view name) {
  const auto [entry, is_new] = numbers_.try_emplace(chromosome_key(name), std::ssize(names_));
  if (is_new) {
    names_.emplace_back(name);
    has_number_above_22_ |= parse_integer(entry->first).value_or(0) > last_human_autosome;
  }
  return entry->second;
}

std::optional<Index> ChromosomeIndex::find(std::string_view name) const {
  constexpr std::array<std::string_view, 4> plink_codes = {"X", "Y", "X", "MT"};  // 25 is the PAR.
  std::string key = chromosome_key(name);
  if (!has_number_above_22_) {
    const Index code = parse_integer(key).value_or(0) - last_human_autosome - 1;
    if (code >= 0 && code < std::ssize(plink_codes)) {
      key = plink_codes[code];
    }
  }
  const auto entry = numbers_.find(key);
  if (entry == numbers_.end()) {
    return std::nullopt;
  }
  return entry->second;
}

std::optional<Interval> parse_peak_name(std::string_view name) {
  // From the right, because a contig's name may hold the same separators.
  const std::optional<Index> end = take_coordinate(name);
  const std::optional<Index> start = take_coordinate(name);
  if (!start || !end || *start > *end || name.empty()) {
    return std::nullopt;
  }
  return Interval{std::string(name), *start, *end};
}

std::string peak_name(const Interval& interval) {
  return fmt::format("{}:{}-{}", interval.chromosome, interval.start, interval.end);
}

IntervalIndex::IntervalIndex(std::span<const Interval> intervals) {
  for (Index position = 0; position < std::ssize(intervals); ++position) {
    const auto& [name, start, end] = intervals[position];
    const Index chromosome = chromosomes_.add(name);
    entries_.resize(chromosomes_.names().size());
    if (start < end) {
      entries_[chromosome].push_back({start, end, end, position});
    }
  }
  for (std::vector<Entry>& entries : entries_) {
    std::ranges::sort(entries, {}, &Entry::start);
    for (std::size_t i = 1; i < entries.size(); ++i) {
      entries[i].furthest_end = std::max(entries[i].end, entries[i - 1].furthest_end);
    }
  }
}

std::vector<Index> IntervalIndex::overlapping(const Interval& query) const {
  std::vector<Index> positions;
  if (const std::optional<Index> chromosome = chromosomes_.find(query.chromosome)) {
    for_each_overlap(*chromosome, query.start, query.end,
                     [&](Index position, Index, Index) { positions.push_back(position); });
  }
  std::ranges::sort(positions);
  return positions;
}

bool is_ensembl_id(std::string_view name) {
  constexpr Index digits = 11;
  return name.starts_with("ENS") && std::ranges::count_if(name, is_digit) >= digits;
}

GeneIndex::GeneIndex(std::span<const Gene> genes) {
  const auto is_on = [&](Index gene, std::string_view key) {
    return chromosome_key(genes[gene].body.chromosome) == key;
  };
  const auto add = [&](std::vector<Index>& found, Index gene) {
    if (found.size() == 1 && is_on(found[0], "Y") && is_on(gene, "X")) {
      found.clear();
    }
    if (found.size() != 1 || !is_on(found[0], "X") || !is_on(gene, "Y")) {
      found.push_back(gene);
    }
  };
  for (Index position = 0; position < std::ssize(genes); ++position) {
    const Gene& gene = genes[position];
    add(by_id_[gene.id], position);
    if (is_ensembl_id(gene.id)) {
      add(by_unversioned_id_[std::string(without_version(gene.id))], position);
    }
    if (!gene.symbol.empty()) {
      add(by_symbol_[gene.symbol], position);
    }
  }
}

std::span<const Index> GeneIndex::find(std::string_view name) const {
  const auto look_up = [](const Positions& positions, std::string_view key) {
    const auto entry = positions.find(std::string(key));
    return entry == positions.end() ? std::span<const Index>() : std::span(entry->second);
  };
  if (const auto found = look_up(by_id_, name); !found.empty()) {
    return found;
  }
  if (const auto found = look_up(by_unversioned_id_, without_version(name)); !found.empty()) {
    return found;
  }
  return look_up(by_symbol_, name);
}

}  // namespace cellwarp
