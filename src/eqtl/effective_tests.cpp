#include "eqtl/effective_tests.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "backend/dense.hpp"
#include "core/parallel.hpp"
#include "stats/symmetric_eigen.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr Index run_length = 200;
constexpr double explained_share = 0.99;
/// Runs that start within this many variants share their products.
constexpr Index slice_variants = 8 * run_length;

/// The effective number of variants in each run, by its first and last variant.
using Runs = std::map<std::pair<Index, Index>, Index>;

/// Consecutive centred variants, and the products of those that are less than a run apart.
class Slice {
 public:
  Slice(const Context& context, const VariantPanel& panel, VariantRange range)
      : first_(range.begin),
        centred_(range.size(), panel.donors()),
        band_(range.size(), band_width) {
    parallel_ranges(context, range.size(), 64, [&](Index begin, Index end, int) {
      for (Index v = begin; v < end; ++v) {
        std::ranges::copy(panel.centred(first_ + v), &centred_(v, 0));
      }
    });
    Backend& backend = context.backend();
    const DeviceInput<double> input(backend, centred_);
    const DeviceOutput<double> output(backend, band_.view());
    for (Index begin = 0; begin < range.size(); begin += block_rows) {
      const Index rows = std::min(block_rows, range.size() - begin);
      const Index cols = std::min(band_width, range.size() - begin);
      backend.primitives<DensePrimitives>().multiply(
          input.matrix().row_range(begin, rows), input.matrix().row_range(begin, cols),
          output.matrix().row_range(begin, rows).col_range(0, cols), {.transpose_b = true});
    }
    output.fetch();
  }

  Index effective_tests(Index begin, Index end) const {
    const std::vector<float> values =
        symmetric_eigenvalues(shrunk_correlations(begin - first_, end - begin));
    const double wanted = explained_share * static_cast<double>(end - begin);
    Index count = 0;
    for (double total = 0; total < wanted && count < end - begin; ++count) {
      total += values[count];
    }
    return count;
  }

 private:
  static constexpr Index block_rows = 96;
  static constexpr Index band_width = block_rows + run_length;

  /// For a <= b.
  double covariance(Index a, Index b) const {
    return band_(a, b - a / block_rows * block_rows) / static_cast<double>(centred_.cols());
  }

  /// The upper triangle of the correlations of Ledoit and Wolf's (2004) covariance estimate.
  Matrix<float> shrunk_correlations(Index first, Index count) const {
    const auto donors = static_cast<double>(centred_.cols());
    std::vector<double> donor_squares(centred_.cols());
    double trace = 0;
    double squares = 0;
    for (Index a = first; a < first + count; ++a) {
      const std::span<const double> row = centred_.row(a);
      for (std::size_t i = 0; i < row.size(); ++i) {
        donor_squares[i] += row[i] * row[i];
      }
      const std::span<const double> products(&band_(a, a % block_rows), first + count - a);
      trace += covariance(a, a);
      squares += (2 * dot(products, products) - products[0] * products[0]) / (donors * donors);
    }
    const double target = trace / static_cast<double>(count);
    const double noise = (dot(donor_squares, donor_squares) / donors - squares) / donors;
    const double distance = squares - trace * target;
    const double shrinkage = noise < distance ? std::max(noise, 0.0) / distance : 1;

    std::vector<double> scales(count);
    for (Index a = 0; a < count; ++a) {
      const double variance =
          (1 - shrinkage) * covariance(first + a, first + a) + shrinkage * target;
      scales[a] = std::sqrt((1 - shrinkage) / (variance * donors));
    }
    Matrix<float> correlations(count, count, 1);
    for (Index a = 0; a < count; ++a) {
      const double* products = &band_(first + a, (first + a) % block_rows);
      for (Index b = a + 1; b < count; ++b) {
        correlations(a, b) = static_cast<float>(products[b - a] * scales[a] * scales[b]);
      }
    }
    return correlations;
  }

  Index first_;
  Matrix<double> centred_;
  /// Each row starts at the first variant of its block of rows.
  Matrix<double> band_;
};

template <class Visit>
void for_each_run(VariantRange window, const Visit& visit) {
  for (Index begin = window.begin; begin < window.end; begin += run_length) {
    visit(std::pair{begin, std::min(window.end, begin + run_length)});
  }
}

}  // namespace

std::vector<Index> effective_tests(const Context& context, const VariantPanel& panel,
                                   std::span<const UnitWindow> windows) {
  Runs runs;
  for (const UnitWindow& window : windows) {
    for_each_run(window.variants, [&](const auto& run) { runs[run] = 0; });
  }
  for (auto next = runs.begin(); next != runs.end();) {
    VariantRange range = {next->first.first, next->first.second};
    std::vector<Runs::iterator> members;
    for (; next != runs.end() && next->first.first < range.begin + slice_variants; ++next) {
      range.end = std::max(range.end, next->first.second);
      members.push_back(next);
    }
    const Slice slice(context, panel, range);
    parallel_for(context, std::ssize(members), [&](Index i, int) {
      members[i]->second = slice.effective_tests(members[i]->first.first, members[i]->first.second);
    });
  }
  std::vector<Index> totals(windows.size());
  for (std::size_t i = 0; i < windows.size(); ++i) {
    for_each_run(windows[i].variants, [&](const auto& run) { totals[i] += runs[run]; });
  }
  return totals;
}

}  // namespace cellwarp::eqtl
