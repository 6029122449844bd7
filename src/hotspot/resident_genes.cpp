#include "hotspot/resident_genes.hpp"

#include <algorithm>
#include <deque>

#include "backend/transposition.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp::hotspot {
namespace {

/// Long uploads are faster, and a source may hold a block several times over.
Index block_entries(const Context& context) {
  constexpr Index available_bytes_per_entry = 128;
  return std::clamp<Index>(context.memory_available() / available_bytes_per_entry, entries_per_task,
                           Index{1} << 26);
}

}  // namespace

bool ResidentGenes::fit(const Context& context, const CountShape& shape) {
  // While they are transposed the counts exist twice.
  constexpr Index copies_of_room = 3;
  constexpr Index entry_bytes = sizeof(std::int32_t) + sizeof(float);
  constexpr Index working_bytes = Index{64} << 20;
  const Backend& backend = context.backend();
  return !backend.shares_host_memory() &&
         copies_of_room * shape.entries * entry_bytes + working_bytes <=
             backend.available_bytes(context.memory_available());
}

ResidentGenes::ResidentGenes(const Context& context, const CountSource& counts)
    : cells_(counts.shape().cells) {
  if (counts.shape().axis == Axis::features) {
    upload_genes(context, counts);
  } else {
    transpose_cells(context, counts);
  }
}

ResidentGenes::ResidentGenes(const Context& context, const ResidentGenes& all,
                             std::span<const Index> genes)
    : cells_(all.cells_) {
  Backend& backend = context.backend();
  for (const Index gene : genes) {
    offsets_.push_back(offsets_.back() + all.offsets_[gene + 1] - all.offsets_[gene]);
  }
  device_offsets_ = to_device(backend, offsets_);
  allocate(backend, offsets_.back());

  // One copy for each run of consecutive genes.
  for (Index begin = 0, end = 0; begin < std::ssize(genes); begin = end) {
    while (end < std::ssize(genes) && genes[end] - genes[begin] == end - begin) {
      ++end;
    }
    const Index from = all.offsets_[genes[begin]];
    const Index to = offsets_[begin];
    const Index count = offsets_[end] - to;
    copy(backend, all.view().indices.subspan(from, count), indices_.span().subspan(to, count));
    copy(backend, all.view().values.subspan(from, count), values_.span().subspan(to, count));
  }
}

void ResidentGenes::allocate(Backend& backend, Index entries) {
  indices_ = DeviceBuffer<std::int32_t>(backend, entries);
  values_ = DeviceBuffer<float>(backend, entries);
}

void ResidentGenes::upload_genes(const Context& context, const CountSource& genes) {
  Backend& backend = context.backend();
  allocate(backend, genes.shape().entries);
  genes.scan(context, block_entries(context), [&](const CountBlock& block) {
    const SparseView rows = block.matrix;
    const Index start = offsets_.back();
    for (Index row = 1; row <= rows.rows; ++row) {
      offsets_.push_back(start + rows.offsets[row] - rows.offsets[0]);
    }
    const Index count = rows.entries();
    upload(backend, std::span(rows.indices + rows.offsets[0], count),
           indices_.span().subspan(start, count));
    upload(backend, std::span(rows.values + rows.offsets[0], count),
           values_.span().subspan(start, count));
  });
  device_offsets_ = to_device(backend, offsets_);
}

void ResidentGenes::transpose_cells(const Context& context, const CountSource& cells) {
  Backend& backend = context.backend();
  auto& primitives = backend.primitives<TranspositionPrimitives>();
  DeviceBuffer<std::int32_t> lengths(backend, cells.shape().features);
  lengths.zero();
  std::deque<DeviceSparseInput> blocks;
  cells.scan(context, block_entries(context), [&](const CountBlock& block) {
    primitives.count_columns(blocks.emplace_back(backend, block.matrix).view(), lengths.span());
  });

  for (const std::int32_t length : to_host(backend, lengths.span())) {
    offsets_.push_back(offsets_.back() + length);
  }
  device_offsets_ = to_device(backend, offsets_);
  allocate(backend, offsets_.back());
  const auto cursors = to_device(backend, std::span(offsets_).first(lengths.size()));
  for (Index first_cell = 0; !blocks.empty(); blocks.pop_front()) {
    const DeviceSparse block = blocks.front().view();
    primitives.append_columns(block, first_cell, {cursors.span(), indices_.span(), values_.span()});
    first_cell += block.rows;
  }
}

DeviceSparse ResidentGenes::view() const {
  return {std::ssize(offsets_) - 1, cells_, device_offsets_.span(), indices_.span(),
          values_.span()};
}

CountShape ResidentGenes::shape() const {
  return {cells_, std::ssize(offsets_) - 1, offsets_.back(), Axis::features};
}

void ResidentGenes::scan(const Context& context, Index max_entries,
                         const std::function<void(const CountBlock&)>& visit) const {
  const Index genes = shape().features;
  SparseMatrix block{.cols = cells_};
  for (Index first = 0, last = 0; first < genes; first = last) {
    context.throw_if_cancelled();
    last = block_end(offsets_.data(), first, genes, max_entries);
    shape_block(block, offsets_.data(), first, last);
    download(context.backend(), indices_.span().subspan(offsets_[first], block.entries()),
             block.indices);
    download(context.backend(), values_.span().subspan(offsets_[first], block.entries()),
             block.values);
    visit({first, block});
  }
}

}  // namespace cellwarp::hotspot
