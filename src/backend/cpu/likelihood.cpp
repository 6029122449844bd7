#include "backend/likelihood.hpp"

#include <algorithm>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/likelihood_terms.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/likelihood.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef CELLWARP_LIKELIHOOD_TASK
#define CELLWARP_LIKELIHOOD_TASK
namespace cellwarp::cpu {

/// Some requests on some units. The requests share each tile of the table while it is in L1.
struct LikelihoodTask {
  static constexpr Index max_requests = 8;

  const UnitTable& cells;
  /// Null for the logistic sums.
  const CountRequests* counts;
  DeviceMatrix<const float> coefficients;
  DeviceMatrix<double> sums;
  Index first_request;
  Index requests;
  Index first_unit;
  Index end_unit;
};

}  // namespace cellwarp::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Index tile_cells = 512;
constexpr hn::ScalableTag<float> floats;
constexpr Index float_lanes = hn::MaxLanes(floats);
static_assert(UnitTable::granule % (2 * float_lanes) == 0 && tile_cells % UnitTable::granule == 0);

/// Adds the dot products of `terms` with `rows` consecutive rows of products to `sums`.
template <int rows>
HWY_INLINE void add_dots(const float* terms, const float* products, Index stride, Index cells,
                         double* sums) {
  hn::Vec<decltype(floats)> even[rows];
  hn::Vec<decltype(floats)> odd[rows];
  for (int row = 0; row < rows; ++row) {
    even[row] = odd[row] = hn::Zero(floats);
  }
  for (Index i = 0; i < cells; i += 2 * float_lanes) {
    const auto first = hn::Load(floats, terms + i);
    const auto second = hn::Load(floats, terms + i + float_lanes);
    for (int row = 0; row < rows; ++row) {
      const float* product = products + row * stride + i;
      even[row] = hn::MulAdd(first, hn::LoadU(floats, product), even[row]);
      odd[row] = hn::MulAdd(second, hn::LoadU(floats, product + float_lanes), odd[row]);
    }
  }
  for (int row = 0; row < rows; ++row) {
    sums[row] += hn::GetLane(hn::SumOfLanes(floats, even[row] + odd[row]));
  }
}

void add_channel(const float* terms, DeviceMatrix<const float> products, Index width,
                 double* sums) {
  Index row = 0;
  for (; row + 3 <= width; row += 3) {
    add_dots<3>(terms, products.row(row), products.stride(), products.cols(), sums + row);
  }
  if (width - row == 2) {
    add_dots<2>(terms, products.row(row), products.stride(), products.cols(), sums + row);
  } else if (width - row == 1) {
    add_dots<1>(terms, products.row(row), products.stride(), products.cols(), sums + row);
  }
}

void predict(DeviceMatrix<const float> products, const float* offsets, const float* coefficients,
             Index dimensions, float* HWY_RESTRICT predictors) {
  const auto intercept = hn::Set(floats, coefficients[0]);
  for (Index i = 0; i < products.cols(); i += 2 * float_lanes) {
    auto first = intercept;
    auto second = intercept;
    if (offsets != nullptr) {
      first += hn::LoadU(floats, offsets + i);
      second += hn::LoadU(floats, offsets + i + float_lanes);
    }
    for (Index j = 1; j < dimensions; ++j) {
      const auto slope = hn::Set(floats, coefficients[j]);
      first = hn::MulAdd(slope, hn::LoadU(floats, products.row(j) + i), first);
      second = hn::MulAdd(slope, hn::LoadU(floats, products.row(j) + i + float_lanes), second);
    }
    hn::Store(first, floats, predictors + i);
    hn::Store(second, floats, predictors + i + float_lanes);
  }
}

/// Spreads the entries from `entry` on that fall in a tile, and returns the first one beyond it.
Index scatter_counts(const DeviceSparse& counts, Index entry, Index row_end, Index start,
                     Index cells, float* HWY_RESTRICT tile) {
  std::fill_n(tile, cells, 0.0F);
  const std::int32_t* positions = counts.indices.data();
  const float* values = counts.values.data();
  const Index end =
      std::lower_bound(positions + entry, positions + row_end, start + cells) - positions;
#pragma GCC unroll 4
  for (; entry < end; ++entry) {
    tile[positions[entry] - start] = values[entry];
  }
  return end;
}

template <int channels>
void sum_unit(const LikelihoodTask& task, Index unit) {
  const UnitTable& table = task.cells;
  const Index sums_per_unit = table.channel_start(channels);
  HWY_ALIGN float predictors[tile_cells];
  HWY_ALIGN float counts[tile_cells];
  HWY_ALIGN float terms[channels * tile_cells];
  Index next_entries[LikelihoodTask::max_requests];

  const Index unit_start = table.unit_starts[unit];
  const Index unit_end = table.unit_starts[unit + 1];
  for (Index start = unit_start; start < unit_end; start += tile_cells) {
    const Index cells = std::min(tile_cells, unit_end - start);
    const DeviceMatrix<const float> products = table.products.col_range(start, cells);
    const float* offsets = table.offsets.empty() ? nullptr : table.offsets.data() + start;

    for (Index slot = 0; slot < task.requests; ++slot) {
      const Index request = task.first_request + slot;
      predict(products, offsets, task.coefficients.row(request) + unit * table.dimensions,
              table.dimensions, predictors);
      float size = 1;
      if constexpr (channels == count_channels) {
        const DeviceSparse& sparse = task.counts->counts;
        const Index row = task.counts->genes[request] * table.units() + unit;
        const Index entry = start == unit_start ? sparse.offsets[row] : next_entries[slot];
        next_entries[slot] =
            scatter_counts(sparse, entry, sparse.offsets[row + 1], start, cells, counts);
        size = task.counts->sizes[request];
      }
#pragma omp simd
      for (Index i = 0; i < cells; ++i) {
        const float count = channels == count_channels ? counts[i] : 0;
        store_cell_terms<channels>(predictors[i], count, size, terms + i, tile_cells);
      }

      double* sums = task.sums.row(request) + unit * sums_per_unit;
      if (start == unit_start) {
        std::fill_n(sums, sums_per_unit, 0.0);
      }
      for (int channel = 0; channel < channels; ++channel) {
        add_channel(terms + channel * tile_cells, products, table.widths[channel], sums);
        sums += table.widths[channel];
      }
    }
  }
}

void sum_task(const LikelihoodTask& task) {
  for (Index unit = task.first_unit; unit < task.end_unit; ++unit) {
    if (task.counts == nullptr) {
      sum_unit<logistic_channels>(task, unit);
    } else {
      sum_unit<count_channels>(task, unit);
    }
  }
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(sum_task);

namespace {

class CpuLikelihood final : public LikelihoodPrimitives {
 public:
  explicit CpuLikelihood(Workers workers) : workers_(workers) {}

  void logistic_sums(const UnitTable& cells, DeviceMatrix<const float> coefficients,
                     DeviceMatrix<double> sums) override {
    split_and_sum(cells, nullptr, coefficients, sums);
  }

  void count_sums(const UnitTable& cells, const CountRequests& requests,
                  DeviceMatrix<const float> coefficients, DeviceMatrix<double> sums) override {
    split_and_sum(cells, &requests, coefficients, sums);
  }

  Index preferred_batch() const override { return Index{64} * workers_.count; }

 private:
  void split_and_sum(const UnitTable& cells, const CountRequests* counts,
                     DeviceMatrix<const float> coefficients, DeviceMatrix<double> sums) const {
    constexpr Index cells_per_task = 8192;
    const Index units = cells.units();
    const Index units_per_task = ceil_div(units * cells_per_task, cells.products.cols());
    const Index unit_groups = ceil_div(units, units_per_task);
    const Index request_groups = ceil_div(sums.rows(), LikelihoodTask::max_requests);
    parallel_for(workers_, unit_groups * request_groups, [&](Index task, int) {
      const Index request = task % request_groups * LikelihoodTask::max_requests;
      const Index unit = task / request_groups * units_per_task;
      const Index requests = std::min(LikelihoodTask::max_requests, sums.rows() - request);
      const LikelihoodTask work{
          cells,   counts,   coefficients, sums,
          request, requests, unit,         std::min(units, unit + units_per_task)};
      HWY_DYNAMIC_DISPATCH(sum_task)(work);
    });
  }

  Workers workers_;
};

}  // namespace

void provide_likelihood(CpuBackend& backend) {
  backend.provide<LikelihoodPrimitives>(std::make_unique<CpuLikelihood>(backend.workers()));
}

}  // namespace cellwarp::cpu
#endif
