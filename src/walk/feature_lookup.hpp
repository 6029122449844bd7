#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "cellwarp/dataset.hpp"
#include "cellwarp/genome.hpp"

namespace cellwarp::walking {

/// Finds a matrix's column by a gene's name, ID or symbol.
class FeatureLookup {
 public:
  explicit FeatureLookup(const Features& features);

  std::optional<Index> find(std::string_view gene) const;

 private:
  GeneIndex by_name_;
  GeneIndex by_id_;
};

[[noreturn]] void fail_no_shared_chromosome(const IntervalIndex& peaks,
                                            const ChromosomeIndex& chromosomes,
                                            std::string_view what);

/// Throws InputError, calling the items `what`, if none of them is on a chromosome with peaks.
template <class Items, class IntervalOf>
void require_shared_chromosome(const IntervalIndex& peaks, const Items& items,
                               IntervalOf interval_of, std::string_view what) {
  ChromosomeIndex chromosomes;
  for (const auto& item : items) {
    const Interval& interval = std::invoke(interval_of, item);
    if (peaks.chromosomes().find(interval.chromosome)) {
      return;
    }
    chromosomes.add(interval.chromosome);
  }
  fail_no_shared_chromosome(peaks, chromosomes, what);
}

}  // namespace cellwarp::walking
