#include "walk/region_sites.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <map>

#include "core/fail.hpp"

namespace cellwarp::walking {
namespace {

using CellList = std::array<std::uint16_t, band_width>;

/// The union of some rows, in rising order. It is written to `buffer` unless there is only one.
std::span<const std::uint16_t> union_of(const graph::BinaryMatrix& by_peak,
                                        std::span<const Index> peaks, CellList& buffer) {
  if (peaks.size() == 1) {
    return by_peak.entries(0, peaks[0]);
  }
  std::array<std::uint64_t, band_width / 64> words = {};
  for (const Index peak : peaks) {
    for (const std::uint16_t cell : by_peak.entries(0, peak)) {
      words[cell / 64] |= std::uint64_t{1} << (cell % 64);
    }
  }
  std::size_t count = 0;
  for (std::size_t word = 0; word < words.size(); ++word) {
    for (std::uint64_t bits = words[word]; bits != 0; bits &= bits - 1) {
      buffer[count++] = static_cast<std::uint16_t>(64 * word + std::countr_zero(bits));
    }
  }
  return {buffer.data(), count};
}

}  // namespace

RegionSites find_sites(const IntervalIndex& peaks, std::span<const Region> regions, Index padding,
                       std::span<const Interval> enclosing) {
  RegionSites sites;
  const IntervalIndex enclosures(enclosing);
  std::map<std::vector<Index>, Index> site_of_peaks;
  for (const Region& region : regions) {
    Interval interval = {region.interval.chromosome, region.interval.start - padding,
                         region.interval.end + padding};
    for (const Index enclosure : enclosures.overlapping(interval)) {
      interval.start = std::min(interval.start, enclosing[enclosure].start);
      interval.end = std::max(interval.end, enclosing[enclosure].end);
    }
    std::vector<Index> under = peaks.overlapping(interval);
    if (under.empty()) {
      sites.site_of_region.push_back(RegionSites::no_site);
      continue;
    }
    const auto [site, is_new] = site_of_peaks.try_emplace(under, sites.size());
    if (is_new) {
      sites.peaks.push_back(std::move(under));
    }
    sites.site_of_region.push_back(site->second);
  }
  return sites;
}

graph::BinaryMatrix open_cells_by_site(Workers workers, const RegionSites& sites,
                                       const graph::BinaryMatrix& block) {
  std::vector<std::uint8_t> is_used(block.cols);
  for (const std::vector<Index>& peaks : sites.peaks) {
    std::ranges::for_each(peaks, [&](Index peak) { is_used[peak] = 1; });
  }
  const graph::BinaryMatrix by_peak =
      graph::transpose(workers, graph::keep_columns(workers, block, is_used));
  const auto for_each_site = [&](const auto& use) {
    constexpr Index sites_per_task = 256;
    parallel_ranges(workers, sites.size(), sites_per_task, [&](Index begin, Index end, int) {
      CellList buffer;
      for (Index site = begin; site < end; ++site) {
        use(site, union_of(by_peak, sites.peaks[site], buffer));
      }
    });
  };

  graph::BinaryMatrix result{.rows = sites.size(), .cols = block.rows};
  result.offsets.resize(sites.size() + 1);
  for_each_site([&](Index site, std::span<const std::uint16_t> cells) {
    result.offsets[site + 1] = cells.size();
  });
  Index entries = 0;
  for (std::uint32_t& offset : result.offsets) {
    entries += offset;
    offset = static_cast<std::uint32_t>(entries);
  }
  if (entries > std::numeric_limits<std::uint32_t>::max()) {
    fail_input(
        "a cell is open in {} distinct regions on average, which is too many; label the regions in "
        "parts",
        entries / block.rows);
  }
  result.indices.resize(entries);
  for_each_site([&](Index site, std::span<const std::uint16_t> cells) {
    std::ranges::copy(cells, result.indices.begin() + result.offsets[site]);
  });
  return result;
}

}  // namespace cellwarp::walking
