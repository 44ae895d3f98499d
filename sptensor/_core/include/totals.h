// Sums of groups of narrow values in 64 bits: doubles for floats, and integers for the others.
//
// Both ways add a group's rows in input order and round once, so they give the same bits.
#pragma once

#include <algorithm>

#include "index_array.h"
#include "lanes.h"

namespace sptensor {

template <class T> constexpr bool is_float = std::is_floating_point_v<Wide<T>>;

// Signed integers have the same sums as unsigned ones, whose overflow is defined.
template <class T> using Sum = std::conditional_t<is_float<T>, double, uint64_t>;
template <class T> using RoundedSum = std::conditional_t<is_float<T>, T, uint64_t>;

// One contiguous matrix of values, and one of sums with as many columns.
struct Summation {
  char* out;
  const char* values;
  ptrdiff_t width;
};

template <class T>
SPTENSOR_INLINE void add_terms(Sum<T>* __restrict sums, const T* __restrict row, ptrdiff_t width) {
  ptrdiff_t c = 0;
  if constexpr (std::is_same_v<T, float16>) {  // Compilers do not vectorise its conversion.
    for (constexpr int N = lanes<T>; c + N <= width; c += N) {
      float terms[N];
      store<N>(terms, load<N>(row + c));
      add_terms(sums + c, terms, N);
    }
  }
  for (; c < width; ++c) sums[c] += Sum<T>(widen(row[c]));
}

// Floats are divided first, for a mean.
template <class T>
SPTENSOR_INLINE void round_sums(RoundedSum<T>* out, Sum<T>* sums, ptrdiff_t width, ptrdiff_t by) {
  if constexpr (is_float<T>) {
    for (ptrdiff_t c = 0; c < (by > 1 ? width : 0); ++c) sums[c] /= double(by);
  }
  for (ptrdiff_t c = 0; c < width; ++c) {
    if constexpr (is_float<T> && sizeof(T) == 2) narrow(out + c, round_to_odd(sums[c]));
    else out[c] = RoundedSum<T>(sums[c]);
  }
}

// out[targets[r]] = sum(values[order[runs[r]:runs[r + 1]]]), or the mean, for r in [first, last)
template <class T>
void sum_runs(const T*, Summation s, IndexArray runs, IndexArray order, IndexArray targets,
              ptrdiff_t first, ptrdiff_t last, bool averages) {
  constexpr ptrdiff_t BLOCK = 512;
  Sum<T> sums[BLOCK];
  for (ptrdiff_t column = 0; column < s.width; column += BLOCK) {
    const T* const values = reinterpret_cast<const T*>(s.values) + column;
    const ptrdiff_t width = std::min(BLOCK, s.width - column), bytes = width * sizeof(T);
    const ptrdiff_t ahead = 2 + 4096 / (bytes + 64), end = order.start ? runs[last] - ahead : 0;
    for (ptrdiff_t run = first; run < last; ++run) {
      const ptrdiff_t start = runs[run], stop = runs[run + 1];
      std::fill_n(sums, width, 0);
      for (ptrdiff_t k = start; k < stop; ++k) {
        if (k < end) prefetch_far_row(values + order[k + ahead] * s.width, bytes);
        add_terms(sums, values + (order.start ? order[k] : k) * s.width, width);
      }
      auto* const out = reinterpret_cast<RoundedSum<T>*>(s.out) + targets[run] * s.width + column;
      round_sums<T>(out, sums, width, averages ? stop - start : 1);
    }
  }
}

// table[index[k]] += values[k] for k in [start, stop), where the table holds Sum<T>.
// Returns false if an index is not among its `rows`.
template <class T, class I>
bool add_to_table(const T*, Summation s, char* table, size_t rows, const I* index, ptrdiff_t start,
                  ptrdiff_t stop) {
  constexpr ptrdiff_t AHEAD = 16;
  Sum<T>* const sums = reinterpret_cast<Sum<T>*>(table);
  const T* const values = reinterpret_cast<const T*>(s.values);
  if (s.width == 1) {
    for (ptrdiff_t k = start; k < stop; ++k) {
      const size_t row = index[k];
      if (row >= rows) return false;
      sums[row] += Sum<T>(widen(values[k]));
    }
    return true;
  }
  for (ptrdiff_t k = start; k < stop; ++k) {
    if (k + AHEAD < stop) prefetch(sums + index[k + AHEAD] * s.width);
    const size_t row = index[k];
    if (row >= rows) return false;
    add_terms(sums + row * s.width, values + k * s.width, s.width);
  }
  return true;
}

// out[r] = table[r], or for a mean table[r] / counts[r], for r in [first, last)
template <class T>
void round_table(const T*, Summation s, char* table, IndexArray counts, ptrdiff_t first,
                 ptrdiff_t last) {
  Sum<T>* const sums = reinterpret_cast<Sum<T>*>(table);
  auto* const out = reinterpret_cast<RoundedSum<T>*>(s.out);
  if (!counts.start) {
    const ptrdiff_t at = first * s.width;
    return round_sums<T>(out + at, sums + at, (last - first) * s.width, 1);
  }
  for (ptrdiff_t row = first; row < last; ++row) {
    round_sums<T>(out + row * s.width, sums + row * s.width, s.width, counts[row]);
  }
}

}  // namespace sptensor
