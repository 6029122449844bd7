#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "eqtl/genome_scan.hpp"
#include "stats/student_t.hpp"

namespace cellwarp::eqtl {

struct LeadPair {
  Index cohort;
  Index unit;
  Index phenotype;
  /// Of the variant.
  Index ordinal;
};

/// Tests whether a lead variant has one slope in all cohorts. Slopes from the same donors are
/// correlated, so the Wald test uses their full covariance. With one cohort it does nothing.
class EffectComparison {
 public:
  explicit EffectComparison(const GenomeScan& scan);

  /// Which leads are eGenes is not known until the end, so each is fitted while its batch is held.
  void add(const Batch& batch, std::span<const LeadPair> leads);

  /// The rows of the eGenes.
  std::vector<EffectDifference> finish(std::span<const StudyResult> studies);

 private:
  struct Fit;
  struct Candidate {
    EffectDifference difference;
    /// If the slope is the same everywhere: the mean and the standard deviation of the lead's own
    /// t statistic, given the pooled slope.
    double expected_t = NAN;
    double t_sd = NAN;
  };

  std::vector<double> spread(Index cohort, std::span<const double> values) const;
  double shared_df(Index a, Index b) const;
  Fit fit(Index cohort, const std::string& id, const StoredVariant& variant) const;
  Candidate compare(const LeadPair& lead, const StoredVariant& variant) const;

  const GenomeScan& scan_;
  Index samples_ = 0;
  std::vector<std::unordered_map<std::string_view, Index>> phenotype_by_id_;
  std::vector<stats::StudentT> tests_;
  /// What the product of two cohorts' residuals is divided by to estimate their covariance.
  Matrix<double> shared_df_;
  std::vector<Candidate> candidates_;
};

}  // namespace cellwarp::eqtl
