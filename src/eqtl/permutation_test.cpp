#include "eqtl/permutation_test.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <random>
#include <ranges>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr Index maxima_per_round = Index{1} << 22;

/// A phenotype as `PermutationScan` takes it.
std::vector<float> unit_values(std::vector<double> values) {
  centre(values);
  const double length = std::sqrt(dot(values, values));
  std::vector<float> unit(values.size());
  std::ranges::transform(values, unit.begin(),
                         [&](double value) { return static_cast<float>(value / length); });
  return unit;
}

/// The leads that are tested against the same permuted vectors: one for each phenotype of a unit.
using SharedNulls = std::map<std::vector<std::vector<float>>, std::vector<Lead*>>;

/// A random order of a gene's sorted values is as good a permutation as one of its raw values.
/// After an inverse normal transform most genes have the same sorted values, so one null serves
/// them all. The phenotypes of a group must stay aligned, to keep their correlation.
SharedNulls share_nulls(const GenomeScan& scan, const Cohort& cohort,
                        std::span<Lead* const> leads) {
  std::vector<std::vector<std::vector<float>>> keys(leads.size());
  parallel_for(scan.context(), std::ssize(leads), [&](Index i, int) {
    const std::vector<Index>& phenotypes = cohort.units()[leads[i]->window.unit].phenotypes;
    for (const Index phenotype : phenotypes) {
      std::vector<double> values = cohort.values(phenotype);
      if (phenotypes.size() == 1 && !scan.options().tensorqtl_stream) {
        std::ranges::sort(values);
      }
      keys[i].push_back(unit_values(std::move(values)));
    }
  });
  SharedNulls nulls;
  for (std::size_t i = 0; i < leads.size(); ++i) {
    nulls[std::move(keys[i])].push_back(leads[i]);
  }
  return nulls;
}

double odds_of(const Effect& effect, double df) {
  return std::pow(effect.slope / effect.slope_se, 2) / df;
}

PValue beta_p(const stats::BetaNull& beta, double odds) {
  const stats::LogTails tails = stats::CorrelationNull(beta.true_df).log_tails(odds);
  return {
      stats::BetaDistribution(beta.shape1, beta.shape2).log_tails(tails.lower, tails.upper).lower};
}

/// Sparse genes with rare variants have lumpy nulls that no beta distribution follows. The fit is
/// rejected if it misses the permutations' own count by more than chance and by enough to matter,
/// or if the largest permutation is all but impossible under it.
bool contradicts_permutations(const NullSummary& null, double p, double permutations) {
  constexpr double chance_sds = 3.5;
  const double counted = static_cast<double>(null.exceedances) / permutations;
  // The arcsine root gives a binomial share a constant variance.
  const double distance = std::asin(std::sqrt(counted)) - std::asin(std::sqrt(p));
  const bool beyond_chance = 2 * std::sqrt(permutations) * std::fabs(distance) > chance_sds;
  const bool matters = std::fabs(counted - p) > std::min(0.025, 0.1 * p);
  const double largest_odds = stats::bounded_odds(static_cast<float>(null.largest_r2));
  return (beyond_chance && matters) ||
         beta_p(null.beta, largest_odds).value() * permutations < 1e-5;
}

void complete(CisGene& result, const NullSummary& null, double df, double permutations,
              const EqtlOptions& options) {
  const double odds = std::min(odds_of(result.effect, df), 1e300);
  result.pval_perm = static_cast<double>(null.exceedances + 1) / (permutations + 1);
  result.beta_shape1 = null.beta.shape1;
  result.beta_shape2 = null.beta.shape2;
  result.true_df = null.beta.true_df;
  if (!std::isnan(result.true_df)) {
    result.p_true_df = {stats::CorrelationNull(result.true_df).log_tails(odds).lower};
    result.p = beta_p(null.beta, odds);
  }
  if (std::isnan(result.p.log) ||
      (!options.tensorqtl_stream &&
       contradicts_permutations(null, result.p.value(), permutations))) {
    result.status = PhenotypeStatus::beta_misfit;
    result.p = {std::log(result.pval_perm)};
  }
}

/// Tests a bounded number of leads; the maxima never leave the device.
void test_round(const GenomeScan& scan, Index cohort, const AdjustedVariants& variants,
                PermutationScan& permuted, Index permutations, std::span<Lead* const> round) {
  Backend& backend = scan.context().backend();
  const Index lead_count = std::ssize(round);
  const SharedNulls nulls = share_nulls(scan, scan.cohorts()[cohort], round);
  std::vector<float> all_vectors;
  for (const auto& [vectors, leads] : nulls) {
    all_vectors.append_range(std::views::join(vectors));
  }
  // One upload lets a GPU work through the round without waiting for the host.
  const DeviceInput<float> values(backend, all_vectors);
  Index next_value = 0;

  DeviceBuffer<float> maxima(backend, lead_count, permutations);
  maxima.zero();
  std::vector<CisGene*> results;
  std::vector<double> observed_r2;
  for (const auto& [vectors, leads] : nulls) {
    const DeviceMatrix<float> rows =
        maxima.matrix().row_range(std::ssize(results), std::ssize(leads));
    std::vector<VariantRange> windows;
    for (Lead* lead : leads) {
      const VariantRange window = lead->window.variants;
      windows.push_back(
          {window.begin - variants.range().begin, window.end - variants.range().begin});
      results.push_back(&lead->result);
      observed_r2.push_back(1 / (1 + 1 / odds_of(lead->result.effect, variants.df())));
    }
    for (const std::vector<float>& vector : vectors) {
      permuted.raise_maxima(values.span().subspan(next_value, std::ssize(vector)), windows, rows);
      next_value += std::ssize(vector);
    }
    for (const Lead* lead : leads) {
      scan.mark_done(cohort, lead->window.unit);
    }
  }

  std::vector<NullSummary> summaries(lead_count);
  const DeviceInput<double> observed(backend, observed_r2);
  const DeviceOutput<NullSummary> output(backend, summaries);
  backend.primitives<AssociationPrimitives>().summarise_nulls(maxima.matrix(), variants.df(),
                                                              observed.span(), output.span());
  output.fetch();
  for (Index i = 0; i < lead_count; ++i) {
    complete(*results[i], summaries[i], variants.df(), static_cast<double>(maxima.cols()),
             scan.options());
  }
}

}  // namespace

Matrix<DonorIndex> draw_permutations(const Context& context, Index count, Index donors,
                                     std::uint64_t seed) {
  Matrix<DonorIndex> table(count, donors);
  parallel_ranges(context, count, 64, [&](Index begin, Index end, int) {
    for (Index b = begin; b < end; ++b) {
      std::iota(table.row(b).begin(), table.row(b).end(), 0);
      Random(seed, b).shuffle(&table(b, 0), donors);
    }
  });
  return table;
}

Matrix<DonorIndex> draw_tensorqtl_permutations(Index count, Index donors, std::uint32_t seed) {
  Matrix<DonorIndex> table(count, donors);
  std::mt19937 twister(seed);
  for (Index b = 0; b < count; ++b) {
    const std::span<DonorIndex> order = table.row(b);
    std::iota(order.begin(), order.end(), 0);
    for (auto i = static_cast<std::uint32_t>(donors - 1); i > 0;) {
      const std::uint32_t mask = ~std::uint32_t{0} >> std::countl_zero(i);
      while (i > mask / 2) {
        // A rejected draw swaps i with itself, which spares an unpredictable branch.
        const auto draw = static_cast<std::uint32_t>(twister() & mask);
        std::swap(order[i], order[std::min(draw, i)]);
        i -= static_cast<std::uint32_t>(draw <= i);
      }
    }
  }
  return table;
}

PermutationTest::PermutationTest(const GenomeScan& scan, Index permutations)
    : scan_(scan), count_(permutations), tables_(scan.cohorts().size()) {
  if (uses_acat(scan.options())) {
    return;
  }
  const Index available = scan.context().memory_available();
  Index total = 0;
  for (const Cohort& cohort : scan.cohorts()) {
    const Index bytes = count_ * cohort.size() * Index{sizeof(DonorIndex)};
    if (bytes > available / 2) {
      fail_input(
          "{} permutations of {} donors take {}, over half of the {} that is left of the memory "
          "budget. Raise --memory or lower --permutations",
          count_, cohort.size(), format_bytes(bytes), format_bytes(available));
    }
    total += bytes;
  }
  keeps_all_tables_ = total <= available / 4;
}

DeviceMatrix<const DonorIndex> PermutationTest::permutations(Index cohort) {
  if (tables_[cohort].permutations.empty()) {
    if (!keeps_all_tables_) {
      std::ranges::generate(tables_, [] { return Table(); });
    }
    const EqtlOptions& options = scan_.options();
    const Index donors = scan_.cohorts()[cohort].size();
    Table& table = tables_[cohort];
    table.permutations =
        options.tensorqtl_stream
            ? draw_tensorqtl_permutations(count_, donors, static_cast<std::uint32_t>(options.seed))
            : draw_permutations(scan_.context(), count_, donors, options.seed);
    table.on_device = DeviceInput<DonorIndex>(scan_.context().backend(), table.permutations);
  }
  return tables_[cohort].on_device.matrix();
}

void PermutationTest::test(Index cohort, const AdjustedVariants& variants, std::span<Lead> leads) {
  std::vector<Lead*> pending;
  for (Lead& lead : leads) {
    if (lead.variant >= 0) {
      pending.push_back(&lead);
    }
  }
  if (pending.empty()) {
    return;
  }

  Backend& backend = scan_.context().backend();
  const Matrix<float> basis = converted<float>(variants.basis().rows());
  const std::vector<float> scales = variants.scales();
  const DeviceInput<float> device_basis(backend, basis);
  const DeviceInput<float> device_scales(backend, scales);
  const ScaledGenotypes scaled = {
      variants.panel().on_device().variant_range(variants.range().begin, variants.range().size()),
      device_scales.span()};
  const std::unique_ptr<PermutationScan> permuted =
      backend.primitives<AssociationPrimitives>().prepare_scan(
          scaled, {permutations(cohort), device_basis.matrix()});

  const Index affordable = scan_.context().memory_available() / 2 / Index{sizeof(float)};
  const Index step =
      std::max<Index>(1, std::min(maxima_per_round, affordable) / (count_ + basis.cols()));
  for (Index first = 0; first < std::ssize(pending); first += step) {
    const auto round =
        std::span(pending).subspan(first, std::min(step, std::ssize(pending) - first));
    test_round(scan_, cohort, variants, *permuted, count_, round);
  }
}

}  // namespace cellwarp::eqtl
