// SpMV for DIA, on rows in which every diagonal has an element.
#pragma once

#include "tile.h"

namespace sptensor {

// out[row] = the sum of values[k][row] * x[k][row] over `count` diagonals, in the order of k, for
// as many rows from `first` to `last` as fill whole tiles. Returns the first row that is left.
template <class T>
ptrdiff_t multiply_diagonals(T* out, const char* const* values, const char* const* x,
                             ptrdiff_t count, ptrdiff_t first, ptrdiff_t last,
                             ptrdiff_t bytes_ahead) {
  constexpr int N = lanes<T>, vectors = 4;
  for (; first + vectors * N <= last; first += vectors * N) {
    Vector<T, N> sums[vectors]{};
    for (ptrdiff_t k = 0; k < count; ++k) {
      const T* const a = reinterpret_cast<const T*>(values[k]) + first;
      const T* const b = reinterpret_cast<const T*>(x[k]) + first;
      for (size_t at = 0; at < sizeof sums; at += 64) {
        prefetch_movable(reinterpret_cast<const char*>(a) + bytes_ahead + at);
      }
      for (int v = 0; v < vectors; ++v) {
        sums[v] = multiply_add<T>(sums[v], load<N>(a + v * N), load<N>(b + v * N));
      }
    }
    for (int v = 0; v < vectors; ++v) store<N>(out + first + v * N, sums[v]);
  }
  return first;
}

}  // namespace sptensor
