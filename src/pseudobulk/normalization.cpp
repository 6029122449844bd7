#include "pseudobulk/normalization.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "stats/quantile.hpp"
#include "stats/tails.hpp"

namespace cellwarp {
namespace {

std::vector<Index> genes_with_counts(std::span<const Library> libraries) {
  std::vector<double> totals(libraries[0].counts.size());
  for (const Library& library : libraries) {
    std::ranges::transform(totals, library.counts, totals.begin(), std::plus());
  }
  std::vector<Index> genes;
  for (Index gene = 0; gene < std::ssize(totals); ++gene) {
    if (totals[gene] > 0) {
      genes.push_back(gene);
    }
  }
  return genes;
}

/// The library whose upper quartile is nearest the mean one; in very sparse data, the richest.
const Library& reference_library(Workers workers, std::span<const Library> libraries) {
  const std::vector<Index> genes = genes_with_counts(libraries);
  std::vector<double> quartiles(libraries.size());
  std::vector<double> richness(libraries.size());
  parallel_for(workers, std::ssize(libraries), [&](Index i, int) {
    std::vector<double> counts;
    for (const Index gene : genes) {
      counts.push_back(libraries[i].counts[gene]);
    }
    for (const double count : counts) {
      richness[i] += std::sqrt(count);
    }
    quartiles[i] = stats::quantile(counts, 0.75) / libraries[i].size;
  });

  std::vector<double> reordered = quartiles;
  if (stats::quantile(reordered, 0.5) == 0) {
    return libraries[std::ranges::max_element(richness) - richness.begin()];
  }
  const double mean =
      std::reduce(quartiles.begin(), quartiles.end()) / static_cast<double>(quartiles.size());
  const auto nearest = std::ranges::min_element(
      quartiles, {}, [=](double quartile) { return std::abs(quartile - mean); });
  return libraries[nearest - quartiles.begin()];
}

/// Which values survive when a share of the ranks is cut from each end. Tied values have their
/// mean rank, so they stay or go together.
class Trim {
 public:
  Trim(std::vector<double> values, double share) {
    const Index count = std::ssize(values);
    const auto cut = static_cast<Index>(share * static_cast<double>(count));
    std::ranges::nth_element(values, values.begin() + cut);
    lowest_ = values[cut];
    std::nth_element(values.begin() + cut, values.end() - cut - 1, values.end());
    highest_ = values[count - cut - 1];

    const auto survives = [&](double value) {
      const Index below =
          std::ranges::count_if(values, [=](double other) { return other < value; });
      const Index twice_rank = 2 * below + std::ranges::count(values, value) + 1;
      return twice_rank >= 2 * (cut + 1) && twice_rank <= 2 * (count - cut);
    };
    keeps_lowest_ = survives(lowest_);
    keeps_highest_ = survives(highest_);
  }

  bool keeps(double value) const {
    if (value == lowest_) {
      return keeps_lowest_;
    }
    return value == highest_ ? keeps_highest_ : value > lowest_ && value < highest_;
  }

 private:
  double lowest_;
  double highest_;
  bool keeps_lowest_;
  bool keeps_highest_;
};

double log2_factor(const Library& library, const Library& reference,
                   std::span<const double> reference_logs) {
  constexpr double ratio_trim = 0.3;
  constexpr double abundance_trim = 0.05;
  constexpr double negligible_ratio = 1e-6;
  std::vector<double> ratios;
  std::vector<double> abundances;
  std::vector<double> variances;
  for (std::size_t gene = 0; gene < library.counts.size(); ++gene) {
    const double own = library.counts[gene];
    const double other = reference.counts[gene];
    if (own > 0 && other > 0) {
      ratios.push_back(std::log2((own / library.size) / (other / reference.size)));
      abundances.push_back((std::log2(own / library.size) + reference_logs[gene]) / 2);
      variances.push_back((library.size - own) / library.size / own +
                          (reference.size - other) / reference.size / other);
    }
  }
  if (std::ranges::all_of(ratios,
                          [](double ratio) { return std::abs(ratio) < negligible_ratio; })) {
    return 0;
  }

  const Trim by_ratio(ratios, ratio_trim);
  const Trim by_abundance(abundances, abundance_trim);
  double weighted = 0;
  double weights = 0;
  for (std::size_t i = 0; i < ratios.size(); ++i) {
    if (by_ratio.keeps(ratios[i]) && by_abundance.keeps(abundances[i])) {
      weighted += ratios[i] / variances[i];
      weights += 1 / variances[i];
    }
  }
  return weights > 0 ? weighted / weights : 0;
}

}  // namespace

std::vector<double> tmm_factors(Workers workers, std::span<const Library> libraries) {
  const Library& reference = reference_library(workers, libraries);
  std::vector<double> reference_logs;
  for (const double count : reference.counts) {
    reference_logs.push_back(std::log2(count / reference.size));
  }

  std::vector<double> factors(libraries.size());
  parallel_for(workers, std::ssize(libraries), [&](Index i, int) {
    factors[i] = log2_factor(libraries[i], reference, reference_logs);
  });
  const double mean =
      std::accumulate(factors.begin(), factors.end(), 0.0) / static_cast<double>(factors.size());
  for (double& factor : factors) {
    factor = std::exp2(factor - mean);
  }
  return factors;
}

void inverse_normal_transform(Workers workers, MatrixView<double> values) {
  const Index count = values.cols;
  std::vector<double> score_of_twice_rank(2 * count + 1);
  for (Index twice_rank = 2; twice_rank <= 2 * count; ++twice_rank) {
    score_of_twice_rank[twice_rank] = -stats::normal_upper_quantile(
        static_cast<double>(twice_rank) / static_cast<double>(2 * count + 2));
  }

  struct Entry {
    double value;
    Index col;
  };
  parallel_ranges(workers, values.rows, 64, [&](Index begin, Index end, int) {
    std::vector<Entry> sorted(count);
    for (Index i = begin; i < end; ++i) {
      if (std::ranges::any_of(values.row(i), [](double value) { return std::isnan(value); })) {
        continue;
      }
      for (Index j = 0; j < count; ++j) {
        sorted[j] = {values(i, j), j};
      }
      std::ranges::sort(sorted, {}, &Entry::value);
      for (Index first = 0, last = 1; first < count; first = last++) {
        while (last < count && sorted[last].value == sorted[first].value) {
          ++last;
        }
        for (Index k = first; k < last; ++k) {
          values(i, sorted[k].col) = score_of_twice_rank[first + last + 1];
        }
      }
    }
  });
}

}  // namespace cellwarp
