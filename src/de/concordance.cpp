#include "cellwarp/concordance.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "de/small_algebra.hpp"
#include "io/name_join.hpp"
#include "stats/beta_distribution.hpp"
#include "stats/binomial_tail.hpp"
#include "stats/bisection.hpp"
#include "stats/false_discovery.hpp"

namespace cellwarp {
namespace {

std::vector<double> false_discovery_rates(const GeneEvidence& evidence) {
  if (const std::optional<Index> repeat = find_repeat(evidence.genes)) {
    fail_input("the gene {} has two rows, so it cannot be matched",
               in_quotes(evidence.genes[*repeat]));
  }
  std::vector<double> p_values;
  for (const double log10_p : evidence.log10_p) {
    p_values.push_back(std::pow(10, log10_p));
  }
  return stats::benjamini_hochberg(p_values);
}

/// ln P(K >= both), where K is the overlap of random sets of `a` and `b` among `total`.
double log_hypergeometric_tail(Index total, Index a, Index b, Index both) {
  const std::vector<double> factorials = stats::log_factorials(total);
  const auto log_choose = [&](Index n, Index k) {
    return factorials[n] - factorials[k] - factorials[n - k];
  };
  std::vector<double> terms;
  for (Index k = both; k <= std::min(a, b); ++k) {
    terms.push_back(log_choose(a, k) + log_choose(total - a, b - k) - log_choose(total, b));
  }
  const double largest = std::ranges::max(terms);
  double sum = 0;
  for (const double term : terms) {
    sum += std::exp(term - largest);
  }
  return std::min(0.0, largest + std::log(sum));
}

/// The lower end of Clopper and Pearson's 95% interval.
double lower_confidence_limit(Index successes, Index trials) {
  if (successes == 0) {
    return 0;
  }
  const stats::BetaDistribution beta(static_cast<double>(successes),
                                     static_cast<double>(trials - successes + 1));
  return stats::bisect(0, 1, [&](double share) {
    return beta.log_tails(std::log(share), std::log1p(-share)).lower < std::log(0.025);
  });
}

/// Ranks about their mean. Ties share theirs.
std::vector<double> centred_ranks(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const double value : values) {
    const auto [first, end] = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>((first - sorted.begin()) - (sorted.end() - end)) / 2);
  }
  return ranks;
}

double signed_rank_correlation(const GeneEvidence& a, const GeneEvidence& b,
                               const std::vector<SharedGene>& genes) {
  std::vector<double> signed_a;
  std::vector<double> signed_b;
  for (const SharedGene& gene : genes) {
    if (!std::isnan(a.effects[gene.in_a]) && !std::isnan(b.effects[gene.in_b])) {
      signed_a.push_back(std::copysign(a.log10_p[gene.in_a], a.effects[gene.in_a]));
      signed_b.push_back(std::copysign(b.log10_p[gene.in_b], b.effects[gene.in_b]));
    }
  }
  const std::vector<double> x = centred_ranks(signed_a);
  const std::vector<double> y = centred_ranks(signed_b);
  return de::dot(x, y) / std::sqrt(de::dot(x, x) * de::dot(y, y));
}

void add_agreement(Concordance& result) {
  const Index same = result.up_up + result.down_down;
  const Index opposed = result.up_down + result.down_up;
  const Index trials = same + opposed;
  if (trials == 0) {
    result.agreement = result.agreement_low = result.agreement_high = std::nan("");
    return;
  }
  result.agreement = static_cast<double>(same) / static_cast<double>(trials);
  result.agreement_low = lower_confidence_limit(same, trials);
  result.agreement_high = 1 - lower_confidence_limit(opposed, trials);
  result.is_suspect = result.log_overlap_p < std::log(0.01) && result.agreement_high < 0.9;
}

}  // namespace

Concordance concordance(const GeneEvidence& a, const GeneEvidence& b, double fdr) {
  const std::vector<double> rates_a = false_discovery_rates(a);
  const std::vector<double> rates_b = false_discovery_rates(b);
  const std::vector<Index> matches = io::match_names(a.genes, b.genes);
  Concordance result;
  for (Index in_a = 0; in_a < std::ssize(matches); ++in_a) {
    const Index in_b = matches[in_a];
    if (in_b < 0 || std::isnan(rates_a[in_a]) || std::isnan(rates_b[in_b])) {
      continue;
    }
    result.genes.push_back({in_a, in_b, rates_a[in_a], rates_b[in_b]});
    result.significant_a += rates_a[in_a] <= fdr ? 1 : 0;
    result.significant_b += rates_b[in_b] <= fdr ? 1 : 0;
    if (rates_a[in_a] <= fdr && rates_b[in_b] <= fdr) {
      const double effect_a = a.effects[in_a];
      const double effect_b = b.effects[in_b];
      ++result.significant_both;
      result.up_up += effect_a > 0 && effect_b > 0 ? 1 : 0;
      result.up_down += effect_a > 0 && effect_b < 0 ? 1 : 0;
      result.down_up += effect_a < 0 && effect_b > 0 ? 1 : 0;
      result.down_down += effect_a < 0 && effect_b < 0 ? 1 : 0;
    }
  }
  const Index total = std::ssize(result.genes);
  if (total == 0) {
    fail_input("no gene has a p-value in both results. {}", io::explain_mismatch(a.genes, b.genes));
  }

  result.expected_both =
      static_cast<double>(result.significant_a * result.significant_b) / static_cast<double>(total);
  result.log_overlap_p = log_hypergeometric_tail(total, result.significant_a, result.significant_b,
                                                 result.significant_both);
  result.rank_correlation = signed_rank_correlation(a, b, result.genes);
  add_agreement(result);
  return result;
}

}  // namespace cellwarp
