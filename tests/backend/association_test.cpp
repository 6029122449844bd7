#include "backend/association.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random_matrix.hpp"
#include "doctor/association_case.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

using doctor::AssociationCase;
using doctor::AssociationShape;

template <class A, class B>
double dot(const A& a, const B& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](double x, double y) { return x * y; });
}

std::vector<double> unit_residual(const AssociationCase& input, std::vector<double> vector) {
  for (Index j = 0; j < input.basis.rows(); ++j) {
    const double loading = dot(vector, input.basis.row(j));
    for (Index i = 0; i < std::ssize(vector); ++i) {
      vector[i] -= loading * input.basis(j, i);
    }
  }
  const double length = std::sqrt(dot(vector, vector));
  for (double& value : vector) {
    value /= length;
  }
  return vector;
}

std::vector<double> permuted_residual(const AssociationCase& input, Index permutation) {
  std::vector<double> permuted;
  for (const DonorIndex donor : input.permutations.row(permutation)) {
    permuted.push_back(input.values[donor]);
  }
  return unit_residual(input, permuted);
}

double correlation(const AssociationCase& input, Index variant, const std::vector<double>& unit) {
  return std::fabs(dot(input.centred.row(variant), unit)) * input.scales[variant];
}

class Association : public test::DeviceTest {
 protected:
  AssociationPrimitives& primitives() const {
    return backend().primitives<AssociationPrimitives>();
  }

  Matrix<float> maxima(const AssociationCase& input, const std::vector<VariantRange>& windows,
                       float start = 0) const {
    const auto result =
        to_device(backend(), Matrix<float>(std::ssize(windows), input.permutations.rows(), start));
    input.raise_maxima(backend(), windows, result.matrix());
    return to_host(backend(), result.matrix());
  }

  template <class Real>
  void expect_naive_products(const AssociationCase& input, Index count, GenotypePower power,
                             double tolerance) const {
    const Matrix<Real> vectors = random_normal_matrix<Real>(count, input.centred.cols(), Random(2));
    const DeviceBuffer<Real> products(backend(), count, input.centred.rows());
    primitives().multiply(input.variants().genotypes, power, to_device(backend(), vectors).matrix(),
                          products.matrix());
    const Matrix<Real> found = to_host(backend(), products.matrix());
    for (Index j = 0; j < count; ++j) {
      for (Index v = 0; v < found.cols(); ++v) {
        double expected = 0;
        for (Index i = 0; i < vectors.cols(); ++i) {
          expected +=
              std::pow(input.centred(v, i), power == GenotypePower::first ? 1 : 2) * vectors(j, i);
        }
        ASSERT_NEAR(found(j, v), expected, tolerance);
      }
    }
  }

  void expect_naive_maxima(const AssociationShape& shape,
                           const std::vector<VariantRange>& windows) {
    const AssociationCase input(backend(), shape, Random(shape.variants));
    const Matrix<float> found = maxima(input, windows);
    for (Index b = 0; b < shape.permutations; ++b) {
      const std::vector<double> unit = permuted_residual(input, b);
      for (Index w = 0; w < std::ssize(windows); ++w) {
        double largest = 0;
        for (Index v = windows[w].begin; v < windows[w].end; ++v) {
          largest = std::max(largest, correlation(input, v, unit));
        }
        ASSERT_NEAR(std::sqrt(found(w, b)), largest, 1e-6) << "window " << w << ", order " << b;
      }
    }
  }
};

TEST_P(Association, ProductsMatchTheNaiveSums) {
  for (const AssociationShape& shape : {AssociationShape{1, 5},
                                        {.variants = 67, .donors = 33, .missing_share = 0.1},
                                        {200, 19, 1, 0.05, 0.1, 0.5}}) {
    const AssociationCase input(backend(), shape, Random(1));
    expect_naive_products<double>(input, 1, GenotypePower::first, 1e-12);
    expect_naive_products<double>(input, 17, GenotypePower::second, 1e-12);
    expect_naive_products<float>(input, 7, GenotypePower::first, 2e-5);
    expect_naive_products<float>(input, 2, GenotypePower::second, 2e-5);
  }
}

TEST_P(Association, CombinationMatchesTheNaiveSum) {
  const AssociationShape shape = {.variants = 401, .donors = 21, .missing_share = 0.05};
  const AssociationCase input(backend(), shape, Random(1));
  const Matrix<double> coefficients = random_normal_matrix<double>(1, shape.variants, Random(2));
  const DeviceBuffer<double> sum(backend(), shape.donors);
  primitives().combine(input.variants().genotypes, to_device(backend(), coefficients).span(),
                       sum.span());
  const Array<double> found = to_host(backend(), sum.span());
  for (Index i = 0; i < shape.donors; ++i) {
    double expected = 0;
    for (Index v = 0; v < shape.variants; ++v) {
      expected += coefficients(0, v) * input.centred(v, i);
    }
    EXPECT_NEAR(found[i], expected, 1e-11);
  }
}

TEST_P(Association, MaximaOfOverlappingEmptyAndSeparateWindows) {
  expect_naive_maxima({150, 37, 131},
                      {{0, 90}, {3, 4}, {17, 100}, {17, 100}, {60, 60}, {120, 150}});
  std::vector<VariantRange> many;
  for (Index first = 110; first > 0; first -= 3) {
    many.push_back({first, first + 20});
  }
  expect_naive_maxima({130, 300, 3}, many);
  expect_naive_maxima({1, 9, 1}, {{0, 1}});
  expect_naive_maxima({5, 9, 3}, {});
}

TEST_P(Association, MaximaWithMissingCallsAndDosages) {
  expect_naive_maxima({.variants = 130, .donors = 65, .missing_share = 0.04}, {{0, 130}, {5, 40}});
  expect_naive_maxima({130, 65, 70, 0.05, 0.02, 0.08}, {{0, 130}, {5, 40}});
  expect_naive_maxima({.variants = 61, .donors = 33, .fractional_share = 1}, {{0, 61}});
}

TEST_P(Association, MaximaOfLargeWindowsWithAndWithoutLinkage) {
  if (emulated()) {
    GTEST_SKIP() << "too large for the emulator";
  }
  expect_naive_maxima({7000, 301, 20, 0.05, 0.01}, {{0, 7000}, {3000, 4000}});
  // Without LD the CPU uses its tables, whose sums wrap with this many donors.
  std::vector<VariantRange> sliding;
  for (Index first = 0; first < 5500; first += 97) {
    sliding.push_back({first, first + 400});
  }
  expect_naive_maxima({6000, 1403, 3, 1, 0.01}, sliding);
  expect_naive_maxima({300, 1000, 70, 0.05, 0.01, 0.3}, {{0, 300}});
  expect_naive_maxima({6000, 83, 70, 1}, {{0, 6000}});
  expect_naive_maxima({40, 20011, 5, 0.05, 0.01, 0.1}, {{0, 40}});
}

TEST_P(Association, MaximaOfMorePermutationsThanOnePassHolds) {
  if (emulated() || backend().shares_host_memory()) {
    GTEST_SKIP() << "only a real GPU has passes this large";
  }
  expect_naive_maxima({40'000, 11, 3500}, {{0, 40'000}});
  expect_naive_maxima({3, 20011, 900}, {{0, 3}});
}

TEST_P(Association, MaximaDoNotDependOnOtherWindowsAndNeverFall) {
  const AssociationCase input(backend(), {140, 40, 66, 0.05, 0.01}, Random(5));
  const Matrix<float> alone = maxima(input, {{23, 135}});
  const Matrix<float> shared = maxima(input, {{0, 50}, {23, 135}, {70, 140}}, 0.15F);
  for (Index b = 0; b < alone.cols(); ++b) {
    EXPECT_EQ(shared(1, b), std::max(alone(0, b), 0.15F));
  }
}

TEST_P(Association, NullSummaryRecoversAKnownDistribution) {
  // With 2 degrees of freedom p = 1 - |r|, and the least of 30 uniform values is Beta(1, 30).
  constexpr Index count = 2000;
  Matrix<float> host(2, count, 0.25F);
  for (Index b = 0; b < count; ++b) {
    host(0, b) = static_cast<float>(std::pow((b + 0.5) / count, 2.0 / 30));
  }
  const DeviceBuffer<NullSummary> summaries(backend(), 2);
  const std::vector<double> observed = {host(0, count - 7), 0.25};
  primitives().summarise_nulls(to_device(backend(), host).matrix(), 3,
                               to_device(backend(), observed).span(), summaries.span());
  const Array<NullSummary> found = to_host(backend(), summaries.span());
  EXPECT_NEAR(found[0].beta.true_df, 2, 0.01);
  EXPECT_NEAR(found[0].beta.shape1, 1, 0.01);
  EXPECT_NEAR(found[0].beta.shape2, 30, 0.5);
  EXPECT_EQ(found[0].exceedances, 7);
  EXPECT_EQ(found[0].largest_r2, host(0, count - 1));
  EXPECT_TRUE(std::isnan(found[1].beta.shape1));
  EXPECT_EQ(found[1].exceedances, count);
}

TEST_P(Association, ScreenKeepsEveryStrongPairAndNoWeakOne) {
  const AssociationShape shape = {140, emulated() ? 45 : 1203, 69, 0.05, 0.01, 0.1};
  const AssociationCase input(backend(), shape, Random(6));
  std::vector<std::vector<double>> units;
  Matrix<float> phenotypes(shape.permutations, shape.donors);
  for (Index j = 0; j < shape.permutations; ++j) {
    const bool copies_a_variant = j % 3 == 0 && input.scales[j] > 0;
    const std::span<const double> variant = input.centred.row(j);
    units.push_back(copies_a_variant ? unit_residual(input, {variant.begin(), variant.end()})
                                     : permuted_residual(input, j));
    std::ranges::copy(units[j], &phenotypes(j, 0));
  }
  const double threshold = 2.5 / std::sqrt(shape.donors);
  const DeviceBuffer<std::uint32_t> hits(backend(), 3, shape.variants);
  primitives().screen_pairs(input.variants(), to_device(backend(), phenotypes).matrix(),
                            static_cast<float>(threshold), hits.matrix());
  const Matrix<std::uint32_t> found = to_host(backend(), hits.matrix());
  Index strong = 0;
  for (Index j = 0; j < 3 * 32; ++j) {
    for (Index v = 0; v < shape.variants; ++v) {
      const double r = j < shape.permutations ? correlation(input, v, units[j]) : 0;
      const bool hit = (found(j / 32, v) >> (j % 32) & 1) != 0;
      strong += r >= threshold ? 1 : 0;
      ASSERT_TRUE(hit ? r > threshold / 2 : r < threshold) << j << ", " << v << ": " << r;
    }
  }
  EXPECT_GT(strong, 50);
}

INSTANTIATE_ON_ALL_DEVICES(Association);

}  // namespace
}  // namespace cellwarp
