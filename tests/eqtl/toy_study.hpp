#pragma once

#include <map>
#include <string>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "core/random.hpp"

namespace cellwarp::test {

using Values = std::vector<double>;

struct ToyShape {
  Index donors = 60;
  Index variants = 120;
  Index covariates = 2;
  /// The share of alleles that a variant copies from the one before.
  double linkage = 0.7;
  double min_frequency = 0.15;
  double max_frequency = 0.85;
  double missing_share = 0;
  bool dosages = false;
};

/// A study in memory. Variant v is "v<v>" at position 1000 (v + 1) of chromosome 1.
class ToyStudy {
 public:
  explicit ToyStudy(const ToyShape& shape, std::uint64_t seed = 1);

  /// Adds a gene at the position of a variant.
  void add_gene(Index variant, const Values& values, const std::string& group = "");
  Values noise(double sd = 1);
  /// With missing values at the mean.
  Values genotype(Index variant) const;
  std::vector<Values> covariate_rows() const;
  DonorTable table(const std::vector<Values>& rows) const;
  GenotypesInMemory source(Index block_size = 50) const;

  std::span<const EqtlStudy> studies() const { return {&study, 1}; }

  std::vector<std::string> samples;
  /// Variants x samples; NaN is missing.
  std::vector<Values> alleles;
  EqtlStudy study;
  Random random;

 private:
  bool dosages_;
};

/// a + weight b.
Values plus(Values a, double weight, const Values& b);
Values times(Values a, const Values& b);
/// Normal scores of the ranks, with ties averaged.
Values rank_normal(const Values& values);

/// Ordinary least squares with an intercept, by QR: the effect of each column.
std::vector<Effect> least_squares(const std::vector<Values>& columns, const Values& y);

/// Keeps all pairs, by study, phenotype and variant ID.
class CollectedPairs final : public PairSink {
 public:
  struct Pair {
    TestedVariant variant;
    std::vector<Effect> effects;
  };

  void set_variants(Index study, const std::string& chromosome,
                    std::span<const TestedVariant> variants) override;
  void write(std::span<const PhenotypePairs> pairs) override;

  const Pair& at(Index phenotype, const std::string& variant, Index study = 0) const {
    return all.at({study, phenotype, variant});
  }

  std::map<std::tuple<Index, Index, std::string>, Pair> all;

 private:
  Index study_ = 0;
  std::span<const TestedVariant> variants_;
};

/// Slope to `tolerance` standard errors; standard error and log p to `tolerance`, relatively.
void expect_same_effect(const Effect& found, const Effect& expected, double tolerance = 1e-9);

/// The largest gap between the distribution of the p-values and the uniform one, times root n.
/// Under uniformity it exceeds 1.95 once in a thousand.
double kolmogorov_statistic(Values p_values);
double share_below(const Values& p_values, double level);

}  // namespace cellwarp::test
