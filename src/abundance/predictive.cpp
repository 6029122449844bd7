#include "abundance/predictive.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "abundance/variates.hpp"
#include "core/parallel.hpp"

namespace cellwarp::abundance {
namespace {

constexpr std::uint64_t replicate_stream = 1;
constexpr Index wanted_replicates = 512;
constexpr double outlier_tail = 0.001;
/// A tail of 0.001 needs thousands of replicates. So a count that at most `suspect_reach` of the
/// first half of the replicates reach is drawn `extra_replicates` times in each of the others.
constexpr double suspect_reach = 2;
constexpr Index extra_replicates = 32;

constexpr std::array statistic_names = {"mean_log_share", "sd_log_share", "zero_share",
                                        "largest_share"};
constexpr Index statistic_count = statistic_names.size();

/// Nodes x statistics, of counts that are samples x leaves.
Matrix<double> node_statistics(const Model& model, const Matrix<double>& counts) {
  const PopulationTree& tree = model.tree;
  const auto samples = static_cast<double>(model.samples);
  Matrix<double> statistics(tree.size(), statistic_count, 0);
  std::vector<double> of_node(tree.size());
  for (Index sample = 0; sample < model.samples; ++sample) {
    std::ranges::copy(counts.row(sample), of_node.begin() + tree.leaf_node(0));
    tree.sum_upwards(of_node);
    const double per_cell = 1 / model.cells[sample];
    for (Index node = 1; node < tree.size(); ++node) {
      const double log_share = std::log((of_node[node] + 0.5) * per_cell);
      statistics(node, 0) += log_share;
      statistics(node, 1) += log_share * log_share;
      statistics(node, 2) += of_node[node] == 0 ? 1 : 0;
      statistics(node, 3) = std::max(statistics(node, 3), of_node[node] * per_cell);
    }
  }
  for (Index node = 1; node < tree.size(); ++node) {
    const double mean = statistics(node, 0) / samples;
    const double squares = std::max(0.0, statistics(node, 1) - samples * mean * mean);
    statistics(node, 0) = mean;
    statistics(node, 1) = std::sqrt(squares / (samples - 1));
    statistics(node, 2) /= samples;
  }
  return statistics;
}

/// Half for a tie.
double exceeds(double replicate, double observed) {
  return (replicate > observed ? 0.5 : 0) + (replicate >= observed ? 0.5 : 0);
}

/// Sums over replicates, samples x leaves. They hold whole numbers and halves, so the order of the
/// additions does not matter.
struct CountTally {
  explicit CountTally(const Model& model)
      : sums(model.samples, model.leaves, 0), greater(sums), extra_greater(sums) {}

  Matrix<double> sums;
  Matrix<double> greater;
  Matrix<double> extra_greater;
};

/// Draws whole studies, with the observed number of cells in each sample.
class Replicator {
 public:
  Replicator(const Model& model, const ChainState& state, Random random)
      : model_(model),
        state_(state),
        variates_(random),
        counts_(model.samples, model.leaves),
        means_(model.leaves),
        abundances_(model.leaves) {
    for (const double log_phi : state.log_phi) {
      phi_.push_back(std::exp(log_phi));
    }
  }

  const Matrix<double>& with_same_donors(const Matrix<std::uint8_t>& suspects, CountTally& tally) {
    for (Index sample = 0; sample < model_.samples; ++sample) {
      for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
        means_[leaf] = std::exp(state_.log_rate(model_, sample, leaf));
      }
      draw_sample(sample);
      for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
        const double count = counts_(sample, leaf);
        tally.sums(sample, leaf) += count;
        tally.greater(sample, leaf) += exceeds(count, model_.study.counts(sample, leaf));
        if (suspects(sample, leaf) != 0) {
          tally.extra_greater(sample, leaf) += redraw(sample, leaf);
        }
      }
    }
    return counts_;
  }

  const Matrix<double>& with_new_donors() {
    Matrix<double> effects(model_.donors, model_.donor_nodes, 0);
    for (Index donor = 0; donor < model_.donors; ++donor) {
      for (Index node = 1; node < model_.donor_nodes; ++node) {
        const PopulationTree::Node& about = model_.tree[node];
        effects(donor, node) =
            effects(donor, about.parent) + state_.tau[about.level - 1] * variates_.normal();
      }
    }
    for (Index sample = 0; sample < model_.samples; ++sample) {
      const std::span<const double> row = model_.geometry.design.matrix.row(sample);
      for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
        const double donor = effects(model_.geometry.donor_of[sample], model_.carrier[leaf]);
        means_[leaf] = std::exp(
            std::inner_product(row.begin(), row.end(), &state_.tree_effects(leaf, 0), donor));
      }
      draw_sample(sample);
    }
    return counts_;
  }

 private:
  void draw_sample(Index sample) {
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      abundances_[leaf] = means_[leaf] * variates_.gamma(phi_[leaf]);
    }
    variates_.multinomial(model_.cells[sample], abundances_, counts_.row(sample));
  }

  /// Draws one count again and again, with the other leaves' abundances as they are.
  double redraw(Index sample, Index leaf) {
    const double others = std::reduce(abundances_.begin(), abundances_.begin() + leaf) +
                          std::reduce(abundances_.begin() + leaf + 1, abundances_.end());
    double greater = 0;
    for (Index i = 0; i < extra_replicates; ++i) {
      const double own = means_[leaf] * variates_.gamma(phi_[leaf]);
      const double count =
          own > 0 ? variates_.binomial(model_.cells[sample], own / (own + others)) : 0;
      greater += exceeds(count, model_.study.counts(sample, leaf));
    }
    return greater;
  }

  const Model& model_;
  const ChainState& state_;
  Variates variates_;
  Matrix<double> counts_;
  std::vector<double> phi_;
  std::vector<double> means_;
  std::vector<double> abundances_;
};

double total(const std::vector<CountTally>& tallies, Matrix<double> CountTally::* member,
             Index sample, Index leaf) {
  double sum = 0;
  for (const CountTally& tally : tallies) {
    sum += (tally.*member)(sample, leaf);
  }
  return sum;
}

void mark_suspects(const std::vector<CountTally>& tallies, Index replicates,
                   Matrix<std::uint8_t>& suspects) {
  for (Index sample = 0; sample < suspects.rows(); ++sample) {
    for (Index leaf = 0; leaf < suspects.cols(); ++leaf) {
      const double greater = total(tallies, &CountTally::greater, sample, leaf);
      const double reach = std::min(greater, static_cast<double>(replicates) - greater);
      suspects(sample, leaf) = reach <= suspect_reach ? 1 : 0;
    }
  }
}

std::vector<OutlyingCount> find_outliers(const std::vector<CountTally>& tallies, double replicates,
                                         const Matrix<std::uint8_t>& suspects) {
  std::vector<OutlyingCount> outliers;
  for (Index sample = 0; sample < suspects.rows(); ++sample) {
    for (Index leaf = 0; leaf < suspects.cols(); ++leaf) {
      const double greater = total(tallies, &CountTally::extra_greater, sample, leaf) /
                             (replicates / 2 * extra_replicates);
      const double tail = std::min(greater, 1 - greater);
      if (suspects(sample, leaf) != 0 && tail < outlier_tail) {
        const double expected = total(tallies, &CountTally::sums, sample, leaf) / replicates;
        outliers.push_back({sample, leaf, expected, tail});
      }
    }
  }
  return outliers;
}

PredictiveCheck::Replicated compare(const std::vector<Matrix<double>>& replicates, Index node,
                                    Index statistic, double observed) {
  PredictiveCheck::Replicated sums;
  for (const Matrix<double>& replicate : replicates) {
    sums.mean += replicate(node, statistic);
    sums.p_greater += exceeds(replicate(node, statistic), observed);
  }
  const auto count = static_cast<double>(replicates.size());
  return {sums.mean / count, sums.p_greater / count};
}

}  // namespace

void check_predictions(const Context& context, const Model& model, Sampler& sampler,
                       std::uint64_t seed, AbundanceResult& result) {
  const Index chains = result.sampler.chains;
  const Index replicates = round_up(wanted_replicates, 2 * chains);
  const Random random(seed, replicate_stream);
  std::vector<CountTally> tallies(std::min<Index>(context.threads(), chains), CountTally(model));
  Matrix<std::uint8_t> suspects(model.samples, model.leaves, 0);
  std::vector<Matrix<double>> same_donors(replicates);
  std::vector<Matrix<double>> new_donors(replicates);

  const Workers workers(static_cast<int>(tallies.size()), context.cancel_flag());
  for (Index first = 0; first < replicates; first += chains) {
    if (first == replicates / 2) {
      mark_suspects(tallies, first, suspects);
    }
    const std::vector<ChainState> states = sampler.next_states();
    parallel_for(workers, chains, [&](Index chain, int worker) {
      Replicator replicator(model, states[chain], random.fork(first + chain));
      same_donors[first + chain] =
          node_statistics(model, replicator.with_same_donors(suspects, tallies[worker]));
      new_donors[first + chain] = node_statistics(model, replicator.with_new_donors());
    });
    context.report_progress("checks", first + chains, replicates);
  }

  const Matrix<double> observed = node_statistics(model, model.study.counts);
  for (Index node = 1; node < model.tree.size(); ++node) {
    for (Index statistic = 0; statistic < statistic_count; ++statistic) {
      const double value = observed(node, statistic);
      result.checks.push_back({node, statistic_names[statistic], value,
                               compare(same_donors, node, statistic, value),
                               compare(new_donors, node, statistic, value)});
    }
  }
  result.outliers = find_outliers(tallies, static_cast<double>(replicates), suspects);
}

}  // namespace cellwarp::abundance
