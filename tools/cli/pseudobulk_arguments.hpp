#pragma once

#include <string>
#include <vector>

#include "cellwarp/pseudobulk.hpp"
#include "counts_argument.hpp"
#include "covariate_arguments.hpp"
#include "options.hpp"

namespace cellwarp::cli {

/// Summed cells, and what it takes to turn each cell type into phenotypes.
struct SummedCells {
  struct CellType {
    std::string name;
    /// Safe as a folder of the results, and different for each cell type.
    std::string folder;
  };

  std::vector<std::string> feature_names;
  Pseudobulk sums;
  /// Empty without --genes.
  std::vector<LocatedFeature> located;
  /// The known covariates of all donors.
  DonorMetadata metadata;
  std::vector<CellType> cell_types;
  PhenotypeOptions options;

  /// Leaves out the donors whom `source` does not list. Throws InputError if that is all of them.
  void keep_donors(const std::vector<std::string>& listed, const std::string& source);

  std::optional<CellTypePhenotypes> phenotypes(const Context& context, const CellType& type) const {
    return make_phenotypes(context, sums, type.name, located, metadata, options);
  }
};

/// The options that `pseudobulk` and `eqtl --cells` share.
class PseudobulkArguments {
 public:
  /// `counts_name` is "COUNTS" or "--cells", as for CountsArgument.
  void declare(Options& options, const std::string& counts_name);

  bool is_given() const { return counts_.is_given(); }
  bool has_genes() const { return !genes_.empty(); }

  /// Reads the cells and sums them.
  SummedCells sum(const Context& context, const CovariateArguments& covariates);

 private:
  CountsArgument counts_;
  std::string donor_column_;
  std::string type_column_;
  std::string genes_;
  std::vector<std::string> only_types_;
  WindowAnchor anchor_ = WindowAnchor::start_site;
  PhenotypeOptions phenotypes_;
};

}  // namespace cellwarp::cli
