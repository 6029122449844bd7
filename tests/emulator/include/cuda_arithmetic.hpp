#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> min(A a, B b) {
  using Common = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<Common>) {
    return std::fmin(a, b);
  } else {
    return Common(b) < Common(a) ? b : a;
  }
}

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
std::common_type_t<A, B> max(A a, B b) {
  using Common = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<Common>) {
    return std::fmax(a, b);
  } else {
    return Common(a) < Common(b) ? b : a;
  }
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline int __popcll(unsigned long long bits) {
  return std::popcount(bits);
}

inline int __clz(int bits) {
  return std::countl_zero(static_cast<unsigned>(bits));
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline int __ffsll(long long bits) {
  return __builtin_ffsll(bits);
}

inline int __float_as_int(float value) {
  return std::bit_cast<int>(value);
}

inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

inline float __int_as_float(int bits) {
  return std::bit_cast<float>(bits);
}

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}

inline long long __double_as_longlong(double value) {
  return std::bit_cast<long long>(value);
}

inline double __longlong_as_double(long long bits) {
  return std::bit_cast<double>(bits);
}

inline int __float2int_rn(float value) {
  return static_cast<int>(std::lrint(value));
}

inline int __double2int_rn(double value) {
  return static_cast<int>(std::lrint(value));
}

inline float rsqrtf(float value) {
  return 1 / std::sqrt(value);
}

inline double rsqrt(double value) {
  return 1 / std::sqrt(value);
}
