#include <algorithm>

#include "command.hpp"
#include "core/fail.hpp"
#include "study_files.hpp"

namespace cellwarp::cli {
namespace {

enum class GenotypeFormat { both, vcf, plink };

class SimulateCommand final : public Command {
 public:
  About about() const override {
    return {.name = "simulate",
            .summary = "Simulate a study with planted truth, at any size",
            .example = "cellwarp simulate --rna --cells 100000 --genes 5000 --out study"};
  }

  void declare(Options& options) override {
    options.flag("--rna", rna_,
                 "Write RNA counts. Without --rna, --eqtl or --atac, all three are written");
    options.flag("--eqtl", eqtl_, "Write genotypes, donor-level phenotypes and covariates");
    options.flag("--atac", atac_, "Write ATAC counts, markers, a tree and regions");

    options.add("--donors", design_.donors, "Donors").at_least(1);
    options.add("--cell-types", design_.cell_types, "Cell types").range(1, 1000);
    options.add("--genes", design_.genes, "Genes").at_least(1);
    options.add("--chromosomes", design_.chromosomes, "Chromosomes").range(1, 22);
    options
        .add("--genome-length", genome_length_,
             "Bases in all [400 a variant or peak, 4,000 a gene, whichever is most]")
        .range(1, 1e12);

    options.add("--cells", design_.cells, "RNA cells").at_least(1);
    options.add("--density", design_.density, "Share of RNA counts that are not zero")
        .range(1e-4, 0.95);
    options.add("--latent-dimensions", design_.latent_dimensions, "Dimensions of X_pca")
        .range(1, 10'000);
    options.add("--modules", design_.modules, "Planted gene modules").at_least(0);
    options.add("--de-share", design_.differential_share, "Share of genes that differ in cases")
        .range(0, 0.5);

    options.add("--variants", design_.variants, "Variants").at_least(1);
    options.add("--eqtl-share", design_.eqtl_share, "Share of genes with an eQTL").range(0, 0.5);
    options.add("--covariates", design_.covariates, "Covariates of the phenotypes")
        .range(0, 10'000);
    options.choice("--genotype-format", format_,
                   {{"both", GenotypeFormat::both},
                    {"vcf", GenotypeFormat::vcf},
                    {"plink", GenotypeFormat::plink}},
                   "Genotype files");
    options.flag("--dosages", dosages_, "Add imputed dosages (DS) to the VCF");

    options.add("--atac-cells", design_.atac_cells, "ATAC cells").at_least(1);
    options.add("--peaks", design_.peaks, "Peaks").at_least(1);
    options.add("--fragments", design_.fragments, "Mean fragments in an ATAC cell").range(1, 1e6);
    options.add("--regions", design_.regions, "Regions to label").at_least(0);
    options.flag("--compress", compress_, "Compress the h5ad files with gzip");
  }

  void run(Run& run) override {
    if (!rna_ && !eqtl_ && !atac_) {
      rna_ = eqtl_ = atac_ = true;
    }
    if (dosages_ && (!eqtl_ || format_ == GenotypeFormat::plink)) {
      fail_input("--dosages needs a VCF. Pass --eqtl and --genotype-format vcf");
    }
    design_.seed = run.seed;
    design_.genome_length = genome_length_.value_or(default_genome_length());
    genome_length_ = design_.genome_length;
    require_memory(run.context);

    const SimulatedStudy study(design_);
    write_study_basics(run, study);
    if (rna_) {
      write_rna(run, study, compress_);
      run.found("cells", design_.cells);
    }
    if (eqtl_) {
      write_genetics(run, study);
    }
    if (atac_) {
      write_atac(run, study, compress_);
      run.found("atac_cells", design_.atac_cells);
    }
    run.found("genes", design_.genes);
  }

 private:
  Index default_genome_length() const {
    constexpr double bases_per_site = 400;  // 5,000 variants in a cis window of 2 Mb.
    constexpr double bases_per_gene = 4000;
    const auto sites =
        static_cast<double>(std::max(eqtl_ ? design_.variants : 0, atac_ ? design_.peaks : 0));
    const auto unwritten_sites = static_cast<double>(std::max(design_.variants, design_.peaks));
    return static_cast<Index>(std::min(
        1e12, std::max({bases_per_site * sites, bases_per_gene * static_cast<double>(design_.genes),
                        8 * unwritten_sites})));
  }

  /// Counts and genotypes are streamed, but what describes cells, genes and peaks is held whole.
  void require_memory(const Context& context) const {
    const auto bytes = [](Index rows, Index cols, Index bytes_each) {
      return static_cast<double>(rows) * static_cast<double>(cols + 16) *
             static_cast<double>(bytes_each);
    };
    const double rna = rna_ ? bytes(design_.cells, design_.latent_dimensions + 32, 4) +
                                  bytes(design_.genes, design_.donors, 4)
                            : 0;
    const double eqtl = eqtl_ ? bytes(design_.genes + design_.covariates, design_.donors, 8) : 0;
    const double atac = atac_ ? bytes(design_.peaks, design_.cell_types, 12) +
                                    bytes(design_.atac_cells + design_.regions, 0, 8)
                              : 0;
    const double needed =
        bytes(design_.genes + design_.donors, 0, 16) + std::max({rna, eqtl, atac});
    if (needed > static_cast<double>(context.memory_budget())) {
      fail_input(
          "a study of this size needs about {:.0f} MiB of memory. Raise --memory, or make it "
          "smaller",
          needed / 0x1p20);
    }
  }

  void write_genetics(Run& run, const SimulatedStudy& study) const {
    write_phenotypes(run, study);
    if (format_ != GenotypeFormat::plink) {
      write_vcf(run, study, dosages_);
    }
    if (format_ != GenotypeFormat::vcf) {
      write_plink(run, study);
    }
    run.found("donors", design_.donors);
    run.found("variants", design_.variants);
  }

  StudyDesign design_;
  std::optional<Index> genome_length_;
  GenotypeFormat format_ = GenotypeFormat::both;
  bool rna_ = false;
  bool eqtl_ = false;
  bool atac_ = false;
  bool dosages_ = false;
  bool compress_ = false;
};

}  // namespace

std::unique_ptr<Command> simulate_command() {
  return std::make_unique<SimulateCommand>();
}

}  // namespace cellwarp::cli
