// ATAC counts: each cell's fragments fall on the peaks as a Poisson process, at rates that depend
// on its type. A peak is open everywhere, or mainly in the types under one node of the tree.

#include <algorithm>
#include <numeric>

#include "simulate/draws.hpp"

namespace cellwarp {
namespace {

using namespace simulate;

constexpr double specific_share = 0.4;
constexpr double open_rate = 4;
constexpr double closed_rate = 0.15;
constexpr Index promoter_upstream = 2000;
constexpr Index promoter_downstream = 200;

bool is_under(const Tree& tree, Index node, Index ancestor) {
  while (node > ancestor) {
    node = tree.parent(node);
  }
  return node == ancestor;
}

Interval promoter_of(const Gene& gene) {
  const Index before = gene.minus_strand ? promoter_downstream : promoter_upstream;
  const Index after = gene.minus_strand ? promoter_upstream : promoter_downstream;
  return {gene.body.chromosome, gene.tss() - before, gene.tss() + after};
}

Index type_of_cell(const StudyDesign& design, Index cell) {
  Random random = stream(design, Draw::atac_cell, cell);
  return pick(random, design.cell_types);
}

/// One type's peaks laid end to end along [0, 1), each as wide as its share of the fragments.
class PeakLine {
 public:
  explicit PeakLine(const std::vector<double>& rates) : ends_(rates.size()), guide_(rates.size()) {
    std::partial_sum(rates.begin(), rates.end(), ends_.begin());
    const double total = ends_.back();
    for (double& end : ends_) {
      end /= total;
    }
    for (std::size_t i = 0; i < guide_.size(); ++i) {
      const double point = static_cast<double>(i) / static_cast<double>(guide_.size());
      guide_[i] = static_cast<std::int32_t>(std::ranges::upper_bound(ends_, point) - ends_.begin());
    }
  }

  std::int32_t peak_at(double point) const {
    const auto step = static_cast<std::size_t>(point * static_cast<double>(guide_.size()));
    std::int32_t peak = guide_[std::min(step, guide_.size() - 1)];
    while (ends_[peak] <= point) {
      ++peak;
    }
    return peak;
  }

 private:
  std::vector<double> ends_;
  /// The peak at each of evenly spaced points, from which a search is a step or two.
  std::vector<std::int32_t> guide_;
};

struct AtacSampler {
  StudyDesign design;
  std::vector<PeakLine> lines;

  void operator()(Index cell, SparseMatrix& matrix, Array<float>& /*scratch*/) const {
    const PeakLine& line = lines[type_of_cell(design, cell)];
    Random random = stream(design, Draw::atac_counts, cell);
    const double mean_gap = 1 / (static_cast<double>(design.fragments) * fluctuation(random, 0.35));
    const auto gap = [&] { return -mean_gap * std::log(random.uniform()); };
    std::int32_t last_peak = -1;
    for (double point = gap(); point < 1; point += gap()) {
      const std::int32_t peak = line.peak_at(point);
      if (peak != last_peak) {
        matrix.push(peak, 0);
      }
      ++matrix.values.back();
      last_peak = peak;
    }
  }
};

}  // namespace

SimulatedPeaks SimulatedStudy::peaks() const {
  constexpr Index widest_peak = 500;
  const Slots slots(design_, design_.peaks);
  SimulatedPeaks peaks;
  for (Index peak = 0; peak < design_.peaks; ++peak) {
    Interval interval = slots.slot(peak);
    interval.end = interval.start + std::min(widest_peak, slots.width() / 2);
    peaks.intervals.push_back(std::move(interval));
    Random random = stream(design_, Draw::peak, peak).fork(1);
    const bool is_specific = tree_.size() > 1 && random.uniform() < specific_share;
    peaks.nodes.push_back(is_specific ? 1 + pick(random, tree_.size() - 1) : SimulatedPeaks::broad);
  }

  const IntervalIndex index(peaks.intervals);
  const std::vector<Index> leaves = tree_.leaves();
  for (Index gene = 0; gene < design_.genes; ++gene) {
    if (truth_[gene].marked_type == GeneTruth::none) {
      continue;
    }
    for (const Index peak : index.overlapping(promoter_of(genes_[gene]))) {
      peaks.nodes[peak] = leaves[truth_[gene].marked_type];
    }
  }
  return peaks;
}

SimulatedCells SimulatedStudy::atac(const SimulatedPeaks& peaks) const {
  std::vector<double> base_rates;
  for (Index peak = 0; peak < design_.peaks; ++peak) {
    Random random = stream(design_, Draw::peak, peak);
    base_rates.push_back(fluctuation(random, 0.6));
  }
  AtacSampler sampler{design_};
  for (const Index leaf : tree_.leaves()) {
    std::vector<double> rates = base_rates;
    for (Index peak = 0; peak < design_.peaks; ++peak) {
      if (peaks.nodes[peak] != SimulatedPeaks::broad) {
        rates[peak] *= is_under(tree_, leaf, peaks.nodes[peak]) ? open_rate : closed_rate;
      }
    }
    sampler.lines.emplace_back(rates);
  }

  Factor types{.levels = cell_types_};
  for (Index cell = 0; cell < design_.atac_cells; ++cell) {
    types.codes.push_back(static_cast<std::int32_t>(type_of_cell(design_, cell)));
  }
  return {.names = numbered("nucleus", design_.atac_cells),
          .columns = {Column("cell_type", std::move(types))},
          .counts = sampled_counts(design_.atac_cells, design_.peaks,
                                   std::min(design_.fragments, design_.peaks), std::move(sampler))};
}

std::vector<SimulatedRegion> SimulatedStudy::regions(const SimulatedPeaks& peaks) const {
  constexpr Index regions_per_gene = 3;
  const Slots gene_slots(design_, design_.genes);
  const Slots peak_slots(design_, design_.peaks);
  Random random = stream(design_, Draw::region);
  std::vector<SimulatedRegion> regions;
  Index first_peak = 0;
  for (Index i = 0; i < design_.regions; ++i) {
    // A gene's regions lie in consecutive peaks.
    if (i % regions_per_gene == 0) {
      first_peak = pick(random, design_.peaks);
    }
    const Index peak = (first_peak + i % regions_per_gene) % design_.peaks;
    const Interval& around = peaks.intervals[peak];
    const Index middle = (around.start + around.end) / 2;
    regions.push_back({{around.chromosome, middle, middle + 1},
                       gene_slots.nearest(peak_slots, first_peak),
                       peaks.nodes[peak]});
  }
  return regions;
}

}  // namespace cellwarp
