// Sums of products that end in one element.
#pragma once

#include "tile.h"

namespace sptensor {

template <class T> SPTENSOR_INLINE void add_product(Total<T>& total, const T* a, const T* b) {
  total.value = multiply_add<T>(total.value, widen(*a), widen(*b));
}

template <class T, int N, class V> SPTENSOR_INLINE Wide<T> sum_lanes(V x) {
  if constexpr (N == 1) {
    return x;
  } else {
    using Half = Vector<Wide<T>, N / 2>;
    const Wide<T>* const all = reinterpret_cast<const Wide<T>*>(&x);
    return sum_lanes<T, N / 2>(combine<T>(SUM, read_as<Half>(all), read_as<Half>(all + N / 2)));
  }
}

// *out = sum(a[:width] * b[:width])
template <class T> SPTENSOR_INLINE void dot_rows(T* out, const T* a, const T* b, ptrdiff_t width) {
  constexpr int N = lanes<T>;
  Vector<Wide<T>, N> even{}, odd{};
  ptrdiff_t at = 0;
  for (; at + 2 * N <= width; at += 2 * N) {
    even = multiply_add<T>(even, load<N>(a + at), load<N>(b + at));
    odd = multiply_add<T>(odd, load<N>(a + at + N), load<N>(b + at + N));
  }
  if (at + N <= width) {
    even = multiply_add<T>(even, load<N>(a + at), load<N>(b + at));
    at += N;
  }
  Total<T> total{sum_lanes<T, N>(combine<T>(SUM, even, odd))};
  for (; at < width; ++at) add_product(total, a + at, b + at);
  total.store(out);
}

// The sum of values[k] * x[index[k]] for float or double, four entries at a time.
template <class T> class GatheredDot {
  // Two halves where the tier has no vector of four, which GCC would otherwise keep in memory.
  static constexpr int N = lanes<T> < 4 ? lanes<T> : 4, halves = 4 / N;
  using V = Vector<T, N>;
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  V sums[halves];

  // Separate loads: the gather instruction is no quicker, and on some processors far slower.
  template <class Index> static SPTENSOR_INLINE V gather(const T* x, const Index* index) {
    if constexpr (N == 2) return V{x[index[0]], x[index[1]]};
    else return V{x[index[0]], x[index[1]], x[index[2]], x[index[3]]};
  }

 public:
  SPTENSOR_INLINE void clear() { *this = {}; }

  template <class Index> SPTENSOR_INLINE void add_four(const T* values, const Index* index, const T* x) {
    for (int h = 0; h < halves; ++h) {
      sums[h] = multiply_add<T>(sums[h], load<N>(values + h * N), gather(x, index + h * N));
    }
  }

  // Reads four entries and adds the first `count`, so that a row's end costs no branch.
  template <class Index>
  SPTENSOR_INLINE void add_first(ptrdiff_t count, const T* values, const Index* index, const T* x) {
    static constexpr Bits masks[8] = {-1, -1, -1, -1, 0, 0, 0, 0};
    for (int h = 0; h < halves; ++h) {
      const V products = load<N>(values + h * N) * gather(x, index + h * N);
      sums[h] += V(Vector<Bits, N>(products) & load<N>(masks + 4 - count + h * N));
    }
  }

  SPTENSOR_INLINE void add(const GatheredDot& other) {
    for (int h = 0; h < halves; ++h) sums[h] += other.sums[h];
  }

  SPTENSOR_INLINE T sum() const {
    return sum_lanes<T, N>(halves == 1 ? sums[0] : sums[0] + sums[halves - 1]);
  }
};

}  // namespace sptensor
