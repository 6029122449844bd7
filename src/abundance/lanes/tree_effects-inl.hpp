// The effects of the design's columns on the tree's nodes.

#if defined(CELLWARP_ABUNDANCE_TREE_EFFECTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_TREE_EFFECTS_INL
#undef CELLWARP_ABUNDANCE_TREE_EFFECTS_INL
#else
#define CELLWARP_ABUNDANCE_TREE_EFFECTS_INL
#endif

#include "abundance/lanes/donor_effects-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

/// Whitens one column after another, each given the earlier ones. A node with donor effects is two
/// steps of the Gaussian tree: first the part of those effects that looks like the column, then its
/// own effect. The root is the part of the normalisations that looks like the column.
class TreeEffects {
 public:
  TreeEffects(const Model& model, const Approximation& approximation)
      : slopes(model.leaves, model.columns),
        slopes_bar(model.leaves, model.columns),
        roots_bar(model.columns),
        model_(model),
        approximation_(approximation),
        columns_(model.columns),
        donor_slopes_(narrowed(model.geometry.donor_slopes)),
        between_slopes_(narrowed(model.geometry.between_slopes)),
        targets_(model.leaves, model.columns),
        targets_bar_(model.leaves, model.columns),
        overlaps_(model.donor_nodes, model.columns),
        mixed_(model.tree.size(), model.columns),
        donor_mixed_(model.donor_nodes, model.columns) {
    std::vector<Index> parents = {Tree::no_parent};
    own_step_.push_back(0);
    for (Index node = 1; node < model.tree.size(); ++node) {
      parents.push_back(own_step_[model.tree[node].parent]);
      if (node < model.donor_nodes) {
        parents.push_back(std::ssize(parents) - 1);
      }
      own_step_.push_back(std::ssize(parents) - 1);
    }
    trees_.reserve(columns_);
    for (Index column = 0; column < columns_; ++column) {
      trees_.emplace_back(parents);
    }
    clear(roots_bar);
    clear(overlaps_);
  }

  void forward(const Real* position, const Scales& scales, const Dispersions& dispersions,
               const DonorEffects& donors, Density& density) {
    set_targets(donors);
    for (Index column = 0; column < columns_; ++column) {
      GaussianTree<false>& tree = trees_[column];
      observe_leaves(column, dispersions);
      set_own_steps(column, position, scales);
      set_donor_steps(column, scales, donors);
      tree.forward(density);
      clear(tree.effect_bar);
      for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
        slopes(leaf, column) = tree.value[leaf_step(leaf)];
        const Real error = slopes(leaf, column) - targets_(leaf, column);
        for (Index later = column + 1; later < columns_; ++later) {
          targets_(leaf, later) += error * carry(leaf, column, later);
        }
      }
    }
  }

  void backward(Scales& scales, Dispersions& dispersions, DonorEffects& donors, Real* gradient) {
    for (Index column = columns_ - 1; column >= 0; --column) {
      GaussianTree<false>& tree = trees_[column];
      clear(tree.value_bar);
      tree.value_bar[0] = roots_bar[column];
      for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
        Real error_bar = 0;
        for (Index later = column + 1; later < columns_; ++later) {
          error_bar += targets_bar_(leaf, later) * carry(leaf, column, later);
        }
        tree.value_bar[leaf_step(leaf)] = slopes_bar(leaf, column) + error_bar;
        targets_bar_(leaf, column) = -error_bar;
      }
      tree.backward();
      observe_leaves_backward(column, dispersions);
      own_steps_backward(column, scales, gradient);
      donor_steps_backward(column, scales, donors);
    }
    targets_backward(donors);
  }

  HWY_INLINE Real root(Index column) const { return trees_[column].value[0]; }
  HWY_INLINE Real own_effect(Index node, Index column) const {
    const GaussianTree<false>& tree = trees_[column];
    const Index step = own_step_[node];
    return tree.offset[step] + tree.scale[step] * tree.effect[step];
  }

  /// Leaves x columns: the sums from the root.
  RealMatrix slopes, slopes_bar;
  Reals roots_bar;

 private:
  HWY_INLINE Index leaf_step(Index leaf) const { return own_step_[model_.tree.leaf_node(leaf)]; }
  HWY_INLINE float carry(Index leaf, Index column, Index later) const {
    return approximation_.slope_carries(leaf, column * columns_ + later);
  }
  HWY_INLINE Index first_carrier() const { return model_.tree.level_start(model_.donor_levels); }

  /// Where donors have unequal samples, the remaining donor effects still overlap with the design.
  HWY_INLINE void set_targets(const DonorEffects& donors) {
    const Index count = model_.donors;
    if (model_.repeated_measures()) {
      for (Index node = first_carrier(); node < model_.donor_nodes; ++node) {
        for (Index column = 0; column < columns_; ++column) {
          overlaps_(node, column) =
              dot(&donor_slopes_(column, 0), &donors.tree.value[node * count], count);
        }
      }
    }
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      for (Index column = 0; column < columns_; ++column) {
        targets_(leaf, column) =
            approximation_.slope_targets(leaf, column) - overlaps_(model_.carrier[leaf], column);
      }
    }
  }

  HWY_INLINE void targets_backward(DonorEffects& donors) {
    if (!model_.repeated_measures()) {
      return;
    }
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      Real* values_bar = &donors.tree.value_bar[model_.carrier[leaf] * model_.donors];
      for (Index column = 0; column < columns_; ++column) {
        add_multiple(-targets_bar_(leaf, column), &donor_slopes_(column, 0), model_.donors,
                     values_bar);
      }
    }
  }

  HWY_INLINE void observe_leaves(Index column, const Dispersions& dispersions) {
    GaussianTree<false>& tree = trees_[column];
    clear(tree.precision);
    clear(tree.pull);
    if (model_.has_totals()) {
      const float precision = prior::total_precision(column);
      tree.precision[0] = precision;
      tree.pull[0] = -precision * model_.totals.slopes[column];
    }
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      const Real precision =
          dispersions.information[leaf] * approximation_.slope_precisions(leaf, column);
      tree.precision[leaf_step(leaf)] = precision;
      tree.pull[leaf_step(leaf)] = precision * targets_(leaf, column);
    }
  }

  HWY_INLINE void observe_leaves_backward(Index column, Dispersions& dispersions) {
    const GaussianTree<false>& tree = trees_[column];
    for (Index leaf = 0; leaf < model_.leaves; ++leaf) {
      const Index step = leaf_step(leaf);
      targets_bar_(leaf, column) += tree.precision[step] * tree.pull_bar[step];
      dispersions.information_bar[leaf] +=
          (tree.precision_bar[step] + targets_(leaf, column) * tree.pull_bar[step]) *
          approximation_.slope_precisions(leaf, column);
    }
  }

  HWY_INLINE void set_own_steps(Index column, const Real* position, const Scales& scales) {
    GaussianTree<false>& tree = trees_[column];
    const Real* noise = position + model_.layout.effects + column * model_.tree.size();
    tree.noise[0] = noise[0];
    for (Index node = 1; node < model_.tree.size(); ++node) {
      const Index step = own_step_[node];
      const Real* factor = &scales.factors(scales.sigma_index(model_.tree[node].level, column), 0);
      Real mixed = 0;
      for (Index earlier = 0; earlier < column; ++earlier) {
        mixed += factor[earlier] * trees_[earlier].effect[step];
      }
      mixed_(node, column) = mixed;
      tree.scale[step] = scales.of_node(node, column) * factor[column];
      tree.offset[step] = scales.of_node(node, column) * mixed;
      tree.noise[step] = noise[node];
    }
  }

  HWY_INLINE void own_steps_backward(Index column, Scales& scales, Real* gradient) {
    const GaussianTree<false>& tree = trees_[column];
    Real* noise_bar = gradient + model_.layout.effects + column * model_.tree.size();
    noise_bar[0] = tree.noise_bar[0];
    for (Index node = 1; node < model_.tree.size(); ++node) {
      const Index step = own_step_[node];
      const Index row = scales.sigma_index(model_.tree[node].level, column);
      const Real scale = scales.of_node(node, column);
      noise_bar[node] = tree.noise_bar[step];
      scales.of_node_bar(node, column) = tree.scale_bar[step] * scales.factors(row, column) +
                                         tree.offset_bar[step] * mixed_(node, column);
      scales.factors_bar(row, column) += scale * tree.scale_bar[step];
      const Real mixed_bar = scale * tree.offset_bar[step];
      for (Index earlier = 0; earlier < column; ++earlier) {
        scales.factors_bar(row, earlier) += mixed_bar * trees_[earlier].effect[step];
        trees_[earlier].effect_bar[step] += mixed_bar * scales.factors(row, earlier);
      }
    }
  }

  HWY_INLINE void set_donor_steps(Index column, const Scales& scales, const DonorEffects& donors) {
    GaussianTree<false>& tree = trees_[column];
    const Index row = model_.geometry.between_row[column];
    for (Index node = 1; node < model_.donor_nodes; ++node) {
      const Index step = own_step_[node] - 1;
      const Real tau = scales.shared[scales.tau_index(model_.tree[node].level)];
      Real mixed = 0;
      for (Index earlier = 0; earlier < column; ++earlier) {
        mixed += trees_[earlier].effect[step] * between_slopes_(column, earlier);
      }
      donor_mixed_(node, column) = mixed;
      tree.scale[step] = tau * between_slopes_(column, column);
      tree.offset[step] = tau * mixed;
      if (row >= 0) {
        tree.noise[step] = donors.between(node, row);
      }
    }
  }

  HWY_INLINE void donor_steps_backward(Index column, Scales& scales, DonorEffects& donors) {
    const GaussianTree<false>& tree = trees_[column];
    const Index row = model_.geometry.between_row[column];
    for (Index node = 1; node < model_.donor_nodes; ++node) {
      const Index step = own_step_[node] - 1;
      const Index tau = scales.tau_index(model_.tree[node].level);
      scales.shared_bar[tau] += tree.scale_bar[step] * between_slopes_(column, column) +
                                tree.offset_bar[step] * donor_mixed_(node, column);
      const Real mixed_bar = scales.shared[tau] * tree.offset_bar[step];
      for (Index earlier = 0; earlier < column; ++earlier) {
        trees_[earlier].effect_bar[step] += mixed_bar * between_slopes_(column, earlier);
      }
      if (row >= 0) {
        donors.between_bar(node, row) = tree.noise_bar[step];
      }
    }
  }

  const Model& model_;
  const Approximation& approximation_;
  Index columns_;
  Matrix<float> donor_slopes_;
  Matrix<float> between_slopes_;
  /// For each node, the step of its own effect. Its donor step, if any, is the one before.
  std::vector<Index> own_step_;
  std::vector<GaussianTree<false>> trees_;
  RealMatrix targets_, targets_bar_;
  /// Donor nodes x columns: the slopes that their donor effects pass for.
  RealMatrix overlaps_;
  /// Nodes x columns: what the earlier columns' effects contribute, before scaling.
  RealMatrix mixed_, donor_mixed_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
