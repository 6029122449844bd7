#include "embed/feature_ranking.hpp"

#include <algorithm>
#include <array>
#include <functional>

namespace cellwarp::embedding {
namespace {

constexpr int mean_bins = 20;

/// Bins of equal width between the extremes, each holding its upper edge.
std::vector<int> bin_means(std::span<const double> means) {
  const auto [low, high] = std::ranges::minmax(means);
  std::vector<int> bins;
  for (const double mean : means) {
    const double position = high > low ? (mean - low) / (high - low) * mean_bins : 0;
    bins.push_back(std::clamp(static_cast<int>(std::ceil(position)) - 1, 0, mean_bins - 1));
  }
  return bins;
}

/// A gene alone in its bin scores 1, and genes that are all alike score 0.
double standardize(double dispersion, const Moments& bin, Index bin_size) {
  if (bin_size == 1) {
    return 1;
  }
  const double variance = bin.variance(bin_size);
  return variance == 0 ? 0 : (dispersion - bin.mean(bin_size)) / std::sqrt(variance);
}

}  // namespace

FeatureRanking rank_by_dispersion(std::span<const Moments> genes, Index cells) {
  FeatureRanking ranking;
  for (const Moments& gene : genes) {
    const double variance = gene.variance(cells);
    ranking.means.push_back(std::log1p(gene.mean(cells)));
    ranking.dispersions.push_back(variance == 0 ? NAN : std::log(variance / gene.mean(cells)));
  }

  const std::vector<int> bins = bin_means(ranking.means);
  std::array<Moments, mean_bins> bin_moments;
  std::array<Index, mean_bins> bin_sizes{};
  for (std::size_t gene = 0; gene < genes.size(); ++gene) {
    if (!std::isnan(ranking.dispersions[gene])) {
      bin_moments[bins[gene]].add(ranking.dispersions[gene]);
      ++bin_sizes[bins[gene]];
    }
  }
  for (std::size_t gene = 0; gene < genes.size(); ++gene) {
    const double dispersion = ranking.dispersions[gene];
    const int bin = bins[gene];
    ranking.scores.push_back(
        std::isnan(dispersion) ? NAN : standardize(dispersion, bin_moments[bin], bin_sizes[bin]));
  }
  return ranking;
}

FeatureRanking rank_by_variance(std::span<const Moments> genes, Index cells) {
  FeatureRanking ranking;
  for (const Moments& gene : genes) {
    const double variance = gene.variance(cells);
    ranking.means.push_back(gene.mean(cells));
    ranking.scores.push_back(variance > 0 ? variance : NAN);
  }
  return ranking;
}

FeatureRanking rank_by_total(std::span<const Moments> peaks, Index cells) {
  FeatureRanking ranking;
  for (const Moments& peak : peaks) {
    ranking.means.push_back(peak.mean(cells));
    ranking.scores.push_back(peak.sum > 0 ? peak.sum : NAN);
  }
  return ranking;
}

std::vector<Index> highest_scores(std::span<const double> scores, Index count) {
  std::vector<double> ranked(scores.begin(), scores.end());
  std::erase_if(ranked, [](double score) { return std::isnan(score); });
  double cut = -HUGE_VAL;
  if (count < std::ssize(ranked)) {
    std::nth_element(ranked.begin(), ranked.begin() + count - 1, ranked.end(), std::greater());
    cut = ranked[count - 1];
  }
  std::vector<Index> chosen;
  for (Index i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] >= cut) {
      chosen.push_back(i);
    }
  }
  return chosen;
}

}  // namespace cellwarp::embedding
