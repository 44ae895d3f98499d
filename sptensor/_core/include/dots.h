// Dot products: of two dense rows (SDDMM), and of a sparse row with a dense vector (SpMV).
#pragma once

#include <utility>

#include "tile.h"
#include "tuning.h"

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

// Two indices, in one load if they are narrow: SpMV is bound by its number of loads.
template <class Index> SPTENSOR_INLINE std::pair<size_t, size_t> load_pair(const Index* index) {
  if constexpr (sizeof(Index) == 4 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
    const uint64_t both = read_as<uint64_t>(index);
    return {uint32_t(both), both >> 32};
  }
  return {index[0], index[1]};
}

// Prefetch x[index[k]] for four k.
template <class T, class Index> SPTENSOR_INLINE void prefetch_four(const T* x, const Index* index) {
  const auto [a, b] = load_pair(index);
  const auto [c, d] = load_pair(index + 2);
  for (size_t at : {a, b, c, d}) prefetch_far(x + at);
}

// out[index[k]] += values[k] * *x for four k in turn
template <class T, class Index>
SPTENSOR_INLINE void add_four_scaled(T* out, const Index* index, const T* values, const T* x) {
  const auto [a, b] = load_pair(index);
  const auto [c, d] = load_pair(index + 2);
  for (size_t target : {a, b, c, d}) {
    narrow(out + target, multiply_add<T>(widen(out[target]), widen(*values++), widen(*x)));
  }
}

// out[row] = the sum of values[k] * x[index[k]] over its entries, while rows have N entries.
template <int N, class T>
SPTENSOR_INLINE ptrdiff_t multiply_equal_rows(T* out, const T* values, const int32_t* index,
                                              const int32_t* indptr, const T* x, ptrdiff_t row,
                                              ptrdiff_t last) {
  for (ptrdiff_t k = indptr[row]; row < last && indptr[row + 1] == k + N; k += N) {
    prefetch_movable(values + k + SPMV_ENTRIES_AHEAD);
    prefetch_movable(index + k + SPMV_ENTRIES_AHEAD);
    T sum = 0;
#pragma GCC unroll 4
    for (int j = 0; j + 1 < N; j += 2) {
      const auto [a, b] = load_pair(index + k + j);
      sum = multiply_add<T>(multiply_add<T>(sum, values[k + j], x[a]), values[k + j + 1], x[b]);
    }
    out[row++] = N % 2 ? multiply_add<T>(sum, values[k + N - 1], x[index[k + N - 1]]) : sum;
  }
  return row;
}

// The same for the rows of a stencil, which mostly have the length of the one before. Returns the
// first row that is too long, or `last`.
template <class T>
ptrdiff_t multiply_short_rows(T* out, const T* values, const int32_t* index, const int32_t* indptr,
                              const T* x, ptrdiff_t row, ptrdiff_t last) {
#define SPTENSOR_ROWS_OF(n) \
  case n: row = multiply_equal_rows<n>(out, values, index, indptr, x, row, last); break;
  while (row < last) {
    switch (indptr[row + 1] - indptr[row]) {
      SPTENSOR_ROWS_OF(0)
      SPTENSOR_ROWS_OF(1)
      SPTENSOR_ROWS_OF(2)
      SPTENSOR_ROWS_OF(3)
      SPTENSOR_ROWS_OF(4)
      SPTENSOR_ROWS_OF(5)
      SPTENSOR_ROWS_OF(6)
      SPTENSOR_ROWS_OF(7)
      SPTENSOR_ROWS_OF(8)
      SPTENSOR_ROWS_OF(MAX_STENCIL_ROW)
      default: return row;
    }
  }
  return row;
}

// The sum of values[k] * x[index[k]] for float or double, four entries at a time.
template <class T> class GatheredDot {
  // Two halves where the tier has no vector of four, which GCC would otherwise keep in memory.
  static constexpr int N = lanes<T> < 4 ? lanes<T> : 4, halves = 4 / N;
  using V = Vector<T, N>;
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  V sums[halves];

  // Separate loads, since the gather instruction is far slower on some processors.
  template <class Index> static SPTENSOR_INLINE V gather(const T* x, const Index* index) {
    const auto [a, b] = load_pair(index);
    if constexpr (N == 2) {
      return V{x[a], x[b]};
    } else {
      const auto [c, d] = load_pair(index + 2);
#ifdef __AVX2__
      if constexpr (sizeof(T) == 8) {
        // Blends run on more ports than inserts do.
        const V low = blend<0b0010>(broadcast<4>(x[a]), broadcast<4>(x[b]));
        const V high = blend<0b1000>(broadcast<4>(x[c]), broadcast<4>(x[d]));
        return blend<0b1100>(low, high);
      }
#endif
      return V{x[a], x[b], x[c], x[d]};
    }
  }

 public:
  SPTENSOR_INLINE void clear() { *this = {}; }

  template <class Index>
  SPTENSOR_INLINE void add_four(const T* values, const Index* index, const T* x) {
    for (int h = 0; h < halves; ++h) {
      sums[h] = multiply_add<T>(sums[h], load<N>(values + h * N), gather(x, index + h * N));
    }
  }

  // Reads four entries and adds the first `count`, so that a row's end costs no branch. The count
  // is from 0 to 4.
  template <class Index>
  SPTENSOR_INLINE void add_first(ptrdiff_t count, const T* values, const Index* index, const T* x) {
    static constexpr Bits masks[8] = {-1, -1, -1, -1};
    for (int h = 0; h < halves; ++h) {
      const auto mask = load<N>(masks + 4 - count + h * N);
      const auto kept = [mask](V v) { return V(Vector<Bits, N>(v) & mask); };
      const V weights = kept(load<N>(values + h * N));
      sums[h] = multiply_add<T>(sums[h], weights, kept(gather(x, index + h * N)));
    }
  }

  SPTENSOR_INLINE T sum() const {
    return sum_lanes<T, N>(halves == 1 ? sums[0] : sums[0] + sums[halves - 1]);
  }
};

}  // namespace sptensor
