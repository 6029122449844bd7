#include "backend/sparse.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.hpp"
#include "core/sparse_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/sparse.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Sums kept in registers while a row's entries are visited.
constexpr int max_vectors = 8;
constexpr Index floats_per_line = 16;
/// Entries between a prefetch and its use. On Zen 3, 16 is a third faster than none.
constexpr Index prefetch_distance = 16;

struct Product {
  DeviceSparse a;
  DeviceMatrix<const float> x;
  DeviceMatrix<float> out;
  PanelUpdate update;
};

/// Columns `first` to `first + count` of rows `begin` to `end`. The last vector ends at the last
/// column, so it may overlap the one before, or start before `first`.
template <int vectors, class Tag>
HWY_NOINLINE void multiply_columns(Tag tag, const Product& product, Index begin, Index end,
                                   Index first, Index count) {
  constexpr Index lanes = hn::MaxLanes(Tag());
  const Index last_start = count - lanes;
  const std::int32_t* indices = product.a.indices.data();
  const float* values = product.a.values.data();
  const float* x = product.x.data() + first;
  const Index stride = product.x.stride();
  const Index last_entry = product.a.offsets[end] - 1;

  for (Index row = begin; row < end; ++row) {
    hn::Vec<Tag> sums[vectors];
    for (auto& sum : sums) {
      sum = hn::Zero(tag);
    }
    const Index row_end = product.a.offsets[row + 1];
    for (Index entry = product.a.offsets[row]; entry < row_end; ++entry) {
      const float* ahead = x + indices[std::min(entry + prefetch_distance, last_entry)] * stride;
      for (Index col = 0; col < vectors * lanes; col += floats_per_line) {
        hwy::Prefetch(ahead + col);
      }
      const float* source = x + indices[entry] * stride;
      const auto weight = hn::Set(tag, values[entry]);
      for (int v = 0; v < vectors; ++v) {
        const Index start = v + 1 < vectors ? v * lanes : last_start;
        sums[v] = hn::MulAdd(weight, hn::LoadU(tag, source + start), sums[v]);
      }
    }

    float padded[(vectors + 1) * lanes];
    float* stored = padded + lanes;
    for (int v = 0; v < vectors; ++v) {
      hn::StoreU(sums[v], tag, stored + (v + 1 < vectors ? v * lanes : last_start));
    }
    RowUpdate(product.update, product.x, product.out, row).store(first, count, stored);
  }
}

template <int vectors, class Tag>
void multiply_with_fewest_vectors(Tag tag, const Product& product, Index begin, Index end,
                                  Index first, Index count) {
  if constexpr (vectors > 1) {
    if (count <= (vectors - 1) * static_cast<Index>(hn::MaxLanes(Tag()))) {
      return multiply_with_fewest_vectors<vectors - 1>(tag, product, begin, end, first, count);
    }
  }
  multiply_columns<vectors>(tag, product, begin, end, first, count);
}

template <int vectors, class Tag>
void multiply_all_columns(Tag tag, const Product& product, Index begin, Index end) {
  constexpr Index step = vectors * hn::MaxLanes(Tag());
  const Index width = product.out.cols();
  for (Index first = 0; first < width; first += step) {
    multiply_with_fewest_vectors<vectors>(tag, product, begin, end, first,
                                          std::min(step, width - first));
  }
}

template <int pairs>
HWY_NOINLINE void relax_pairs(const DeviceSparse& a, const RelaxationStep step, Index begin,
                              Index end) {
  using WordTag = hn::CappedTag<PackedPair, pairs % 16 == 0 ? 16 : 8>;
  constexpr Index lanes = hn::MaxLanes(WordTag());
  constexpr int vectors = pairs / lanes;
  const WordTag words;
  const hn::Rebind<float, WordTag> floats;
  const auto high_half = hn::Set(words, 0xffff0000U);
  const Index last_entry = a.offsets[end] - 1;

  for (Index row = begin; row < end; ++row) {
    decltype(hn::Zero(floats)) sums[2][vectors];
    std::fill_n(sums[0], vectors, hn::Zero(floats));
    std::fill_n(sums[1], vectors, hn::Zero(floats));
    const Index row_end = a.offsets[row + 1];
    for (Index entry = a.offsets[row]; entry < row_end; ++entry) {
      const PackedPair* ahead =
          step.direction.row(a.indices[std::min(entry + 2 * prefetch_distance, last_entry)]);
      hwy::Prefetch(ahead);
      if constexpr (pairs > floats_per_line) {
        hwy::Prefetch(ahead + pairs - 1);
      }
      const PackedPair* source = step.direction.row(a.indices[entry]);
      const auto weight = hn::Set(floats, a.values[entry]);
      for (int v = 0; v < vectors; ++v) {
        const auto packed = hn::LoadU(words, source + v * lanes);
        sums[0][v] = hn::MulAdd(weight, hn::BitCast(floats, hn::ShiftLeft<16>(packed)), sums[0][v]);
        sums[1][v] =
            hn::MulAdd(weight, hn::BitCast(floats, hn::And(packed, high_half)), sums[1][v]);
      }
    }

    float products[2][pairs];
    for (int v = 0; v < vectors; ++v) {
      hn::StoreU(sums[0][v], floats, products[0] + v * lanes);
      hn::StoreU(sums[1][v], floats, products[1] + v * lanes);
    }
#pragma omp simd
    for (Index pair = 0; pair < pairs; ++pair) {
      step.finish<false>(row, pair, products[0][pair], products[1][pair]);
    }
  }
}

}  // namespace

void relax_rows(const DeviceSparse& a, const RelaxationStep step, Index begin, Index end) {
  if (!step.direction.empty()) {
    constexpr std::array by_width = {relax_pairs<8>, relax_pairs<16>, relax_pairs<24>,
                                     relax_pairs<32>};
    by_width.at(step.next.cols() / 8 - 1)(a, step, begin, end);
    return;
  }
  const Index pairs = step.next.cols();
  for (Index row = begin; row < end; ++row) {
#pragma omp simd
    for (Index pair = 0; pair < pairs; ++pair) {
      step.finish<true>(row, pair, 0, 0);
    }
  }
}

void multiply_rows(const DeviceSparse& a, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                   const PanelUpdate& update, Index begin, Index end) {
  const Product product{a, x, out, update};
  const hn::CappedTag<float, 16> full;
  const hn::CappedTag<float, 4> quad;
  if (out.cols() >= static_cast<Index>(hn::Lanes(full))) {
    multiply_all_columns<max_vectors>(full, product, begin, end);
  } else if (out.cols() >= static_cast<Index>(hn::Lanes(quad))) {
    multiply_all_columns<4>(quad, product, begin, end);
  } else {
    multiply_all_columns<3>(hn::CappedTag<float, 1>(), product, begin, end);
  }
}

void update_rows(DeviceMatrix<const float> product, DeviceMatrix<const float> x,
                 DeviceMatrix<float> out, const PanelUpdate& update, Index begin, Index end) {
  const Index width = out.cols();
  std::array<float, 256> products;
  for (Index row = begin; row < end; ++row) {
    const RowUpdate row_update(update, x, out, row);
    for (Index first = 0; first < width; first += std::ssize(products)) {
      const Index count = std::min(std::ssize(products), width - first);
      std::copy_n(product.row(row) + first, count, products.begin());
      row_update.store(first, count, products.data());
    }
  }
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(multiply_rows);
HWY_EXPORT(relax_rows);
HWY_EXPORT(update_rows);

namespace {

constexpr Index rows_per_task = 1024;

class CpuSparse final : public SparsePrimitives {
 public:
  explicit CpuSparse(Workers workers) : workers_(workers) {}

  void multiply(const DeviceSparse& a, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) override {
    parallel_rows(workers_, a.offsets.data(), a.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    HWY_DYNAMIC_DISPATCH(multiply_rows)(a, x, out, update, begin, end);
                  });
  }

  void apply(DeviceMatrix<const float> product, DeviceMatrix<const float> x,
             DeviceMatrix<float> out, const PanelUpdate& update) override {
    parallel_ranges(workers_, out.rows(), rows_per_task, [&](Index begin, Index end, int) {
      HWY_DYNAMIC_DISPATCH(update_rows)(product, x, out, update, begin, end);
    });
  }

  void relax(const DeviceSparse& a, const RelaxationStep& step) override {
    parallel_rows(workers_, a.offsets.data(), a.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    HWY_DYNAMIC_DISPATCH(relax_rows)(a, step, begin, end);
                  });
  }

  void select_rows(DeviceMatrix<const float> x, DeviceSpan<const std::int32_t> rows,
                   DeviceMatrix<float> out) override {
    parallel_ranges(workers_, out.rows(), rows_per_task, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row) {
        std::copy_n(x.row(rows[row]), out.cols(), out.row(row));
      }
    });
  }

  bool gains_from_locality() const override { return true; }

 private:
  Workers workers_;
};

}  // namespace

void provide_sparse(CpuBackend& backend) {
  backend.provide<SparsePrimitives>(std::make_unique<CpuSparse>(backend.workers()));
}

}  // namespace cellwarp::cpu
#endif
