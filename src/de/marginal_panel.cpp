#include "de/marginal_panel.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "de/covariances.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

/// The logarithm of a product of factors of at least 1, with few calls of `log`.
class LogProduct {
 public:
  void multiply(double factor) {
    product_ *= factor;
    if (product_ > 1e200) {
      logarithm_ += std::log(std::exchange(product_, 1));
    }
  }
  double value() const { return logarithm_ + std::log(product_); }

 private:
  double product_ = 1;
  double logarithm_ = 0;
};

/// Adds the products of two rows of N, over the effects of one term, to that term's parameters.
void add_term_products(const CovarianceBlock& block, std::span<const double> a,
                       std::span<const double> b, std::span<double> sums) {
  if (block.size == 1) {
    sums[block.first_parameter] += dot(a, b);
    return;
  }
  for (Index j = 0; j < block.size; ++j) {
    for (Index l = 0; l < block.size; ++l) {
      double sum = 0;
      for (Index level = 0; level < std::ssize(a); level += block.size) {
        sum += a[level + j] * b[level + l];
      }
      sums[block.parameter(j, l)] += sum;
    }
  }
}

}  // namespace

void MarginalPanel::compute(const RandomEffects& random, const NormalEquations& equations,
                            std::span<const double> variances) {
  random_ = &random;
  variances_.assign(variances.begin(), variances.end());
  reshape(k_mixed_, equations.mixed.rows(), random.size());
  reshape(j_mixed_, equations.mixed.rows(), random.size());
  if (random.is_diagonal()) {
    compute_diagonal(equations);
  } else {
    compute_by_clusters(equations);
  }
}

void MarginalPanel::compute_diagonal(const NormalEquations& equations) {
  const double variance = std::max(0.0, variances_[0]);
  const std::span<const double> weights = equations.random.values();
  shrinkages_.resize(weights.size());
  LogProduct determinant;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double pivot = 1 + variance * weights[i];
    determinant.multiply(pivot);
    shrinkages_[i] = 1 / pivot;
  }
  log_determinant_ = determinant.value();

  reshape(j_panel_, random_->size(), 1);
  set_products(j_panel_.values(), shrinkages_, weights);
  for (Index row = 0; row < j_mixed_.rows(); ++row) {
    set_products(j_mixed_.row(row), shrinkages_, equations.mixed.row(row));
  }
  reshape(k_panel_, random_->size(), 1);
  const auto times_variance = [=](double x) { return variance * x; };
  std::ranges::transform(j_panel_.values(), k_panel_.data(), times_variance);
  std::ranges::transform(j_mixed_.values(), k_mixed_.data(), times_variance);
}

void MarginalPanel::compute_by_clusters(const NormalEquations& equations) {
  const RandomEffects& random = *random_;
  factorize_blocks(random.blocks, variances_, roots_);
  const auto mixed_part = [&](Matrix<double>& matrix) {
    return matrix.view().col_range(random.widest_cluster, equations.mixed.rows());
  };
  // It starts as the panel itself, and ends as that less CK times it.
  Matrix<double>& panel = j_panel_;
  reshape(panel, random.size(), random.widest_cluster + equations.mixed.rows());
  for (Index i = 0; i < random.size(); ++i) {
    std::ranges::copy(equations.random.row(i), panel.row(i).begin());
  }
  copy_transposed(equations.mixed, mixed_part(panel));

  reset(solved_, panel.rows(), panel.cols());
  for (Index j = 0; j < random.size(); ++j) {
    const Effect& effect = random.effects[j];
    for (Index i = j; i < effect.level_end(); ++i) {
      add_scaled(solved_.row(j), roots_[effect.parameter(i, j)], panel.row(i));
    }
  }
  factorize();
  solve();

  reset(k_panel_, panel.rows(), panel.cols());
  for (Index i = 0; i < random.size(); ++i) {
    const Effect& effect = random.effects[i];
    for (Index j = effect.level_start; j <= i; ++j) {
      add_scaled(k_panel_.row(i), roots_[effect.parameter(i, j)], solved_.row(j));
    }
  }
  for (Index i = 0; i < random.size(); ++i) {
    for (const Index j : random.neighbors[i]) {
      add_scaled(panel.row(i), -equations.random(i, random.slot(j)), k_panel_.row(j));
    }
  }
  copy_transposed(mixed_part(k_panel_), k_mixed_.view());
  copy_transposed(mixed_part(j_panel_), j_mixed_.view());
}

/// Takes L'C from `solved_`.
void MarginalPanel::factorize() {
  const RandomEffects& random = *random_;
  reset(factor_, random.size(), random.widest_cluster);
  LogProduct determinant;
  for (Index j = 0; j < random.size(); ++j) {
    const Effect& effect = random.effects[j];
    const Index start = effect.cluster_start;
    const auto entry = [&](Index i) {
      double sum = factor_(i, j - start);
      for (Index l = j; l < effect.level_end(); ++l) {
        sum += solved_(i, l - start) * roots_[effect.parameter(l, j)];
      }
      return sum;
    };
    // No pivot of the identity plus a positive semi-definite matrix is below 1.
    const double pivot = std::max(1.0, 1 + entry(j));
    const double reciprocal = factor_(j, j - start) = 1 / std::sqrt(pivot);
    determinant.multiply(pivot);

    const std::vector<Index>& below = random.below[j];
    for (std::size_t a = 0; a < below.size(); ++a) {
      const double value = factor_(below[a], j - start) = entry(below[a]) * reciprocal;
      for (std::size_t b = 0; b <= a; ++b) {
        factor_(below[a], below[b] - start) -= value * factor_(below[b], j - start);
      }
    }
  }
  log_determinant_ = determinant.value();
}

void MarginalPanel::solve() {
  const RandomEffects& random = *random_;
  for (Index j = 0; j < random.size(); ++j) {
    const Index slot = random.slot(j);
    // Back substitution would multiply by the reciprocal a second time, so this does both.
    const double reciprocal = factor_(j, slot);
    for (const Index i : random.below[j]) {
      add_scaled(solved_.row(i), -factor_(i, slot) * reciprocal, solved_.row(j));
    }
    scale(solved_.row(j), reciprocal * reciprocal);
  }
  for (Index j = random.size() - 1; j >= 0; --j) {
    const Index slot = random.slot(j);
    for (const Index i : random.below[j]) {
      add_scaled(solved_.row(j), -factor_(i, slot) * factor_(j, slot), solved_.row(i));
    }
  }
}

double MarginalPanel::conditional_covariance(Index i, Index j) const {
  // K = (I - KC) G.
  const Effect& effect = random_->effects[j];
  double sum = 0;
  for (Index l = effect.level_start; l < effect.level_end(); ++l) {
    const double identity = i == l ? 1 : 0;
    sum += (identity - k_panel_(i, l - effect.cluster_start)) * variances_[effect.parameter(l, j)];
  }
  return sum;
}

void MarginalPanel::multiply_by_j(std::span<const double> x, std::span<double> out) const {
  if (random_->is_diagonal()) {
    set_products(out, shrinkages_, x);
    return;
  }
  // J = I - (KC)'.
  std::ranges::copy(x, out.begin());
  for (Index i = 0; i < random_->size(); ++i) {
    const Effect& effect = random_->effects[i];
    add_scaled(out.subspan(effect.cluster_start, effect.cluster_size), -x[i], k_panel_.row(i));
  }
}

void MarginalPanel::multiply_by_n(std::span<const double> x, std::span<double> out) const {
  if (random_->is_diagonal()) {
    set_products(out, j_panel_.values(), x);
    return;
  }
  // N is symmetric, and x is often 0 outside one term.
  std::ranges::fill(out, 0.0);
  for (Index i = 0; i < random_->size(); ++i) {
    if (const Effect& effect = random_->effects[i]; x[i] != 0) {
      add_scaled(out.subspan(effect.cluster_start, effect.cluster_size), x[i], j_panel_.row(i));
    }
  }
}

void MarginalPanel::differentiate(std::span<const double> x, Matrix<double>& out) const {
  if (random_->is_diagonal()) {
    reshape(out, 1, random_->size());
    std::ranges::copy(x, out.data());
    return;
  }
  reset(out, random_->parameters, random_->size());
  for (Index i = 0; i < random_->size(); ++i) {
    const Effect& effect = random_->effects[i];
    for (Index j = effect.level_start; j < effect.level_end(); ++j) {
      out(effect.parameter(i, j), i) = x[j];
    }
  }
}

void MarginalPanel::traces(std::vector<double>& single, Matrix<double>& paired) const {
  const RandomEffects& random = *random_;
  single.assign(random.parameters, 0);
  reset(paired, random.parameters, random.parameters);
  if (random.is_diagonal()) {
    single[0] = std::reduce(j_panel_.values().begin(), j_panel_.values().end());
    paired(0, 0) = dot(j_panel_.values(), j_panel_.values());
    return;
  }
  for (Index i = 0; i < random.size(); ++i) {
    const Effect& row = random.effects[i];
    const Index start = row.cluster_start;
    for (Index other = row.level_start; other < row.level_end(); ++other) {
      const Index k = row.parameter(i, other);
      single[k] += j_panel_(i, other - start);
      for (Index j = start; j < start + row.cluster_size; j = random.effects[j].term_end) {
        const Effect& column = random.effects[j];
        add_term_products(column.block, j_panel_.row(i).subspan(j - start, column.term_end - j),
                          j_panel_.row(other).subspan(j - start), paired.row(k));
      }
    }
  }
}

}  // namespace cellwarp::de
