#include "walk/multiome_neighbors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "walk/latent_distances.hpp"
#include "walk/limits.hpp"
#include "walk/marker_weights.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index max_gene_distance = 10'000;
constexpr double min_open_share = 0.002;
constexpr double max_open_share = 0.2;
constexpr float log_offset = 0.01F;
constexpr double atac_weight = 0.3;
/// The rows of pairs from which means and deviations are taken.
constexpr Index max_sampled_rows = 2048;
constexpr Index rows_per_task = 16;

/// The peaks near a gene that are neither rare nor common.
std::vector<Index> informative_peaks(const WalkData& data, const OpenPeaks& open_peaks,
                                     const WalkOptions& options) {
  std::vector<Index> open_cells(open_peaks.peaks());
  open_peaks.for_each_block([&](Index, const graph::BinaryMatrix& block) {
    for (Index band = 0; band < block.bands(); ++band) {
      for (Index row = 0; row < block.rows; ++row) {
        for (const std::uint16_t peak : block.entries(band, row)) {
          ++open_cells[band * band_width + peak];
        }
      }
    }
  });
  std::vector<Interval> gene_regions;
  for (const Gene& gene : data.genes) {
    gene_regions.push_back(gene_region(gene, true, options));
  }
  const IntervalIndex genes(gene_regions);
  std::vector<Index> kept;
  for (Index peak = 0; peak < open_peaks.peaks(); ++peak) {
    const Interval& place = data.peaks[peak];
    const double share =
        static_cast<double>(open_cells[peak]) / static_cast<double>(open_peaks.cells());
    if (share >= min_open_share && share <= max_open_share &&
        !genes
             .overlapping(
                 {place.chromosome, place.start - max_gene_distance, place.end + max_gene_distance})
             .empty()) {
      kept.push_back(peak);
    }
  }
  if (kept.empty()) {
    fail_input(
        "no peak is within 10 kb of a gene and open in 0.2% to 20% of cells, as the multiome graph "
        "needs; check --genes, or use --graph snn");
  }
  return kept;
}

/// ln(cosine + 0.01) between cells' informative peaks.
class AtacSimilarity {
 public:
  AtacSimilarity(const Context& context, const CountSource& counts) {
    Backend& backend = context.backend();
    const OpenPeaks open_peaks(context, counts, 0);
    const Index size = SymmetricTiles::size(open_peaks.cells());
    require_memory(size * sizeof(float), context.memory_available(), "the multiome graph",
                   "raise --memory, or use --graph snn");
    cosines_.resize(size);
    const DeviceOutput<float> output(backend, std::span(cosines_));
    backend.primitives<JaccardPrimitives>().all_pairs(open_peaks.to_device().view(),
                                                      SetSimilarity::cosine, 1, output.span());
    output.fetch();
  }

  float operator()(Index i, Index j) const {
    const Index offset =
        SymmetricTiles::holds(i, j) ? SymmetricTiles::offset(i, j) : SymmetricTiles::offset(j, i);
    return std::log(cosines_[offset] + log_offset);
  }

 private:
  Array<float> cosines_;
};

/// -ln(distance / largest distance + 0.01) between one cell's expression and each other's.
std::vector<float> rna_similarities(const LatentDistances& distances, Index cell) {
  std::vector<float> values = distances.from(cell, distances.cells());
  for (float& value : values) {
    value = -std::log(value + log_offset);
  }
  return values;
}

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) { *this += {1, value, value * value}; }
  void operator+=(const Moments& other) {
    count += other.count;
    sum += other.sum;
    squares += other.squares;
  }
};

/// Takes values to mean 0 and deviation 1. By default it leaves them as they are.
struct Scaling {
  double mean = 0;
  double factor = 1;

  static Scaling of(const Moments& moments) {
    const double mean = moments.sum / moments.count;
    const double variance = (moments.squares - mean * moments.sum) / (moments.count - 1);
    return variance > 0 ? Scaling{mean, 1 / std::sqrt(variance)} : Scaling{0, 0};
  }
  double operator()(double value) const { return (value - mean) * factor; }
};

struct Blend {
  enum Part { atac_part, rna_part, paired_part, parts };

  const AtacSimilarity& atac;
  const LatentDistances& rna;
  std::vector<bool> has_atac;
  const std::vector<bool>& has_rna;
  std::array<Scaling, parts> scalings;

  /// Calls `use(other, part, value)` for each part that the pair has, the one to go by last.
  template <class Use>
  void visit_row(Index cell, const Use& use) const {
    const std::vector<float> rna_row =
        has_rna[cell] ? rna_similarities(rna, cell) : std::vector<float>();
    for (Index other = 0; other < std::ssize(has_rna); ++other) {
      const bool by_atac = has_atac[cell] && has_atac[other];
      const bool by_rna = has_rna[cell] && has_rna[other];
      const double atac_value = by_atac ? scalings[atac_part](atac(cell, other)) : 0;
      const double rna_value = by_rna ? scalings[rna_part](rna_row[other]) : 0;
      if (by_atac) {
        use(other, atac_part, atac_value);
      }
      if (by_rna) {
        use(other, rna_part, rna_value);
      }
      if (by_atac && by_rna) {
        use(other, paired_part,
            scalings[paired_part](std::lerp(rna_value, atac_value, atac_weight)));
      }
    }
  }

  std::array<Moments, parts> moments(const Context& context) const {
    const Index step = ceil_div(std::ssize(has_rna), max_sampled_rows);
    std::vector<std::array<Moments, parts>> rows(ceil_div(std::ssize(has_rna), step));
    parallel_for(context, std::ssize(rows), [&](Index row, int) {
      visit_row(row * step, [&](Index, Part part, double value) { rows[row][part].add(value); });
    });
    std::array<Moments, parts> totals;
    for (const auto& row : rows) {
      for (int part = 0; part < parts; ++part) {
        totals[part] += row[part];
      }
    }
    return totals;
  }
};

}  // namespace

Matrix<std::int32_t> multiome_neighbors(const Context& context, const WalkData& data,
                                        const OpenPeaks& open_peaks, const Matrix<double>& latent,
                                        const std::vector<bool>& has_expression, Index k,
                                        const WalkOptions& options) {
  const Index cells = latent.rows();
  const AtacSimilarity atac(
      context, *keep_features(*data.counts, informative_peaks(data, open_peaks, options)));
  const LatentDistances rna(context, latent, has_expression);
  Blend blend{atac, rna, open_peaks.has_any(cells), has_expression};

  const auto unscaled = blend.moments(context);
  blend.scalings[Blend::atac_part] = Scaling::of(unscaled[Blend::atac_part]);
  blend.scalings[Blend::rna_part] = Scaling::of(unscaled[Blend::rna_part]);
  blend.scalings[Blend::paired_part] = Scaling::of(blend.moments(context)[Blend::paired_part]);

  Matrix<std::int32_t> neighbors(cells, k, -1);
  const auto has_counts = [&](Index cell) { return blend.has_atac[cell] || has_expression[cell]; };
  parallel_ranges(context, cells, rows_per_task, [&](Index begin, Index end, int) {
    for (Index cell = begin; cell < end; ++cell) {
      std::vector<float> similarities(cells, 0);
      blend.visit_row(cell, [&](Index other, Blend::Part, double value) {
        similarities[other] = static_cast<float>(value);
      });
      std::vector<float> best(k, std::numeric_limits<float>::lowest());
      for (std::int32_t other = 0; other < cells && has_counts(cell); ++other) {
        if (similarities[other] > best.back() && other != cell && has_counts(other)) {
          insert_neighbor(other, similarities[other], k, neighbors.row(cell).data(), best.data());
        }
      }
    }
  });
  return neighbors;
}

}  // namespace cellwarp::walking
