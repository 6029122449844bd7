#include "stats/rank_sum.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cellwarp/array.hpp"
#include "stats/tails.hpp"

namespace cellwarp::stats {
namespace {

constexpr Index exact_below = 50;

/// Counts are mostly 0, and those need no sorting.
void sort_values(std::vector<double>& values) {
  const auto zeros = std::partition(values.begin(), values.end(), [](double x) { return x < 0; });
  std::sort(values.begin(), zeros);
  std::sort(std::partition(zeros, values.end(), [](double x) { return x == 0; }), values.end());
}

/// P(U <= wins). The orderings with U = u are the coefficients of a Gaussian binomial, built up by
/// [m + n, m] = [m + n - 1, m - 1] q^n + [m + n - 1, m].
double exact_lower_tail(Index m, Index n, Index wins) {
  std::vector<std::vector<double>> ways(m + 1, std::vector<double>(wins + 1));
  for (auto& of_size : ways) {
    of_size[0] = 1;
  }
  for (Index others = 1; others <= n; ++others) {
    for (Index size = 1; size <= m; ++size) {
      for (Index u = others; u <= wins; ++u) {
        ways[size][u] += ways[size - 1][u - others];
      }
    }
  }
  double orderings = 1;
  for (Index i = 1; i <= m; ++i) {
    orderings *= static_cast<double>(n + i) / static_cast<double>(i);
  }
  return std::reduce(ways[m].begin(), ways[m].end()) / orderings;
}

}  // namespace

double rank_sum_log_pval(std::vector<double> first, std::vector<double> second) {
  sort_values(first);
  sort_values(second);
  double wins = 0;
  double ties = 0;
  for (auto x = first.begin(), y = second.begin(); x != first.end() || y != second.end();) {
    const double value = y == second.end() || (x != first.end() && *x < *y) ? *x : *y;
    const auto differs = [&](double other) { return other != value; };
    const auto next_x = std::find_if(x, first.end(), differs);
    const auto next_y = std::find_if(y, second.end(), differs);
    wins += (next_x - x) * ((y - second.begin()) + 0.5 * (next_y - y));
    const double tied = (next_x - x) + (next_y - y);
    ties += tied * tied * tied - tied;
    x = next_x;
    y = next_y;
  }

  const Index m = std::ssize(first);
  const Index n = std::ssize(second);
  const double pairs = static_cast<double>(m) * n;
  const double total = m + n;
  const double variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)));
  if (pairs == 0 || (first.front() == second.back() && first.back() == second.front())) {
    return std::nan("");
  }
  if (m < exact_below && n < exact_below && ties == 0) {
    return std::min(
        0.0, std::log(2 * exact_lower_tail(m, n, std::lround(std::min(wins, pairs - wins)))));
  }
  const double z = std::max(0.0, std::abs(wins - pairs / 2) - 0.5) / std::sqrt(variance);
  return std::numbers::ln2 + log_normal_tail(z);
}

}  // namespace cellwarp::stats
