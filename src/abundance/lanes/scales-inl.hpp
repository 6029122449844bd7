// The scales and correlations of the priors, from their coordinates.

#if defined(CELLWARP_ABUNDANCE_SCALES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_SCALES_INL
#undef CELLWARP_ABUNDANCE_SCALES_INL
#else
#define CELLWARP_ABUNDANCE_SCALES_INL
#endif

#include "abundance/lanes/real-inl.hpp"
#include "abundance/model.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

class Scales {
 public:
  explicit Scales(const Model& model)
      : shared(model.layout.correlations),
        shared_bar(model.layout.correlations),
        of_node(model.tree.size(), model.columns),
        of_node_bar(model.tree.size(), model.columns),
        factors(model.tree.levels() * model.columns, model.columns),
        factors_bar(factors.rows(), factors.cols()),
        model_(model),
        columns_(model.columns),
        slopes_(model.layout.dispersions),
        log_slopes_(model.tree.size(), model.columns) {
    clear(factors);
  }

  /// Sets the gradient of these coordinates to that of their priors.
  void forward(const Real* position, Real* gradient, Density& density) {
    for (Index i = 0; i < model_.layout.correlations; ++i) {
      set_shared(i, position[i], gradient[i], density);
    }
    Index coordinate = model_.layout.correlations;
    for (Index row = 0; row < factors.rows(); ++row) {
      set_factor_row(row, coordinate, position, gradient, density);
      coordinate += row % columns_;
    }
    for (Index node = 1; node < model_.tree.size(); ++node) {
      for (Index column = 0; column < columns_; ++column) {
        of_node(node, column) = shared[sigma_index(model_.tree[node].level, column)];
        if (model_.horseshoe) {
          localise(node, column, position[coordinate], gradient[coordinate], density);
          ++coordinate;
        }
      }
    }
    clear(shared_bar);
    clear(factors_bar);
  }

  void backward(Real* gradient) {
    Index coordinate = model_.layout.correlations;
    for (Index row = 0; row < factors.rows(); ++row) {
      const Index diagonal = row % columns_;
      const Real* unit = &factors(row, 0);
      const Real along = dot(unit, &factors_bar(row, 0), diagonal + 1);
      for (Index j = 0; j < diagonal; ++j, ++coordinate) {
        const Real raw_bar = (factors_bar(row, j) - along * unit[j]) * unit[diagonal];
        gradient[coordinate] += raw_bar * slopes_[coordinate];
      }
    }
    for (Index node = 1; node < model_.tree.size(); ++node) {
      for (Index column = 0; column < columns_; ++column) {
        const Index sigma = sigma_index(model_.tree[node].level, column);
        if (model_.horseshoe) {
          const Real log_bar = of_node_bar(node, column) * log_slopes_(node, column);
          gradient[coordinate++] += log_bar;
          gradient[sigma] += log_bar * model_.scale_priors[sigma].spread;
        } else {
          shared_bar[sigma] += of_node_bar(node, column);
        }
      }
    }
    for (Index i = 0; i < model_.layout.correlations; ++i) {
      gradient[i] += shared_bar[i] * slopes_[i];
    }
  }

  Index sigma_index(Index level, Index column) const { return (level - 1) * columns_ + column; }
  Index tau_index(Index level) const { return model_.layout.tau + level - 1; }

  /// The scales that many effects share, by coordinate. Some have a meaningless sign.
  Reals shared, shared_bar;
  /// Nodes x columns: the scale of each effect.
  RealMatrix of_node, of_node_bar;
  /// The Cholesky factor of each level's correlations; a row has the index of its sigma.
  RealMatrix factors, factors_bar;

 private:
  struct Hyperbolic {
    Real sinh;
    Real cosh;
  };

  static HWY_INLINE Hyperbolic hyperbolic(Real x) {
    const Real rising = 0.5F * exp(x);
    const Real falling = 0.25F / rising;
    return {rising - falling, rising + falling};
  }

  HWY_INLINE void set_shared(Index i, Real x, Real& gradient, Density& density) {
    const ScalePrior& form = model_.scale_priors[i];
    if (form.form == ScalePrior::Form::log_normal) {
      shared[i] = form.unit * exp(form.spread * x);
      slopes_[i] = form.spread * shared[i];
      gradient = -x;
      density.add(-0.5F * x * x);
      return;
    }
    if (form.form == ScalePrior::Form::half_normal) {
      shared[i] = form.unit * exp(x);
      slopes_[i] = shared[i];
      gradient = 1;
    } else {
      const Hyperbolic curve = hyperbolic(x);
      shared[i] = form.unit * curve.sinh;
      slopes_[i] = form.unit * curve.cosh;
      gradient = curve.sinh / curve.cosh;
    }
    const Real pull = shared[i] * (1 / (form.spread * form.spread));
    gradient -= pull * slopes_[i];
    if (density.wanted) {
      density.add(checked_log(slopes_[i]) - 0.5F * pull * shared[i]);
    }
  }

  /// The row is (sinh x, ..., 1) scaled to length 1. In terms of the sinh values, the LKJ prior
  /// and the Jacobian together are a power of the diagonal entry.
  HWY_INLINE void set_factor_row(Index row, Index first, const Real* position, Real* gradient,
                                 Density& density) {
    const Index diagonal = row % columns_;
    const float power = static_cast<float>(columns_) + 2 * prior::lkj_shape - 1;
    Real* unit = &factors(row, 0);
    for (Index j = 0; j < diagonal; ++j) {
      const Hyperbolic curve = hyperbolic(position[first + j]);
      unit[j] = curve.sinh;
      slopes_[first + j] = curve.cosh;
    }
    const Real inverse_square = 1 / (1 + dot(unit, unit, diagonal));
    unit[diagonal] = sqrt(inverse_square);
    for (Index j = 0; j < diagonal; ++j) {
      const Real cosh = slopes_[first + j];
      gradient[first + j] = unit[j] * (1 / cosh - power * inverse_square * cosh);
      unit[j] *= unit[diagonal];
      if (density.wanted) {
        density.add(checked_log(cosh));
      }
    }
    if (density.wanted) {
      density.add(power * checked_log(unit[diagonal]));
    }
  }

  /// The regularised horseshoe: a half-Cauchy factor exp(x), and a limit at the slab's width.
  HWY_INLINE void localise(Index node, Index column, Real x, Real& gradient, Density& density) {
    const Real local = exp(x);
    const Real raw = of_node(node, column) * local;
    const Real in_slabs = raw * (1 / prior::slab(column));
    const Real damping = 1 / (1 + in_slabs * in_slabs);
    of_node(node, column) = raw * sqrt(damping);
    log_slopes_(node, column) = of_node(node, column) * damping;
    const Real cauchy = 1 / (1 + local * local);
    gradient = 2 * cauchy - 1;
    if (density.wanted) {
      density.add(x + checked_log(cauchy));
    }
  }

  const Model& model_;
  Index columns_;
  /// The derivative of each coordinate's scale or sinh.
  Reals slopes_;
  /// The derivative of a node's scale in the logarithm of its local or shared factor.
  RealMatrix log_slopes_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
