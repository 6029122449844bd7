#include "eqtl_inputs.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::cli {
namespace {

/// A table of offsets has one column, or one for each cell type.
DonorTable offsets_for(const DonorTable& table, const std::string& study, const std::string& path) {
  if (table.names.size() == 1) {
    return table;
  }
  const auto name = std::ranges::find(table.names, study);
  if (name == table.names.end()) {
    fail_input(
        "{} has the variables {}. Give one offset for each donor, or one column for each cell type",
        path, list_some(table.names));
  }
  DonorTable own = {table.donors, {study}, Matrix<double>(1, table.values.cols())};
  std::ranges::copy(table.values.row(name - table.names.begin()), own.values.data());
  return own;
}

}  // namespace

void EqtlInputs::declare(Options& options) {
  options
      .input(
          "--genotypes", genotypes_,
          "VCF, BCF or PLINK; for several files, repeat it or quote a pattern such as 'chr*.bcf'")
      .required();
  options.input("--phenotypes", phenotypes_,
                "Phenotype BED in the layout of tensorQTL or QTLtools");
  cells_.declare(options, "--cells");
  options.input("--covariates", covariates_,
                "Table of covariates, with donors as rows or as columns");
  options
      .add("--expression-pcs", expression_pcs_,
           "Expression PCs to add as covariates; by default the scree plot's elbow with --cells, "
           "else 0")
      .at_least(0);
  options.add("--genotype-pcs", genotype_pcs_, "Genotype PCs to add as covariates").at_least(0);
  options.input("--paired-covariate", paired_covariate_,
                "Table of one more covariate for each phenotype");
  options.input("--phenotype-groups", groups_,
                "Table of phenotype and group; a group is tested as one");
  options.input("--interaction", interaction_,
                "Table of donors and variables, for --mode interaction");
  options.input("--offset", offset_,
                "Table of each donor's natural-log library size, for --model nb");
  options.input("--sample-map", sample_map_,
                "Table of a sample's name in the genotypes and elsewhere");
  options.flag("--hard-calls", genotype_options_.hard_calls,
               "Use calls even where there are dosages");
  options.flag("--keep-filtered", genotype_options_.keep_filtered,
               "Keep VCF records that failed a FILTER");
  options
      .add("--min-r2", genotype_options_.min_imputation_r2,
           "Least imputation quality (R2 or DR2) of a VCF record")
      .range(0, 1);
}

void EqtlInputs::check(EqtlModel model) const {
  if (phenotypes_.empty() == !cells_.is_given()) {
    fail_input("give either --phenotypes, or --cells with --donor, --cell-type and --genes");
  }
  if (cells_.is_given() && !cells_.has_genes()) {
    fail_input("--cells needs --genes, a GTF or BED file that places the genes");
  }
  if (model == EqtlModel::linear && !offset_.empty()) {
    fail_input("--offset needs --model nb");
  }
  if (model != EqtlModel::linear && !phenotypes_.empty() && expression_pcs_ > 0) {
    fail_input(
        "--expression-pcs would be PCs of raw counts under --model nb. Give PCs of normalised "
        "expression in --covariates, or start from --cells");
  }
}

EqtlData EqtlInputs::read(const Context& context, EqtlModel model) {
  check(model);
  genotype_options_.sample_map = sample_map_;
  EqtlData data = {
      open_genotypes(context, {genotypes_.begin(), genotypes_.end()}, genotype_options_)};
  if (cells_.is_given()) {
    read_cells(context, model, data);
  } else {
    read_phenotype_file(context, data);
  }
  if (model == EqtlModel::negative_binomial) {
    data.slope_scale = "ln_fold_change";
  }
  add_donor_tables(context, data);
  return data;
}

void EqtlInputs::read_phenotype_file(const Context& context, EqtlData& data) const {
  EqtlStudy& study = data.studies.emplace_back();
  study.phenotypes = read_phenotypes(context, phenotypes_);
  if (expression_pcs_ > 0) {
    study.covariates = expression_pcs(context, study.phenotypes, expression_pcs_);
  }
  data.folders = {""};
  data.slope_scale = "phenotype";
}

void EqtlInputs::read_cells(const Context& context, EqtlModel model, EqtlData& data) {
  SummedCells cells = cells_.sum(context);
  cells.options.donors = data.genotypes->samples();
  cells.options.expression_pcs = expression_pcs_;
  data.slope_scale =
      cells.options.scale == PhenotypeScale::log2_cpm ? "log2_cpm" : "inverse_normal";
  for (const SummedCells::CellType& type : cells.cell_types) {
    std::optional<CellTypePhenotypes> made = cells.phenotypes(context, type);
    if (!made) {
      continue;
    }
    EqtlStudy study = {type.name, std::move(made->phenotypes), std::move(made->covariates)};
    study.comparable_values = std::move(made->log2_cpm);
    if (model == EqtlModel::negative_binomial) {
      study.phenotypes.values = std::move(made->counts);
      study.offsets = log_library_sizes(study.phenotypes.donors, made->library_sizes);
    }
    data.studies.push_back(std::move(study));
    data.folders.push_back(type.folder + "/");
  }
  if (data.studies.empty()) {
    fail_input(
        "no cell type has enough genotyped donors with enough cells. Check --donor, or lower "
        "--min-cells");
  }
}

void EqtlInputs::add_donor_tables(const Context& context, EqtlData& data) const {
  std::set<std::string> distinct;
  for (const EqtlStudy& study : data.studies) {
    distinct.insert(study.phenotypes.donors.begin(), study.phenotypes.donors.end());
  }
  const std::vector<std::string> donors(distinct.begin(), distinct.end());
  const auto read_table = [&](const std::string& path) {
    return path.empty() ? DonorTable() : read_donor_table(context, path, donors);
  };
  const DonorTable ancestry = genotype_pcs_ > 0
                                  ? genotype_pcs(context, *data.genotypes, donors, genotype_pcs_)
                                  : DonorTable();
  const DonorTable covariates = join_variables(read_table(covariates_), ancestry);
  const DonorTable paired = read_table(paired_covariate_);
  const DonorTable interactions = read_table(interaction_);
  const DonorTable offsets = read_table(offset_);
  for (EqtlStudy& study : data.studies) {
    study.covariates = join_variables(covariates, study.covariates);
    study.paired_covariates = paired;
    study.interactions = interactions;
    if (!offset_.empty()) {
      study.offsets = offsets_for(offsets, study.name, offset_);
    }
    if (!groups_.empty()) {
      read_phenotype_groups(groups_, study.phenotypes);
    }
  }
}

}  // namespace cellwarp::cli
