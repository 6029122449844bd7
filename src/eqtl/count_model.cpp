#include "eqtl/count_model.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "stats/tails.hpp"

namespace cellwarp::eqtl {
namespace {

/// No library holds e^40 reads, so a larger offset was not logged.
constexpr double largest_offset = 40;

std::vector<double> library_sizes(const Cohort& cohort) {
  std::vector<double> sizes(cohort.size());
  for (Index phenotype = 0; phenotype < cohort.study().phenotypes.values.rows(); ++phenotype) {
    const std::vector<double> counts = cohort.values(phenotype);
    for (Index i = 0; i < cohort.size(); ++i) {
      if (std::isnan(counts[i])) {
        continue;
      }
      if (counts[i] < 0 || counts[i] != std::floor(counts[i])) {
        throw InputError(cohort.about(fmt::format(
            "phenotype {} is {} in donor {}, but the negative-binomial model needs raw counts. "
            "Give counts, or use the linear model",
            in_quotes(cohort.phenotype(phenotype).id), counts[i], in_quotes(cohort.donors()[i]))));
      }
      sizes[i] += counts[i];
    }
  }
  return sizes;
}

}  // namespace

std::vector<double> count_offsets(const Cohort& cohort) {
  std::vector<double> offsets = library_sizes(cohort);
  const Matrix<double> given = cohort.select(cohort.study().offsets);
  if (given.rows() > 1) {
    fail_input("the offsets have {} variables. Give one: the log of each library size",
               given.rows());
  }
  for (Index i = 0; i < cohort.size(); ++i) {
    const std::string donor = in_quotes(cohort.donors()[i]);
    if (given.empty() && offsets[i] == 0) {
      throw InputError(cohort.about(
          fmt::format("donor {} has no counts. Remove the donor, or give offsets", donor)));
    }
    offsets[i] = given.empty() ? std::log(offsets[i]) : given(0, i);
    if (std::fabs(offsets[i]) > largest_offset) {
      fail_input("the offset of donor {} is {}. Give the natural log of the library size", donor,
                 offsets[i]);
    }
  }
  return offsets;
}

void CountModel::fit(PhenotypeFits& fits) const {
  std::vector<std::optional<CountNull>> nulls(fits.size());
  parallel_for(context_, fits.size(), [&](Index i, int) {
    nulls[i] = fit_count_null(cohort_.values(fits.pairs[i].phenotype), offsets_, cohort_.basis());
  });
  for (Index i = 0; i < fits.size(); ++i) {
    if (nulls[i]) {
      fits.dispersions[i] = nulls[i]->dispersion;
      score_window(*nulls[i], fits.pairs[i]);
    } else {
      fits.statuses[i] = PhenotypeStatus::no_convergence;
      context_.notice(
          cohort_.about(fmt::format("the null model of {} did not converge",
                                    in_quotes(cohort_.phenotype(fits.pairs[i].phenotype).id))));
    }
  }
}

// Float32 gives six digits at twice the speed, except where the covariates explain most of a
// variant and its information is a small difference.
void CountModel::score_window(const CountNull& null, PhenotypePairs& pairs) const {
  constexpr double safe_share = 0.05;
  const Index first = pairs.first_variant;
  const Index count = pairs.effects.rows();
  score<float>(null, {first, first + count}, safe_share, pairs.effects.data());
  const auto is_doubtful = [&](Index v) {
    return std::isnan(pairs.effects(v, 0).slope) && panel_.squares(first + v) > 0;
  };
  for (Index v = 0; v < count; ++v) {
    const Index begin = v;
    while (v < count && is_doubtful(v)) {
      ++v;
    }
    if (v > begin) {
      score<double>(null, {first + begin, first + v}, undefined_share, &pairs.effects(begin, 0));
    }
  }
}

template <class Real>
void CountModel::score(const CountNull& null, VariantRange range, double least_share,
                       Effect* effects) const {
  const Matrix<Real> products =
      genotype_products<Real>(context_, panel_, range, converted<Real>(null.vectors));
  const Matrix<Real> squares = genotype_products<Real>(
      context_, panel_, range, converted<Real>(null.weights), GenotypePower::second);
  parallel_ranges(context_, range.size(), 512, [&](Index begin, Index end, int) {
    for (Index v = begin; v < end; ++v) {
      double information = squares(0, v);
      for (Index j = 1; j < products.rows(); ++j) {
        information -= double{products(j, v)} * products(j, v);
      }
      if (panel_.squares(range.begin + v) > 0 && information > least_share * squares(0, v)) {
        const double se = 1 / std::sqrt(information);
        const double z = products(0, v) * se;
        effects[v] = {z * se, se, {std::numbers::ln2 + stats::log_normal_tail(std::fabs(z))}};
      }
    }
  });
}

}  // namespace cellwarp::eqtl

namespace cellwarp {

DonorTable log_library_sizes(const std::vector<std::string>& donors,
                             std::span<const double> sizes) {
  DonorTable table = {donors, {"offset"}, Matrix<double>(1, std::ssize(sizes))};
  std::ranges::transform(sizes, table.values.data(), [](double size) { return std::log(size); });
  return table;
}

}  // namespace cellwarp
