#include "stats/chain_diagnostics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "stats/tails.hpp"

namespace cellwarp::stats {
namespace {

/// Chains with correlations beyond this lag are far from any R-hat that passes.
constexpr Index max_lag = 500;

/// Keeps sixteen sums, which the compiler holds in vector registers.
template <class Term>
float sum_over(Index count, const Term& term) {
  std::array<float, 16> sums = {};
  Index first = 0;
  for (; first + 16 <= count; first += 16) {
#pragma omp simd
    for (Index i = 0; i < 16; ++i) {
      sums[i] += term(first + i);
    }
  }
  float rest = 0;
  for (; first < count; ++first) {
    rest += term(first);
  }
  return std::reduce(sums.begin(), sums.end(), rest);
}

float sum_of(const float* values, Index count) {
  return sum_over(count, [=](Index i) { return values[i]; });
}

float sum_of_products(const float* a, const float* b, Index count) {
  return sum_over(count, [=](Index i) { return a[i] * b[i]; });
}

/// Unsigned integers in the order of the floats.
std::uint32_t sort_key(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  return static_cast<std::uint32_t>(bits) ^ (static_cast<std::uint32_t>(bits >> 31) | 0x80000000U);
}

std::vector<float> normal_scores_for(Index count) {
  std::vector<float> scores(2 * count - 1);
  for (Index i = 0; i < count; ++i) {
    const double rank = static_cast<double>(i) / 2 + 1;
    const double z = normal_upper_quantile((rank - 0.375) / (static_cast<double>(count) + 0.25));
    scores[i] = static_cast<float>(-z);
    scores[2 * count - 2 - i] = static_cast<float>(z);
  }
  return scores;
}

}  // namespace

ChainDiagnostics::ChainDiagnostics(Index chains, Index draws)
    : halves_(2 * chains),
      length_(draws / 2),
      normal_scores_(std::make_shared<std::vector<float>>(normal_scores_for(chains * draws))),
      sorted_(chains * draws),
      spare_(chains * draws),
      series_(chains * draws) {}

DrawSummary ChainDiagnostics::summarize(std::span<const float> values) {
  const auto count = static_cast<double>(values.size());
  DrawSummary summary;
  sort(values);
  std::ranges::transform(DrawSummary::probabilities, summary.quantiles.begin(),
                         [&](double probability) { return quantile(probability); });
  summary.mean = std::reduce(values.begin(), values.end(), 0.0) / count;
  if (sorted_.front().value == sorted_.back().value) {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    return {summary.quantiles[0], 0, summary.quantiles, nan, nan, nan, nan, nan, nan, nan};
  }

  const auto mean = static_cast<float>(summary.mean);
  std::ranges::transform(values, series_.begin(), [&](float x) { return x - mean; });
  const double ess_of_mean = ess(centre_series());
  std::ranges::transform(values, series_.begin(), [&](float x) { return (x - mean) * (x - mean); });
  const double variance = std::reduce(series_.begin(), series_.end(), 0.0) / count;
  const Variances of_squares = centre_series();
  summary.sd = std::sqrt(variance * count / (count - 1));
  summary.mcse_mean = summary.sd / std::sqrt(ess_of_mean);
  summary.mcse_sd = std::sqrt(of_squares.pooled / ess(of_squares) / variance / 4);

  summary.mcse_lowest_quantile = quantile_mcse(values, DrawSummary::probabilities.front());
  summary.mcse_highest_quantile = quantile_mcse(values, DrawSummary::probabilities.back());
  summary.ess_tail = std::min(quantile_ess(values, 0.05), quantile_ess(values, 0.95));

  set_normal_scores(sorted_);
  const Variances of_scores = centre_series();
  summary.ess_bulk = ess(of_scores);
  fold_around(quantile(0.5));
  set_normal_scores(spare_);
  summary.rhat = std::max(rhat(of_scores), rhat(centre_series()));
  return summary;
}

/// A radix sort, since sorting by comparison would take longer than drawing the values did.
void ChainDiagnostics::sort(std::span<const float> values) {
  constexpr int digit_bits = 11;
  constexpr std::uint32_t digit_mask = (1U << digit_bits) - 1;
  std::array<std::array<std::uint32_t, digit_mask + 1>, 3> starts = {};
  for (std::uint32_t place = 0; place < values.size(); ++place) {
    sorted_[place] = {values[place], place};
    const std::uint32_t key = sort_key(values[place]);
    for (int digit = 0; digit < 3; ++digit) {
      ++starts[digit][(key >> (digit * digit_bits)) & digit_mask];
    }
  }
  for (int digit = 0; digit < 3; ++digit) {
    auto& next = starts[digit];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const Ranked entry : sorted_) {
      spare_[next[(sort_key(entry.value) >> (digit * digit_bits)) & digit_mask]++] = entry;
    }
    sorted_.swap(spare_);
  }
}

double ChainDiagnostics::quantile(double probability) const {
  const Index last = std::ssize(sorted_) - 1;
  const double place = std::clamp(probability, 0.0, 1.0) * static_cast<double>(last);
  const Index below = std::min(static_cast<Index>(place), last - 1);
  return std::lerp(double{sorted_[below].value}, double{sorted_[below + 1].value},
                   place - static_cast<double>(below));
}

void ChainDiagnostics::set_normal_scores(std::span<const Ranked> ascending) {
  // The end of each run of ties is found from behind and its start from in front, without branches
  // on the data: rejected proposals make ties too common to predict.
  const Index count = std::ssize(ascending);
  run_ends_.resize(count);
  Index end = count - 1;
  run_ends_[end] = end;
  for (Index i = count - 2; i >= 0; --i) {
    end -= (end - i) * static_cast<Index>(ascending[i].value != ascending[i + 1].value);
    run_ends_[i] = end;
  }
  const float* scores = normal_scores_->data();
  Index start = 0;
  for (Index i = 0; i < count; ++i) {
    series_[ascending[i].place] = scores[start + run_ends_[i]];
    start += (i + 1 - start) * static_cast<Index>(run_ends_[i] == i);
  }
}

/// Leaves the distances from the median in `spare_`, ascending. The farthest of those left is at
/// one end of the sorted draws.
void ChainDiagnostics::fold_around(double median) {
  const auto centre = static_cast<float>(median);
  Index low = 0;
  Index high = std::ssize(sorted_) - 1;
  for (Index place = high; place >= 0; --place) {
    const auto from_below =
        static_cast<Index>(centre - sorted_[low].value > sorted_[high].value - centre);
    const Ranked farthest = sorted_[high + from_below * (low - high)];
    spare_[place] = {std::abs(farthest.value - centre), farthest.place};
    low += from_below;
    high -= 1 - from_below;
  }
}

ChainDiagnostics::Variances ChainDiagnostics::centre_series() {
  const auto length = static_cast<double>(length_);
  const auto halves = static_cast<double>(halves_);
  double squares = 0;
  double sum_of_means = 0;
  double squares_of_means = 0;
  for (Index half = 0; half < halves_; ++half) {
    const std::span<float> draws(series_.data() + half * length_, length_);
    const float mean = sum_of(draws.data(), length_) / static_cast<float>(length_);
    for (float& value : draws) {
      value -= mean;
    }
    squares += sum_of_products(draws.data(), draws.data(), length_);
    sum_of_means += mean;
    squares_of_means += double{mean} * mean;
  }
  const double between = (squares_of_means - sum_of_means * sum_of_means / halves) / (halves - 1);
  return {squares / halves / (length - 1), squares / halves / length + between};
}

double ChainDiagnostics::rhat(Variances variances) {
  return std::sqrt(variances.pooled / variances.within);
}

/// Geyer's initial monotone sequence. Few lags are needed, so each is summed directly.
double ChainDiagnostics::ess(Variances variances) const {
  const auto count = static_cast<double>(series_.size());
  const auto autocorrelation = [&](Index lag) {
    double sum = 0;
    for (Index half = 0; half < halves_; ++half) {
      const float* draws = series_.data() + half * length_;
      sum += sum_of_products(draws, draws + lag, length_ - lag);
    }
    return 1 - (variances.within - sum / count) / variances.pooled;
  };
  double time = -1;
  double pair = 2;
  for (Index lag = 0; lag + 1 < std::min(length_, max_lag); lag += 2) {
    const double next = (lag == 0 ? 1 : autocorrelation(lag)) + autocorrelation(lag + 1);
    if (!(next > 0)) {
      break;
    }
    pair = std::min(pair, next);
    time += 2 * pair;
  }
  return count / std::max(time, 1 / std::log10(count));
}

double ChainDiagnostics::quantile_ess(std::span<const float> values, double probability) {
  const auto place = static_cast<Index>(probability * static_cast<double>(values.size() - 1));
  const float limit = sorted_[place].value;
  std::ranges::transform(values, series_.begin(), [&](float x) { return x <= limit ? 1.0F : 0; });
  const Variances variances = centre_series();
  // Where the top draws are tied, as a share that rounds to 1 is, the quantile is known exactly.
  return variances.pooled > 0 ? ess(variances) : static_cast<double>(values.size());
}

/// Half the distance between the quantiles one standard error of the probability to either side.
double ChainDiagnostics::quantile_mcse(std::span<const float> values, double probability) {
  const double error =
      std::sqrt(probability * (1 - probability) / quantile_ess(values, probability));
  return (quantile(probability + error) - quantile(probability - error)) / 2;
}

}  // namespace cellwarp::stats
