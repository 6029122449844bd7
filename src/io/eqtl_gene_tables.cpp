#include <algorithm>

#include "io/eqtl_columns.hpp"
#include "io/eqtl_tables.hpp"

namespace cellwarp::io {
namespace {

void add_missing(Row& row, Index fields) {
  for (Index i = 0; i < fields; ++i) {
    row.missing();
  }
}

bool has_any(const GeneTableStyle& style, std::string Phenotype::* label) {
  return std::ranges::any_of(style.study.phenotypes.phenotypes,
                             [&](const Phenotype& gene) { return !(gene.*label).empty(); });
}

/// The columns of a gene's test, which its signals share.
class GeneColumns {
 public:
  GeneColumns(const GeneTableStyle& style, bool has_rank)
      : style_(style),
        has_rank_(has_rank),
        permutes_(!uses_acat(style.options)),
        has_dispersion_(style.options.model == EqtlModel::negative_binomial),
        has_groups_(has_any(style, &Phenotype::group)),
        has_symbols_(has_any(style, &Phenotype::symbol)) {
    names_.add("phenotype_id num_var")
        .add("beta_shape1 beta_shape2 true_df pval_true_df", permutes_)
        .add("phi", has_dispersion_)
        .add("variant_id start_distance end_distance ma_samples ma_count af")
        .add("pval_nominal slope slope_se")
        .add(permutes_ ? "pval_perm pval_beta" : "pval_acat")
        .add(has_rank ? "rank" : "qval")
        .add("pval_nominal_threshold", permutes_ && !has_rank)
        .add(place_columns)
        .add("ci_low ci_high log10_pval_nominal pval log10_pval")
        .add("egene", !has_rank)
        .add("group_id group_size", has_groups_)
        .add("slope_scale status")
        .add("symbol", has_symbols_);
  }

  const ColumnNames& names() const { return names_; }

  void format(const CisGene& gene, int rank, Row& row) const {
    const Phenotype& phenotype = style_.study.phenotypes.phenotypes[gene.phenotype];
    row.text(phenotype.id).integer(gene.variant_count);
    if (gene.is_tested()) {
      add_test(gene, phenotype, rank, row);
    } else {
      add_missing(row, std::ranges::find(names_, "egene") - names_.begin() - 2);
    }
    if (!has_rank_) {
      row.integer(gene.is_egene ? 1 : 0);
    }
    if (has_groups_) {
      row.text(phenotype.group.empty() ? phenotype.id : phenotype.group).integer(gene.group_size);
    }
    row.text(style_.slope_scale).text(to_string(gene.status));
    if (has_symbols_) {
      row.text(phenotype.symbol);
    }
  }

 private:
  void add_test(const CisGene& gene, const Phenotype& phenotype, int rank, Row& row) const {
    const TestedVariant& lead = gene.lead;
    if (permutes_) {
      row.number(gene.beta_shape1).number(gene.beta_shape2).number(gene.true_df);
      row.number(gene.p_true_df.value());
    }
    if (has_dispersion_) {
      row.number(gene.dispersion);
    }
    row.text(lead.id)
        .integer(lead.position - phenotype.start)
        .integer(lead.position - phenotype.end);
    row.integer(lead.ma_samples).integer(lead.ma_count).number(lead.af);
    add_effect(row, gene.effect);
    if (permutes_) {
      row.number(gene.pval_perm);
    }
    row.number(gene.p.value());
    has_rank_ ? row.integer(rank) : row.number(gene.qval);
    if (permutes_ && !has_rank_) {
      row.number(gene.nominal_threshold);
    }
    add_place(row, gene.chromosome, lead).number(gene.ci_low).number(gene.ci_high);
    row.number(gene.effect.p.log10()).number(gene.p.value()).number(gene.p.log10());
  }

  const GeneTableStyle& style_;
  bool has_rank_;
  bool permutes_;
  bool has_dispersion_;
  bool has_groups_;
  bool has_symbols_;
  ColumnNames names_;
};

void write_table(const Context& context, const std::string& path, const ColumnNames& columns,
                 Index rows, const TableWriter::Formatter& format) {
  TableWriter table(context, path, columns);
  table.write_rows(rows, format);
  table.close();
}

}  // namespace

void write_genes(const GeneTableStyle& style, const std::string& path,
                 std::span<const CisGene> genes) {
  const GeneColumns columns(style, false);
  write_table(style.context, path, columns.names(), std::ssize(genes),
              [&](Index i, Row& row) { columns.format(genes[i], 0, row); });
}

void write_signals(const GeneTableStyle& style, const std::string& path,
                   std::span<const IndependentSignal> signals) {
  const GeneColumns columns(style, true);
  write_table(style.context, path, columns.names(), std::ssize(signals),
              [&](Index i, Row& row) { columns.format(signals[i], signals[i].rank, row); });
}

void write_credible_sets(const GeneTableStyle& style, const std::string& path,
                         std::span<const CredibleVariant> variants) {
  ColumnNames columns;
  columns.add("phenotype_id variant_id pip af cs_id").add(place_columns);
  columns.add("pval_nominal slope slope_se log10_pval_nominal ci_low ci_high slope_scale");
  write_table(style.context, path, columns, std::ssize(variants), [&](Index i, Row& row) {
    const CredibleVariant& member = variants[i];
    row.text(style.study.phenotypes.phenotypes[member.phenotype].id).text(member.variant.id);
    row.number(member.pip).number(member.variant.af).integer(member.set);
    add_place(row, member.chromosome, member.variant);
    add_effect(row, member.effect).number(member.effect.p.log10());
    add_interval(row, member.effect, member.interval_multiplier).text(style.slope_scale);
  });
}

void write_interactions(const GeneTableStyle& style, const std::string& path,
                        std::span<const InteractionResult> genes) {
  ColumnNames columns;
  columns.add("phenotype_id variant_id start_distance").add(frequency_columns);
  add_term_columns(columns, style.study.interactions);
  columns.add("tests_emt pval_emt pval_adj_bh").add(place_columns);
  add_term_log_columns(columns, style.study.interactions);
  add_term_interval_columns(columns.add("log10_pval_emt"), style.study.interactions);
  columns.add("slope_scale status");
  const Index test_fields = std::ssize(columns) - 3;
  const bool has_symbols = has_any(style, &Phenotype::symbol);
  columns.add("symbol", has_symbols);
  write_table(style.context, path, columns, std::ssize(genes), [&](Index i, Row& row) {
    const InteractionResult& gene = genes[i];
    const Phenotype& phenotype = style.study.phenotypes.phenotypes[gene.phenotype];
    row.text(phenotype.id);
    if (gene.status == PhenotypeStatus::tested) {
      add_frequency(row.text(gene.lead.id).integer(gene.lead.position - phenotype.start),
                    gene.lead);
      for (const Effect& effect : gene.effects) {
        add_effect(row, effect);
      }
      row.integer(gene.effective_tests).number(gene.p.value()).number(gene.fdr);
      add_place(row, gene.chromosome, gene.lead);
      for (const Effect& effect : gene.effects) {
        row.number(effect.p.log10());
      }
      row.number(gene.p.log10());
      for (const Effect& effect : gene.effects) {
        add_interval(row, effect, gene.interval_multiplier);
      }
    } else {
      add_missing(row, test_fields);
    }
    row.text(style.slope_scale).text(to_string(gene.status));
    if (has_symbols) {
      row.text(phenotype.symbol);
    }
  });
}

void write_effect_differences(const Context& context, const std::string& path,
                              std::span<const EqtlStudy> studies, const CisResult& result) {
  ColumnNames columns;
  columns.add("phenotype_id variant_id lead_cell_type").add(place_columns);
  columns.add("cell_types pval_nominal pval log10_pval fdr");
  for (const EqtlStudy& study : studies) {
    columns.insert(columns.end(), {"slope_" + study.name, "slope_se_" + study.name});
  }
  write_table(context, path, columns, std::ssize(result.differences), [&](Index i, Row& row) {
    const EffectDifference& difference = result.differences[i];
    const EqtlStudy& study = studies[difference.study];
    const CisGene& gene = result.studies[difference.study].genes[difference.gene];
    row.text(study.phenotypes.phenotypes[gene.phenotype].id).text(gene.lead.id).text(study.name);
    add_place(row, gene.chromosome, gene.lead).integer(difference.studies_compared);
    row.number(difference.p_nominal.value()).number(difference.p.value());
    row.number(difference.p.log10()).number(difference.fdr);
    for (const Effect& effect : difference.effects) {
      row.number(effect.slope).number(effect.slope_se);
    }
  });
}

}  // namespace cellwarp::io
