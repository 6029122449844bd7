#pragma once

#include <string>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "stats/basis.hpp"

namespace cellwarp::eqtl {

using stats::Basis;
using stats::centre;
using stats::dot;

/// What is tested as one: a phenotype, or a group of them.
struct TestUnit {
  /// Those that can be fitted. If there are none, `status` says why.
  std::vector<Index> phenotypes;
  Index first_phenotype = 0;
  PhenotypeStatus status = PhenotypeStatus::tested;
  /// The first and last base of all its phenotypes.
  Index start = 0;
  Index end = 0;
};

enum class Grouping { by_phenotype, by_group };

/// A study on the donors that all its inputs share, with its covariates orthogonalised.
class Cohort {
 public:
  /// Reports who and what is dropped. Throws InputError if too few donors are left.
  Cohort(const Context& context, const EqtlStudy& study, const GenotypeSource& genotypes,
         const EqtlOptions& options, Grouping grouping);

  const EqtlStudy& study() const { return *study_; }
  const Phenotype& phenotype(Index i) const { return study_->phenotypes.phenotypes[i]; }
  /// Sorted by name, so that no file's order matters, unless tensorQTL's stream is asked for.
  const std::vector<std::string>& donors() const { return donors_; }
  Index size() const { return std::ssize(donors_); }
  const Basis& basis() const { return basis_; }
  const std::vector<TestUnit>& units() const { return units_; }

  /// A row of a phenotypes x donors matrix of the study, for this cohort's donors.
  std::vector<double> select(std::span<const double> row) const;
  std::vector<double> values(Index phenotype) const {
    return select(study_->phenotypes.values.row(phenotype));
  }
  /// Variables x this cohort's donors.
  Matrix<double> select(const DonorTable& table) const;

  /// Those of the unit's phenotypes that have one.
  std::vector<std::vector<double>> paired_covariates(const TestUnit& unit) const;

  /// `message` behind the study's name, if it has one.
  std::string about(const std::string& message) const;

 private:
  void choose_donors(const Context& context, const GenotypeSource& genotypes,
                     const EqtlOptions& options);
  void keep_donors(const Context& context, const std::vector<std::string>& available,
                   const std::string& what);
  void orthogonalise(const Context& context);
  std::vector<PhenotypeStatus> check_phenotypes(const Context& context) const;
  void find_paired_covariates(const Context& context);
  void form_units(const Context& context, Grouping grouping);

  const EqtlStudy* study_;
  std::vector<std::string> donors_;
  std::vector<Index> phenotype_columns_;
  /// For each phenotype, its row of the paired covariates or -1; and for each donor, the column.
  std::vector<Index> paired_rows_;
  std::vector<Index> paired_columns_;
  Basis basis_{1};
  std::vector<TestUnit> units_;
};

}  // namespace cellwarp::eqtl
