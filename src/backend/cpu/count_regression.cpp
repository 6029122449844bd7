#include "backend/count_regression.hpp"

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/count_regression.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

using Doubles = lanes::HWY_NAMESPACE::Lanes<double>;

HWY_INLINE bool any(Doubles::Mask mask) {
  return !hwy::HWY_NAMESPACE::AllFalse(Doubles::Tag(), mask);
}

#include "backend/count_fitter-inl.hpp"

using Fitter = CountFitter<Doubles, Doubles>;

/// One entry of each row from `first` on. Lanes beyond the last row repeat it.
template <class T>
HWY_INLINE Doubles across_rows(DeviceMatrix<T> matrix, Index first, Index column) {
  std::array<double, Doubles::count> values;
  for (Index lane = 0; lane < Doubles::count; ++lane) {
    values[lane] = matrix(std::min(first + lane, matrix.rows() - 1), column);
  }
  return Doubles::load(values.data());
}

void fit_rows(const CountRegressions& regressions, const CountFitOptions& options,
              DeviceMatrix<double> coefficients, DeviceSpan<CountFit> fits, Index begin,
              Index end) {
  const Index samples = regressions.design.rows();
  const Index columns = regressions.design.cols();
  const DeviceMatrix<const double> dispersions(regressions.dispersions.data(), fits.size(), 1, 1);
  Array<Doubles> counts(samples);
  Array<Doubles> log_offsets(samples);
  Array<Doubles> workspace(Fitter::workspace_size(columns));

  for (Index first = begin; first < end; first += Doubles::count) {
    for (Index sample = 0; sample < samples; ++sample) {
      counts[sample] = across_rows(regressions.counts, first, sample);
      log_offsets[sample] = across_rows(regressions.log_offsets, first, sample);
    }
    const Fitter fitter(regressions.design, counts.data(), log_offsets.data(),
                        across_rows(dispersions, first, 0), workspace.data(), 1);
    for (Index column = 0; options.warm_start && column < columns; ++column) {
      fitter.coefficient(column) = across_rows(coefficients, first, column);
    }
    const Fitter::Result result = fitter.fit(options);
    for (Index lane = 0; lane < std::min(Doubles::count, end - first); ++lane) {
      for (Index column = 0; column < columns; ++column) {
        coefficients(first + lane, column) = fitter.coefficient(column)[lane];
      }
      fits[first + lane] = {result.deviance[lane], result.log_likelihood[lane],
                            result.log_determinant[lane], result.residual_degrees[lane],
                            result.unfinished[lane] == 0};
    }
  }
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {
namespace {

HWY_EXPORT(fit_rows);

/// A multiple of every target's lanes.
constexpr Index rows_per_task = 32;

class CpuCountRegression final : public CountRegressionPrimitives {
 public:
  explicit CpuCountRegression(Workers workers) : workers_(workers) {}

  void fit(const CountRegressions& regressions, const CountFitOptions& options,
           DeviceMatrix<double> coefficients, DeviceSpan<CountFit> fits) override {
    check_shapes(regressions, coefficients, fits);
    parallel_ranges(workers_, fits.size(), rows_per_task, [&](Index begin, Index end, int) {
      HWY_DYNAMIC_DISPATCH(fit_rows)(regressions, options, coefficients, fits, begin, end);
    });
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_count_regression(CpuBackend& backend) {
  backend.provide<CountRegressionPrimitives>(
      std::make_unique<CpuCountRegression>(backend.workers()));
}

}  // namespace cellwarp::cpu
#endif
