#include "abundance/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"

namespace cellwarp::abundance {
namespace {

enum Stream : std::uint64_t { start_stream, steps_stream, chain_stream };

/// A window of the warm-up. After each, the chains pool their step sizes.
struct Window {
  Index iterations;
  Index step_limit;
  bool updates_metric;
  bool recentres;
};

constexpr Index max_steps = 512;
/// In units of the metric. A coordinate that seems wider has chains that have not met yet.
constexpr double max_sd = 5;
constexpr Window windows[] = {{10, 16, false, true},
                              {12, 32, true, true},
                              {20, 64, true, true},
                              {32, 128, true, false},
                              {20, max_steps, false, false}};

/// A standard normal coordinate forgets its start after a time of pi / 2.
constexpr double duration_per_sd = 1.7;

bool has_meaningless_sign(const Model& model, Index coordinate) {
  return coordinate < std::ssize(model.scale_priors) &&
         model.scale_priors[coordinate].form == ScalePrior::Form::signed_half_normal;
}

/// Whitened coordinates have a standard deviation near 1; n effects fix their scale to 1 / sqrt n.
std::vector<float> initial_metric(const Model& model) {
  const Layout& layout = model.layout;
  std::vector<float> metric(layout.size, 1);
  for (Index i = 0; i < layout.correlations; ++i) {
    metric[i] = 1 / std::sqrt(1 + static_cast<float>(model.scale_priors[i].effects));
  }
  std::fill(metric.begin() + layout.correlations, metric.begin() + layout.local_scales,
            1 / std::sqrt(static_cast<float>(model.columns + model.leaves)));
  return metric;
}

}  // namespace

Sampler::Sampler(const Context& context, const Model& model, const Quantities& quantities,
                 Index chains, std::uint64_t seed)
    : context_(context), model_(model), quantities_(quantities.size()), random_(seed) {
  while (report_.chains < chains) {
    groups_.push_back({make_chain_group(model, approximation_, quantities)});
    report_.chains += groups_.back().chains->chains();
  }
}

/// Chains start apart, so that R-hat can tell if they have not met.
void Sampler::start_chains() {
  approximation_ = pilot_approximation(model_);
  metric_ = initial_metric(model_);
  step_size_ = std::pow(static_cast<double>(model_.layout.size), -0.25);
  duration_ = duration_per_sd;
  Index chain = 0;
  for (const Group& group : groups_) {
    const MatrixView<float> positions = group.chains->positions();
    for (Index lane = 0; lane < positions.cols; ++lane) {
      Random random = random_.fork(start_stream).fork(iterations_done_).fork(chain++);
      for (Index i = 0; i < positions.rows; ++i) {
        const double centre = has_meaningless_sign(model_, i) ? 1 : 0;
        const double spread = i < model_.layout.local_scales ? 1 : 3;
        positions(i, lane) = static_cast<float>(centre + spread * (random.uniform() - 0.5));
      }
    }
    group.chains->refresh();
  }
}

Index Sampler::wanted_steps(Index iteration) const {
  const double jitter = 0.5 + random_.fork(steps_stream).fork(iteration).uniform();
  return static_cast<Index>(std::ceil(std::min(jitter * duration_ / step_size_, 1e6)));
}

void Sampler::run(Index iterations, const Observer& observe) {
  const Index first = iterations_done_;
  parallel_for(context_, std::ssize(groups_), [&](Index index, int /*worker*/) {
    Group& group = groups_[index];
    const Index lanes = group.chains->chains();
    std::vector<Move> moves;
    for (Index i = 0; i < iterations; ++i) {
      context_.throw_if_cancelled();
      moves.clear();
      for (Index lane = 0; lane < lanes; ++lane) {
        Move move = {random_.fork(chain_stream + index * lanes + lane).fork(first + i)};
        // An occasional short step gets a chain out of a place that is too narrow for the others.
        const double jitter = std::min(1.0, 0.3 + 4 * move.random.uniform());
        move.step_size = jitter * std::exp(group.tallies[lane].log_step_size);
        moves.push_back(move);
      }
      group.chains->transition(std::min(wanted_steps(first + i), step_limit_), metric_, moves);
      observe(group, i, moves);
    }
  });
  for (Index i = 0; i < iterations; ++i) {
    report_.gradients += report_.chains * std::min(wanted_steps(first + i), step_limit_);
  }
  iterations_done_ += iterations;
}

void Sampler::warm_up(const Care& care) {
  start_chains();
  for (const Window& window : windows) {
    const auto iterations = static_cast<Index>(care.patience * window.iterations);
    step_limit_ = window.step_limit;
    adapt(iterations, care);
    if (window.updates_metric) {
      update_metric(iterations - iterations / 4, care);
    }
    if (window.recentres) {
      rescue_stragglers();
      recentre();
      rescue_stragglers();
    }
    report_.warmup += iterations;
  }
  for (Group& group : groups_) {
    group.tallies.assign(group.chains->chains(), {.log_step_size = std::log(step_size_)});
    group.draws.clear();
  }
  report_.draws = 0;
  report_.step_limit_hits = 0;
}

/// Each chain steers its own step size towards the target, so none waits for another's.
void Sampler::adapt(Index iterations, const Care& care) {
  const std::vector<double> zeros(model_.layout.size, 0);
  for (Group& group : groups_) {
    group.tallies.assign(group.chains->chains(), {.log_step_size = std::log(step_size_)});
    group.moments = {zeros, zeros, zeros};
  }
  const Index settled = iterations / 2;
  run(iterations, [&](Group& group, Index iteration, std::span<const Move> moves) {
    const double gain = 1.5 / std::sqrt(static_cast<double>(iteration + 2));
    for (std::size_t lane = 0; lane < moves.size(); ++lane) {
      Tally& tally = group.tallies[lane];
      tally.log_step_size += gain * (moves[lane].acceptance - care.target_acceptance);
      tally.log_step_size_sum += iteration >= settled ? tally.log_step_size : 0;
    }
    if (iteration >= iterations / 4) {
      add_moments(group);
    }
  });
  double sum = 0;
  for (const Group& group : groups_) {
    for (const Tally& tally : group.tallies) {
      sum += tally.log_step_size_sum;
    }
  }
  step_size_ = std::exp(sum / static_cast<double>(report_.chains * (iterations - settled)));
}

void Sampler::add_moments(Group& group) const {
  const MatrixView<float> positions = group.chains->positions();
  const MatrixView<const float> gradients = group.chains->gradients();
  for (Index i = 0; i < positions.rows; ++i) {
    const bool folded = has_meaningless_sign(model_, i);
    double sum = 0;
    double squares = 0;
    double gradient_squares = 0;
    for (Index lane = 0; lane < positions.cols; ++lane) {
      const double x = positions(i, lane);
      sum += folded ? std::abs(x) : x;
      squares += x * x;
      gradient_squares += double{gradients(i, lane)} * gradients(i, lane);
    }
    group.moments.sum[i] += sum;
    group.moments.squares[i] += squares;
    group.moments.gradient_squares[i] += gradient_squares;
  }
}

/// A coordinate's length is sqrt(sd of its draws / sd of its gradients), which is exact for a
/// Gaussian after two draws. Trajectories are then made as long as the widest coordinate needs.
void Sampler::update_metric(Index iterations, const Care& care) {
  const auto count = static_cast<double>(iterations * report_.chains);
  double widest = 1;
  for (Index i = 0; i < model_.layout.size; ++i) {
    double mean = 0;
    double square = 0;
    double gradient_square = 0;
    for (const Group& group : groups_) {
      mean += group.moments.sum[i] / count;
      square += group.moments.squares[i] / count;
      gradient_square += group.moments.gradient_squares[i] / count;
    }
    const double variance = square - mean * mean;
    const double length = std::pow(variance / gradient_square, 0.25);
    if (std::isnormal(length)) {
      metric_[i] = static_cast<float>(length);
      widest = std::max(widest, std::sqrt(variance) / length);
    }
  }
  duration_ = care.patience * duration_per_sd * std::min(widest, max_sd);
}

/// A chain whose density is lower than any draw of the posterior could have, or is NaN, would spoil
/// what the others have learnt. It starts again from the middle chain.
void Sampler::rescue_stragglers() {
  struct Chain {
    double log_density;
    MatrixView<float> position;
  };
  std::vector<Chain> chains;
  for (const Group& group : groups_) {
    for (Index lane = 0; lane < group.chains->chains(); ++lane) {
      const double log_density = group.chains->log_density(lane);
      chains.push_back({std::isfinite(log_density) ? log_density : -HUGE_VAL,
                        group.chains->positions().col_range(lane, 1)});
    }
  }
  std::ranges::stable_sort(chains, std::greater(), &Chain::log_density);
  // In n whitened coordinates, the log density has a standard deviation of sqrt(n / 2).
  const double margin = 30 + 8 * std::sqrt(static_cast<double>(model_.layout.size));
  const auto lost = std::ranges::count(chains, -HUGE_VAL, &Chain::log_density);
  const Chain& middle = chains[(std::ssize(chains) - lost) / 2];
  for (const Chain& chain : chains) {
    for (Index i = 0; chain.log_density < middle.log_density - margin && i < chain.position.rows;
         ++i) {
      chain.position(i, 0) = middle.position(i, 0);
    }
  }
  for (const Group& group : groups_) {
    group.chains->refresh();
  }
}

/// Refits the approximation where the chains are. In the new coordinates that place is 0.
void Sampler::recentre() {
  approximation_ = approximation_around(model_, states());
  for (Index i = model_.layout.dispersions; i < model_.layout.total_effects; ++i) {
    float sum = 0;
    for (const Group& group : groups_) {
      for (const float position : group.chains->positions().row(i)) {
        sum += position;
      }
    }
    for (const Group& group : groups_) {
      for (float& position : group.chains->positions().row(i)) {
        position -= sum / static_cast<float>(report_.chains);
      }
    }
  }
  for (const Group& group : groups_) {
    group.chains->refresh();
  }
}

void Sampler::draw(Index iterations) {
  for (Group& group : groups_) {
    group.draws.emplace_back(quantities_, iterations * group.chains->chains());
  }
  for (Index i = 0; i < iterations; ++i) {
    const bool cut_short = wanted_steps(iterations_done_ + i) > step_limit_;
    report_.step_limit_hits += cut_short ? report_.chains : 0;
  }
  run(iterations, [&](Group& group, Index iteration, std::span<const Move> moves) {
    const MatrixView<const float> values = group.chains->quantities();
    Matrix<float>& draws = group.draws.back();
    for (Index quantity = 0; quantity < values.rows; ++quantity) {
      std::ranges::copy(values.row(quantity), &draws(quantity, iteration * values.cols));
    }
    for (std::size_t lane = 0; lane < moves.size(); ++lane) {
      group.tallies[lane].acceptance_sum += moves[lane].acceptance;
      group.tallies[lane].divergences += moves[lane].diverged ? 1 : 0;
    }
    if (&group == &groups_.back()) {
      context_.report_progress("sampling", report_.draws + iteration + 1,
                               report_.draws + iterations);
    }
  });
  report_.draws += iterations;
}

std::vector<ChainState> Sampler::states() {
  std::vector<ChainState> all;
  for (const Group& group : groups_) {
    std::ranges::move(group.chains->states(), std::back_inserter(all));
  }
  return all;
}

std::vector<ChainState> Sampler::next_states() {
  run(1, [](Group&, Index, std::span<const Move>) {});
  return states();
}

void Sampler::gather(Index quantity, std::span<float> values) const {
  float* next = values.data();
  for (const Group& group : groups_) {
    const Index lanes = group.chains->chains();
    for (Index lane = 0; lane < lanes; ++lane) {
      for (const Matrix<float>& draws : group.draws) {
        const std::span<const float> row = draws.row(quantity);
        for (Index i = lane; i < std::ssize(row); i += lanes) {
          *next++ = row[i];
        }
      }
    }
  }
}

SamplerReport Sampler::report() const {
  SamplerReport report = report_;
  report.step_size = step_size_;
  for (const Group& group : groups_) {
    for (const Tally& tally : group.tallies) {
      report.divergences += tally.divergences;
      report.acceptance += tally.acceptance_sum / static_cast<double>(report.chains * report.draws);
    }
  }
  return report;
}

}  // namespace cellwarp::abundance
