#include "doctor/association_case.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace cellwarp::doctor {
namespace {

constexpr Index basis_rows = 3;

/// The first rows of the discrete cosine transform are orthonormal, and the first is constant.
Matrix<float> cosine_basis(Index donors) {
  Matrix<float> basis(basis_rows, donors);
  for (Index j = 0; j < basis_rows; ++j) {
    for (Index i = 0; i < donors; ++i) {
      const double angle = std::numbers::pi * (i + 0.5) * j / donors;
      basis(j, i) = static_cast<float>(std::sqrt((j == 0 ? 1.0 : 2.0) / donors) * std::cos(angle));
    }
  }
  return basis;
}

/// Skewed, and with many ties.
std::vector<float> unit_phenotype(Index donors, Random random) {
  std::vector<double> draws(donors);
  std::ranges::generate(draws, [&] { return std::max(0.0, random.normal()); });
  draws[0] = 1;
  const double mean = std::reduce(draws.begin(), draws.end()) / donors;
  std::ranges::for_each(draws, [&](double& draw) { draw -= mean; });
  const double length =
      std::sqrt(std::inner_product(draws.begin(), draws.end(), draws.begin(), 0.0));
  std::ranges::for_each(draws, [&](double& draw) { draw /= length; });
  return {draws.begin(), draws.end()};
}

Dosage observe(Call call, const AssociationShape& shape, Random& random) {
  if (random.uniform() < shape.missing_share) {
    return missing_dosage;
  }
  const double noise = random.uniform() < shape.fractional_share ? 0.2 * random.normal() : 0;
  return static_cast<Dosage>(std::clamp(call + noise, 0.0, 2.0) * dosage_per_allele);
}

}  // namespace

AssociationCase::AssociationCase(Backend& backend, const AssociationShape& shape, Random random)
    : centred(shape.variants, shape.donors),
      basis(cosine_basis(shape.donors)),
      values(unit_phenotype(shape.donors, random.fork(1))),
      permutations(shape.permutations, shape.donors) {
  draw_genotypes(backend, shape, random.fork(2));
  scale_variants();
  for (Index b = 0; b < shape.permutations; ++b) {
    std::iota(permutations.row(b).begin(), permutations.row(b).end(), 0);
    random.shuffle(&permutations(b, 0), shape.donors);
  }
  scales_ = to_device(backend, scales);
  basis_ = to_device(backend, basis);
  values_ = to_device(backend, values);
  permutations_ = to_device(backend, permutations);
}

// Blocks of ten variants in LD, among them rare ones, exact copies and flipped alleles.
void AssociationCase::draw_genotypes(Backend& backend, const AssociationShape& shape,
                                     Random random) {
  Matrix<Call> calls(shape.variants, shape.donors);
  Matrix<Dosage> dosages(shape.variants, shape.donors);
  std::vector<double> means(shape.variants);
  std::vector<Call> truth(shape.donors);
  double frequency = 0;
  for (Index v = 0; v < shape.variants; ++v) {
    frequency = v % 10 == 0 ? std::pow(random.uniform(), 1.5) : frequency;
    const double novelty = v % 10 == 0 ? 1 : v % 10 == 3 ? 0 : shape.novelty;
    double sum = 0;
    double observed = 0;
    for (Index i = 0; i < shape.donors; ++i) {
      if (random.uniform() < novelty) {
        truth[i] =
            static_cast<Call>((random.uniform() < frequency) + (random.uniform() < frequency));
      }
      const Call call = v % 7 == 5 ? 2 - truth[i] : truth[i];
      dosages(v, i) = observe(call, shape, random);
      calls(v, i) = dosages(v, i) == missing_dosage ? missing_call : call;
      sum += std::max(dosages(v, i), 0) * alleles_per_dosage;
      observed += dosages(v, i) == missing_dosage ? 0 : 1;
    }
    means[v] = sum / std::max(observed, 1.0);
    for (Index i = 0; i < shape.donors; ++i) {
      centred(v, i) =
          dosages(v, i) == missing_dosage ? 0 : dosages(v, i) * alleles_per_dosage - means[v];
    }
  }
  if (shape.fractional_share > 0) {
    dosages_ = to_device(backend, dosages);
  } else {
    calls_ = to_device(backend, calls);
  }
  means_ = to_device(backend, means);
}

void AssociationCase::scale_variants() {
  for (Index v = 0; v < centred.rows(); ++v) {
    const std::span<const double> row = centred.row(v);
    double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    for (Index j = 0; j < basis_rows; ++j) {
      squares -= std::pow(std::inner_product(row.begin(), row.end(), &basis(j, 0), 0.0), 2);
    }
    scales.push_back(squares > 1e-4 ? static_cast<float>(1 / std::sqrt(squares)) : 0);
  }
}

ScaledGenotypes AssociationCase::variants() const {
  return {{calls_.matrix(), dosages_.matrix(), means_.span()}, scales_.span()};
}

void AssociationCase::raise_maxima(Backend& backend, std::span<const VariantRange> windows,
                                   DeviceMatrix<float> maxima) const {
  backend.primitives<AssociationPrimitives>()
      .prepare_scan(variants(), {permutations_.matrix(), basis_.matrix()})
      ->raise_maxima(values_.span(), windows, maxima);
}

}  // namespace cellwarp::doctor
