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

/// A rare cell type must not end the run for the others. A test needs the intercept, the variant
/// and one more donor.
bool leaves_freedom(const Context& context, const std::string& type, const DonorTable& covariates) {
  const bool is_enough = covariates.donors.size() >= covariates.names.size() + 3;
  if (!is_enough) {
    context.count_dropped("cell_types", 1);
    context.notice(fmt::format("{} is skipped: {} donors are too few for its covariates", type,
                               covariates.donors.size()));
  }
  return is_enough;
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
  options.flag("--inverse-normal", inverse_normal_,
               "Replace the values of --phenotypes by normal scores of their ranks");
  cells_.declare(options, "--cells");
  covariates_.declare(options);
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
  if (inverse_normal_ && (phenotypes_.empty() || model != EqtlModel::linear)) {
    fail_input("--inverse-normal needs --phenotypes and the linear model. --cells has --scale");
  }
  if (model == EqtlModel::linear && !offset_.empty()) {
    fail_input("--offset needs --model nb");
  }
  if (model != EqtlModel::linear && !phenotypes_.empty() && covariates_.expression_pcs() > 0) {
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
  if (inverse_normal_) {
    inverse_normal_transform(context, study.phenotypes);
  }
  DonorMetadata known = covariates_.read(context, study.phenotypes.donors);
  covariates_.add_genotype_pcs(context, *data.genotypes, known.donors, known);
  study.covariates = encode_variables(known);
  if (const std::optional<Index> count = covariates_.expression_pcs(); count > 0) {
    study.covariates =
        join_variables(study.covariates, expression_pcs(context, study.phenotypes, count));
  }
  data.folders = {""};
  data.slope_scale = inverse_normal_ ? "inverse_normal" : "phenotype";
}

void EqtlInputs::read_cells(const Context& context, EqtlModel model, EqtlData& data) {
  SummedCells cells = cells_.sum(context, covariates_);
  cells.keep_donors(data.genotypes->samples(), data.genotypes->name());
  covariates_.add_genotype_pcs(context, *data.genotypes, cells.options.donors, cells.metadata);
  data.slope_scale =
      cells.options.scale == PhenotypeScale::log2_cpm ? "log2_cpm" : "inverse_normal";
  for (const SummedCells::CellType& type : cells.cell_types) {
    std::optional<CellTypePhenotypes> made = cells.phenotypes(context, type);
    if (!made || !leaves_freedom(context, type.name, made->covariates)) {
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
        "no cell type has enough genotyped donors with enough cells. Check --donor, lower "
        "--min-cells, or use fewer covariates");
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
  const DonorTable paired = read_table(paired_covariate_);
  const DonorTable interactions = read_table(interaction_);
  const DonorTable offsets = read_table(offset_);
  for (EqtlStudy& study : data.studies) {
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
