#include "stats/leading_eigenvector.hpp"

#include <Spectra/SymEigsSolver.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace cellwarp::stats {
namespace {

/// Products with matrix / trace + identity. Spectra's tolerances are absolute near 0 and its
/// iteration can break down on a singular matrix; this has the same eigenvectors and neither risk.
struct ShiftedProduct {
  using Scalar = double;

  Eigen::Map<const Eigen::MatrixXd> transposed;
  double trace = transposed.trace();

  Index rows() const { return transposed.rows(); }
  Index cols() const { return transposed.cols(); }

  void perform_op(const double* input, double* output) const {
    const Eigen::Map<const Eigen::VectorXd> x(input, rows());
    Eigen::Map<Eigen::VectorXd> y(output, rows());
    y.noalias() = transposed.selfadjointView<Eigen::Upper>() * x;
    y = y / trace + x;
  }
};

}  // namespace

std::vector<double> leading_eigenvector(const Matrix<double>& matrix) {
  const Index size = matrix.rows();
  ShiftedProduct product{{matrix.data(), size, size}};
  if (size < 2 || !(product.trace > 0)) {
    return std::vector<double>(size, 1 / std::sqrt(static_cast<double>(size)));
  }

  constexpr Index lanczos_vectors = 20;
  constexpr Index max_restarts = 10'000;
  Spectra::SymEigsSolver<ShiftedProduct> solver(product, 1, std::min(size, lanczos_vectors));
  solver.init();
  solver.compute(Spectra::SortRule::LargestAlge, max_restarts, 1e-12);
  if (solver.info() != Spectra::CompInfo::Successful) {
    throw std::runtime_error("the leading eigenvector did not converge");
  }
  Eigen::VectorXd vector = solver.eigenvectors().col(0);
  if (vector.sum() < 0) {
    vector = -vector;
  }
  return {vector.begin(), vector.end()};
}

}  // namespace cellwarp::stats
