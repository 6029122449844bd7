#pragma once

#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

namespace detail {

struct ReleaseTo {
  Backend* backend = nullptr;
  void operator()(void* memory) const noexcept { backend->release(memory); }
};

using Allocation = std::unique_ptr<void, ReleaseTo>;

template <class T>
CopyShape copy_shape(Index rows, Index cols, Index source_stride, Index target_stride) {
  return {cols * sizeof(T), static_cast<std::size_t>(rows), source_stride * sizeof(T),
          target_stride * sizeof(T)};
}

}  // namespace detail

/// Owns a vector or row-major matrix in a back end's memory. It must not outlive the back end.
template <class T>
class DeviceBuffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  DeviceBuffer() = default;
  /// Leaves the values uninitialised.
  DeviceBuffer(Backend& backend, Index size) : DeviceBuffer(backend, 1, size) {}
  DeviceBuffer(Backend& backend, Index rows, Index cols)
      : memory_(backend.allocate(rows * cols * sizeof(T)), {&backend}), rows_(rows), cols_(cols) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  Index size() const { return rows_ * cols_; }
  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  DeviceSpan<T> span() const { return DeviceSpan<T>(data(), size()); }
  DeviceMatrix<T> matrix() const { return matrix(rows_, cols_); }
  /// The start of the buffer in another shape, for reuse with blocks of differing size.
  DeviceMatrix<T> matrix(Index rows, Index cols) const {
    return DeviceMatrix<T>(data(), rows, cols, cols);
  }

  void zero() {
    if (size() > 0) {
      memory_.get_deleter().backend->zero(data(), size() * sizeof(T));
    }
  }

 private:
  detail::Allocation memory_;
  Index rows_ = 0;
  Index cols_ = 0;
};

/// Host data for primitives to read: the data itself on a CPU, an uploaded copy on a GPU. The host
/// data must stay alive and unchanged for as long as this is used.
template <class T>
class DeviceInput {
 public:
  DeviceInput() = default;
  DeviceInput(Backend& backend, std::span<const T> host)
      : DeviceInput(backend, MatrixView<const T>{host.data(), 1, std::ssize(host)}) {}
  DeviceInput(Backend& backend, MatrixView<const T> host) {
    if (backend.shares_host_memory()) {
      view_ = DeviceMatrix<const T>(host.data, host.rows, host.cols, host.stride);
      return;
    }
    const CopyShape shape = detail::copy_shape<T>(host.rows, host.cols, host.stride, host.cols);
    copy_ = detail::Allocation(backend.allocate_from_host(host.data, shape), {&backend});
    view_ = DeviceMatrix<const T>(static_cast<T*>(copy_.get()), host.rows, host.cols, host.cols);
  }

  DeviceMatrix<const T> matrix() const { return view_; }
  /// Needs input without padding between rows.
  DeviceSpan<const T> span() const {
    return DeviceSpan<const T>(view_.data(), view_.rows() * view_.cols());
  }

 private:
  detail::Allocation copy_;
  DeviceMatrix<const T> view_;
};

/// Host memory for primitives to fill: the memory itself on a CPU, a buffer on a GPU. The values
/// start undefined, and are on the host after `fetch`.
template <class T>
class DeviceOutput {
 public:
  DeviceOutput(Backend& backend, std::span<T> host)
      : DeviceOutput(backend, MatrixView<T>{host.data(), 1, std::ssize(host)}) {}
  DeviceOutput(Backend& backend, MatrixView<T> host) : backend_(&backend), host_(host) {
    if (!backend.shares_host_memory()) {
      buffer_ = DeviceBuffer<T>(backend, host.rows, host.cols);
    }
  }

  DeviceMatrix<T> matrix() const {
    return backend_->shares_host_memory()
               ? DeviceMatrix<T>(host_.data, host_.rows, host_.cols, host_.stride)
               : buffer_.matrix();
  }
  /// Needs output without padding between rows.
  DeviceSpan<T> span() const { return DeviceSpan<T>(matrix().data(), host_.rows * host_.cols); }

  void fetch() const {
    if (!backend_->shares_host_memory()) {
      backend_->download(buffer_.data(), host_.data,
                         detail::copy_shape<T>(host_.rows, host_.cols, host_.cols, host_.stride));
    }
  }

 private:
  Backend* backend_;
  MatrixView<T> host_;
  DeviceBuffer<T> buffer_;
};

/// A `DeviceInput` for sparse rows. On the device, offsets start at 0.
class DeviceSparseInput {
 public:
  DeviceSparseInput() = default;
  DeviceSparseInput(Backend& backend, SparseView host);

  DeviceSparse view() const {
    return {rows_, cols_, offsets_.span(), indices_.span(), values_.span()};
  }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  Array<Index> offsets_from_zero_;
  DeviceInput<Index> offsets_;
  DeviceInput<std::int32_t> indices_;
  DeviceInput<float> values_;
};

// Copies between views of equal shape.

template <class T>
void upload(Backend& backend, std::type_identity_t<std::span<const T>> source,
            DeviceSpan<T> target) {
  backend.upload(source.data(), target.data(), CopyShape{source.size_bytes()});
}

template <class T>
void upload(Backend& backend, std::type_identity_t<MatrixView<const T>> source,
            DeviceMatrix<T> target) {
  backend.upload(source.data, target.data(),
                 detail::copy_shape<T>(source.rows, source.cols, source.stride, target.stride()));
}

template <class T>
void download(Backend& backend, DeviceSpan<T> source,
              std::type_identity_t<std::span<std::remove_const_t<T>>> target) {
  backend.download(source.data(), target.data(), CopyShape{source.size() * sizeof(T)});
}

template <class T>
void download(Backend& backend, DeviceMatrix<T> source, MatrixView<std::remove_const_t<T>> target) {
  backend.download(
      source.data(), target.data,
      detail::copy_shape<T>(source.rows(), source.cols(), source.stride(), target.stride));
}

template <class T>
void copy(Backend& backend, std::type_identity_t<DeviceSpan<const T>> source,
          DeviceSpan<T> target) {
  backend.copy(source.data(), target.data(), CopyShape{source.size() * sizeof(T)});
}

template <class T>
void copy(Backend& backend, std::type_identity_t<DeviceMatrix<const T>> source,
          DeviceMatrix<T> target) {
  backend.copy(
      source.data(), target.data(),
      detail::copy_shape<T>(source.rows(), source.cols(), source.stride(), target.stride()));
}

// Copies into fresh memory.

template <std::ranges::contiguous_range Range>
auto to_device(Backend& backend, const Range& host) {
  DeviceBuffer<std::ranges::range_value_t<Range>> buffer(backend, std::ssize(host));
  upload(backend, host, buffer.span());
  return buffer;
}

template <class T>
DeviceBuffer<T> to_device(Backend& backend, const Matrix<T>& host) {
  DeviceBuffer<T> buffer(backend, host.rows(), host.cols());
  upload(backend, host.view(), buffer.matrix());
  return buffer;
}

template <class T>
auto to_host(Backend& backend, DeviceSpan<T> source) {
  Array<std::remove_const_t<T>> host(source.size());
  download(backend, source, host);
  return host;
}

template <class T>
auto to_host(Backend& backend, DeviceMatrix<T> source) {
  Matrix<std::remove_const_t<T>> host(source.rows(), source.cols());
  download(backend, source, host.view());
  return host;
}

}  // namespace cellwarp
