#include "esnp/peak_groups.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "walk/feature_lookup.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp::esnp {

PeakGroups::PeakGroups(const Context& context, std::span<const Region> regions,
                       const AccessibilityData& atac, std::vector<bool> takes_part)
    : takes_part_(std::move(takes_part)) {
  const IntervalIndex index(atac.peaks);
  walking::require_shared_chromosome(index, regions, &Region::interval, "the regions");
  std::set<Index> used;
  for (const walking::GeneGroup& gene : walking::group_by_gene(regions)) {
    std::map<Index, std::vector<Index>> regions_of_peak;
    for (const Index region : gene.regions) {
      for (const Index peak : index.overlapping(regions[region].interval)) {
        regions_of_peak[peak].push_back(region);
      }
    }
    if (regions_of_peak.size() < 2) {
      context.count_dropped("genes_on_fewer_than_two_peaks", 1);
      continue;
    }
    std::vector<PeakGroup>& groups = peaks_of_gene_.emplace_back();
    for (const auto& [peak, on_peak] : regions_of_peak) {
      groups.push_back({gene.gene, peak, on_peak});
      used.insert(peak);
    }
  }
  if (used.empty()) {
    fail_input(
        "no gene has regions on two or more peaks; check that the regions name their genes, and "
        "are of the peaks' genome build");
  }
  peaks_.assign(used.begin(), used.end());
  open_cells_ = select_features(context, *atac.counts, peaks_);
}

CellGroups PeakGroups::of_gene(Index position) const {
  constexpr std::int32_t none_open = -1;
  constexpr std::int32_t several_open = -2;
  CellGroups groups{.peaks = peaks_of_gene_[position]};
  std::vector<std::int32_t> open_peak(takes_part_.size(), none_open);
  for (std::int32_t i = 0; i < std::ssize(groups.peaks); ++i) {
    const Index row = std::ranges::lower_bound(peaks_, groups.peaks[i].peak) - peaks_.begin();
    for (const std::int32_t cell : open_cells_.view().row_indices(row)) {
      open_peak[cell] = open_peak[cell] == none_open ? i : several_open;
    }
  }
  groups.cells.resize(groups.peaks.size());
  for (std::int32_t cell = 0; cell < std::ssize(open_peak); ++cell) {
    if (takes_part_[cell] && open_peak[cell] != several_open) {
      (open_peak[cell] == none_open ? groups.reference : groups.cells[open_peak[cell]])
          .push_back(cell);
    }
  }
  for (std::size_t i = 0; i < groups.peaks.size(); ++i) {
    groups.peaks[i].cells = std::ssize(groups.cells[i]);
    groups.peaks[i].reference_cells = std::ssize(groups.reference);
  }
  return groups;
}

}  // namespace cellwarp::esnp
