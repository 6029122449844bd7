#include <algorithm>

#include "core/random_matrix.hpp"
#include "doctor/association_case.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

constexpr AssociationShape hard_calls = {.variants = 141, .donors = 53, .permutations = 131};
constexpr AssociationShape dosages = {
    .variants = 141, .donors = 53, .missing_share = 0.02, .fractional_share = 0.3};

template <class T>
std::vector<double> as_numbers(Backend& backend, const DeviceBuffer<T>& buffer) {
  const Array<T> host = to_host(backend, buffer.span());
  return {host.begin(), host.end()};
}

std::vector<double> probe_products(const Context& context) {
  Backend& backend = context.backend();
  auto& association = backend.primitives<AssociationPrimitives>();
  const AssociationCase input(backend, dosages, Random(1));
  const auto vectors =
      to_device(backend, random_normal_matrix<double>(19, dosages.donors, Random(2)));
  const DeviceBuffer<double> products(backend, vectors.rows(), dosages.variants);
  const DeviceBuffer<double> sum(backend, dosages.donors);
  association.multiply(input.variants().genotypes, GenotypePower::first, vectors.matrix(),
                       products.matrix());
  association.combine(input.variants().genotypes, products.span().subspan(0, dosages.variants),
                      sum.span());
  std::vector<double> result = as_numbers(backend, products);
  std::ranges::copy(as_numbers(backend, sum), std::back_inserter(result));
  return result;
}

std::vector<double> probe_squares(const Context& context) {
  Backend& backend = context.backend();
  const AssociationCase input(backend, hard_calls, Random(1));
  const auto vectors =
      to_device(backend, random_normal_matrix<float>(3, hard_calls.donors, Random(2)));
  const DeviceBuffer<float> products(backend, vectors.rows(), hard_calls.variants);
  backend.primitives<AssociationPrimitives>().multiply(
      input.variants().genotypes, GenotypePower::second, vectors.matrix(), products.matrix());
  return as_numbers(backend, products);
}

DeviceBuffer<float> permutation_maxima(Backend& backend, const AssociationShape& shape) {
  const AssociationCase input(backend, shape, Random(3));
  const std::vector<VariantRange> windows = {{0, 100}, {37, shape.variants}};
  DeviceBuffer<float> maxima(backend, std::ssize(windows), shape.permutations);
  maxima.zero();
  input.raise_maxima(backend, windows, maxima.matrix());
  return maxima;
}

std::vector<double> probe_beta_fit(const Context& context) {
  Backend& backend = context.backend();
  const DeviceBuffer<float> maxima = permutation_maxima(backend, hard_calls);
  const DeviceBuffer<NullSummary> summaries(backend, maxima.rows());
  backend.primitives<AssociationPrimitives>().summarise_nulls(
      maxima.matrix(), hard_calls.donors - 4, to_device(backend, std::vector{0.1, 0.2}).span(),
      summaries.span());
  std::vector<double> result;
  for (const NullSummary& summary : to_host(backend, summaries.span())) {
    result.insert(result.end(), {summary.beta.shape1, summary.beta.shape2, summary.beta.true_df,
                                 static_cast<double>(summary.exceedances)});
  }
  return result;
}

/// The phenotype is one of the variants, so its few hits lie far above the threshold.
std::vector<double> probe_screen(const Context& context) {
  constexpr AssociationShape unlinked = {.variants = 141, .donors = 53, .novelty = 1};
  Backend& backend = context.backend();
  const AssociationCase input(backend, unlinked, Random(4));
  const auto common = std::ranges::find_if(input.scales, [](float s) { return s > 0 && s < 0.3; });
  Matrix<float> phenotype(1, unlinked.donors);
  std::ranges::transform(input.centred.row(common - input.scales.begin()), phenotype.data(),
                         [&](double value) { return static_cast<float>(value * *common); });
  const DeviceBuffer<std::uint32_t> hits(backend, 1, unlinked.variants);
  backend.primitives<AssociationPrimitives>().screen_pairs(
      input.variants(), to_device(backend, phenotype).matrix(), 0.8F, hits.matrix());
  return as_numbers(backend, hits);
}

}  // namespace

void add_association_probes(std::vector<Probe>& probes) {
  const auto maxima = [](AssociationShape shape) {
    return [=](const Context& context) {
      return as_numbers(context.backend(), permutation_maxima(context.backend(), shape));
    };
  };
  probes.push_back({"genotype products", 1e-12, probe_products});
  probes.push_back({"products of squared genotypes, float32", 1e-5, probe_squares});
  probes.push_back({"permutation maxima, hard calls", 2e-5, maxima(hard_calls)});
  probes.push_back({"permutation maxima, dosages", 2e-5, maxima(dosages)});
  probes.push_back({"beta fit", 1e-4, probe_beta_fit});
  probes.push_back({"correlation screen", 0, probe_screen});
}

}  // namespace cellwarp::doctor
