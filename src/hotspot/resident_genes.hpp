#pragma once

#include <memory>
#include <span>

#include "backend/buffer.hpp"
#include "cellwarp/counts.hpp"

namespace cellwarp::hotspot {

/// Counts by gene in the memory of a device that has its own, so that they are uploaded once for
/// all steps. It must not outlive its context.
class ResidentGenes final : public CountSource {
 public:
  /// Whether the device has memory of its own, and enough to leave most of it for dense tiles.
  static bool fit(const Context& context, const CountShape& shape);

  /// `counts` may have either orientation.
  ResidentGenes(const Context& context, const CountSource& counts);
  /// A copy of some of the genes of `all`, which must be listed in rising order.
  ResidentGenes(const Context& context, const ResidentGenes& all, std::span<const Index> genes);

  DeviceSparse view() const;

  CountShape shape() const override;
  /// Downloads the blocks.
  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override;

 private:
  void allocate(Backend& backend, Index entries);
  void upload_genes(const Context& context, const CountSource& genes);
  void transpose_cells(const Context& context, const CountSource& cells);

  Index cells_;
  Array<Index> offsets_ = {0};
  DeviceBuffer<Index> device_offsets_;
  DeviceBuffer<std::int32_t> indices_;
  DeviceBuffer<float> values_;
};

}  // namespace cellwarp::hotspot
