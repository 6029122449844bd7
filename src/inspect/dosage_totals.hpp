#pragma once

#include <cmath>

#include "inspect/facts.hpp"

namespace cellwarp::inspection {

struct VariantSums {
  double plain = 0;
  double weighted = 0;
  Index missing = 0;
};

/// `dosage_of(sample)` is NaN for a missing call.
template <class DosageOf>
VariantSums sum_variant(Index samples, const DosageOf& dosage_of) {
  VariantSums sums;
  for (Index sample = 0; sample < samples; ++sample) {
    const double dosage = dosage_of(sample);
    if (std::isnan(dosage)) {
      ++sums.missing;
    } else {
      sums.plain += dosage;
      sums.weighted += dosage * static_cast<double>(observation_weight(sample));
    }
  }
  return sums;
}

/// Takes the variants of a file in order.
class DosageTotals {
 public:
  Index variants() const { return variants_; }

  void add(const VariantSums& variant) {
    all_.plain += variant.plain;
    all_.weighted += variant.weighted * static_cast<double>(variable_weight(variants_++));
    all_.missing += variant.missing;
  }

  Facts facts(std::string format, std::span<const std::string> samples) const {
    Facts facts = {{"format", std::move(format)}, {"n_samples", std::ssize(samples)},
                   {"n_variants", variants_},     {"alt_dosage_sum", all_.plain},
                   {"n_missing", all_.missing},   {"weighted_sum", all_.weighted}};
    add_first_and_last(facts, samples);
    return facts;
  }

 private:
  Index variants_ = 0;
  VariantSums all_;
};

}  // namespace cellwarp::inspection
