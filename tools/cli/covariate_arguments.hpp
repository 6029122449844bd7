#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cellwarp/covariates.hpp"
#include "cellwarp/genotypes.hpp"
#include "options.hpp"

namespace cellwarp::cli {

/// The options that choose the covariates of `pseudobulk` and `eqtl`.
class CovariateArguments {
 public:
  void declare(Options& options);

  std::optional<Index> expression_pcs() const { return expression_pcs_; }
  bool needs_genotypes() const { return genotype_pcs_ > 0; }

  /// The known covariates of `donors`, who are the rows of `from_cells` if that has any.
  DonorMetadata read(const Context& context, const std::vector<std::string>& donors,
                     const ColumnTable& from_cells = {}) const;

  /// Appends the genotype PCs of `donors`, if any were asked for.
  void add_genotype_pcs(const Context& context, GenotypeSource& genotypes,
                        const std::vector<std::string>& donors, DonorMetadata& covariates) const;

 private:
  std::string table_;
  CovariateOptions options_;
  std::optional<Index> expression_pcs_;
  Index genotype_pcs_ = 0;
};

}  // namespace cellwarp::cli
