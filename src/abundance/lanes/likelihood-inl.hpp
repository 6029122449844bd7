// The negative-binomial likelihood of the counts.

#if defined(CELLWARP_ABUNDANCE_LIKELIHOOD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_LIKELIHOOD_INL
#undef CELLWARP_ABUNDANCE_LIKELIHOOD_INL
#else
#define CELLWARP_ABUNDANCE_LIKELIHOOD_INL
#endif

#include <numeric>

#include "abundance/lanes/tree_effects-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

/// Written as the saturated likelihood, from a table, less half the deviance, no term is large.
/// With t = (y - mu) / (mu + phi), a count adds
///
///     phi log(1 + t) - y log(1 + phi t / (mu (1 + t)))   to the log density,
///     phi t                                              to its derivative in log mu,
///     phi (log(1 + t) - t)                               to its derivative in log phi.
class Likelihood {
 public:
  explicit Likelihood(const Model& model)
      : model_(model),
        order_(model.leaves),
        shifts_(model.padded_counts.cols()),
        shifts_bar_(shifts_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, ByCarrier{&model});
    for (Index sample = 0; sample < std::ssize(shifts_); ++sample) {
      shifts_[sample] = model.padded_log_cells[sample];
    }
  }

  /// Both passes.
  void evaluate(Dispersions& dispersions, DonorEffects& donors, TreeEffects& tree,
                Density& density) {
    clear(tree.slopes_bar);
    for (Index i = 0; i < model_.leaves;) {
      const Index carrier = model_.carrier[order_[i]];
      set_shifts(carrier, donors);
      for (; i < model_.leaves && model_.carrier[order_[i]] == carrier; ++i) {
        const Index leaf = order_[i];
        const Real phi = dispersions.phi[leaf];
        const Real score = density.wanted ? add_counts<true>(leaf, phi, tree, density)
                                          : add_counts<false>(leaf, phi, tree, density);
        dispersions.scores[leaf] = score + add_saturated(leaf, dispersions.log_phi(leaf), density);
      }
      shifts_backward(carrier, donors);
    }
  }

 private:
  static constexpr Index block = Model::sample_block;

  struct ByCarrier {
    const Model* model;
    bool operator()(Index a, Index b) const { return model->carrier[a] < model->carrier[b]; }
  };

  HWY_INLINE void set_shifts(Index carrier, const DonorEffects& donors) {
    const Real* of_donor = &donors.tree.value[carrier * model_.donors];
    const Real* within = donors.within.value.data();
    const Index* donor_of = model_.geometry.donor_of.data();
    const float* log_cells = model_.padded_log_cells.data();
    Real* shifts = shifts_.data();
    for (Index sample = 0, end = model_.samples; sample < end; ++sample) {
      shifts[sample] = of_donor[donor_of[sample]] + within[sample] + log_cells[sample];
    }
    clear(shifts_bar_);
  }

  HWY_INLINE void shifts_backward(Index carrier, DonorEffects& donors) const {
    Real* of_donor = &donors.tree.value_bar[carrier * model_.donors];
    Real* within = donors.within.value_bar.data();
    const Index* donor_of = model_.geometry.donor_of.data();
    const Real* shifts_bar = shifts_bar_.data();
    for (Index sample = 0, end = model_.samples; sample < end; ++sample) {
      of_donor[donor_of[sample]] += shifts_bar[sample];
      within[sample] += shifts_bar[sample];
    }
  }

  /// Zeros beside a mean in the millions, with a tiny phi, can make the product underflow.
  static HWY_INLINE Real log_of_product(const Real* ratios, Real product, Real excess) {
    const Real logarithm = log_of_ratio(product, excess);
    const Real::Mask is_tiny = product < 1e-20F;
    if (HWY_LIKELY(hn::AllFalse(Real::Tag(), is_tiny))) {
      return logarithm;
    }
    Real sum = 0;
    for (Index i = 0; i < block; ++i) {
      sum += checked_log(ratios[i]);
    }
    return select(is_tiny, sum, logarithm);
  }

  /// Returns the derivative in log phi. One logarithm serves a block of samples.
  template <bool WithDensity>
  HWY_NOINLINE Real add_counts(Index leaf, Real phi, TreeEffects& tree, Density& density) {
    const MatrixView<const float> design = model_.padded_design.view();
    const float* counts = &model_.padded_counts(leaf, 0);
    const Real* slopes = &tree.slopes(leaf, 0);
    const Real* shifts = shifts_.data();
    Real* slopes_bar = &tree.slopes_bar(leaf, 0);
    Real* shifts_bar = shifts_bar_.data();

    Real score = 0;
    for (Index first = 0; first < design.cols; first += block) {
      Real log_means[block];
      for (Index i = 0; i < block; ++i) {
        log_means[i] = shifts[first + i] + slopes[0];
      }
      for (Index column = 1; column < design.rows; ++column) {
        add_multiple(slopes[column], &design(column, first), block, log_means);
      }

      Real residuals[block];
      Real ratios[block];
      Real product = 1;
      Real excess = 0;
      Real sum = 0;
      Real count_terms = 0;
#pragma GCC unroll 4
      for (Index i = 0; i < block; ++i) {
        const float count = counts[first + i];
        const Real mean = exp(log_means[i]);
        const Real inverse = 1 / (mean + phi);
        const Real t = (count - mean) * inverse;
        const Real ratio = (count + phi) * inverse;
        ratios[i] = ratio;
        product *= ratio;
        excess = excess * ratio + t;
        sum += t;
        residuals[i] = phi * t;
        shifts_bar[first + i] += residuals[i];
        if (WithDensity && count > 0) {
          const Real scale = 1 / (mean * ratio);
          count_terms += count * log_of_ratio(count * scale, residuals[i] * scale);
        }
      }
      const Real log_product = log_of_product(ratios, product, excess);
      score += log_product - sum;
      if constexpr (WithDensity) {
        density.add(phi * log_product - count_terms);
      }
      slopes_bar[0] += phi * sum;
      for (Index column = 1; column < design.rows; ++column) {
        slopes_bar[column] += dot(&design(column, first), residuals, block);
      }
    }
    return phi * score;
  }

  /// Returns the derivative in log phi.
  HWY_INLINE Real add_saturated(Index leaf, Real log_phi, Density& density) const {
    using Table = DispersionTable;
    const Real::Tag floats;
    const hn::RebindToSigned<Real::Tag> integers;
    const Real place = (log_phi - Table::first_knot) * Table::knots_per_unit;
    // Clamped as integers, so that a diverged chain's NaN reads no stray memory.
    const auto piece = hn::Clamp(hn::ConvertTo(integers, place.raw), hn::Zero(integers),
                                 hn::Set(integers, Table::pieces - 1));
    const auto first = hn::Mul(piece, hn::Set(integers, Table::terms));
    const float* table = &model_.dispersion_table.coefficients(leaf, 0);
    const Real x = place - hn::ConvertTo(floats, piece);
    const Real linear = hn::GatherIndex(floats, table + 1, first);
    const Real square = hn::GatherIndex(floats, table + 2, first);
    const Real cube = hn::GatherIndex(floats, table + 3, first);
    if (density.wanted) {
      density.add(x * (linear + x * (square + x * cube)) + hn::GatherIndex(floats, table, first));
    }
    return Table::knots_per_unit * (linear + x * (2 * square + 3 * x * cube));
  }

  const Model& model_;
  /// The leaves, with those of one carrier together.
  std::vector<Index> order_;
  /// For the current carrier: each sample's log mean without the slopes.
  Reals shifts_, shifts_bar_;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
