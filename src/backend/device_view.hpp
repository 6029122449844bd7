#pragma once

#include <cstdint>

#include "cellwarp/array.hpp"
#include "core/host_device.hpp"

// Views of a back end's memory. Nothing converts a host container or view into one, so host data
// reaches a primitive only through the buffers of buffer.hpp. Only back ends read through them.

namespace cellwarp {

template <class T>
class DeviceSpan {
 public:
  DeviceSpan() = default;
  CELLWARP_HOST_DEVICE explicit DeviceSpan(T* data, Index size) : data_(data), size_(size) {}

  CELLWARP_HOST_DEVICE T* data() const { return data_; }
  CELLWARP_HOST_DEVICE Index size() const { return size_; }
  CELLWARP_HOST_DEVICE bool empty() const { return size_ == 0; }
  CELLWARP_HOST_DEVICE T& operator[](Index i) const { return data_[i]; }

  CELLWARP_HOST_DEVICE DeviceSpan subspan(Index first, Index count) const {
    return DeviceSpan(data_ + first, count);
  }
  CELLWARP_HOST_DEVICE operator DeviceSpan<const T>() const {
    return DeviceSpan<const T>(data_, size_);
  }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

/// Row-major, with `stride` elements from one row to the next.
template <class T>
class DeviceMatrix {
 public:
  DeviceMatrix() = default;
  CELLWARP_HOST_DEVICE explicit DeviceMatrix(T* data, Index rows, Index cols, Index stride)
      : data_(data), rows_(rows), cols_(cols), stride_(stride) {}

  CELLWARP_HOST_DEVICE T* data() const { return data_; }
  CELLWARP_HOST_DEVICE Index rows() const { return rows_; }
  CELLWARP_HOST_DEVICE Index cols() const { return cols_; }
  CELLWARP_HOST_DEVICE Index stride() const { return stride_; }
  CELLWARP_HOST_DEVICE bool empty() const { return rows_ == 0 || cols_ == 0; }
  CELLWARP_HOST_DEVICE T* row(Index i) const { return data_ + i * stride_; }
  CELLWARP_HOST_DEVICE T& operator()(Index i, Index j) const { return data_[i * stride_ + j]; }

  CELLWARP_HOST_DEVICE DeviceMatrix row_range(Index first, Index count) const {
    return DeviceMatrix(row(first), count, cols_, stride_);
  }
  CELLWARP_HOST_DEVICE DeviceMatrix col_range(Index first, Index count) const {
    return DeviceMatrix(data_ + first, rows_, count, stride_);
  }
  CELLWARP_HOST_DEVICE operator DeviceMatrix<const T>() const {
    return DeviceMatrix<const T>(data_, rows_, cols_, stride_);
  }

 private:
  T* data_ = nullptr;
  Index rows_ = 0;
  Index cols_ = 0;
  Index stride_ = 0;
};

/// Compressed sparse rows. Row i holds the positions `offsets[i]` to `offsets[i + 1]`.
struct DeviceSparse {
  Index rows = 0;
  Index cols = 0;
  DeviceSpan<const Index> offsets;
  DeviceSpan<const std::int32_t> indices;
  DeviceSpan<const float> values;
};

}  // namespace cellwarp
