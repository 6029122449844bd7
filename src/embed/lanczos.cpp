#include "embed/lanczos.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "backend/dense.hpp"
#include "core/arithmetic.hpp"
#include "core/random_matrix.hpp"
#include "stats/symmetric_eigen.hpp"

namespace cellwarp::embedding {
namespace {

constexpr Index width = lanczos_width;
/// A pair has converged when its residual is below this share of its eigenvalue,
constexpr double tolerance = 2e-5;
/// or below this share of the largest eigenvalue, which is all that float32 can resolve.
constexpr double resolution = 1e-8;
constexpr int max_restarts = 300;

/// Vectors beyond those wanted keep the last wanted ones from converging slowly.
Index kept_vectors(Index count) {
  return round_up(count + 3 * width + count / 8, width);
}

Index basis_capacity(Index count) {
  return kept_vectors(count) + std::max(6 * width, round_up(count, width));
}

class BlockLanczos {
 public:
  BlockLanczos(Backend& backend, Index order, Index count, Random random)
      : backend_(backend),
        dense_(backend.primitives<DensePrimitives>()),
        count_(count),
        capacity_(basis_capacity(count)),
        basis_(backend, order, capacity_),
        block_(to_device(backend, random_normal_matrix<float>(order, width, random))),
        spare_(backend, order, width),
        overlaps_(backend, capacity_, width),
        projection_(capacity_, capacity_, 0) {
    orthonormalize_block();
  }

  /// Grows the basis to its capacity. The block is then the next that would join it.
  void fill_basis(const SymmetricOperator& apply) {
    while (size_ < capacity_) {
      const Index first = size_;
      copy<float>(backend_, block_.matrix(), basis_.matrix().col_range(first, width));
      size_ += width;
      apply(block_.matrix(), spare_.matrix());
      std::swap(block_, spare_);

      remove_basis_from_block();
      const Matrix<float> overlaps = to_host(backend_, overlaps_.matrix(size_, width));
      for (Index i = 0; i < size_; ++i) {
        std::ranges::copy(overlaps.row(i), &projection_(i, first));
      }
      orthonormalize_block();
    }
  }

  EigenPairs ritz_pairs() const { return symmetric_eigen(projection_); }

  /// A Ritz vector's residual is the last block's remainder times the vector's last entries.
  bool has_converged(const EigenPairs& ritz) const {
    const Index last = capacity_ - width;
    for (Index j = 0; j < count_; ++j) {
      double square = 0;
      for (Index a = 0; a < width; ++a) {
        for (Index b = 0; b < width; ++b) {
          square += ritz.vectors(last + a, j) * remainder_(a, b) * ritz.vectors(last + b, j);
        }
      }
      const double limit = tolerance * std::abs(ritz.values[j]) + resolution * ritz.values[0];
      if (square > limit * limit) {
        return false;
      }
    }
    return true;
  }

  DeviceBuffer<float> ritz_vectors(const EigenPairs& ritz, Index count) const {
    DeviceBuffer<float> vectors(backend_, basis_.rows(), count);
    combine(basis_.matrix(), ritz.vectors.view().col_range(0, count), vectors.matrix());
    return vectors;
  }

  /// Shrinks the basis to the leading Ritz vectors.
  void restart(const EigenPairs& ritz) {
    size_ = kept_vectors(count_);
    copy<float>(backend_, ritz_vectors(ritz, size_).matrix(), basis_.matrix().col_range(0, size_));
    std::ranges::fill(projection_.values(), 0);
    for (Index j = 0; j < size_; ++j) {
      projection_(j, j) = ritz.values[j];
    }
  }

 private:
  void combine(DeviceMatrix<const float> vectors, MatrixView<const double> weights,
               DeviceMatrix<float> out) const {
    Matrix<float> narrow(weights.rows, weights.cols);
    for (Index i = 0; i < weights.rows; ++i) {
      std::ranges::copy(weights.row(i), narrow.row(i).begin());
    }
    dense_.multiply(vectors, to_device(backend_, narrow).matrix(), out, {});
  }

  void remove_basis_from_block() {
    const DeviceMatrix<float> basis = basis_.matrix().col_range(0, size_);
    const DeviceMatrix<float> overlaps = overlaps_.matrix(size_, width);
    dense_.multiply(basis, block_.matrix(), overlaps, {.transpose_a = true});
    dense_.multiply(basis, overlaps, block_.matrix(), {.scale = -1, .keep = 1});
  }

  Matrix<double> gram_of_block() {
    const DeviceMatrix<float> product = overlaps_.matrix(width, width);
    dense_.multiply(block_.matrix(), block_.matrix(), product, {.transpose_a = true});
    Matrix<double> gram(width, width);
    std::ranges::copy(to_host(backend_, product).values(), gram.values().begin());
    return gram;
  }

  /// Whitens the block by its Gram matrix until a further projection leaves it nearly unchanged.
  /// Directions that keep collapsing lie within the basis; they become zero, and stay harmless.
  void orthonormalize_block() {
    constexpr int max_rounds = 4;
    constexpr double intact = 0.25;
    constexpr double gram_precision = 1e-6;
    constexpr double negligible = 1e-30;
    for (int round = 1; round <= max_rounds; ++round) {
      if (round > 1 && size_ > 0) {
        remove_basis_from_block();
      }
      const Matrix<double> gram = gram_of_block();
      if (round == 1) {
        remainder_ = gram;
      }
      EigenPairs axes = symmetric_eigen(gram);
      const double floor = std::max(negligible, gram_precision * axes.values.front());
      for (Index j = 0; j < width; ++j) {
        const bool dropped = round == max_rounds && axes.values[j] < intact;
        const double stretch = dropped ? 0 : 1 / std::sqrt(std::max(axes.values[j], floor));
        for (Index i = 0; i < width; ++i) {
          axes.vectors(i, j) *= stretch;
        }
      }
      combine(block_.matrix(), axes.vectors, spare_.matrix());
      std::swap(block_, spare_);
      if (round > 1 && axes.values.back() >= intact) {
        return;
      }
    }
  }

  Backend& backend_;
  DensePrimitives& dense_;
  Index count_;
  Index capacity_;
  /// Columns of the basis that are in use.
  Index size_ = 0;
  DeviceBuffer<float> basis_;
  DeviceBuffer<float> block_;
  DeviceBuffer<float> spare_;
  DeviceBuffer<float> overlaps_;
  /// The upper triangle of basis' * operator * basis.
  Matrix<double> projection_;
  /// The Gram matrix of the latest product's part outside the basis.
  Matrix<double> remainder_;
};

}  // namespace

Index lanczos_bytes(Index order, Index count) {
  const Index capacity = basis_capacity(count);
  constexpr Index small_matrices = 6;
  return order * (capacity + kept_vectors(count) + 3 * width) * Index{sizeof(float)} +
         small_matrices * capacity * capacity * Index{sizeof(double)};
}

DeviceBuffer<float> leading_eigenvectors(const Context& context, const SymmetricOperator& apply,
                                         Index order, Index count, Random random) {
  BlockLanczos lanczos(context.backend(), order, count, random);
  for (int restart = 0; restart < max_restarts; ++restart) {
    context.throw_if_cancelled();
    lanczos.fill_basis(apply);
    const EigenPairs ritz = lanczos.ritz_pairs();
    if (lanczos.has_converged(ritz)) {
      return lanczos.ritz_vectors(ritz, count);
    }
    lanczos.restart(ritz);
  }
  throw std::runtime_error("the components did not converge");
}

}  // namespace cellwarp::embedding
