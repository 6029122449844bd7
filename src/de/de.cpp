#include "cellwarp/de.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "de/group_study.hpp"
#include "de/split_slopes.hpp"
#include "formula/syntax.hpp"

namespace cellwarp {
namespace {

using de::GeneFits;
using de::GroupStudy;

void check_options(const DeOptions& options, const Formula& formula) {
  const bool is_hurdle = options.model == DeModel::hurdle;
  const bool has_offset = !formula.syntax().offsets.empty();
  if (options.nagq != 0 && options.nagq != 1) {
    fail_input("--nagq is {}, but must be 0 or 1", options.nagq);
  }
  if (!(options.log_base > 1)) {
    fail_input("--log-base is {}, but must be above 1", options.log_base);
  }
  if (options.normalized && !is_hurdle) {
    fail_input("--model nb needs counts, so it cannot go with --normalized");
  }
  if (is_hurdle && has_offset) {
    fail_input("offset() is for --model nb; the hurdle model takes --library-size");
  }
  if (!options.library_size.empty() && (options.normalized || has_offset)) {
    fail_input("--library-size has no effect with {}; leave one of them out",
               has_offset ? "an offset in the formula" : "--normalized");
  }
  if (is_hurdle && options.nb_effect != NbEffect::automatic) {
    fail_input("--nb-effect is for --model nb");
  }
}

void require_positive(const CountBlock& block) {
  const float* first = block.matrix.values + block.matrix.offsets[0];
  const float* end = first + block.matrix.entries();
  const float* bad = std::find_if(first, end, [](float value) { return value < 0; });
  if (bad != end) {
    fail_input(
        "the matrix holds {}, but 0 must mean undetected and no value be below it; use a "
        "layer that is not centred or scaled",
        *bad);
  }
}

void fit_all(const Context& context, const CountSource& by_gene, std::span<GeneFits* const> models,
             bool checks_sign, Stage& stage) {
  // A block of counts is held twice, and a batch of fits beside it.
  constexpr Index available_bytes_per_entry = 64;
  constexpr Index share_for_fits = 4;
  Index batch_genes = context.backend().primitives<LikelihoodPrimitives>().preferred_batch();
  for (const GeneFits* model : models) {
    const Index bytes = share_for_fits * de::GeneBatch::bytes_per_gene(model->model().layout);
    batch_genes = std::clamp<Index>(context.memory_available() / bytes, 1, batch_genes);
  }
  const CountShape shape = by_gene.shape();
  const Index room = std::min(context.memory_available(),
                              context.backend().available_bytes(context.memory_available()));
  const Index block_entries = std::min(room / available_bytes_per_entry,
                                       batch_genes * ceil_div(shape.entries + 1, shape.features));

  de::GeneBatch batch(context);
  by_gene.scan(context, block_entries, [&](const CountBlock& block) {
    if (checks_sign) {
      require_positive(block);
    }
    // Batches of even size, so that none is left with too few genes to share among the threads.
    const Index genes = block.matrix.rows;
    const Index step = ceil_div(genes, ceil_div(genes, batch_genes + batch_genes / 2));
    for (Index first = 0; first < genes; first += step) {
      const SparseView rows = block.matrix.row_range(first, std::min(step, genes - first));
      for (GeneFits* model : models) {
        batch.load(rows, model->cells());
        model->fit(batch, block.first + first);
      }
      stage.advance(rows.rows);
    }
  });
}

DeFit finish(GroupStudy& study) {
  DeFit& result = study.result;
  const bool is_calibrated = result.design.problem.empty();
  study.fits->finish(result);
  for (DeGene& gene : result.genes) {
    if (!is_calibrated && (has_p_value(gene.status) || gene.status == DeStatus::not_testable)) {
      gene.status = DeStatus::formula_rejected;
      gene.log_p = gene.ci_low = gene.ci_high = not_estimated;
    }
    if (!has_p_value(gene.status)) {
      gene.expression.log_p = gene.detection.log_p = not_estimated;
    }
  }
  de::add_false_discovery_rates(result.genes);
  if (study.split_fits) {
    result.split = de::finish_split(*study.split_fits, is_calibrated);
  }
  return std::move(result);
}

}  // namespace

std::string_view to_string(DeStatus status) {
  switch (status) {
    case DeStatus::ok:
      return "ok";
    case DeStatus::all_detected:
      return "all_detected";
    case DeStatus::separation:
      return "separation";
    case DeStatus::detection_only:
      return "detection_only";
    case DeStatus::not_detected:
      return "not_detected";
    case DeStatus::too_few_cells:
      return "too_few_cells";
    case DeStatus::not_testable:
      return "not_testable";
    case DeStatus::not_converged:
      return "not_converged";
    case DeStatus::formula_rejected:
      return "formula_rejected";
  }
  return "unknown";
}

std::vector<DeFit> differential_expression(const Context& context, const CountSource& counts,
                                           std::span<const std::string> gene_symbols,
                                           const ColumnTable& cells, const DeOptions& options) {
  const Formula formula(options.formula);
  check_options(options, formula);
  const CountShape shape = counts.shape();
  if (cells.rows != shape.cells || std::ssize(gene_symbols) > shape.features) {
    fail_input("the matrix has {} cells and {} genes, but the metadata have {} and {}", shape.cells,
               shape.features, cells.rows, gene_symbols.size());
  }
  const Index genes = options.genes ? std::ssize(*options.genes) : shape.features;
  if (genes == 0 || shape.cells == 0) {
    fail_input("there are {} genes and {} cells, so there is nothing to fit", genes, shape.cells);
  }

  Stage stage(context, "fit", genes);
  std::vector<GroupStudy> studies = de::prepare_groups(
      context, formula,
      de::find_cell_totals(context, counts, gene_symbols, cells, formula, options), genes, options);
  std::vector<GeneFits*> models;
  for (const GroupStudy& study : studies) {
    models.push_back(study.fits.get());
    if (study.split_fits) {
      models.push_back(study.split_fits.get());
    }
  }

  const std::unique_ptr<CountSource> chosen =
      options.genes ? keep_features(counts, *options.genes) : nullptr;
  fit_all(context, *orient(context, chosen ? *chosen : counts, Axis::features), models,
          options.normalized, stage);

  std::vector<DeFit> results;
  for (GroupStudy& study : studies) {
    results.push_back(finish(study));
  }
  return results;
}

}  // namespace cellwarp
