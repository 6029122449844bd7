// A SIMD vector that reads like a number, for code that solves one small problem in each lane.

#if defined(CELLWARP_BACKEND_CPU_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_BACKEND_CPU_LANES_INL
#undef CELLWARP_BACKEND_CPU_LANES_INL
#else
#define CELLWARP_BACKEND_CPU_LANES_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <concepts>
#include <type_traits>

#include "cellwarp/array.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::lanes::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Eight lanes at most, so that a few problems still make work for several threads.
template <class T>
struct Lanes {
  using Scalar = T;
  using Tag = hn::CappedTag<T, 8>;
  using Vector = hn::Vec<Tag>;
  using Mask = hn::Mask<Tag>;
  static constexpr Index count = hn::MaxLanes(Tag());

  Lanes() = default;
  HWY_INLINE Lanes(Vector vector) : raw(vector) {}
  /// The same number in every lane.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE Lanes(Number number) : raw(hn::Set(Tag(), static_cast<T>(number))) {}

  static HWY_INLINE Lanes load(const T* values) { return hn::LoadU(Tag(), values); }
  HWY_INLINE void store(T* values) const { hn::StoreU(raw, Tag(), values); }
  HWY_INLINE T operator[](Index lane) const {
    T values[count];
    store(values);
    return values[lane];
  }

  HWY_INLINE Lanes operator-() const { return hn::Neg(raw); }
  HWY_INLINE Lanes operator+(Lanes other) const { return hn::Add(raw, other.raw); }
  HWY_INLINE Lanes operator-(Lanes other) const { return hn::Sub(raw, other.raw); }
  HWY_INLINE Lanes operator*(Lanes other) const { return hn::Mul(raw, other.raw); }
  HWY_INLINE Lanes operator/(Lanes other) const { return hn::Div(raw, other.raw); }
  HWY_INLINE void operator+=(Lanes other) { raw = hn::Add(raw, other.raw); }
  HWY_INLINE void operator-=(Lanes other) { raw = hn::Sub(raw, other.raw); }
  HWY_INLINE void operator*=(Lanes other) { raw = hn::Mul(raw, other.raw); }
  HWY_INLINE Mask operator<(Lanes other) const { return hn::Lt(raw, other.raw); }
  HWY_INLINE Mask operator>(Lanes other) const { return hn::Gt(raw, other.raw); }

  Vector raw;
};

template <class Number>
concept Arithmetic = std::is_arithmetic_v<Number>;

template <Arithmetic Number, class T>
HWY_INLINE Lanes<T> operator+(Number a, Lanes<T> b) {
  return Lanes<T>(a) + b;
}
template <Arithmetic Number, class T>
HWY_INLINE Lanes<T> operator-(Number a, Lanes<T> b) {
  return Lanes<T>(a) - b;
}
template <Arithmetic Number, class T>
HWY_INLINE Lanes<T> operator*(Number a, Lanes<T> b) {
  return Lanes<T>(a) * b;
}
template <Arithmetic Number, class T>
HWY_INLINE Lanes<T> operator/(Number a, Lanes<T> b) {
  return Lanes<T>(a) / b;
}

template <class T>
HWY_INLINE Lanes<T> select(typename Lanes<T>::Mask mask, Lanes<T> yes,
                           std::type_identity_t<Lanes<T>> no) {
  return hn::IfThenElse(mask, yes.raw, no.raw);
}

template <class T>
HWY_INLINE Lanes<T> fabs(Lanes<T> x) {
  return hn::Abs(x.raw);
}

template <class T>
HWY_INLINE Lanes<T> sqrt(Lanes<T> x) {
  return hn::Sqrt(x.raw);
}

template <class T>
HWY_INLINE Lanes<T> fmin(Lanes<T> a, std::type_identity_t<Lanes<T>> b) {
  return hn::Min(a.raw, b.raw);
}

template <class T>
HWY_INLINE Lanes<T> fmax(Lanes<T> a, std::type_identity_t<Lanes<T>> b) {
  return hn::Max(a.raw, b.raw);
}

/// For positive, finite arguments; any other gives an arbitrary number.
template <class T>
HWY_INLINE Lanes<T> log(Lanes<T> x) {
  return hn::Log(typename Lanes<T>::Tag(), x.raw);
}

template <class T>
HWY_INLINE Lanes<T> log1p(Lanes<T> x) {
  return hn::Log1p(typename Lanes<T>::Tag(), x.raw);
}

HWY_INLINE Lanes<double> exp(Lanes<double> x) {
  return hn::Exp(Lanes<double>::Tag(), x.raw);
}

/// Arguments beyond 80 either way count as 80. It has half the instructions of Highway's, which
/// also handles results that are subnormal; the relative error is under 3e-7.
HWY_INLINE Lanes<float> exp(Lanes<float> x) {
  using Floats = Lanes<float>;
  const hn::RebindToSigned<Floats::Tag> integers;
  x = fmin(fmax(x, -80), 80);
  const auto power = hn::NearestInt((x * 1.44269504F).raw);
  const Floats whole = hn::ConvertTo(Floats::Tag(), power);
  // log 2 in two parts, the first of which multiplies exactly.
  const Floats r = x - whole * 0.693359375F + whole * 2.12194440e-4F;
  const Floats tail = 0.166676376F + r * (0.0418980991F + r * 0.00829028369F);
  const Floats fraction = 1 + r * (0.999999707F + r * (0.499991483F + r * tail));
  const auto bits = hn::Add(hn::BitCast(integers, fraction.raw), hn::ShiftLeft<23>(power));
  return hn::BitCast(Floats::Tag(), bits);
}

}  // namespace cellwarp::lanes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
