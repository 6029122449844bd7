#include "study_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/stage.hpp"
#include "io/h5ad_writer.hpp"
#include "io/table_writer.hpp"

namespace cellwarp::cli {
namespace {

using io::Row;
using Names = std::vector<std::string>;

void write_table(Run& run, const std::string& name, const Names& header, Index rows,
                 const io::TableWriter::Formatter& format) {
  io::TableWriter table(run.context, run.output(name), header);
  table.write_rows(rows, format);
  table.close();
}

void write_text(Run& run, const std::string& name, std::string_view text) {
  io::OutputFile file(run.output(name));
  file.write(text);
  file.close();
}

Names joined(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Row& add_interval(Row& row, const Interval& interval) {
  return row.text(interval.chromosome).integer(interval.start).integer(interval.end);
}

Row& add_type(Row& row, const SimulatedStudy& study, Index type) {
  return type == GeneTruth::none ? row.missing() : row.text(study.cell_types()[type]);
}

void write_gene_truth(Run& run, const SimulatedStudy& study) {
  const Names header = {"gene",          "module", "marker_of",     "case_effect",   "variant",
                        "effect_allele", "slope",  "allele_effect", "eqtl_cell_type"};
  write_table(run, "truth/genes.tsv", header, study.design().genes, [&](Index gene, Row& row) {
    const GeneTruth& truth = study.truth()[gene];
    row.text(study.genes()[gene].id)
        .integer(truth.module == GeneTruth::none ? -1 : truth.module + 1);
    add_type(row, study, truth.marked_type).number(truth.case_effect);
    if (truth.causal_variant == GeneTruth::none) {
      row.missing().missing();
    } else {
      const SimulatedVariant variant = study.variant(truth.causal_variant);
      row.text(variant.id).text({&variant.alt, 1});
    }
    add_type(row.number(truth.slope).number(truth.allele_effect), study, truth.eqtl_type);
  });
}

void write_donors(Run& run, const SimulatedStudy& study) {
  Names header = {"donor"};
  std::vector<Factor> columns;
  for (const Column& column : study.donor_columns()) {
    header.push_back(column.name());
    columns.push_back(column.factor());
  }
  write_table(run, "donors.tsv", header, study.design().donors, [&](Index donor, Row& row) {
    row.text(study.donors()[donor]);
    for (const Factor& column : columns) {
      row.text(column.levels[column.codes[donor]]);
    }
  });
}

/// Appends the bytes that `encode` makes of each variant's calls, working on all threads.
template <class Encode>
void write_variants(const Context& context, const SimulatedStudy& study, io::OutputFile& file,
                    const Encode& encode) {
  constexpr Index variants_per_piece = 128;
  const StudyDesign& design = study.design();
  std::vector<std::string> pieces(context.threads());
  Stage stage(context, "write", design.variants);
  file.write_pieces(context, ceil_div(design.variants, variants_per_piece),
                    [&](Index piece, int worker) {
                      const Index first = piece * variants_per_piece;
                      Matrix<std::uint8_t> calls(
                          std::min(variants_per_piece, design.variants - first), design.donors);
                      study.genotypes(first, calls.view());
                      std::string& bytes = pieces[worker];
                      bytes.clear();
                      for (Index i = 0; i < calls.rows(); ++i) {
                        encode(first + i, calls.row(i), bytes);
                      }
                      stage.advance(calls.rows());
                      return std::string_view(bytes);
                    });
  file.close();
}

std::string vcf_header(const SimulatedStudy& study, bool with_dosages) {
  std::string header = "##fileformat=VCFv4.2\n##source=cellwarp simulate\n";
  for (const std::string& chromosome : study.chromosomes()) {
    header += fmt::format("##contig=<ID={},length={}>\n", chromosome, study.chromosome_length());
  }
  header += "##FORMAT=<ID=GT,Number=1,Type=String,Description=\"Genotype\">\n";
  if (with_dosages) {
    header += "##FORMAT=<ID=DS,Number=A,Type=Float,Description=\"Expected ALT alleles\">\n";
  }
  return header + fmt::format("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{}\n",
                              fmt::join(study.donors(), "\t"));
}

}  // namespace

void write_study_basics(Run& run, const SimulatedStudy& study) {
  std::string gtf;
  for (const Gene& gene : study.genes()) {
    gtf +=
        fmt::format("{}\tcellwarp\tgene\t{}\t{}\t.\t{}\t.\tgene_id \"{}\";\n", gene.body.chromosome,
                    gene.body.start + 1, gene.body.end, gene.minus_strand ? '-' : '+', gene.id);
  }
  write_text(run, "genes.gtf", gtf);
  write_donors(run, study);
  write_gene_truth(run, study);
}

void write_rna(Run& run, const SimulatedStudy& study, bool compress) {
  const SimulatedCells cells = study.rna(run.context);
  Names genes;
  for (const Gene& gene : study.genes()) {
    genes.push_back(gene.id);
  }
  io::write_h5ad(run.context, run.output("rna.h5ad"),
                 {*cells.counts, cells.names, genes, cells.columns, cells.latent}, compress);
}

void write_phenotypes(Run& run, const SimulatedStudy& study) {
  const Matrix<double> values = study.phenotypes(run.context);
  write_table(run, "phenotypes.bed.gz",
              joined({"#chr", "start", "end", "phenotype_id"}, study.donors()), values.rows(),
              [&](Index i, Row& row) {
                const Gene& gene = study.genes()[i];
                add_interval(row, {gene.body.chromosome, gene.tss() - 1, gene.tss()})
                    .text(gene.id)
                    .numbers(values.row(i));
              });
  io::write_matrix(run.context, run.output("covariates.tsv"), "id", study.covariate_names(),
                   study.donors(), study.covariates().view());
}

void write_vcf(Run& run, const SimulatedStudy& study, bool with_dosages) {
  io::OutputFile file(run.output("genotypes.vcf.gz"));
  file.write(vcf_header(study, with_dosages));
  write_variants(
      run.context, study, file,
      [&](Index number, std::span<const std::uint8_t> calls, std::string& text) {
        constexpr std::array<std::string_view, 3> genotypes = {"\t0/0", "\t0/1", "\t1/1"};
        const SimulatedVariant variant = study.variant(number);
        text +=
            fmt::format("{}\t{}\t{}\t{}\t{}\t.\tPASS\t.\t{}", variant.chromosome, variant.position,
                        variant.id, variant.ref, variant.alt, with_dosages ? "GT:DS" : "GT");
        const std::vector<double> dosages =
            with_dosages ? study.dosages(number, calls) : std::vector<double>();
        std::array<char, io::max_number_bytes> digits{};
        for (std::size_t donor = 0; donor < calls.size(); ++donor) {
          text += genotypes[calls[donor]];
          if (with_dosages) {
            text.append(1, ':').append(digits.data(),
                                       io::format_number(digits.data(), dosages[donor]));
          }
        }
        text += '\n';
      });
}

void write_plink(Run& run, const SimulatedStudy& study) {
  write_table(run, "genotypes.fam", {}, study.design().donors, [&](Index donor, Row& row) {
    row.integer(0).text(study.donors()[donor]).integer(0).integer(0).integer(0).integer(-9);
  });
  write_table(run, "genotypes.bim", {}, study.design().variants, [&](Index number, Row& row) {
    const SimulatedVariant variant = study.variant(number);
    row.text(variant.chromosome)
        .text(variant.id)
        .integer(0)
        .integer(variant.position)
        .text({&variant.alt, 1})
        .text({&variant.ref, 1});
  });

  io::OutputFile file(run.output("genotypes.bed"));
  file.write("\x6c\x1b\x01");
  write_variants(run.context, study, file,
                 [](Index /*number*/, std::span<const std::uint8_t> calls, std::string& bytes) {
                   constexpr std::array<unsigned, 3> codes = {3, 2,
                                                              0};  // By copies of A1, which is ALT.
                   for (std::size_t first = 0; first < calls.size(); first += 4) {
                     unsigned packed = 0;
                     for (std::size_t k = 0; k < 4 && first + k < calls.size(); ++k) {
                       packed |= codes[calls[first + k]] << (2 * k);
                     }
                     bytes += static_cast<char>(packed);
                   }
                 });
}

void write_atac(Run& run, const SimulatedStudy& study, bool compress) {
  const SimulatedPeaks peaks = study.peaks();
  const SimulatedCells cells = study.atac(peaks);
  Names peak_names;
  std::ranges::transform(peaks.intervals, std::back_inserter(peak_names), peak_name);
  io::write_h5ad(run.context, run.output("atac.h5ad"),
                 {*cells.counts, cells.names, peak_names, cells.columns}, compress);
  write_table(run, "peaks.bed", {}, std::ssize(peak_names),
              [&](Index i, Row& row) { add_interval(row, peaks.intervals[i]); });

  write_table(run, "markers.tsv", {"gene", "label", "logfc"}, study.design().genes,
              [&](Index gene, Row& row) {
                if (const Index type = study.truth()[gene].marked_type; type != GeneTruth::none) {
                  add_type(row.text(study.genes()[gene].id), study, type)
                      .number(std::log(SimulatedStudy::marker_fold_change));
                }
              });
  write_text(run, "tree.nwk", to_newick(study.tree()));

  const std::vector<SimulatedRegion> regions = study.regions(peaks);
  const auto region_name = [](Index i) { return fmt::format("region{}", i + 1); };
  write_table(run, "regions.bed", {}, std::ssize(regions), [&](Index i, Row& row) {
    add_interval(row, regions[i].interval)
        .text(region_name(i))
        .text(study.genes()[regions[i].gene].id);
  });
  write_table(
      run, "truth/regions.tsv", {"region", "label"}, std::ssize(regions), [&](Index i, Row& row) {
        row.text(region_name(i))
            .text(regions[i].node == SimulatedPeaks::broad ? "Broad"
                                                           : study.tree().name(regions[i].node));
      });
  const Factor types = cells.columns.front().factor();
  write_table(
      run, "truth/atac_cells.tsv", {"cell", "label"}, std::ssize(cells.names),
      [&](Index i, Row& row) { row.text(cells.names[i]).text(types.levels[types.codes[i]]); });
}

}  // namespace cellwarp::cli
