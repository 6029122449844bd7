#pragma once

// What the parts of a simulated study share.

#include <functional>
#include <string_view>

#include "cellwarp/simulate.hpp"
#include "core/random.hpp"

namespace cellwarp::simulate {

/// Each kind of draw has its own streams, so that changing one part leaves the others as they are.
enum class Draw : std::uint8_t {
  donor,
  gene,
  planting,
  eqtl,
  variant,
  genealogy,
  haplotype,
  covariate,
  phenotype,
  donor_expression,
  type_centre,
  rna_cell,
  rna_counts,
  peak,
  atac_cell,
  atac_counts,
  region,
  dosage,
};

inline Random stream(const StudyDesign& design, Draw draw, Index item = 0) {
  return Random(design.seed, static_cast<std::uint64_t>(draw)).fork(item);
}

inline Index pick(Random& random, Index count) {
  return random.below(static_cast<std::uint32_t>(count));
}

inline double between(Random& random, double low, double high) {
  return low + (high - low) * random.uniform();
}

/// Log-normal with mean 1.
inline double fluctuation(Random& random, double log_sd) {
  return std::exp(log_sd * (random.normal() - log_sd / 2));
}

/// Donors alternate between control and case.
inline bool is_case(Index donor) {
  return donor % 2 == 1;
}

/// `prefix` and the numbers from 1, padded so that the names sort in order.
std::vector<std::string> numbered(std::string_view prefix, Index count);

/// Divides the genome into one slot for each of some items, with no slot across two chromosomes.
class Slots {
 public:
  Slots(const StudyDesign& design, Index items);

  Index width() const { return width_; }
  Interval slot(Index item) const;
  /// The item whose slot is nearest to the middle of another division's item.
  Index nearest(const Slots& other, Index item) const;

 private:
  Index items_;
  Index per_chromosome_;
  Index width_;
};

/// Appends the entries of one cell to a matrix. `scratch` is the calling thread's own.
using CellSampler = std::function<void(Index cell, SparseMatrix& matrix, Array<float>& scratch)>;

/// Draws the cells of each block on all threads.
std::unique_ptr<CountSource> sampled_counts(Index cells, Index features,
                                            Index expected_entries_per_cell, CellSampler sample);

}  // namespace cellwarp::simulate
