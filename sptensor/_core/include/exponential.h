// The exponential of a vector, for a softmax.
#pragma once

#include "elements.h"

namespace sptensor {

constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }

// 1 / FIRST! + r / (FIRST + 1)! + ... as far as the term with LAST!
template <int FIRST, int LAST, class Real, class V> SPTENSOR_INLINE V taylor_terms(V r) {
  constexpr Real coefficient = Real(inverse_factorial(FIRST));
  if constexpr (FIRST == LAST) {
    return coefficient - V{};
  } else {
    const V rest = taylor_terms<FIRST + 1, LAST, Real>(r);
#ifdef SPTENSOR_HAS_FMA
    return fused_multiply_add(rest, r, coefficient - V{});
#else
    return rest * r + coefficient;
#endif
  }
}

// exp(x) within 2 units in the last place, for lanes that are at most 0 or are NaN.
template <class V> SPTENSOR_INLINE V exp_of_nonpositive(V x) {
  using Real = std::decay_t<decltype(x[0])>;
  constexpr bool is_single = sizeof(Real) == 4;
  using Bits = Vector<std::conditional_t<is_single, uint32_t, uint64_t>, sizeof x / sizeof(Real)>;
  constexpr int fraction_bits = is_single ? 23 : 52, bias = is_single ? 127 : 1023;
  // Adding this rounds to an integer, and leaves that integer in the lowest bits.
  constexpr Real rounder = Real(3ull << (fraction_bits - 1));
  // log(2) in two parts, the first so short that its multiples are exact.
  constexpr Real high = is_single ? 0x1.62e4p-1 : 0x1.62e42feep-1;
  constexpr Real low = is_single ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

  // Arithmetic that underflows is slow, and masked scores are common.
  const auto vanishes = x < Real(is_single ? -104 : -746);
  x = vanishes ? V{} : x;
  // exp(x) = 2^n exp(r), where |r| <= log(2) / 2.
  const V rounded = x * Real(1.4426950408889634) + rounder, n = rounded - rounder;
  const V r = x - n * high - n * low;
  // 2^n itself may be subnormal, so it is applied as 2^(n + 64) and 2^-64.
  const V power = V((Bits(rounded) + (bias + 64)) << fraction_bits);
  const V result = taylor_terms<0, is_single ? 7 : 13, Real>(r) * power * Real(0x1p-64);
  return vanishes ? V{} : result;
}

}  // namespace sptensor
