#include "covariate_arguments.hpp"

#include "cellwarp/pseudobulk.hpp"
#include "io/name_join.hpp"

namespace cellwarp::cli {

void CovariateArguments::declare(Options& options) {
  options.input("--covariates", table_, "Table of covariates, with donors as rows or as columns");
  options
      .add("--formula", options_.formula,
           "The covariates, from the table and the cell metadata, such as '~ age + factor(batch)'")
      .named("FORMULA");
  options
      .add("--donor-covariate", options_.columns,
           "Cell metadata column to use as a covariate; may be repeated")
      .named("COLUMN");
  options
      .add("--categorical", options_.categorical,
           "Covariate, of the table or the cells, whose numbers name groups; may be repeated")
      .named("COLUMN");
  options
      .add("--expression-pcs", expression_pcs_,
           "Expression PCs among the covariates [from cells, the scree plot's elbow; else 0]")
      .at_least(0);
  options.add("--genotype-pcs", genotype_pcs_, "Genotype PCs among the covariates").at_least(0);
}

DonorMetadata CovariateArguments::read(const Context& context,
                                       const std::vector<std::string>& donors,
                                       const ColumnTable& from_cells) const {
  const DonorMetadata table =
      table_.empty() ? DonorMetadata() : read_donor_metadata(context, table_, donors);
  return donor_covariates(context, donors, table, from_cells, options_);
}

void CovariateArguments::add_genotype_pcs(const Context& context, GenotypeSource& genotypes,
                                          const std::vector<std::string>& donors,
                                          DonorMetadata& covariates) const {
  if (!needs_genotypes()) {
    return;
  }
  const DonorTable scores = genotype_pcs(context, genotypes, donors, genotype_pcs_);
  const std::vector<Index> rows = io::match_names(covariates.donors, scores.donors);
  for (Index k = 0; k < scores.values.rows(); ++k) {
    const Column column(scores.names[k], std::vector(std::from_range, scores.values.row(k)));
    covariates.columns.push_back(column.select(rows));
  }
}

}  // namespace cellwarp::cli
