#include "cellwarp/de.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "de/gene_stream.hpp"
#include "de/group_study.hpp"
#include "de/split_slopes.hpp"
#include "formula/syntax.hpp"

namespace cellwarp {
namespace {

using de::GeneFits;
using de::GroupStudy;

void check_options(const Context& context, const DeOptions& options, const Formula& formula) {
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
    context.notice(fmt::format("--library-size is not used with {}",
                               has_offset ? "an offset in the formula" : "--normalized"));
  }
  if (is_hurdle && options.nb_effect != NbEffect::automatic) {
    fail_input("--nb-effect is for --model nb");
  }
}

/// Refuses values below 0 as they go by.
class LogExpression final : public CountSource {
 public:
  explicit LogExpression(const CountSource& source) : source_(source) {}

  CountShape shape() const override { return source_.shape(); }
  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override {
    source_.scan(context, max_entries, [&](const CountBlock& block) {
      parallel_rows(context, block.matrix.offsets, block.matrix.rows, entries_per_task,
                    [&](Index begin, Index end, int) { check(block, begin, end); });
      visit(block);
    });
  }

 private:
  void check(const CountBlock& block, Index begin, Index end) const {
    for (Index row = begin; row < end; ++row) {
      const std::span<const float> values = block.matrix.row_values(row);
      const auto bad = std::ranges::find_if(values, [](float value) { return value < 0; });
      if (bad != values.end()) {
        fail_input(
            "the matrix holds {} for {} {}, but 0 must mean undetected and no value be below it; "
            "use a layer that is not centred or scaled",
            *bad, shape().axis == Axis::cells ? "cell" : "gene", block.first + row + 1);
      }
    }
  }

  const CountSource& source_;
};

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
  std::unreachable();
}

std::vector<DeFit> differential_expression(const Context& context, const CountSource& counts,
                                           std::span<const std::string> gene_symbols,
                                           const ColumnTable& cells, const DeOptions& options) {
  const Formula formula(options.formula);
  check_options(context, options, formula);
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

  const LogExpression checked(counts);
  const CountSource& values = options.normalized ? checked : counts;
  const std::unique_ptr<CountSource> chosen =
      options.genes ? keep_features(values, *options.genes) : nullptr;
  de::fit_all_genes(context, chosen ? *chosen : values, models, stage);

  std::vector<DeFit> results;
  for (GroupStudy& study : studies) {
    results.push_back(finish(study));
  }
  return results;
}

}  // namespace cellwarp
