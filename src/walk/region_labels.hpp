#pragma once

#include "cellwarp/walk.hpp"
#include "walk/held_out_labels.hpp"
#include "walk/open_peaks.hpp"
#include "walk/region_sites.hpp"

namespace cellwarp::walking {

/// Each region's test, and the mean influence of each node on its open cells. The published scores
/// and labels are left to `apply_published_rules`.
RegionLabels label_regions(const Context& context, const OpenPeaks& open_peaks,
                           const RegionSites& sites, const HeldOutLabels& held_out,
                           double significance);

}  // namespace cellwarp::walking
