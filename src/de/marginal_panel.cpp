#include "de/marginal_panel.hpp"

#include <cmath>
#include <utility>

#include "de/covariances.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {

void MarginalPanel::compute(const RandomEffects& random, const NormalEquations& equations,
                            std::span<const double> variances) {
  random_ = &random;
  variances_.assign(variances.begin(), variances.end());
  factorize_blocks(random.blocks, variances, roots_);
  const Matrix<double>& panel = equations.panel;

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
  j_panel_ = panel;
  for (Index i = 0; i < random.size(); ++i) {
    for (const Index j : random.neighbors[i]) {
      add_scaled(j_panel_.row(i), -panel(i, random.slot(j)), k_panel_.row(j));
    }
  }
}

/// Takes L'C from `solved_`.
void MarginalPanel::factorize() {
  const RandomEffects& random = *random_;
  reset(factor_, random.size(), random.widest_cluster);
  log_determinant_ = 0;
  double determinant = 1;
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
    determinant *= pivot;
    if (determinant > 1e200) {
      log_determinant_ += std::log(std::exchange(determinant, 1));
    }

    const std::vector<Index>& below = random.below[j];
    for (std::size_t a = 0; a < below.size(); ++a) {
      const double value = factor_(below[a], j - start) = entry(below[a]) * reciprocal;
      for (std::size_t b = 0; b <= a; ++b) {
        factor_(below[a], below[b] - start) -= value * factor_(below[b], j - start);
      }
    }
  }
  log_determinant_ += std::log(determinant);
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
  // J = I - (KC)'.
  std::ranges::copy(x, out.begin());
  for (Index i = 0; i < random_->size(); ++i) {
    const Effect& effect = random_->effects[i];
    add_scaled(out.subspan(effect.cluster_start, effect.cluster_size), -x[i], k_panel_.row(i));
  }
}

void MarginalPanel::multiply_by_n(std::span<const double> x, std::span<double> out) const {
  for (Index i = 0; i < random_->size(); ++i) {
    const Effect& effect = random_->effects[i];
    out[i] = dot(x.subspan(effect.cluster_start, effect.cluster_size), j_panel_.row(i));
  }
}

void MarginalPanel::differentiate(std::span<const double> x, Matrix<double>& out) const {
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
  for (Index i = 0; i < random.size(); ++i) {
    const Effect& row = random.effects[i];
    const Index start = row.cluster_start;
    for (Index other_i = row.level_start; other_i < row.level_end(); ++other_i) {
      const Index k = row.parameter(i, other_i);
      single[k] += j_panel_(i, other_i - start);
      for (Index j = start; j < start + row.cluster_size; ++j) {
        const Effect& column = random.effects[j];
        for (Index other_j = column.level_start; other_j < column.level_end(); ++other_j) {
          paired(k, column.parameter(j, other_j)) +=
              j_panel_(i, j - start) * j_panel_(other_i, other_j - start);
        }
      }
    }
  }
}

}  // namespace cellwarp::de
