#include <algorithm>
#include <cmath>

#include "command.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"
#include "io/table_writer.hpp"
#include "pseudobulk_arguments.hpp"

namespace cellwarp::cli {
namespace {

using io::Row;
using Names = std::vector<std::string>;

/// Whole sums keep all their digits, and so do those of corrected counts.
void add_sum(Row& row, double sum) {
  constexpr double largest_exact = 0x1p53;
  if (sum < largest_exact && sum == std::floor(sum)) {
    row.integer(static_cast<Index>(sum));
  } else {
    row.exact(sum);
  }
}

void write_counts(Run& run, const SummedCells& cells) {
  Names header = {"gene"};
  for (const PseudobulkSample& sample : cells.sums.samples) {
    header.push_back(sample.cell_type + ":" + sample.donor);
  }
  if (const std::optional<Index> repeat = find_repeat(header)) {
    fail_input(
        "two pairs of cell type and donor are both written {}. Remove the ':' from their names",
        in_quotes(header[*repeat]));
  }
  const Matrix<double>& sums = cells.sums.sums;
  io::TableWriter table(run.context, run.output("counts.tsv.gz"), header);
  table.write_rows(sums.cols(), [&](Index gene, Row& row) {
    row.text(cells.feature_names[gene]);
    for (Index sample = 0; sample < sums.rows(); ++sample) {
      add_sum(row, sums(sample, gene));
    }
  });
  table.close();
}

/// `tmm` is NaN for a sample that is in no cell type's phenotypes.
void write_samples(Run& run, const SummedCells& cells, const std::vector<double>& tmm) {
  io::TableWriter table(run.context, run.output("samples.tsv"),
                        {"cell_type", "donor", "n_cells", "lib_size", "kept", "tmm", "folder"});
  table.write_rows(std::ssize(tmm), [&](Index i, Row& row) {
    const PseudobulkSample& sample = cells.sums.samples[i];
    add_sum(row.text(sample.cell_type).text(sample.donor).integer(sample.cells),
            sample.library_size);
    row.integer(std::isnan(tmm[i]) ? 0 : 1).exact(tmm[i]);
    row.text(std::ranges::find(cells.cell_types, sample.cell_type, &SummedCells::CellType::name)
                 ->folder);
  });
  table.close();
}

void write_bed(Run& run, const std::string& name, const PhenotypeTable& table,
               const Matrix<double>& values) {
  Names header = {"#chr", "start", "end", "phenotype_id"};
  header.insert(header.end(), table.donors.begin(), table.donors.end());
  io::TableWriter bed(run.context, run.output(name), header);
  bed.write_rows(values.rows(), [&](Index i, Row& row) {
    const Phenotype& phenotype = table.phenotypes[i];
    row.text(phenotype.chromosome)
        .integer(phenotype.start - 1)
        .integer(phenotype.end)
        .text(phenotype.id)
        .numbers(values.row(i));
  });
  bed.close();
}

Names read_donor_list(const std::string& path) {
  Names donors;
  for (io::TableReader list(path, {.header = false, .split_on_spaces = false}); list.next();) {
    donors.emplace_back(list.text(0));
  }
  return donors;
}

/// Those of `donors` who are also in `others`, which come from `source`.
Names restrict_to(const Names& donors, const Names& others, std::string_view source) {
  const std::vector<Index> matches = io::match_names(donors, others);
  Names kept;
  for (std::size_t i = 0; i < donors.size(); ++i) {
    if (matches[i] >= 0) {
      kept.push_back(donors[i]);
    }
  }
  if (kept.empty()) {
    fail_input("the cells and {} share no donor. {}", source, io::explain_mismatch(donors, others));
  }
  return kept;
}

Names donors_with_all_values(const DonorTable& table) {
  Names donors;
  for (Index j = 0; j < std::ssize(table.donors); ++j) {
    bool is_complete = true;
    for (Index i = 0; i < table.values.rows(); ++i) {
      is_complete = is_complete && !std::isnan(table.values(i, j));
    }
    if (is_complete) {
      donors.push_back(table.donors[j]);
    }
  }
  return donors;
}

/// The variables of both tables for the donors of `own`, even if it has no variables itself.
DonorTable with_variables(DonorTable own, const DonorTable& others) {
  const std::vector<Index> columns = io::match_names(own.donors, others.donors);
  Matrix<double> values(own.values.rows() + std::ssize(others.names), std::ssize(own.donors));
  std::ranges::copy(own.values.values(), values.data());
  for (Index i = 0; i < std::ssize(others.names); ++i) {
    own.names.push_back(others.names[i]);
    for (Index j = 0; j < values.cols(); ++j) {
      values(own.values.rows() + i, j) = others.values(i, columns[j]);
    }
  }
  own.values = std::move(values);
  return own;
}

class PseudobulkCommand final : public Command {
 public:
  About about() const override {
    return {.name = "pseudobulk",
            .summary = "Sum cells by donor and cell type, and make phenotypes for eQTL mapping",
            .example =
                "cellwarp pseudobulk rna.h5ad --donor donor --cell-type cell_type --genes "
                "genes.gtf --out bulk"};
  }

  void declare(Options& options) override {
    arguments_.declare(options, "COUNTS");
    options.input("--genotypes", genotypes_,
                  "Keep only the donors in these genotypes; may be repeated");
    options.input("--donors", donor_list_, "Keep only the donors in this list");
    options.input("--covariates", covariates_, "Table of further donor covariates");
    options
        .add("--expression-pcs", expression_pcs_,
             "Expression PCs among the covariates [the scree plot's elbow]")
        .at_least(0);
    options.add("--genotype-pcs", genotype_pcs_, "Genotype PCs among the covariates").at_least(0);
    options.flag("--all-scales", all_scales_,
                 "Also write each cell type's raw counts and log2 CPM");
  }

  void run(Run& run) override {
    if (genotype_pcs_ > 0 && genotypes_.empty()) {
      fail_input("--genotype-pcs needs --genotypes");
    }
    SummedCells cells = arguments_.sum(run.context);
    write_counts(run, cells);
    run.found("samples", std::ssize(cells.sums.samples));

    std::vector<double> tmm(cells.sums.samples.size(), std::nan(""));
    if (arguments_.has_genes()) {
      write_cell_types(run, cells, tmm);
    } else {
      run.context.notice("without --genes only the sums are written, and no phenotypes");
    }
    write_samples(run, cells, tmm);
  }

 private:
  /// Narrows `donors` to those with genotypes and covariates, and returns those covariates.
  DonorTable choose_donors(const Context& context, Names& donors) const {
    if (!donor_list_.empty()) {
      donors = restrict_to(donors, read_donor_list(donor_list_), donor_list_);
    }
    DonorTable known;
    if (!covariates_.empty()) {
      known = read_donor_table(context, covariates_, donors);
      donors = restrict_to(donors, donors_with_all_values(known), covariates_);
    }
    if (genotypes_.empty()) {
      return known;
    }
    const std::unique_ptr<GenotypeSource> genotypes =
        open_genotypes(context, {genotypes_.begin(), genotypes_.end()});
    donors = restrict_to(donors, genotypes->samples(), genotypes->name());
    return join_variables(genotype_pcs(context, *genotypes, donors, genotype_pcs_), known);
  }

  void write_cell_types(Run& run, SummedCells& cells, std::vector<double>& tmm) const {
    cells.options.donors = cells.metadata.donors;
    cells.options.expression_pcs = expression_pcs_;
    const DonorTable known = choose_donors(run.context, cells.options.donors);

    Index written = 0;
    for (const SummedCells::CellType& type : cells.cell_types) {
      const std::optional<CellTypePhenotypes> result = cells.phenotypes(run.context, type);
      if (!result) {
        continue;
      }
      ++written;
      const PhenotypeTable& table = result->phenotypes;
      for (std::size_t j = 0; j < result->samples.size(); ++j) {
        tmm[result->samples[j]] = result->tmm_factors[j];
      }
      write_bed(run, type.folder + "/phenotypes.bed.gz", table, table.values);
      if (all_scales_) {
        write_bed(run, type.folder + "/counts.bed.gz", table, result->counts);
        write_bed(run, type.folder + "/log2cpm.bed.gz", table, result->log2_cpm);
      }
      const DonorTable covariates = with_variables(result->covariates, known);
      io::write_matrix(run.context, run.output(type.folder + "/covariates.tsv"), "id",
                       covariates.names, table.donors, covariates.values.view());
      run.context.notice(fmt::format("{}: {} donors, {} genes, {} expression PCs", type.name,
                                     table.donors.size(), table.phenotypes.size(),
                                     result->expression_pcs));
    }
    run.found("cell_types_with_phenotypes", written);
  }

  PseudobulkArguments arguments_;
  Names genotypes_;
  std::string donor_list_;
  std::string covariates_;
  std::optional<Index> expression_pcs_;
  Index genotype_pcs_ = 0;
  bool all_scales_ = false;
};

}  // namespace

std::unique_ptr<Command> pseudobulk_command() {
  return std::make_unique<PseudobulkCommand>();
}

}  // namespace cellwarp::cli
