// The log posterior density and its gradient, and what is reported of a draw.

#if defined(CELLWARP_ABUNDANCE_POSTERIOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_POSTERIOR_INL
#undef CELLWARP_ABUNDANCE_POSTERIOR_INL
#else
#define CELLWARP_ABUNDANCE_POSTERIOR_INL
#endif

#include "abundance/lanes/likelihood-inl.hpp"
#include "abundance/lanes/totals-inl.hpp"
#include "abundance/quantities.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

class Posterior {
 public:
  Posterior(const Model& model, const Approximation& approximation)
      : model_(model),
        scales_(model),
        dispersions_(model, approximation),
        normalisation_prior_(model),
        donors_(model, approximation),
        tree_(model, approximation),
        totals_(model),
        likelihood_(model),
        path_sums_(model.tree.size(), model.columns),
        log_shares_(model.tree.size()),
        log_amounts_(model.tree.size()) {}

  /// The density is right up to a constant. The other methods describe the last position given.
  void evaluate(const Real* position, Real* gradient, Density& density) {
    scales_.forward(position, gradient, density);
    dispersions_.forward(position, scales_, density);
    if (model_.has_totals()) {
      totals_.set_prior(position, scales_, normalisation_prior_);
    }
    donors_.forward(position, scales_, dispersions_, normalisation_prior_, density);
    tree_.forward(position, scales_, dispersions_, donors_, density);

    likelihood_.evaluate(dispersions_, donors_, tree_, density);
    if (model_.has_totals()) {
      totals_.evaluate(position, scales_, donors_, tree_, gradient, density);
    }

    tree_.backward(scales_, dispersions_, donors_, gradient);
    donors_.backward(scales_, dispersions_, normalisation_prior_, gradient);
    if (model_.has_totals()) {
      totals_.set_prior_backward(normalisation_prior_, scales_, gradient);
    }
    dispersions_.backward(scales_, gradient);
    scales_.backward(gradient);
  }

  void derive(const Quantities& quantities, Real* values) {
    sum_paths();
    std::vector<double> row(model_.columns, 0);
    row[0] = 1;
    set_log_amounts(row, log_shares_.data());

    const Index nodes = model_.tree.size();
    changes_.resize(quantities.contrasts.size() * nodes);
    for (std::size_t i = 0; i < quantities.contrasts.size(); ++i) {
      set_log_amounts(quantities.contrasts[i].to, &changes_[i * nodes]);
      set_log_amounts(quantities.contrasts[i].from, log_amounts_.data());
      add_multiple(-1, log_amounts_.data(), nodes, &changes_[i * nodes]);
    }
    for (const Quantity& quantity : quantities.list) {
      *values++ = quantity.is_change() ? change(quantity, quantities.contrasts[quantity.term])
                                       : parameter(quantity);
    }
  }

  ChainState state(Index lane) {
    sum_paths();
    const Index leaves = model_.leaves;
    ChainState state = {.slopes = Matrix<double>(leaves, model_.columns),
                        .donor_effects = Matrix<double>(model_.donor_nodes, model_.donors),
                        .within_donors = std::vector<double>(model_.samples),
                        .dispersion_scores = std::vector<double>(leaves),
                        .tree_effects = Matrix<double>(leaves, model_.columns)};
    copy_lane(tree_.slopes.data(), lane, state.slopes.values());
    copy_lane(donors_.tree.value.data(), lane, state.donor_effects.values());
    copy_lane(donors_.within.value.data(), lane, state.within_donors);
    copy_lane(dispersions_.scores.data(), lane, state.dispersion_scores);
    copy_lane(&path_sums_(model_.tree.leaf_node(0), 0), lane, state.tree_effects.values());
    for (Index leaf = 0; leaf < leaves; ++leaf) {
      state.log_phi.push_back(dispersions_.log_phi(leaf)[lane]);
    }
    for (Index level = 1; level <= model_.donor_levels; ++level) {
      state.tau.push_back(fabs(scales_.shared[scales_.tau_index(level)])[lane]);
    }
    return state;
  }

 private:
  static void copy_lane(const Real* values, Index lane, std::span<double> target) {
    for (double& value : target) {
      value = (*values++)[lane];
    }
  }

  void sum_paths() {
    fill(path_sums_.data(), model_.columns, 0);
    for (Index node = 1; node < model_.tree.size(); ++node) {
      for (Index column = 0; column < model_.columns; ++column) {
        path_sums_(node, column) =
            path_sums_(model_.tree[node].parent, column) + tree_.own_effect(node, column);
      }
    }
  }

  /// The log abundance of each node for a typical donor with this row of the design.
  void set_log_amounts(const std::vector<double>& row, Real* amounts) const {
    const PopulationTree& tree = model_.tree;
    fill(amounts, tree.leaf_node(0), 0);
    for (Index node = tree.size() - 1; node > 0; --node) {
      if (node >= tree.leaf_node(0)) {
        amounts[node] = exp(dot(row.data(), &path_sums_(node, 0), model_.columns));
      }
      amounts[tree[node].parent] += amounts[node];
    }
    for (Index node = 0; node < tree.size(); ++node) {
      amounts[node] = log(amounts[node]);
    }
  }

  HWY_INLINE Real change(const Quantity& quantity, const Contrast& contrast) const {
    const Index node = quantity.node;
    const Real* changes = &changes_[quantity.term * model_.tree.size()];
    if (quantity.kind == QuantityKind::lfc_total) {
      return changes[node] - changes[0];
    }
    if (quantity.kind == QuantityKind::lfc_parent) {
      return changes[node] - changes[model_.tree[node].parent];
    }
    const bool is_own = quantity.kind == QuantityKind::own_effect;
    Real sum = is_own ? Real(0) : changes[node];
    for (Index column = 1; column < model_.columns; ++column) {
      const Real effect = is_own ? tree_.own_effect(node, column) : totals_.effects[column];
      sum += effect * (contrast.to[column] - contrast.from[column]);
    }
    return sum;
  }

  HWY_INLINE Real correlation(const Quantity& quantity) const {
    const Index first = scales_.sigma_index(quantity.level, quantity.term);
    const Index second = scales_.sigma_index(quantity.level, quantity.later_column);
    const Real value =
        dot(&scales_.factors(first, 0), &scales_.factors(second, 0), quantity.term + 1);
    return select(scales_.shared[first] * scales_.shared[second] < 0, -value, value);
  }

  HWY_INLINE Real parameter(const Quantity& quantity) const {
    switch (quantity.kind) {
      case QuantityKind::log_share:
        return log_shares_[quantity.node] - log_shares_[0];
      case QuantityKind::sigma:
        return fabs(scales_.shared[scales_.sigma_index(quantity.level, quantity.term)]);
      case QuantityKind::cor:
        return correlation(quantity);
      case QuantityKind::tau:
        return fabs(scales_.shared[scales_.tau_index(quantity.level)]);
      case QuantityKind::kappa:
        return dispersions_.kappa();
      case QuantityKind::sigma_kappa:
        return fabs(scales_.shared[model_.layout.sigma_kappa]);
      case QuantityKind::log_phi:
        return dispersions_.log_phi(quantity.node - model_.tree.leaf_node(0));
      default:
        return scales_.shared[model_.layout.sigma_total];
    }
  }

  const Model& model_;
  Scales scales_;
  Dispersions dispersions_;
  NormalisationPrior normalisation_prior_;
  DonorEffects donors_;
  TreeEffects tree_;
  MeasuredTotals totals_;
  Likelihood likelihood_;

  /// Nodes x columns: the sum of the tree's effects from the top level down.
  RealMatrix path_sums_;
  Reals log_shares_;
  Reals log_amounts_;
  /// Contrasts x nodes: the change in log abundance.
  Reals changes_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
