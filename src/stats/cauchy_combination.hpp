#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cellwarp/array.hpp"

namespace cellwarp::stats {

/// ACAT (Liu and Xie 2020): one p-value from many, valid in the tail under any correlation.
class CauchyCombination {
 public:
  /// Takes a p-value and its natural log, which stands in where it underflows. NaN is skipped.
  void add(double p, double log_p) {
    if (std::isnan(p)) {
      return;
    }
    ++count_;
    if (log_p < far_tail) {
      add_far(-log_p);
    } else if (p >= 1) {
      ++ones_;
    } else {
      sum_ += cotangent(p);
    }
  }

  void add(const CauchyCombination& other) {
    count_ += other.count_;
    ones_ += other.ones_;
    sum_ += other.sum_;
    if (other.log_far_sum_ > 0) {
      add_far(other.log_far_sum_);
    }
  }

  /// The natural log of the combined p-value. A p-value of 1 among V counts as 1 - 1/V.
  double log_p() const {
    const auto count = static_cast<double>(count_);
    if (log_far_sum_ > 0) {
      // Out here cot(pi p) is 1 / (pi p), and the result is the harmonic mean.
      return std::log(count) - log_far_sum_ -
             std::log1p(std::numbers::pi * sum_ * std::exp(-log_far_sum_));
    }
    const double from_ones = ones_ == 0 ? 0 : -static_cast<double>(ones_) * cotangent(1 / count);
    const double mean = ones_ == 1 && count_ == 1 ? -INFINITY : (sum_ + from_ones) / count;
    return std::log(std::atan2(1, mean) / std::numbers::pi);
  }

 private:
  static constexpr double far_tail = -500;

  static double cotangent(double p) { return 1 / std::tan(std::numbers::pi * p); }

  void add_far(double log_term) {
    const auto [smaller, larger] = std::minmax({log_far_sum_, log_term});
    log_far_sum_ = std::isinf(larger) ? larger : larger + std::log1p(std::exp(smaller - larger));
  }

  Index count_ = 0;
  Index ones_ = 0;
  double sum_ = 0;
  /// The log of the sum of 1 / p over p-values in the far tail.
  double log_far_sum_ = -INFINITY;
};

}  // namespace cellwarp::stats
