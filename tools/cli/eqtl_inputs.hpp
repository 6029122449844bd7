#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "options.hpp"
#include "pseudobulk_arguments.hpp"

namespace cellwarp::cli {

/// What `eqtl` maps: one study from a phenotype file, or one for each cell type.
struct EqtlData {
  std::unique_ptr<GenotypeSource> genotypes;
  std::vector<EqtlStudy> studies;
  /// For each study, where its results go: empty, or a folder with its slash.
  std::vector<std::string> folders;
  std::string slope_scale;
};

/// The options of `eqtl` that name its data.
class EqtlInputs {
 public:
  void declare(Options& options);

  bool has_interaction() const { return !interaction_.empty(); }

  EqtlData read(const Context& context, EqtlModel model);

 private:
  void check(EqtlModel model) const;
  void read_phenotype_file(const Context& context, EqtlData& data) const;
  void read_cells(const Context& context, EqtlModel model, EqtlData& data);
  void add_donor_tables(const Context& context, EqtlData& data) const;

  std::vector<std::string> genotypes_;
  GenotypeOptions genotype_options_;
  std::string sample_map_;
  std::string phenotypes_;
  bool inverse_normal_ = false;
  PseudobulkArguments cells_;
  CovariateArguments covariates_;
  std::string paired_covariate_;
  std::string groups_;
  std::string interaction_;
  std::string offset_;
};

}  // namespace cellwarp::cli
