#pragma once

#include <cmath>

namespace cellwarp::stats {

/// The mean and standard deviation of a series, by Welford's updates.
class Standardizer {
 public:
  void add(double value) {
    const double step = value - mean_;
    mean_ += step / ++count_;
    squares_ += step * (value - mean_);
  }

  /// NaN for fewer than two values, and 0 if all are equal.
  double z(double value) const {
    if (count_ < 2) {
      return std::nan("");
    }
    return squares_ == 0 ? 0 : (value - mean_) / std::sqrt(squares_ / (count_ - 1));
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace cellwarp::stats
