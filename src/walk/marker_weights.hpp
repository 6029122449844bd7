#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/left_out.hpp"

namespace cellwarp::walking {

/// What a count in each peak or gene adds to a cell's edge to each label.
struct MarkerWeights {
  /// The labels of all sets, in order of first appearance, and the set of each.
  std::vector<std::string> labels;
  std::vector<Index> sets;
  /// Features x labels. The features are the gene matrix's if there is one, and else the peaks.
  SparseMatrix weights;
};

/// `strengths` has one value for each filter.
MarkerWeights weigh_markers(const WalkData& data, const IntervalIndex& peaks,
                            std::span<const double> strengths, const WalkOptions& options,
                            const LeftOutLog& left_out);

/// Peaks x sets, with a 1 where the set overlaps the peak.
SparseMatrix weigh_region_sets(std::span<const IntervalSet> sets, const IntervalIndex& peaks,
                               Index peak_count);

/// The gene's promoter, or its promoter and body as one interval.
Interval gene_region(const Gene& gene, bool with_body, const WalkOptions& options);

}  // namespace cellwarp::walking
