// The steps of the axis reductions. Totals are doubles, 64-bit integers or complex doubles.
#pragma once

#include "elements.h"

namespace sptensor {

// SQUARES adds squared distances from a centre, and COUNT ignores the values. The NAN_ ones skip
// NaN, as np.nanmin and np.nanmax do.
enum Reduction { ADD, MINIMUM, MAXIMUM, NAN_MINIMUM, NAN_MAXIMUM, SQUARES, COUNT };

template <class W, class T> SPTENSOR_INLINE W as_total(T x) {
  const auto wide = widen(x);
  if constexpr (is_complex<W> && is_complex<T>) return {wide.re, wide.im};
  else if constexpr (is_complex<W>) return {double(wide), 0};
  else if constexpr (is_complex<T>) return W(wide.re);
  else return W(wide);
}

template <class W, class T> SPTENSOR_INLINE void as_totals(W* out, const T* x, ptrdiff_t count) {
  for (ptrdiff_t k = 0; k < count; ++k) out[k] = as_total<W>(x[k]);
}

// The contribution of x to a total. Only SQUARES reads `centre`.
template <class W> SPTENSOR_INLINE W term(Reduction op, W x, const W* centre) {
  if (op == COUNT) return as_total<W>(1);
  if (op != SQUARES) return x;
  if constexpr (is_complex<W>) {
    const double re = x.re - centre->re, im = x.im - centre->im;
    return {re * re + im * im, 0};
  } else if constexpr (std::is_integral_v<W>) {
    return x;  // Never asked for: integers are given as doubles.
  } else {
    return (x - *centre) * (x - *centre);
  }
}

template <class W> SPTENSOR_INLINE W join(Reduction op, W total, W x) {
  if (op == MINIMUM || op == MAXIMUM) return combine<W>(op == MINIMUM ? MIN : MAX, total, x);
  if (op == NAN_MINIMUM || op == NAN_MAXIMUM) {
    const W other = x != x ? total : x;
    return combine<W>(op == NAN_MINIMUM ? MIN : MAX, total != total ? other : total, other);
  }
  // Signed sums wrap, as NumPy's do.
  if constexpr (std::is_integral_v<W>) return W(uint64_t(total) + uint64_t(x));
  else return total + x;
}

template <class W, class T>
SPTENSOR_INLINE void fold_into(Reduction op, W* total, const T* x, const W* centre) {
  *total = join(op, *total, term(op, as_total<W>(*x), centre));
}

// Join `count` adjacent values to a total. Eight partial totals hide the latency of addition.
template <class W>
SPTENSOR_INLINE void fold_span(Reduction op, W* total, const W* x, ptrdiff_t count,
                               const W* centre) {
  ptrdiff_t k = 0;
  W sum = *total;
  if (count >= 16) {
    W parts[8];
    for (; k < 8; ++k) parts[k] = term(op, x[k], centre);
    for (; k + 8 <= count; k += 8) {
      for (int i = 0; i < 8; ++i) parts[i] = join(op, parts[i], term(op, x[k + i], centre));
    }
    for (int i = 0; i < 4; ++i) parts[i] = join(op, parts[i], parts[i + 4]);
    sum = join(op, sum, join(op, join(op, parts[0], parts[2]), join(op, parts[1], parts[3])));
  }
  for (; k < count; ++k) sum = join(op, sum, term(op, x[k], centre));
  *total = sum;
}

}  // namespace sptensor
