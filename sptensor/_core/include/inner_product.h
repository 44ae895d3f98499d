// The inner product of two dense vectors, as Krylov methods take it.
#pragma once

#include "dots.h"

namespace sptensor {

// out[0] + i out[1] = sum(conj(a[:length]) * b[:length]), in several chains of additions.
template <class T> void inner_product(double* out, const T* a, const T* b, ptrdiff_t length) {
  using P = Part<T>;
  constexpr int N = lanes<P>, chains = 4;
  using V = Vector<P, N>;
  const P *const x = reinterpret_cast<const P*>(a), *const y = reinterpret_cast<const P*>(b);
  const ptrdiff_t parts = length * (sizeof(T) / sizeof(P));
  V straight[chains]{}, crossed[chains]{};
  ptrdiff_t at = 0;
  for (; at + chains * N <= parts; at += chains * N) {
    for (int k = 0; k < chains; ++k) {
      const V u = load<N>(x + at + k * N), v = load<N>(y + at + k * N);
      straight[k] = multiply_add<P>(straight[k], u, v);
      if constexpr (is_complex<T>) {
        V swapped{};
        for (int lane = 0; lane < N; ++lane) swapped[lane] = v[lane ^ 1];
        crossed[k] = multiply_add<P>(crossed[k], u, swapped);
      }
    }
  }
  double re = sum_lanes<P, N>(straight[0] + straight[1] + (straight[2] + straight[3])), im = 0;
  if constexpr (is_complex<T>) {
    const V sum = crossed[0] + crossed[1] + (crossed[2] + crossed[3]);
    for (int lane = 0; lane < N; ++lane) im += lane & 1 ? -sum[lane] : sum[lane];
  }
  for (; at < parts; ++at) {
    re += double(x[at]) * y[at];
    if constexpr (is_complex<T>) im += double(at & 1 ? -x[at] : x[at]) * y[at ^ 1];
  }
  out[0] = re, out[1] = im;
}

}  // namespace sptensor
