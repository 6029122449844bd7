#include "stats/symmetric_eigen.hpp"

#include <cblas.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>

// OpenBLAS carries LAPACK, but no header for it. This divide-and-conquer solver is several times
// faster than Eigen's on the matrices of order 200 that a Lanczos restart needs. Fortran takes the
// lengths of its two strings last.
extern "C" void dsyevd_(const char* job, const char* triangle, const blasint* order, double* matrix,
                        const blasint* stride, double* values, double* work,
                        const blasint* work_size, blasint* integer_work,
                        const blasint* integer_work_size, blasint* status, std::size_t job_length,
                        std::size_t triangle_length);

extern "C" void ssyev_(const char* job, const char* triangle, const blasint* order, float* matrix,
                       const blasint* stride, float* values, float* work, const blasint* work_size,
                       blasint* status, std::size_t job_length, std::size_t triangle_length);

namespace cellwarp {

EigenPairs symmetric_eigen(MatrixView<const double> matrix) {
  const auto order = static_cast<blasint>(matrix.rows);
  Matrix<double> columns(order, order);
  for (Index i = 0; i < order; ++i) {
    std::ranges::copy(matrix.row(i), columns.row(i).begin());
  }

  const blasint work_size = 1 + 6 * order + 2 * order * order;
  const blasint integer_work_size = 3 + 5 * order;
  Array<double> work(work_size);
  Array<blasint> integer_work(integer_work_size);
  EigenPairs pairs{std::vector<double>(order), Matrix<double>(order, order)};
  blasint status = 0;
  openblas_set_num_threads(1);  // more would make the bits depend on their number
  // LAPACK reads by columns, so the upper triangle here is its lower one.
  dsyevd_("V", "L", &order, columns.data(), &order, pairs.values.data(), work.data(), &work_size,
          integer_work.data(), &integer_work_size, &status, 1, 1);
  if (status != 0) {
    throw std::runtime_error("the symmetric eigenvalue solver failed");
  }

  std::ranges::reverse(pairs.values);
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j < order; ++j) {
      pairs.vectors(i, j) = columns(order - 1 - j, i);
    }
  }
  return pairs;
}

std::vector<float> symmetric_eigenvalues(Matrix<float> matrix) {
  static std::once_flag single_threaded;
  std::call_once(single_threaded, openblas_set_num_threads, 1);
  const auto order = static_cast<blasint>(matrix.rows());
  const blasint work_size = 34 * order;
  Array<float> work(work_size);
  std::vector<float> values(order);
  blasint status = 0;
  ssyev_("N", "L", &order, matrix.data(), &order, values.data(), work.data(), &work_size, &status,
         1, 1);
  if (status != 0) {
    throw std::runtime_error("the symmetric eigenvalue solver failed");
  }
  std::ranges::reverse(values);
  return values;
}

}  // namespace cellwarp
