#include <algorithm>

#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "io/eqtl_columns.hpp"
#include "io/eqtl_tables.hpp"

namespace cellwarp::io {
namespace {

void close_all(const std::vector<std::unique_ptr<TableWriter>>& tables) {
  for (const std::unique_ptr<TableWriter>& table : tables) {
    table->close();
  }
}

/// Empties `row`, and returns what it held.
std::string take_text(Row& row) {
  std::string text = row.str();
  row.clear();
  return text;
}

}  // namespace

PairTables::PairTables(const Context& context, std::span<const EqtlStudy> studies,
                       std::span<const std::string> paths, std::string slope_scale)
    : context_(context), studies_(studies), slope_scale_(std::move(slope_scale)) {
  const bool has_intervals = !slope_scale_.empty();
  for (std::size_t i = 0; i < studies.size(); ++i) {
    has_end_distance_.push_back(
        std::ranges::any_of(studies[i].phenotypes.phenotypes,
                            [](const Phenotype& gene) { return gene.start != gene.end; }));
    ColumnNames columns;
    columns.add("phenotype_id variant_id start_distance")
        .add("end_distance", has_end_distance_[i])
        .add(frequency_columns);
    if (const DonorTable& variables = studies[i].interactions; variables.names.empty()) {
      columns.add("pval_nominal slope slope_se").add(place_columns).add("log10_pval");
      columns.add("ci_low ci_high", has_intervals);
    } else {
      add_term_columns(columns, variables);
      add_term_log_columns(columns.add(place_columns), variables);
      if (has_intervals) {
        add_term_interval_columns(columns, variables);
      }
    }
    columns.add("slope_scale", has_intervals);
    tables_.push_back(std::make_unique<TableWriter>(context, paths[i], columns));
  }
}

void PairTables::set_variants(Index study, const std::string& chromosome,
                              std::span<const TestedVariant> variants) {
  const Stage stage(context_, "write");
  study_ = study;
  variants_.resize(variants.size());
  parallel_ranges(context_, std::ssize(variants), 1024, [&](Index begin, Index end, int) {
    Row row = tables_[study]->make_row();
    for (Index v = begin; v < end; ++v) {
      variants_[v] = {variants[v].position, take_text(row.text(variants[v].id)),
                      take_text(add_frequency(row, variants[v])),
                      take_text(add_place(row, chromosome, variants[v]))};
    }
  });
}

void PairTables::write(std::span<const PhenotypePairs> pairs) {
  constexpr Index rows_per_piece = 256;
  std::vector<std::pair<const PhenotypePairs*, Index>> pieces;
  for (const PhenotypePairs& gene : pairs) {
    for (Index first = 0; first < gene.effects.rows(); first += rows_per_piece) {
      pieces.emplace_back(&gene, first);
    }
    rows_ += gene.effects.rows();
  }
  constexpr Index fields_per_row = 14;
  tables_[study_]->write_rows(
      std::ssize(pieces),
      [&](Index piece, Row& row) {
        const auto [gene, first] = pieces[piece];
        format(*gene, first, std::min(gene->effects.rows(), first + rows_per_piece), row);
      },
      rows_per_piece * fields_per_row);
}

void PairTables::format(const PhenotypePairs& pairs, Index first, Index end, Row& row) const {
  const Phenotype& gene = studies_[study_].phenotypes.phenotypes[pairs.phenotype];
  const std::string id = tables_[study_]->make_row().text(gene.id).str();
  const bool has_end_distance = has_end_distance_[study_];
  for (Index i = first; i < end; ++i) {
    const VariantText& variant = variants_[pairs.first_variant + i];
    row.formatted(id).formatted(variant.id).integer(variant.position - gene.start);
    if (has_end_distance) {
      row.integer(variant.position - gene.end);
    }
    row.formatted(variant.frequency);
    for (const Effect& effect : pairs.effects.row(i)) {
      add_effect(row, effect);
    }
    row.formatted(variant.place);
    for (const Effect& effect : pairs.effects.row(i)) {
      row.number(effect.p.log10());
    }
    if (!slope_scale_.empty()) {
      for (const Effect& effect : pairs.effects.row(i)) {
        add_interval(row, effect, pairs.interval_multiplier);
      }
      row.text(slope_scale_);
    }
    row.end_row();
  }
}

Index PairTables::close() {
  close_all(tables_);
  return rows_;
}

TransTables::TransTables(const Context& context, std::span<const EqtlStudy> studies,
                         std::span<const std::string> paths, std::string slope_scale)
    : studies_(studies), slope_scale_(std::move(slope_scale)) {
  ColumnNames columns;
  columns.add("variant_id phenotype_id pval b b_se r2 af")
      .add(place_columns)
      .add("log10_pval ci_low ci_high slope_scale");
  for (const std::string& path : paths) {
    tables_.push_back(std::make_unique<TableWriter>(context, path, columns));
  }
}

void TransTables::write(Index study, const std::string& chromosome,
                        std::span<const TransPair> pairs) {
  rows_ += std::ssize(pairs);
  tables_[study]->write_rows(std::ssize(pairs), [&](Index i, Row& row) {
    const TransPair& pair = pairs[i];
    row.text(pair.variant->id).text(studies_[study].phenotypes.phenotypes[pair.phenotype].id);
    add_effect(row, pair.effect).number(pair.r2).number(pair.variant->af);
    add_place(row, chromosome, *pair.variant).number(pair.effect.p.log10());
    add_interval(row, pair.effect, pair.interval_multiplier).text(slope_scale_);
  });
}

Index TransTables::close() {
  close_all(tables_);
  return rows_;
}

}  // namespace cellwarp::io
