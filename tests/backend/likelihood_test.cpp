#include "backend/likelihood.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "backend/buffer.hpp"
#include "core/arithmetic.hpp"
#include "core/random_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

/// Units of awkward sizes, with random products and counts.
struct Problem {
  static constexpr Index genes = 11;
  const std::vector<Index> unit_cells = {1, 33, 512, 1100, 31};

  explicit Problem(Index width) : dimensions(width) {
    for (const Index cells : unit_cells) {
      starts.push_back(starts.back() + round_up(cells, UnitTable::granule));
    }
    products = random_normal_matrix<float>(pair_count(width), starts.back(), Random(1));
    std::ranges::fill(products.row(0), 1.0F);
    for (Index unit = 0; unit < units(); ++unit) {
      for (Index row = 0; row < products.rows(); ++row) {
        std::fill(&products(row, starts[unit]) + unit_cells[unit],
                  products.row(row).data() + starts[unit + 1], 0.0F);
      }
    }
    // The first gene is empty and the last is full.
    Random random(2);
    for (Index row = 0; row < genes * units(); ++row) {
      const Index unit = row % units();
      for (Index cell = 0; cell < unit_cells[unit]; ++cell) {
        if (random.below(genes - 1) < row / units()) {
          const float count =
              random.below(50) == 0 ? 3000 : static_cast<float>(1 + random.below(5));
          counts.push(static_cast<std::int32_t>(starts[unit] + cell), count);
        }
      }
      counts.end_row();
    }
  }

  Index units() const { return std::ssize(unit_cells); }

  Index dimensions;
  std::vector<Index> starts = {0};
  Matrix<float> products;
  SparseMatrix counts;
};

std::array<double, count_channels> naive_terms(double t, double count, double size) {
  const double share = 1 / (1 + std::exp(-t));
  const double rest = 1 / (1 + std::exp(t));
  const double softplus = std::log1p(std::exp(t));
  const double weight = (count + size) * share * rest;
  return {-count * std::log1p(std::exp(-t)) - size * softplus,
          count * rest - size * share,
          weight,
          weight * (rest - share),
          softplus,
          share,
          share * rest};
}

class Likelihood : public test::DeviceTest {
 protected:
  LikelihoodPrimitives& primitives() const { return backend().primitives<LikelihoodPrimitives>(); }

  UnitTable upload(const Problem& problem) {
    starts_ = to_device(backend(), problem.starts);
    products_ = to_device(backend(), problem.products);
    const auto width = static_cast<int>(problem.dimensions);
    const auto pairs = static_cast<int>(pair_count(width));
    return {starts_.span(), width, products_.matrix(), {}, {1, width, pairs, width, 1, width, 1}};
  }

  DeviceBuffer<double> undefined(Index rows, Index cols) const {
    return to_device(backend(),
                     Matrix<double>(rows, cols, std::numeric_limits<double>::quiet_NaN()));
  }

  /// `spread` is the size of the coefficients.
  void expect_naive_sums(const Problem& problem, int channels, float spread) {
    const bool has_counts = channels == count_channels;
    const std::vector<std::int32_t> genes = {10, 0, 3, 3, 7, 1, 9, 5, 2};
    const std::vector<float> sizes = {0.01F, 1, 2, 1e4F, 0.5F, 30, 3, 7, 1};
    Matrix<float> coefficients = random_normal_matrix<float>(
        std::ssize(genes), problem.units() * problem.dimensions, Random(3));
    for (float& coefficient : coefficients.values()) {
      coefficient *= spread;
    }
    const Matrix<float> offsets = random_normal_matrix<float>(1, problem.starts.back(), Random(4));
    const auto device_offsets = to_device(backend(), offsets);
    UnitTable table = upload(problem);
    const auto sums = undefined(std::ssize(genes), problem.units() * table.channel_start(channels));
    if (has_counts) {
      table.offsets = device_offsets.span();
      primitives().count_sums(
          table,
          {DeviceSparseInput(backend(), problem.counts).view(), to_device(backend(), genes).span(),
           to_device(backend(), sizes).span()},
          to_device(backend(), coefficients).matrix(), sums.matrix());
    } else {
      primitives().logistic_sums(table, to_device(backend(), coefficients).matrix(), sums.matrix());
    }

    const Matrix<double> found = to_host(backend(), sums.matrix());
    for (Index request = 0; request < found.rows(); ++request) {
      std::vector<double> expected(found.cols());
      std::vector<double> magnitudes(found.cols());
      for (Index unit = 0; unit < problem.units(); ++unit) {
        std::vector<double> counts(problem.starts.back());
        const Index row = genes[request] * problem.units() + unit;
        for (Index i = problem.counts.offsets[row];
             has_counts && i < problem.counts.offsets[row + 1]; ++i) {
          counts[problem.counts.indices[i]] = problem.counts.values[i];
        }
        for (Index cell = problem.starts[unit]; cell < problem.starts[unit + 1]; ++cell) {
          double t = has_counts ? offsets(0, cell) : 0;
          for (Index j = 0; j < problem.dimensions; ++j) {
            t += double{coefficients(request, unit * problem.dimensions + j)} *
                 problem.products(j, cell);
          }
          const auto terms = naive_terms(t, counts[cell], has_counts ? sizes[request] : 1);
          Index sum = unit * table.channel_start(channels);
          for (int channel = 0; channel < channels; ++channel) {
            for (Index product = 0; product < table.widths[channel]; ++product, ++sum) {
              expected[sum] += terms[channel] * problem.products(product, cell);
              // The terms that change sign are as exact as the weight is.
              magnitudes[sum] += (std::abs(terms[channel]) + terms[weight_channel]) *
                                 std::abs(problem.products(product, cell));
            }
          }
        }
      }
      for (Index sum = 0; sum < found.cols(); ++sum) {
        ASSERT_NEAR(found(request, sum), expected[sum],
                    2e-6 * (1 + spread) * magnitudes[sum] + 1e-14)
            << "request " << request << ", sum " << sum;
      }
    }
  }

 private:
  DeviceBuffer<Index> starts_;
  DeviceBuffer<float> products_;
};

TEST_P(Likelihood, LogisticSumsAreTheNaiveOnes) {
  expect_naive_sums(Problem(1), logistic_channels, 1);
  expect_naive_sums(Problem(3), logistic_channels, 30);
  expect_naive_sums(Problem(8), logistic_channels, 0.5F);
}

TEST_P(Likelihood, CountSumsAreTheNaiveOnes) {
  expect_naive_sums(Problem(2), count_channels, 8);
  expect_naive_sums(Problem(7), count_channels, 0.5F);
}

TEST_P(Likelihood, TakesNoRequests) {
  const UnitTable table = upload(Problem(2));
  EXPECT_NO_THROW(primitives().logistic_sums(table, {}, {}));
  EXPECT_NO_THROW(primitives().count_sums(table, {}, {}, {}));
}

INSTANTIATE_ON_ALL_DEVICES(Likelihood);

}  // namespace
}  // namespace cellwarp
