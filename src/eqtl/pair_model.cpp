#include "eqtl/pair_model.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr Index max_phenotypes_together = 24;
constexpr Index max_effects_together = Index{1} << 19;
/// Decoding a variant costs about two products, so a few products outside the windows pay.
constexpr Index phenotypes_always_together = 4;

bool can_join(const PhenotypeFits& fits, VariantRange window, Index terms) {
  const Index span = std::max(fits.span.end, window.end) - std::min(fits.span.begin, window.begin);
  const Index allowed =
      fits.size() < phenotypes_always_together ? 2 * window.size() : window.size() * 4 / 3;
  return fits.size() < max_phenotypes_together && span <= allowed &&
         fits.size() * span * terms < max_effects_together;
}

}  // namespace

void fit_windows(const PairModel& model, const Cohort& cohort, std::span<const UnitWindow> windows,
                 const std::function<void(const PhenotypeFits&)>& visit) {
  PhenotypeFits fits;
  const auto flush = [&] {
    fits.statuses.assign(fits.size(), PhenotypeStatus::tested);
    fits.dispersions.assign(fits.size(), NAN);
    model.fit(fits);
    visit(fits);
    fits = {};
  };
  for (Index number = 0; number < std::ssize(windows); ++number) {
    const VariantRange window = windows[number].variants;
    for (const Index phenotype : cohort.units()[windows[number].unit].phenotypes) {
      if (fits.size() > 0 && !can_join(fits, window, model.terms())) {
        flush();
      }
      fits.span = fits.size() == 0 ? window
                                   : VariantRange{std::min(fits.span.begin, window.begin),
                                                  std::max(fits.span.end, window.end)};
      fits.pairs.push_back({phenotype, window.begin, Matrix<Effect>(window.size(), model.terms()),
                            model.interval_multiplier()});
      fits.window_numbers.push_back(number);
    }
  }
  if (fits.size() > 0) {
    flush();
  }
}

void for_each_piece(const Context& context, const PhenotypeFits& fits,
                    const std::function<void(Index, VariantRange)>& body) {
  constexpr Index pieces = 4;
  parallel_for(context, fits.size() * pieces, [&](Index task, int) {
    const VariantRange window = fits.window(task / pieces);
    const auto edge = [&](Index piece) { return window.begin + window.size() * piece / pieces; };
    body(task / pieces, {edge(task % pieces), edge(task % pieces + 1)});
  });
}

void LinearModel::fit(PhenotypeFits& fits) const {
  Matrix<double> residuals(fits.size(), cohort_.size());
  std::vector<double> squares(fits.size());
  parallel_for(context_, fits.size(), [&](Index i, int) {
    std::ranges::copy(cohort_.values(fits.pairs[i].phenotype), &residuals(i, 0));
    squares[i] = variants_.basis().project_out(residuals.row(i));
  });
  const Matrix<double> products =
      genotype_products(context_, variants_.panel(), fits.span, residuals);
  for_each_piece(context_, fits, [&](Index i, VariantRange piece) {
    PhenotypePairs& pairs = fits.pairs[i];
    for (Index v = piece.begin; v < piece.end; ++v) {
      pairs.effects(v - pairs.first_variant, 0) =
          linear_effect(products(i, v - fits.span.begin), variants_.squares(v), squares[i], test_);
    }
  });
}

}  // namespace cellwarp::eqtl
