#include "eqtl/toy_study.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <Eigen/QR>
#include <algorithm>
#include <boost/math/special_functions/beta.hpp>

#include "stats/tails.hpp"

namespace cellwarp::test {

ToyStudy::ToyStudy(const ToyShape& shape, std::uint64_t seed)
    : random(seed), dosages_(shape.dosages) {
  for (Index i = 0; i < shape.donors; ++i) {
    samples.push_back(fmt::format("d{:04}", i));
  }
  std::vector<int> haplotypes(2 * shape.donors);
  for (Index v = 0; v < shape.variants; ++v) {
    const double frequency =
        shape.min_frequency + (shape.max_frequency - shape.min_frequency) * random.uniform();
    for (int& allele : haplotypes) {
      allele = v > 0 && random.uniform() < shape.linkage
                   ? allele
                   : static_cast<int>(random.uniform() < frequency);
    }
    Values& row = alleles.emplace_back();
    for (Index i = 0; i < shape.donors; ++i) {
      const double blur = shape.dosages ? std::round(100 * random.normal()) / 1000 : 0;
      const double value = std::clamp(haplotypes[2 * i] + haplotypes[2 * i + 1] + blur, 0.0, 2.0);
      row.push_back(random.uniform() < shape.missing_share ? NAN : value);
    }
  }
  study.phenotypes.donors = samples;
  std::vector<Values> covariates;
  for (Index j = 0; j < shape.covariates; ++j) {
    covariates.push_back(noise());
  }
  study.covariates = table(covariates);
}

void ToyStudy::add_gene(Index variant, const Values& values, const std::string& group) {
  PhenotypeTable& genes = study.phenotypes;
  Matrix<double> grown(genes.values.rows() + 1, std::ssize(samples));
  std::ranges::copy(values, std::ranges::copy(genes.values.values(), grown.data()).out);
  genes.values = std::move(grown);
  const Index position = 1000 * (variant + 1);
  genes.phenotypes.push_back(
      {fmt::format("g{}", genes.phenotypes.size()), "1", position, position, group});
}

Values ToyStudy::noise(double sd) {
  Values values(samples.size());
  std::ranges::generate(values, [&] { return sd * random.normal(); });
  return values;
}

Values ToyStudy::genotype(Index variant) const {
  Values values = alleles[variant];
  double sum = 0;
  double observed = 0;
  for (const double value : values) {
    sum += std::isnan(value) ? 0 : value;
    observed += std::isnan(value) ? 0 : 1;
  }
  std::ranges::replace_if(values, [](double value) { return std::isnan(value); }, sum / observed);
  return values;
}

std::vector<Values> ToyStudy::covariate_rows() const {
  std::vector<Values> rows;
  for (Index j = 0; j < study.covariates.values.rows(); ++j) {
    rows.emplace_back(study.covariates.values.row(j).begin(), study.covariates.values.row(j).end());
  }
  return rows;
}

DonorTable ToyStudy::table(const std::vector<Values>& rows) const {
  DonorTable made = {samples, {}, Matrix<double>(std::ssize(rows), std::ssize(samples))};
  for (Index j = 0; j < std::ssize(rows); ++j) {
    made.names.push_back(fmt::format("c{}", j));
    std::ranges::copy(rows[j], &made.values(j, 0));
  }
  return made;
}

GenotypesInMemory ToyStudy::source(Index block_size) const {
  std::vector<GenotypeBlock> blocks;
  for (Index first = 0; first < std::ssize(alleles); first += block_size) {
    const Index count = std::min(block_size, std::ssize(alleles) - first);
    GenotypeBlock block = {"1",
                           {},
                           Matrix<Call>(dosages_ ? 0 : count, std::ssize(samples)),
                           Matrix<Dosage>(dosages_ ? count : 0, std::ssize(samples))};
    for (Index v = 0; v < count; ++v) {
      block.variants.push_back({1000 * (first + v + 1), fmt::format("v{}", first + v), "G", "A"});
      for (Index i = 0; i < std::ssize(samples); ++i) {
        const double value = alleles[first + v][i];
        if (dosages_) {
          block.dosages(v, i) =
              std::isnan(value) ? missing_dosage : std::lround(value * dosage_per_allele);
        } else {
          block.calls(v, i) = std::isnan(value) ? missing_call : static_cast<Call>(value);
        }
      }
    }
    blocks.push_back(std::move(block));
  }
  return {samples, std::move(blocks)};
}

Values plus(Values a, double weight, const Values& b) {
  std::ranges::transform(a, b, a.begin(), [=](double x, double y) { return x + weight * y; });
  return a;
}

Values times(Values a, const Values& b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies());
  return a;
}

Values rank_normal(const Values& values) {
  Values sorted = values;
  std::ranges::sort(sorted);
  Values scores;
  for (const double value : values) {
    const auto [first, last] = std::ranges::equal_range(sorted, value);
    const double rank =
        static_cast<double>((first - sorted.begin()) + (last - sorted.begin()) + 1) / 2;
    scores.push_back(-stats::normal_upper_quantile(rank / static_cast<double>(values.size() + 1)));
  }
  return scores;
}

std::vector<Effect> least_squares(const std::vector<Values>& columns, const Values& y) {
  const Index rows = std::ssize(y);
  Eigen::MatrixXd design = Eigen::MatrixXd::Ones(rows, std::ssize(columns) + 1);
  for (Index j = 0; j < std::ssize(columns); ++j) {
    design.col(j) = Eigen::Map<const Eigen::VectorXd>(columns[j].data(), rows);
  }
  const Eigen::Map<const Eigen::VectorXd> response(y.data(), rows);
  const Eigen::MatrixXd pseudo_inverse =
      design.householderQr().solve(Eigen::MatrixXd::Identity(rows, rows));
  const Eigen::VectorXd slopes = pseudo_inverse * response;
  const auto df = static_cast<double>(rows - design.cols());
  const double sd = (response - design * slopes).norm() / std::sqrt(df);
  std::vector<Effect> effects;
  for (Index j = 0; j < std::ssize(columns); ++j) {
    const double se = sd * pseudo_inverse.row(j).norm();
    const double t_squared = std::pow(slopes[j] / se, 2);
    effects.push_back({slopes[j],
                       se,
                       {std::log(boost::math::ibetac(0.5, df / 2, t_squared / (df + t_squared)))}});
  }
  return effects;
}

void CollectedPairs::set_variants(Index study, const std::string& /*chromosome*/,
                                  std::span<const TestedVariant> variants) {
  study_ = study;
  variants_ = variants;
}

void CollectedPairs::write(std::span<const PhenotypePairs> pairs) {
  for (const PhenotypePairs& gene : pairs) {
    for (Index row = 0; row < gene.effects.rows(); ++row) {
      const TestedVariant& variant = variants_[gene.first_variant + row];
      const std::span<const Effect> effects = gene.effects.row(row);
      const bool is_new = all.insert({{study_, gene.phenotype, variant.id},
                                      {variant, {effects.begin(), effects.end()}}})
                              .second;
      EXPECT_TRUE(is_new) << variant.id;
    }
  }
}

void expect_same_effect(const Effect& found, const Effect& expected, double tolerance) {
  EXPECT_NEAR(found.slope, expected.slope, tolerance * expected.slope_se);
  EXPECT_NEAR(found.slope_se, expected.slope_se, tolerance * expected.slope_se);
  EXPECT_NEAR(found.p.log, expected.p.log, tolerance * (1 - expected.p.log));
}

double kolmogorov_statistic(Values p_values) {
  std::ranges::sort(p_values);
  const auto count = static_cast<double>(p_values.size());
  double gap = 0;
  for (std::size_t i = 0; i < p_values.size(); ++i) {
    gap = std::max({gap, p_values[i] - i / count, (i + 1) / count - p_values[i]});
  }
  return gap * std::sqrt(count);
}

double share_below(const Values& p_values, double level) {
  const auto below = std::ranges::count_if(p_values, [=](double p) { return p <= level; });
  return static_cast<double>(below) / static_cast<double>(p_values.size());
}

}  // namespace cellwarp::test
