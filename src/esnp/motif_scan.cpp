#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "cellwarp/motifs.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"

namespace cellwarp {
namespace {

/// The distribution of scores is exact for weights rounded to this fraction of a bit.
constexpr double steps_per_bit = 100;
constexpr std::uint8_t unknown_base = 4;
constexpr double no_site = -std::numeric_limits<double>::infinity();

/// One allele with its flanks, as base numbers. The allele is `start` to `end`.
struct Haplotype {
  std::vector<std::uint8_t> bases;
  Index start;
  Index end;

  Haplotype(const VariantSequence& variant, const std::string& allele)
      : start(std::ssize(variant.before)), end(start + std::ssize(allele)) {
    for (const char letter : variant.before + allele + variant.after) {
      bases.push_back(static_cast<std::uint8_t>(
          std::min<std::size_t>(std::string_view("ACGT").find(letter), unknown_base)));
    }
  }
};

/// A motif on one strand. Its most telling positions come first, so that a poor site fails early.
class Strand {
 public:
  explicit Strand(const std::vector<BaseValues>& weights) {
    for (Index offset = 0; offset < std::ssize(weights); ++offset) {
      const auto [a, c, g, t] = weights[offset];
      positions_.push_back({offset, {a, c, g, t, no_site}, std::ranges::max(weights[offset])});
    }
    std::ranges::stable_sort(positions_, {}, [](const Position& position) {
      return std::reduce(position.weights.begin(), position.weights.end() - 1) -
             4 * position.best_after;
    });
    double best_after = 0;
    for (auto position = positions_.rbegin(); position != positions_.rend(); ++position) {
      best_after += std::exchange(position->best_after, best_after);
    }
  }

  /// The best score of a site that covers the allele, or `floor` if none is higher.
  double best_score(const Haplotype& haplotype, double floor) const {
    const Index length = std::ssize(positions_);
    const Index last = std::min(haplotype.end - 1, std::ssize(haplotype.bases) - length);
    for (Index first = std::max<Index>(0, haplotype.start - length + 1); first <= last; ++first) {
      double score = 0;
      const bool is_better = std::ranges::all_of(positions_, [&](const Position& position) {
        score += position.weights[haplotype.bases[first + position.offset]];
        return score + position.best_after > floor;
      });
      floor = is_better ? score : floor;
    }
    return floor;
  }

 private:
  struct Position {
    Index offset;
    std::array<double, 5> weights;
    /// The most that the positions after this one can add.
    double best_after;
  };

  std::vector<Position> positions_;
};

std::vector<BaseValues> log_odds(const Motif& motif, double pseudocount) {
  std::vector<BaseValues> weights = motif.counts;
  for (BaseValues& position : weights) {
    const double total = std::reduce(position.begin(), position.end()) + pseudocount;
    std::ranges::transform(
        position, motif.background, position.begin(), [&](double count, double background) {
          return std::log2((count + pseudocount * background) / total / background);
        });
  }
  return weights;
}

std::vector<BaseValues> reverse_complement(std::vector<BaseValues> weights) {
  std::ranges::reverse(weights);
  std::ranges::for_each(weights, std::ranges::reverse);
  return weights;
}

/// The chance that background sequence reaches each score.
class ScoreTail {
 public:
  ScoreTail(const std::vector<BaseValues>& weights, const BaseValues& background) : tail_{1} {
    for (const BaseValues& position : weights) {
      const double least = std::ranges::min(position);
      const auto steps = [&](double weight) {
        return std::lround((weight - least) * steps_per_bit);
      };
      std::vector<double> next(tail_.size() + steps(std::ranges::max(position)));
      for (std::size_t base = 0; base < position.size(); ++base) {
        const auto target = next.begin() + steps(position[base]);
        std::transform(tail_.begin(), tail_.end(), target, target,
                       [&](double mass, double sum) { return sum + mass * background[base]; });
      }
      tail_ = std::move(next);
      lowest_ += least;
    }
    std::partial_sum(tail_.rbegin(), tail_.rend(), tail_.rbegin());
    // Rounding moves a site's score by up to half a step for each position, and far less as a rule.
    slack_ = std::sqrt(static_cast<double>(weights.size()));
  }

  double pval(double score) const {
    const double step = std::ceil((score - lowest_) * steps_per_bit - slack_);
    return std::min(1.0,
                    tail_[static_cast<std::size_t>(std::clamp(step, 0.0, tail_.size() - 1.0))]);
  }

  /// Scores above this have at most the given p-value.
  double threshold(double pval) const {
    const auto step = std::ranges::partition_point(tail_, [&](double tail) { return tail > pval; });
    return step == tail_.end() ? -no_site
                               : lowest_ + (step - tail_.begin() - 1 + slack_) / steps_per_bit;
  }

 private:
  std::vector<double> tail_;
  double lowest_ = 0;
  double slack_ = 0;
};

std::vector<MotifDisruption> scan_motif(const Motif& motif,
                                        std::span<const std::array<Haplotype, 2>> alleles,
                                        const MotifOptions& options) {
  const std::vector<BaseValues> weights = log_odds(motif, options.pseudocount);
  const Strand forward(weights);
  const Strand backward(reverse_complement(weights));
  const auto best_score = [&](const Haplotype& haplotype, double floor) {
    return backward.best_score(haplotype, forward.best_score(haplotype, floor));
  };
  const ScoreTail tail(weights, motif.background);
  const double threshold = tail.threshold(options.max_match_pval);

  std::vector<MotifDisruption> found;
  for (Index variant = 0; variant < std::ssize(alleles); ++variant) {
    const auto& [reference, alternative] = alleles[variant];
    if (best_score(alternative, best_score(reference, threshold)) > threshold) {
      const double before = best_score(reference, no_site);
      const double after = best_score(alternative, no_site);
      if (std::abs(after - before) >= options.min_score_change) {
        found.push_back({variant, 0, before, after, tail.pval(before), tail.pval(after)});
      }
    }
  }
  return found;
}

}  // namespace

std::vector<MotifDisruption> find_disruptions(const Context& context,
                                              std::span<const VariantSequence> variants,
                                              std::span<const Motif> motifs,
                                              const MotifOptions& options) {
  if (!(options.pseudocount >= 1e-6 && options.pseudocount <= 1e6)) {
    fail_input("the pseudocount is {}; it must be from 1e-6 to 1e6", options.pseudocount);
  }
  Stage stage(context, "motifs", std::ssize(motifs));
  std::vector<std::array<Haplotype, 2>> alleles;
  for (const VariantSequence& variant : variants) {
    alleles.push_back(
        {Haplotype(variant, variant.reference), Haplotype(variant, variant.alternative)});
  }
  std::vector<std::vector<MotifDisruption>> by_motif(motifs.size());
  parallel_for(context, std::ssize(motifs), [&](Index motif, int) {
    by_motif[motif] = scan_motif(motifs[motif], alleles, options);
    stage.advance();
  });

  std::vector<MotifDisruption> all;
  for (Index motif = 0; motif < std::ssize(motifs); ++motif) {
    for (MotifDisruption disruption : by_motif[motif]) {
      disruption.region = variants[disruption.region].region;
      disruption.motif = motif;
      all.push_back(disruption);
    }
  }
  std::ranges::stable_sort(all, {}, &MotifDisruption::region);
  return all;
}

}  // namespace cellwarp
