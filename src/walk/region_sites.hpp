#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/walk.hpp"
#include "graph/binary_matrix.hpp"

namespace cellwarp::walking {

/// The peaks under each region. Regions on the same peaks form one *site*, which is scored once.
struct RegionSites {
  static constexpr Index no_site = -1;

  std::vector<std::vector<Index>> peaks;
  std::vector<Index> site_of_region;

  Index size() const { return std::ssize(peaks); }
};

/// Each region is first padded, and grown to cover the `enclosing` intervals that it overlaps.
RegionSites find_sites(const IntervalIndex& peaks, std::span<const Region> regions, Index padding,
                       std::span<const Interval> enclosing);

/// Sites x cells, for one block of cells x peaks: the cells that are open in a peak of each site.
graph::BinaryMatrix open_cells_by_site(Workers workers, const RegionSites& sites,
                                       const graph::BinaryMatrix& block);

}  // namespace cellwarp::walking
