#include <algorithm>
#include <cmath>

#include "command.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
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
    options.input("--sample-map", sample_map_,
                  "Table of a sample's name in the genotypes and elsewhere");
    options.input("--donors", donor_list_, "Keep only the donors in this list");
    covariates_.declare(options);
    options.flag("--all-scales", all_scales_,
                 "Also write each cell type's raw counts and log2 CPM");
  }

  void run(Run& run) override {
    if (covariates_.needs_genotypes() && genotypes_.empty()) {
      fail_input("--genotype-pcs needs --genotypes");
    }
    SummedCells cells = arguments_.sum(run.context, covariates_);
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
  void choose_donors(const Context& context, SummedCells& cells) const {
    if (!donor_list_.empty()) {
      cells.keep_donors(read_donor_list(donor_list_), donor_list_);
    }
    if (!genotypes_.empty()) {
      const std::unique_ptr<GenotypeSource> genotypes = open_genotypes(
          context, {genotypes_.begin(), genotypes_.end()}, {.sample_map = sample_map_});
      cells.keep_donors(genotypes->samples(), genotypes->name());
      covariates_.add_genotype_pcs(context, *genotypes, cells.options.donors, cells.metadata);
    }
  }

  void write_cell_types(Run& run, SummedCells& cells, std::vector<double>& tmm) const {
    choose_donors(run.context, cells);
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
      const DonorTable& covariates = result->covariates;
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
  std::string sample_map_;
  CovariateArguments covariates_;
  bool all_scales_ = false;
};

}  // namespace

std::unique_ptr<Command> pseudobulk_command() {
  return std::make_unique<PseudobulkCommand>();
}

}  // namespace cellwarp::cli
