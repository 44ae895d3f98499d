// The element types, and arithmetic on one element.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "intrinsics.h"

namespace sptensor {

struct boolean {
  uint8_t byte;
};
struct float16 {
  uint16_t bits;
};
struct bfloat16 {
  uint16_t bits;
};
template <class Real> struct Complex {
  Real re, im;
};
using complex32 = Complex<float16>;
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class T> constexpr bool is_complex = false;
template <class Real> constexpr bool is_complex<Complex<Real>> = true;

template <class To, class From> SPTENSOR_INLINE To read_as(const From* source) {
  To value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class To, class From> SPTENSOR_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return read_as<To>(&value);
}

// widen: an element in the type that arithmetic on it uses. Always exact.

template <class T> SPTENSOR_INLINE T widen(T x) { return x; }
SPTENSOR_INLINE uint8_t widen(boolean x) { return x.byte != 0; }
SPTENSOR_INLINE float widen(bfloat16 x) { return bit_cast<float>(uint32_t{x.bits} << 16); }

SPTENSOR_INLINE float widen(float16 x) {
#ifdef SPTENSOR_HAS_FLOAT16
  return from_float16(x.bits);
#else
  const uint32_t sign = uint32_t(x.bits & 0x8000) << 16, magnitude = x.bits & 0x7fff;
  if (magnitude < 0x400) return bit_cast<float>(sign | bit_cast<uint32_t>(magnitude * 0x1p-24f));
  const uint32_t rebias = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
  return bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
#endif
}

SPTENSOR_INLINE complex64 widen(complex32 x) { return {widen(x.re), widen(x.im)}; }

template <class T> using Wide = decltype(widen(T{}));

// narrow: the inverse, rounding to nearest with ties to even.

// Bits is uint32_t or a vector of it.
template <class Bits> SPTENSOR_INLINE Bits shift_rounding(Bits bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

template <class Bits, class Mask> SPTENSOR_INLINE Bits round_to_bfloat16(Bits bits, Mask is_nan) {
  return is_nan ? (bits >> 16) | 0x40 : shift_rounding(bits, 16);
}

template <class T> SPTENSOR_INLINE void narrow(T* out, T x) { *out = x; }
SPTENSOR_INLINE void narrow(boolean* out, uint8_t x) { out->byte = x; }

SPTENSOR_INLINE void narrow(bfloat16* out, float x) {
  out->bits = round_to_bfloat16(bit_cast<uint32_t>(x), x != x);
}

SPTENSOR_INLINE void narrow(float16* out, float x) {
  const uint32_t bits = bit_cast<uint32_t>(x), magnitude = bits & 0x7fffffff;
  uint32_t half;
  if (x != x) {
    half = 0x7e00 | ((magnitude >> 13) & 0x3ff);
  } else if (std::fabs(x) >= 65520.0f) {
    half = 0x7c00;
  } else if (std::fabs(x) >= 0x1p-14f) {
    half = shift_rounding(magnitude - ((127 - 15) << 23), 13);
  } else {
    // Floats near 0.5 are spaced as float16's subnormals are, so the addition does the rounding.
    half = bit_cast<uint32_t>(std::fabs(x) + 0.5f) - bit_cast<uint32_t>(0.5f);
  }
  out->bits = ((bits >> 16) & 0x8000) | half;
}

SPTENSOR_INLINE void narrow(complex32* out, complex64 x) {
  narrow(&out->re, x.re);
  narrow(&out->im, x.im);
}

// Round to odd: x if it is a float, or else the neighbouring float whose last bit is 1. Narrowing
// the result then equals narrowing x, whereas the nearest float would cause double rounding.
SPTENSOR_INLINE float round_to_odd(double x) {
  const float nearest = float(x);
  if (nearest == x || x != x) return nearest;
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(x))) | 1);
}

template <class R> SPTENSOR_INLINE Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return {a.re + b.re, a.im + b.im};
}

template <class R> SPTENSOR_INLINE Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Complex numbers are ordered as NumPy orders them: by real part, then by imaginary part.
template <class R> SPTENSOR_INLINE bool operator<(Complex<R> a, Complex<R> b) {
  return a.re == b.re ? a.im < b.im : a.re < b.re && a.im == a.im && b.im == b.im;
}

template <class R> SPTENSOR_INLINE bool operator!=(Complex<R> a, Complex<R> b) {
  return a.re != b.re || a.im != b.im;
}

enum Op { SUM, PROD, MIN, MAX };

// One step of a reduction over elements of type T. W is Wide<T> or a vector of it.
template <class T, class W> SPTENSOR_INLINE W combine(Op op, W total, W x) {
  if constexpr (std::is_same_v<T, boolean>) {
    return op == SUM || op == MAX ? W(total | x) : W(total & x);
  } else {
    if (op == SUM) return W(total + x);
    if (op == PROD) {
      // Two uint16 factors would be promoted to int, which may not overflow.
      if constexpr (std::is_integral_v<W>) return W(uint64_t(total) * uint64_t(x));
      else return total * x;
    }
    if constexpr (std::is_floating_point_v<W>) {
      // In a vector the choice is a blend. For a scalar GCC branches, and mispredicts.
      using Lanes = Vector<W, 16 / sizeof(W)>;
      return combine<T>(op, Lanes{total}, Lanes{x})[0];
    }
    const auto wins = op == MIN ? x < total : total < x;
    return (wins | (x != x)) ? x : total;
  }
}

// Whether x replaces best in a search for the first minimum or maximum. NaN beats any number.
template <class T> SPTENSOR_INLINE bool beats(Op op, const T* x, const T* best) {
  const auto a = widen(*x), b = widen(*best);
  return ((op == MIN ? a < b : b < a) | (a != a)) & !(b != b);
}

// A running reduction of single elements.
template <class T> struct Total {
  Wide<T> value;
  SPTENSOR_INLINE void load(const T* x) { value = widen(*x); }
  SPTENSOR_INLINE bool is_zero() const { return !(value != Wide<T>{}); }
  SPTENSOR_INLINE void clear() { value = Wide<T>{}; }
  SPTENSOR_INLINE void fold(Op op, const T* x) { value = combine<T>(op, value, widen(*x)); }
  SPTENSOR_INLINE void store(T* out) const { narrow(out, value); }
};

}  // namespace sptensor
