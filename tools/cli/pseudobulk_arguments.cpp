#include "pseudobulk_arguments.hpp"

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/folder_names.hpp"
#include "io/unmatched_names.hpp"

namespace cellwarp::cli {
namespace {

/// Makes the cells of other types missing.
void keep_levels(Factor& types, const std::vector<std::string>& kept) {
  std::vector<bool> is_kept(types.levels.size());
  for (const std::string& name : kept) {
    const std::optional<Index> level = find_name(types.levels, name);
    if (!level) {
      fail_input("--only-cell-type: there is no cell type {}. The cells have {}", in_quotes(name),
                 list_some(types.levels));
    }
    is_kept[*level] = true;
  }
  for (std::int32_t& code : types.codes) {
    if (code != Factor::missing && !is_kept[code]) {
      code = Factor::missing;
    }
  }
}

}  // namespace

void SummedCells::keep_donors(const std::vector<std::string>& listed, const std::string& source) {
  const std::vector<std::string> unlisted = io::unmatched_names(options.donors, listed);
  if (unlisted.size() == options.donors.size()) {
    fail_input("the cells and {} share no donor. {}", source,
               io::explain_mismatch(options.donors, listed));
  }
  options.donors = io::unmatched_names(options.donors, unlisted);
}

void PseudobulkArguments::declare(Options& options, const std::string& counts_name) {
  counts_.declare(options, counts_name);
  options.add("--donor", donor_column_, "Cell metadata column with each cell's donor")
      .named("COLUMN");
  options
      .add("--cell-type", type_column_,
           "Cell metadata column with each cell's type [all cells are one type]")
      .named("COLUMN");
  options.add("--only-cell-type", only_types_, "Use only this cell type; may be repeated")
      .named("NAME");
  options.input("--genes", genes_, "Gene annotation, as GTF or BED");
  options.choice("--window-around", anchor_,
                 {{"tss", WindowAnchor::start_site}, {"gene", WindowAnchor::gene_body}},
                 "What a gene's cis window surrounds");
  options.add("--min-cells", phenotypes_.min_cells, "Fewest cells of a type that a donor needs")
      .at_least(1);
  options.add("--min-donors", phenotypes_.min_donors, "Fewest donors that a cell type needs")
      .at_least(2);
  options
      .add("--min-detected", phenotypes_.min_detected,
           "Share of the donors in whom a gene needs a count")
      .range(0, 1);
  options.flag("--no-tmm", phenotypes_.tmm, "Use plain library sizes, without TMM", false);
  options.choice(
      "--scale", phenotypes_.scale,
      {{"inverse-normal", PhenotypeScale::inverse_normal}, {"log2cpm", PhenotypeScale::log2_cpm}},
      "Scale of the phenotypes");
}

SummedCells PseudobulkArguments::sum(const Context& context, const CovariateArguments& covariates) {
  const Dataset dataset = counts_.open(context);
  if (donor_column_.empty()) {
    fail_input("--donor must name the cell metadata column with the donors. {} has {}",
               counts_.path(), list_some(dataset.cell_column_names()));
  }
  const Factor donors = dataset.cell_column(donor_column_).factor();
  Factor types = type_column_.empty()
                     ? Factor{{"all"}, std::vector<std::int32_t>(donors.codes.size())}
                     : dataset.cell_column(type_column_).factor();
  if (!only_types_.empty()) {
    keep_levels(types, only_types_);
  }

  const ColumnTable columns = {std::ssize(donors.codes), dataset.cell_column_names(),
                               [&](const std::string& name) { return dataset.cell_column(name); }};
  SummedCells cells{
      .feature_names = dataset.features().names,
      .metadata = covariates.read(context, donors.levels, donor_columns(donors, columns)),
      .options = phenotypes_};
  cells.options.donors = donors.levels;
  cells.options.expression_pcs = covariates.expression_pcs();
  if (has_genes()) {
    const Stage stage(context, "read");
    cells.located = locate_features(context, dataset.features(), read_genes(genes_), anchor_);
  }
  cells.sums = pseudobulk(context, dataset.counts(), donors, types);
  const std::vector<std::string> type_names = cells.sums.cell_types();
  for (const auto& [name, folder] : std::views::zip(type_names, io::folder_names(type_names))) {
    cells.cell_types.push_back({name, folder});
  }
  return cells;
}

}  // namespace cellwarp::cli
