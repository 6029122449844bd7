#include "backend/buffer.hpp"

namespace cellwarp {

DeviceSparseInput::DeviceSparseInput(Backend& backend, SparseView host)
    : rows_(host.rows), cols_(host.cols), offsets_from_zero_(host.rows + 1, 0) {
  const Index first = host.rows == 0 ? 0 : host.offsets[0];
  for (Index row = 1; row <= host.rows; ++row) {
    offsets_from_zero_[row] = host.offsets[row] - first;
  }
  const auto entries = static_cast<std::size_t>(host.entries());
  offsets_ = DeviceInput<Index>(backend, offsets_from_zero_);
  indices_ = DeviceInput<std::int32_t>(backend, std::span(host.indices + first, entries));
  values_ = DeviceInput<float>(backend, std::span(host.values + first, entries));
}

}  // namespace cellwarp
