// Sums of groups of narrow integers in 64 bits.
//
// Signed integers have the same sums as unsigned ones, whose overflow is defined.
#pragma once

#include <algorithm>

#include "index_array.h"

namespace sptensor {

// One contiguous matrix of values, and one of sums with as many columns.
struct Summation {
  char* out;
  const char* values;
  ptrdiff_t width;
};

template <class T>
SPTENSOR_INLINE void add_terms(uint64_t* __restrict sums, const T* __restrict row,
                               ptrdiff_t width) {
  for (ptrdiff_t c = 0; c < width; ++c) sums[c] += uint64_t(widen(row[c]));
}

// out[targets[r]] = sum(values[order[runs[r]:runs[r + 1]]]) for r in [first, last)
template <class T>
void sum_runs(const T*, Summation s, IndexArray runs, IndexArray order, IndexArray targets,
              ptrdiff_t first, ptrdiff_t last) {
  const T* const values = reinterpret_cast<const T*>(s.values);
  const ptrdiff_t bytes = std::min<ptrdiff_t>(s.width * sizeof(T), 2048);
  const ptrdiff_t ahead = 2 + 4096 / (bytes + 64), end = order.start ? runs[last] - ahead : 0;
  for (ptrdiff_t run = first; run < last; ++run) {
    uint64_t* const sums = reinterpret_cast<uint64_t*>(s.out) + targets[run] * s.width;
    std::fill_n(sums, s.width, 0);
    for (ptrdiff_t k = runs[run], stop = runs[run + 1]; k < stop; ++k) {
      if (k < end) prefetch_far_row(values + order[k + ahead] * s.width, bytes);
      add_terms(sums, values + (order.start ? order[k] : k) * s.width, s.width);
    }
  }
}

// out[index[k]] += values[k] for k in [start, stop). Returns false if an index is not in `rows`.
template <class T, class I>
bool add_to_table(const T*, Summation s, size_t rows, const I* index, ptrdiff_t start,
                  ptrdiff_t stop) {
  constexpr ptrdiff_t AHEAD = 16;
  uint64_t* const sums = reinterpret_cast<uint64_t*>(s.out);
  const T* const values = reinterpret_cast<const T*>(s.values);
  if (s.width == 1) {
    for (ptrdiff_t k = start; k < stop; ++k) {
      const size_t row = index[k];
      if (row >= rows) return false;
      sums[row] += uint64_t(widen(values[k]));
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

}  // namespace sptensor
