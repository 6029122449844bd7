// The number type of the sampler: one float32 for each chain of a group.
//
// Each part of the log density has a `forward` pass and a hand-written `backward` pass. A name that
// ends in `_bar` holds the derivative of the log density in the value of the same name.

#if defined(CELLWARP_ABUNDANCE_REAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_ABUNDANCE_REAL_INL
#undef CELLWARP_ABUNDANCE_REAL_INL
#else
#define CELLWARP_ABUNDANCE_REAL_INL
#endif

#include <algorithm>
#include <limits>

#include "backend/cpu/lanes-inl.hpp"
#include "cellwarp/matrix.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Real = lanes::HWY_NAMESPACE::Lanes<float>;
using Reals = Array<Real>;
using RealMatrix = Matrix<Real>;

HWY_INLINE void fill(Real* values, Index count, Real value) {
  for (Index i = 0; i < count; ++i) {
    values[i] = value;
  }
}

template <class Values>
HWY_INLINE void clear(Values& values) {
  fill(values.data(), static_cast<Index>(values.size()), 0);
}

/// target += factor * source.
template <class Source>
HWY_INLINE void add_multiple(Real factor, const Source* source, Index count, Real* target) {
  for (Index i = 0; i < count; ++i) {
    target[i] += factor * source[i];
  }
}

template <class Weight>
HWY_INLINE Real dot(const Weight* weights, const Real* values, Index count) {
  Real even = 0;
  Real odd = 0;
  for (Index i = 0; i + 1 < count; i += 2) {
    even += values[i] * weights[i];
    odd += values[i + 1] * weights[i + 1];
  }
  if (count % 2 == 1) {
    even += values[count - 1] * weights[count - 1];
  }
  return even + odd;
}

inline Matrix<float> narrowed(const Matrix<double>& values) {
  Matrix<float> narrow(values.rows(), values.cols());
  std::copy_n(values.data(), values.size(), narrow.data());
  return narrow;
}

/// NaN after an overflow or underflow, so that no such point is ever accepted.
HWY_INLINE Real checked_log(Real x) {
  const Real zero_if_finite = x * 0;
  return select(x > 0, log(x) + zero_if_finite, std::numeric_limits<float>::quiet_NaN());
}

/// The logarithm of `ratio`, whose distance from 1 is known more exactly as `excess`.
HWY_INLINE Real log_of_ratio(Real ratio, Real excess) {
  const Real lost = (excess - (ratio - 1)) * (2 - ratio);
  return checked_log(ratio) + select(fabs(excess) < 0.25F, lost, 0);
}

/// A compensated sum, which is as exact as one in float64 for our purposes.
class Sum {
 public:
  HWY_INLINE void add(Real term) {
    const Real corrected = term - excess_;
    const Real next = sum_ + corrected;
    excess_ = (next - sum_) - corrected;
    sum_ = next;
  }
  HWY_INLINE double operator[](Index lane) const { return double{sum_[lane]} - excess_[lane]; }

  HWY_INLINE Sum() : sum_(0), excess_(0) {}

 private:
  Real sum_;
  Real excess_;
};

/// The log density, which only the ends of a trajectory need. Costly terms check `wanted`.
struct Density : Sum {
  HWY_INLINE explicit Density(bool is_wanted) : wanted(is_wanted) {}

  bool wanted;
};

}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
