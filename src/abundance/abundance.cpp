#include "cellwarp/abundance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "abundance/predictive.hpp"
#include "abundance/summary.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"

namespace cellwarp {
namespace abundance {
namespace {

struct Attempt {
  Care care;
  /// Beyond this share of divergent draws, part of the posterior may be out of the chains' reach.
  double max_divergent_share;
  /// The part of the draws allowed after which more care is the quicker way.
  double share_of_draws;
};

constexpr Attempt attempts[] = {
    {{0.85, 1}, 0.005, 0.25}, {{0.95, 2}, 0.005, 0.25}, {{0.98, 4}, 0.02, 1}};
constexpr Index least_draws = 64;

void validate(const AbundanceOptions& options) {
  if (options.chains < 8 || options.chains > 1024 || options.chains % 8 != 0) {
    fail_input("{} chains cannot run; give a multiple of 8, up to 1024", options.chains);
  }
  if (options.min_ess < 1 || options.min_ess > 1'000'000) {
    fail_input("a least ESS of {} is out of range; give 1 to 1000000", options.min_ess);
  }
  if (options.max_draws != 0 && options.max_draws < 8) {
    fail_input("{} draws are too few for R-hat; allow at least 8", options.max_draws);
  }
  if (!(options.max_rhat > 1) || !(options.threshold >= 0) || !(options.effect_scale > 0)) {
    fail_input(
        "R-hat must be above 1, the threshold at least 0 and the effect scale above 0, "
        "but they are {}, {} and {}",
        options.max_rhat, options.threshold, options.effect_scale);
  }
}

void require_memory(const Context& context, double bytes, const char* purpose) {
  if (bytes > static_cast<double>(context.memory_available())) {
    fail_input("{} need {}, but {} of the memory budget is free; raise --memory", purpose,
               format_bytes(static_cast<Index>(bytes)), format_bytes(context.memory_available()));
  }
}

/// The chains' coordinates, tree sweeps and states, and the warm-up's and the checks' matrices.
double working_bytes(const Model& model, Index chains) {
  const Index per_chain = 20 * model.layout.size * Index{sizeof(float)};
  const Index matrices = (4 + 4 * std::min<Index>(chains, 16)) * model.samples * model.leaves;
  return static_cast<double>(chains * per_chain + matrices * Index{sizeof(double)});
}

Index default_max_draws(const AbundanceOptions& options) {
  return std::max<Index>(10'000, 64 * options.min_ess / options.chains);
}

/// Samples in rounds until every quantity meets the options' ESS and R-hat.
class Convergence {
 public:
  Convergence(const Context& context, const Model& model, const Quantities& quantities,
              const AbundanceOptions& options, Sampler& sampler)
      : context_(context),
        model_(model),
        quantities_(quantities),
        options_(options),
        sampler_(sampler),
        max_draws_(options.max_draws > 0 ? options.max_draws : default_max_draws(options)),
        all_(quantities.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    std::ranges::copy_if(all_, std::back_inserter(watched_), [&](Index i) {
      return quantities.list[i].node < 0 && quantities.list[i].kind != QuantityKind::cor;
    });
  }

  /// The rows of all quantities. Throws ConvergenceError.
  std::vector<PosteriorRow> reach() {
    for (const Attempt& attempt : attempts) {
      if (sample(attempt)) {
        return std::move(rows_);
      }
    }
    throw ConvergenceError(fmt::format(
        "the fit did not converge in {} tries: {}. Raise --max-draws, or leave out or merge "
        "populations that most samples lack",
        std::size(attempts), problem_));
  }

 private:
  bool sample(const Attempt& attempt) {
    // Independent draws have an R-hat of about 1 + 1 / draws; the worst of many rows needs more.
    const auto for_rhat = static_cast<Index>(std::min(4.5 / (options_.max_rhat - 1), 1e4));
    Index wanted = std::max({least_draws, for_rhat, 3 * options_.min_ess / options_.chains});
    const auto share = static_cast<Index>(attempt.share_of_draws * max_draws_);
    const Index limit = std::clamp(wanted, share, max_draws_) / 2 * 2;
    sampler_.warm_up(attempt.care);
    while (true) {
      extend_to(std::min(round_up(wanted, 2), limit));
      const SamplerReport report = sampler_.report();
      const Index draws = report.draws * report.chains;
      if (static_cast<double>(report.divergences) > attempt.max_divergent_share * draws) {
        problem_ = fmt::format("{} of {} draws diverged", report.divergences, draws);
        return false;
      }
      // The scales mix most slowly, so the whole table is worth making only once they pass.
      double factor = assess(watched_);
      if (factor <= 1) {
        const Stage stage(context_, "summary");
        factor = assess(all_);
      }
      if (factor <= 1 || report.draws == limit) {
        return factor <= 1;
      }
      wanted = static_cast<Index>(std::clamp(1.25 * factor, 1.3, 4.0) * report.draws);
    }
  }

  void extend_to(Index draws) {
    const Index more = draws - sampler_.report().draws;
    const Index values = more * options_.chains * quantities_.size();
    require_memory(context_, static_cast<double>(values) * sizeof(float), "further draws");
    sampler_.draw(more);
  }

  /// About how many times the present draws the chosen quantities need.
  double assess(std::vector<Index> chosen) {
    rows_ = summarize(context_, model_, quantities_, sampler_, chosen, options_.threshold);
    double worst = 0;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const PosteriorRow& row = rows_[i];
      // A constant, such as the share of a level's only node, has no diagnostics.
      if (row.sd == 0 && quantities_.list[chosen[i]].node >= 0) {
        continue;
      }
      const double ess = std::min(row.ess_bulk, row.ess_tail);
      const double needed = std::max(static_cast<double>(options_.min_ess) / ess,
                                     (row.rhat - 1) / (options_.max_rhat - 1));
      const double factor = std::isnan(needed) ? HUGE_VAL : needed;
      if (factor > 1 && std::ranges::count(watched_, chosen[i]) == 0) {
        watched_.push_back(chosen[i]);
      }
      if (factor > worst) {
        worst = factor;
        problem_ = fmt::format("{} has R-hat {:.3f} and an ESS of {:.0f} after {} draws a chain",
                               row.label(), row.rhat, ess, sampler_.report().draws);
      }
    }
    return worst;
  }

  const Context& context_;
  const Model& model_;
  const Quantities& quantities_;
  const AbundanceOptions& options_;
  Sampler& sampler_;
  Index max_draws_;
  std::vector<Index> all_;
  /// The scales, and whatever else has fallen short.
  std::vector<Index> watched_;
  std::vector<PosteriorRow> rows_;
  std::string problem_;
};

SamplerReport final_report(const Sampler& sampler, const std::vector<PosteriorRow>& rows) {
  SamplerReport report = sampler.report();
  report.min_ess = HUGE_VAL;
  for (const PosteriorRow& row : rows) {
    report.min_ess = std::fmin(report.min_ess, std::fmin(row.ess_bulk, row.ess_tail));
    report.max_rhat = std::fmax(report.max_rhat, row.rhat);
  }
  return report;
}

Matrix<float> all_draws(const Context& context, const Sampler& sampler, Index quantities) {
  const Index count = sampler.report().chains * sampler.report().draws;
  require_memory(context, static_cast<double>(count * quantities) * sizeof(float), "the draws");
  Matrix<float> draws(quantities, count);
  for (Index quantity = 0; quantity < quantities; ++quantity) {
    sampler.gather(quantity, draws.row(quantity));
  }
  return draws;
}

}  // namespace
}  // namespace abundance

AbundanceResult fit_abundance(const Context& context, const AbundanceStudy& study,
                              const AbundanceOptions& options) {
  using namespace abundance;
  validate(options);
  const Stage sampling(context, "sampling");
  const Model model(study, options);
  const Quantities quantities(model, options.contrasts);
  require_memory(context, working_bytes(model, options.chains), "the chains");
  Sampler sampler(context, model, quantities, options.chains, options.seed);

  AbundanceResult result;
  result.posterior = Convergence(context, model, quantities, options, sampler).reach();
  result.sampler = final_report(sampler, result.posterior);
  if (result.sampler.divergences > 0) {
    context.notice(fmt::format("{} of {} draws diverged", result.sampler.divergences,
                               result.sampler.chains * result.sampler.draws));
  }

  const Stage summary(context, "summary");
  add_q_values(result.posterior);
  add_unpooled_estimates(context, model, quantities, result.posterior);
  if (options.keep_draws) {
    result.draws = all_draws(context, sampler, quantities.size());
  }
  if (options.predictive_checks) {
    const Stage checks(context, "checks");
    check_predictions(context, model, sampler, options.seed, result);
  }
  return result;
}

}  // namespace cellwarp
