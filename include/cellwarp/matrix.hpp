#pragma once

#include <cstdint>
#include <span>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// A row-major matrix in host memory that someone else owns.
template <class T>
struct MatrixView {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  /// Elements from the start of one row to the start of the next.
  Index stride = cols;

  T& operator()(Index i, Index j) const { return data[i * stride + j]; }
  std::span<T> row(Index i) const { return {data + i * stride, static_cast<std::size_t>(cols)}; }

  MatrixView row_range(Index first, Index count) const {
    return {data + first * stride, count, cols, stride};
  }
  MatrixView col_range(Index first, Index count) const {
    return {data + first, rows, count, stride};
  }

  operator MatrixView<const T>() const { return {data, rows, cols, stride}; }
};

/// A dense row-major matrix without padding.
template <class T>
class Matrix {
 public:
  Matrix() = default;
  /// Leaves the values uninitialised.
  Matrix(Index rows, Index cols) : rows_(rows), cols_(cols), values_(rows * cols) {}
  Matrix(Index rows, Index cols, T value) : rows_(rows), cols_(cols), values_(rows * cols, value) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index size() const { return rows_ * cols_; }
  bool empty() const { return values_.empty(); }

  T* data() { return values_.data(); }
  const T* data() const { return values_.data(); }
  std::span<T> values() { return values_; }
  std::span<const T> values() const { return values_; }

  T& operator()(Index i, Index j) { return values_[i * cols_ + j]; }
  const T& operator()(Index i, Index j) const { return values_[i * cols_ + j]; }
  std::span<T> row(Index i) { return view().row(i); }
  std::span<const T> row(Index i) const { return view().row(i); }

  MatrixView<T> view() { return {data(), rows_, cols_}; }
  MatrixView<const T> view() const { return {data(), rows_, cols_}; }
  operator MatrixView<const T>() const { return view(); }

  friend bool operator==(const Matrix&, const Matrix&) = default;

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  Array<T> values_;
};

/// Compressed sparse rows in host memory that someone else owns.
///
/// Row i holds the positions `offsets[i]` to `offsets[i + 1]` of `indices` and `values`. A range of
/// rows keeps its parent's arrays, so `offsets[0]` need not be 0.
struct SparseView {
  Index rows = 0;
  Index cols = 0;
  const Index* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  const float* values = nullptr;

  Index entries() const { return rows == 0 ? 0 : offsets[rows] - offsets[0]; }

  std::span<const std::int32_t> row_indices(Index i) const {
    return {indices + offsets[i], indices + offsets[i + 1]};
  }
  std::span<const float> row_values(Index i) const {
    return {values + offsets[i], values + offsets[i + 1]};
  }
  SparseView row_range(Index first, Index count) const {
    return {count, cols, offsets + first, indices, values};
  }
};

/// Compressed sparse rows. Append a row by pushing its entries and calling `end_row`.
struct SparseMatrix {
  Index cols = 0;
  Array<Index> offsets = {0};
  Array<std::int32_t> indices;
  Array<float> values;

  Index rows() const { return std::ssize(offsets) - 1; }
  Index entries() const { return offsets.back(); }

  void push(std::int32_t index, float value) {
    indices.push_back(index);
    values.push_back(value);
  }
  void end_row() { offsets.push_back(std::ssize(indices)); }

  SparseView view() const { return {rows(), cols, offsets.data(), indices.data(), values.data()}; }
  operator SparseView() const { return view(); }

  friend bool operator==(const SparseMatrix&, const SparseMatrix&) = default;
};

}  // namespace cellwarp
