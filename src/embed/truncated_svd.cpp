#include "embed/truncated_svd.hpp"

#include <algorithm>
#include <cmath>

#include "backend/dense.hpp"
#include "embed/lanczos.hpp"

namespace cellwarp::embedding {
namespace {

/// Products with a matrix less its column means: a sparse product, and a correction of rank one.
class CentredMatrix {
 public:
  /// Empty `means` leave the matrix as it is.
  CentredMatrix(Backend& backend, const ChunkedMatrix& matrix, const Array<float>& means)
      : backend_(backend),
        matrix_(matrix),
        means_(to_device(backend, means)),
        ones_(to_device(backend, Array<float>(matrix.rows(), 1))) {}

  void multiply(DeviceMatrix<const float> panel, DeviceMatrix<float> out) const {
    matrix_.multiply(panel, out);
    subtract(ones_, means_, panel, out);
  }

  void multiply_transposed(DeviceMatrix<const float> panel, DeviceMatrix<float> out) const {
    matrix_.multiply_transposed(panel, out);
    subtract(means_, ones_, panel, out);
  }

 private:
  /// out -= left * (right' * panel).
  void subtract(const DeviceBuffer<float>& left, const DeviceBuffer<float>& right,
                DeviceMatrix<const float> panel, DeviceMatrix<float> out) const {
    if (means_.size() == 0) {
      return;
    }
    auto& dense = backend_.primitives<DensePrimitives>();
    const DeviceBuffer<float> sums(backend_, 1, panel.cols());
    dense.multiply(right.matrix(), panel, sums.matrix(), {});
    dense.multiply(left.matrix(left.size(), 1), sums.matrix(), out, {.scale = -1, .keep = 1});
  }

  Backend& backend_;
  const ChunkedMatrix& matrix_;
  DeviceBuffer<float> means_;
  DeviceBuffer<float> ones_;
};

/// Right singular vectors of any length. The solver works on the matrix's shorter side.
Matrix<float> right_vectors(const Context& context, const CentredMatrix& matrix, Index rows,
                            Index cols, Index count, Random random) {
  Backend& backend = context.backend();
  const DeviceBuffer<float> between(backend, std::max(rows, cols), lanczos_width);
  if (cols <= rows) {
    const auto apply = [&](DeviceMatrix<const float> in, DeviceMatrix<float> out) {
      matrix.multiply(in, between.matrix());
      matrix.multiply_transposed(between.matrix(), out);
    };
    return to_host(backend, leading_eigenvectors(context, apply, cols, count, random).matrix());
  }
  const auto apply = [&](DeviceMatrix<const float> in, DeviceMatrix<float> out) {
    matrix.multiply_transposed(in, between.matrix());
    matrix.multiply(between.matrix(), out);
  };
  const DeviceBuffer<float> left = leading_eigenvectors(context, apply, rows, count, random);
  const DeviceBuffer<float> right(backend, cols, count);
  matrix.multiply_transposed(left.matrix(), right.matrix());
  return to_host(backend, right.matrix());
}

std::vector<double> column_squares(const Matrix<float>& matrix) {
  std::vector<double> squares(matrix.cols(), 0);
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) {
      squares[j] += double{matrix(i, j)} * matrix(i, j);
    }
  }
  return squares;
}

/// A column far shorter than the first lies beyond the matrix's rank. It is only rounding error,
/// and becomes zero.
void normalize_columns(Matrix<float>& vectors) {
  constexpr double negligible_square = 1e-8;
  std::vector<float> largest(vectors.cols(), 0);
  for (Index i = 0; i < vectors.rows(); ++i) {
    for (Index j = 0; j < vectors.cols(); ++j) {
      largest[j] = std::abs(vectors(i, j)) > std::abs(largest[j]) ? vectors(i, j) : largest[j];
    }
  }
  const std::vector<double> squares = column_squares(vectors);
  std::vector<double> factors(vectors.cols(), 0);
  for (Index j = 0; j < vectors.cols(); ++j) {
    if (squares[j] > negligible_square * squares[0]) {
      factors[j] = std::copysign(1 / std::sqrt(squares[j]), largest[j]);
    }
  }
  for (Index i = 0; i < vectors.rows(); ++i) {
    for (Index j = 0; j < vectors.cols(); ++j) {
      vectors(i, j) = static_cast<float>(vectors(i, j) * factors[j]);
    }
  }
}

}  // namespace

Index svd_bytes(Index rows, Index cols, Index count) {
  constexpr Index copies_of_result = 2;
  return lanczos_bytes(std::min(rows, cols), count) +
         (rows + cols) * (copies_of_result * count + lanczos_width) * Index{sizeof(float)};
}

Components truncated_svd(const Context& context, const ChunkedMatrix& matrix, Index count,
                         bool centre, Random random) {
  Components result;
  Array<float> means;
  for (Index j = 0; j < matrix.cols(); ++j) {
    const double mean = centre ? matrix.sums()[j] / static_cast<double>(matrix.rows()) : 0;
    result.total_square += matrix.squares()[j] - mean * matrix.sums()[j];
    if (centre) {
      means.push_back(static_cast<float>(mean));
    }
  }

  Backend& backend = context.backend();
  const CentredMatrix centred(backend, matrix, means);
  result.loadings = right_vectors(context, centred, matrix.rows(), matrix.cols(), count, random);
  normalize_columns(result.loadings);

  result.scores = Matrix<float>(matrix.rows(), count);
  const DeviceInput<float> loadings(backend, std::as_const(result.loadings).view());
  const DeviceOutput<float> scores(backend, result.scores.view());
  centred.multiply(loadings.matrix(), scores.matrix());
  scores.fetch();
  result.squares = column_squares(result.scores);
  return result;
}

}  // namespace cellwarp::embedding
