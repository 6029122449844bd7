#include "backend/association.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "backend/cpu/families.hpp"
#include "backend/cpu/genotype_products.hpp"
#include "backend/cpu/permutation_scan.hpp"

namespace cellwarp::cpu {
namespace {

struct WeightedOdds {
  double odds;
  double weight;
};

/// The first four power sums of the values in one narrow bin, about the bin's start.
struct Bin {
  void add(double offset) {
    count += 1;
    first += offset;
    second += offset * offset;
    third += offset * offset * offset;
  }

  /// The two-point Gauss rule, which has the same four sums.
  void append_rule(double start, double total, std::vector<WeightedOdds>& rule) const {
    const double mean = first / count;
    const double variance = second / count - mean * mean;
    if (variance <= 1e-14 * start * start) {
      rule.push_back({start + mean, count / total});
      return;
    }
    const double lean = (third / count - 3 * mean * variance - mean * mean * mean) / (2 * variance);
    const double reach = std::sqrt(lean * lean + variance);
    const double upper_share = (reach - lean) / (2 * reach);
    rule.push_back({start + mean + lean + reach, upper_share * count / total});
    rule.push_back({start + mean + lean - reach, (1 - upper_share) * count / total});
  }

  double count = 0;
  double first = 0;
  double second = 0;
  double third = 0;
};

/// Replaces thousands of maxima by a few hundred weighted points that give the same averages of any
/// smooth function, to about 1e-7. Bins are the leading bits of the odds: 32 to each doubling.
std::vector<WeightedOdds> quadrature_rule(std::span<const float> maxima) {
  constexpr int ignored_bits = 52 - 5;
  const auto key_of = [](double odds) { return std::bit_cast<std::int64_t>(odds) >> ignored_bits; };
  const auto start_of = [](std::int64_t key) { return std::bit_cast<double>(key << ignored_bits); };

  const auto [smallest, largest] = std::ranges::minmax(maxima);
  const std::int64_t first_key = key_of(stats::bounded_odds(smallest));
  std::vector<Bin> bins(key_of(stats::bounded_odds(largest)) - first_key + 1);
  for (const float r2 : maxima) {
    const double odds = stats::bounded_odds(r2);
    bins[key_of(odds) - first_key].add(odds - start_of(key_of(odds)));
  }
  std::vector<WeightedOdds> rule;
  for (Index i = 0; i < std::ssize(bins); ++i) {
    if (bins[i].count > 0) {
      bins[i].append_rule(start_of(first_key + i), static_cast<double>(maxima.size()), rule);
    }
  }
  return rule;
}

NullSummary summarise_null(std::span<const float> maxima, double df, double observed_r2) {
  const std::vector<WeightedOdds> rule = quadrature_rule(maxima);
  const auto means_at = [&](double trial_df) {
    const stats::CorrelationNull null(trial_df);
    stats::TailSums means;
    for (const auto [odds, weight] : rule) {
      means.add(null.log_tails(odds), weight);
    }
    return means;
  };
  return {stats::fit_beta_null(df, means_at),
          std::ranges::count_if(maxima, [&](float r2) { return stats::reaches(r2, observed_r2); }),
          std::ranges::max(maxima)};
}

class CpuAssociation final : public AssociationPrimitives {
 public:
  explicit CpuAssociation(Workers workers) : workers_(workers) {}

  void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                DeviceMatrix<const double> vectors, DeviceMatrix<double> products) override {
    multiply_genotypes(workers_, genotypes, power, vectors, products);
  }

  void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                DeviceMatrix<const float> vectors, DeviceMatrix<float> products) override {
    multiply_genotypes(workers_, genotypes, power, vectors, products);
  }

  void combine(const DeviceGenotypes& genotypes, DeviceSpan<const double> coefficients,
               DeviceSpan<double> sum) override {
    combine_genotypes(workers_, genotypes, coefficients, sum);
  }

  std::unique_ptr<PermutationScan> prepare_scan(const ScaledGenotypes& variants,
                                                const DonorPermutations& permutations) override {
    return cpu::prepare_scan(workers_, variants, permutations);
  }

  void summarise_nulls(DeviceMatrix<const float> maxima, double df,
                       DeviceSpan<const double> observed_r2,
                       DeviceSpan<NullSummary> summaries) override {
    parallel_for(workers_, maxima.rows(), [&](Index gene, int) {
      const std::span<const float> row(maxima.row(gene), maxima.cols());
      summaries[gene] = summarise_null(row, df, observed_r2[gene]);
    });
  }

  void screen_pairs(const ScaledGenotypes& variants, DeviceMatrix<const float> phenotypes,
                    float min_correlation, DeviceMatrix<std::uint32_t> hits) override {
    cpu::screen_pairs(workers_, variants, phenotypes, min_correlation, hits);
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_association(CpuBackend& backend) {
  backend.provide<AssociationPrimitives>(std::make_unique<CpuAssociation>(backend.workers()));
}

}  // namespace cellwarp::cpu
