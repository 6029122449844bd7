// One negative-binomial regression, for both back ends: `Number` is a double in a GPU thread, and a
// vector with one regression in each lane on the CPU.
//
// It has no guard and no includes, since it is compiled once for each instruction set. Include it
// inside a namespace that knows count_regression.hpp, `select` and `any`.

template <class Number, class Count>
class CountFitter {
 public:
  struct Result {
    Number deviance;
    Number log_likelihood;
    Number log_determinant;
    Number residual_degrees;
    /// 1 if the steps ran out, else 0.
    Number unfinished;
  };

  CELLWARP_HOST_DEVICE static Index workspace_size(Index columns) {
    return 3 * columns + columns * (columns + 1) / 2;
  }

  /// The numbers of the workspace lie `stride` apart.
  CELLWARP_HOST_DEVICE CountFitter(DeviceMatrix<const double> design, const Count* counts,
                                   const Number* log_offsets, Number dispersion, Number* workspace,
                                   Index stride)
      : design_(design),
        columns_(design.cols()),
        counts_(counts),
        log_offsets_(log_offsets),
        size_(1 / fmax(dispersion, 1e-10)),
        workspace_(workspace),
        stride_(stride) {}

  CELLWARP_HOST_DEVICE Number& coefficient(Index k) const { return workspace_[k * stride_]; }

  CELLWARP_HOST_DEVICE Result fit(const CountFitOptions& options) const {
    if (!options.warm_start) {
      start_from_log_counts();
    }
    Number unfinished = 1;
    Number best_loss = 1e300;
    for (Index k = 0; k < columns_; ++k) {
      last_step(k) = 0;
    }
    for (int step = 0; step < options.max_steps && any(unfinished > 0); ++step) {
      take_step(best_loss, unfinished);
    }
    return evaluate(unfinished);
  }

 private:
  static constexpr double ridge = CountRegressionPrimitives::ridge;
  /// Of the squared length of a Newton step, in standard errors. The error left is its square.
  static constexpr double tolerance = 1e-10;
  /// Of any log mean.
  static constexpr double longest_step = 4;
  /// A mean, or the information in a direction, below this counts as none.
  static constexpr double negligible = 1e-4;

  CELLWARP_HOST_DEVICE Number& last_step(Index k) const { return coefficient(columns_ + k); }
  /// The right side of the normal equations, and then their solution.
  CELLWARP_HOST_DEVICE Number& side(Index k) const { return coefficient(2 * columns_ + k); }
  /// The lower triangle of their matrix, and then its Cholesky factor with the diagonal inverted.
  CELLWARP_HOST_DEVICE Number& lower(Index i, Index j) const {
    return coefficient(3 * columns_ + i * (i + 1) / 2 + j);
  }

  CELLWARP_HOST_DEVICE Number log_mean(Index sample) const {
    Number sum = log_offsets_[sample];
    for (Index k = 0; k < columns_; ++k) {
      sum += coefficient(k) * design_(sample, k);
    }
    return fmin(fmax(sum, -200.0), 200.0);
  }

  CELLWARP_HOST_DEVICE void clear_equations() const {
    for (Index i = 0; i < columns_; ++i) {
      side(i) = 0;
      for (Index j = 0; j <= i; ++j) {
        lower(i, j) = i == j ? ridge : 0;
      }
    }
  }

  CELLWARP_HOST_DEVICE void add_sample(Index sample, Number weight, Number score) const {
    const double* x = design_.row(sample);
    for (Index i = 0; i < columns_; ++i) {
      // Most of a design with a column for each donor is zero.
      if (x[i] == 0) {
        continue;
      }
      side(i) += score * x[i];
      const Number weighted = weight * x[i];
      Number* row = &lower(i, 0);
      for (Index j = 0; j <= i; ++j) {
        row[j * stride_] += weighted * x[j];
      }
    }
  }

  CELLWARP_HOST_DEVICE void factorize() const {
    for (Index i = 0; i < columns_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        Number rest = lower(i, j);
        for (Index k = 0; k < j; ++k) {
          rest -= lower(i, k) * lower(j, k);
        }
        lower(i, j) = j < i ? rest * lower(j, j) : 1 / sqrt(fmax(rest, ridge));
      }
    }
  }

  /// Returns the right side times the solution.
  CELLWARP_HOST_DEVICE Number solve() const {
    factorize();
    Number length = 0;
    for (Index i = 0; i < columns_; ++i) {
      for (Index j = 0; j < i; ++j) {
        side(i) -= lower(i, j) * side(j);
      }
      side(i) *= lower(i, i);
      length += side(i) * side(i);
    }
    for (Index i = columns_ - 1; i >= 0; --i) {
      side(i) *= lower(i, i);
      for (Index j = 0; j < i; ++j) {
        side(j) -= lower(i, j) * side(i);
      }
    }
    return length;
  }

  CELLWARP_HOST_DEVICE void start_from_log_counts() const {
    clear_equations();
    for (Index sample = 0; sample < design_.rows(); ++sample) {
      const Number mean = Number(counts_[sample]) + 0.25;
      const Number weight = mean * size_ / (mean + size_);
      add_sample(sample, weight, weight * (log(mean) - log_offsets_[sample]));
    }
    solve();
    for (Index k = 0; k < columns_; ++k) {
      coefficient(k) = side(k);
    }
  }

  /// Sets up Newton's equations, and returns the loss: minus the log-likelihood, plus the penalty.
  CELLWARP_HOST_DEVICE Number linearize() const {
    clear_equations();
    const Number dispersion = 1 / size_;
    Number loss = 0;
    for (Index sample = 0; sample < design_.rows(); ++sample) {
      const Number count = counts_[sample];
      const Number predictor = log_mean(sample);
      const Number mean = exp(predictor);
      const Number damping = 1 / (1 + dispersion * mean);
      loss += (count + size_) * log1p(dispersion * mean) - count * predictor;
      add_sample(sample, mean * (1 + dispersion * count) * damping * damping,
                 (count - mean) * damping);
    }
    for (Index k = 0; k < columns_; ++k) {
      side(k) -= ridge * coefficient(k);
      loss += ridge / 2 * coefficient(k) * coefficient(k);
    }
    return loss;
  }

  CELLWARP_HOST_DEVICE Number step_share() const {
    Number longest = longest_step;
    for (Index sample = 0; sample < design_.rows(); ++sample) {
      Number change = 0;
      for (Index k = 0; k < columns_; ++k) {
        change += side(k) * design_(sample, k);
      }
      longest = fmax(longest, fabs(change));
    }
    return longest_step / longest;
  }

  /// A Newton step if the last one did not raise the loss, or else half the way back.
  CELLWARP_HOST_DEVICE void take_step(Number& best_loss, Number& unfinished) const {
    const Number loss = linearize();
    const auto improved = loss < best_loss + 1e-12 * (1 + fabs(best_loss));
    const Number length = solve();
    const Number share = step_share();
    for (Index k = 0; k < columns_; ++k) {
      last_step(k) = select(improved, share * side(k), 0.5 * last_step(k));
      const Number moved = coefficient(k) + select(improved, last_step(k), -last_step(k));
      coefficient(k) = select(unfinished > 0, moved, coefficient(k));
    }
    best_loss = select(improved, loss, best_loss);
    unfinished = select(improved, select(length < tolerance, Number(0), unfinished), unfinished);
  }

  /// log Gamma(x) - x log x + x - log(2 pi) / 2 + 8, by Stirling's series at x + 8.
  CELLWARP_HOST_DEVICE static Number reduced_log_gamma(Number x) {
    const Number inverse = 1 / (x + 8);
    Number product = 1;
    for (int i = 0; i < 8; ++i) {
      product *= (x + i) * inverse;
    }
    const Number w = inverse * inverse;
    const Number tail = 1.0 / 1260 - w * (1.0 / 1680 - w * (1.0 / 1188));
    const Number series = inverse * (1.0 / 12 - w * (1.0 / 360 - w * tail));
    return series + x * log1p(8 / x) + 0.5 * log(inverse / (product * product));
  }

  CELLWARP_HOST_DEVICE Result evaluate(Number unfinished) const {
    clear_equations();
    Result result = {0, 0, 0, 0, unfinished};
    const Number at_zero = reduced_log_gamma(size_);
    for (Index sample = 0; sample < design_.rows(); ++sample) {
      const Number count = counts_[sample];
      const Number predictor = log_mean(sample);
      const Number mean = exp(predictor);
      const Number inverse = 1 / (mean + size_);
      result.deviance += 2 * (count * (log(fmax(count, 1e-300)) - predictor) -
                              (count + size_) * log1p((count - mean) * inverse));
      result.log_likelihood += reduced_log_gamma(count + size_) - at_zero;
      result.residual_degrees += select(count + mean > negligible, Number(1), Number(0));
      add_sample(sample, mean * size_ * inverse, 0);
    }
    result.log_likelihood -= 0.5 * result.deviance;
    factorize();
    for (Index k = 0; k < columns_; ++k) {
      const Number variance = lower(k, k) * lower(k, k);
      result.log_determinant -= log(variance);
      result.residual_degrees -= select(variance < 1 / negligible, Number(1), Number(0));
    }
    return result;
  }

  DeviceMatrix<const double> design_;
  Index columns_;
  const Count* counts_;
  const Number* log_offsets_;
  /// One over the dispersion.
  Number size_;
  Number* workspace_;
  Index stride_;
};
