// Kernels for another library's buffers. Each index is checked as it is used, which costs far less
// than a pass of its own. They give up at the first one that is out of range.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "dots.h"

#define SPTENSOR_ENTRY_STEP(k, at, slot) \
  [&](size_t k, size_t at, [[maybe_unused]] int slot) __attribute__((always_inline))

namespace sptensor {

// The longest rows that have a loop of their own, for runs of rows of one length.
constexpr int MAX_UNROLLED_ROW = 16;

// CSR or CSC. `limit` is the size of the minor axis.
template <class T, class Index> struct Guarded {
  const T* values;
  const Index *index, *indptr;
  size_t entries, limit;
  const T* x;
  T* out;

  // A complex number is a vector of its two parts, and a real one a scalar.
  static constexpr int N = is_complex<T> ? 2 : 1;
  using P = Part<T>;
  using V = Vector<P, N>;

  static SPTENSOR_INLINE V add_scaled(V total, const T* weight, int part, V v) {
    return multiply_add<P>(total, broadcast<N>(reinterpret_cast<const P*>(weight)[part]), v);
  }

  static SPTENSOR_INLINE V times_i(V v) {
    if constexpr (N == 2) return V{-v[1], v[0]};
    else return v;
  }

  // A sum of products, with the terms of the weights' imaginary parts kept apart until the end.
  struct Sum {
    V real{}, imaginary{};
    SPTENSOR_INLINE void add(const T* weight, const T* element) {
      real = add_scaled(real, weight, 0, read_as<V>(element));
      if constexpr (N == 2) imaginary = add_scaled(imaginary, weight, 1, read_as<V>(element));
    }
    SPTENSOR_INLINE V total() const { return N == 2 ? real + times_i(imaginary) : real; }
  };

  SPTENSOR_INLINE void store(size_t at, V v) const { std::memcpy(out + at, &v, sizeof v); }

  SPTENSOR_INLINE void prefetch_entries(size_t k, size_t count) const {
    for (size_t j = 0; j < count; j += 64 / sizeof(T)) {
      prefetch_movable(values + k + j + SPMV_ENTRIES_AHEAD);
    }
    prefetch_movable(index + k + SPMV_ENTRIES_AHEAD);
  }

  // Calls step(k + slot, index[k + slot], slot) for each slot below `count`.
  template <int count, class Step> SPTENSOR_INLINE bool visit(size_t k, Step step) const {
    if constexpr (count > 1) prefetch_entries(k, count);
#pragma GCC unroll 8
    for (int j = 0; j + 1 < count; j += 2) {
      const auto [a, b] = load_pair(index + k + j);
      if (__builtin_expect(a >= limit || b >= limit, 0)) return false;
      step(k + j, a, j);
      step(k + j + 1, b, j + 1);
    }
    if constexpr (count % 2) {
      const size_t a = index[k + count - 1];
      if (__builtin_expect(a >= limit, 0)) return false;
      step(k + count - 1, a, count - 1);
    }
    return true;
  }

  // The same from k up to `stop`, by `width` entries while so many are left.
  template <int width, class Step>
  SPTENSOR_INLINE bool visit_range(size_t k, size_t stop, Step step) const {
    for (; k + width <= stop; k += width) {
      if (!visit<width>(k, step)) return false;
    }
    prefetch_entries(k, width);
    for (; k < stop; ++k) {
      if (!visit<1>(k, step)) return false;
    }
    return true;
  }

  SPTENSOR_INLINE bool sum_row(size_t row, size_t k, size_t stop) const {
    if constexpr (N == 1) {
      if (stop + 4 <= entries) {  // `add_first` reads past the end of the row.
        GatheredDot<T> dot;
        dot.clear();
        for (;; k += 4) {
          if (!visit<4>(k, SPTENSOR_ENTRY_STEP(, , slot){})) return false;
          if (k + 4 >= stop) break;
          dot.add_four(values + k, index + k, x);
        }
        dot.add_first(stop - k, values + k, index + k, x);
        store(row, dot.sum());
        return true;
      }
    }
    Sum sums[2];
    const auto add = SPTENSOR_ENTRY_STEP(j, at, slot) { sums[slot & 1].add(values + j, x + at); };
    if (!visit_range<4>(k, stop, add)) return false;
    store(row, sums[0].total() + sums[1].total());
    return true;
  }

  // Sums rows while they have `count` entries, which is at least L, and advances `row` past them.
  template <int L>
  SPTENSOR_INLINE bool sum_run(size_t count, size_t k, size_t& row, size_t last) const {
    if constexpr (L < MAX_UNROLLED_ROW) {
      if (count != L) return sum_run<L + 1>(count, k, row, last);
    }
    do {
      Sum sums[2];
      const auto add = SPTENSOR_ENTRY_STEP(j, at, slot) {
        sums[L > 8 && slot & 1].add(values + j, x + at);
      };
      if (!visit<L>(k, add)) return false;
      store(row, L > 8 ? sums[0].total() + sums[1].total() : sums[0].total());
      k += L;
    } while (++row < last && size_t(indptr[row + 1]) == k + L && k + L <= entries);
    return true;
  }

  // CSR: out[row] = the row times x. `has_runs` suits short rows that are mostly like the last.
  template <bool has_runs> SPTENSOR_INLINE bool gather(size_t row, size_t last) const {
    while (row < last) {
      const size_t k = indptr[row], stop = indptr[row + 1];
      if (stop < k || stop > entries) return false;
      if (has_runs && stop - k <= MAX_UNROLLED_ROW) {
        if (!sum_run<0>(stop - k, k, row, last)) return false;
      } else if (!sum_row(row++, k, stop)) {
        return false;
      }
    }
    return true;
  }

  // CSC: out += each column times its element of x.
  SPTENSOR_INLINE bool scatter(size_t column, size_t last) const {
    for (; column < last; ++column) {
      const size_t k = indptr[column], stop = indptr[column + 1];
      const V v = read_as<V>(x + column), turned = times_i(v);
      const auto add = SPTENSOR_ENTRY_STEP(j, at, slot) {
        const V total = add_scaled(read_as<V>(out + at), values + j, 0, v);
        store(at, N == 2 ? add_scaled(total, values + j, N - 1, turned) : total);
      };
      if (stop < k || stop > entries || !visit_range<8>(k, stop, add)) return false;
    }
    return true;
  }
};

enum GuardedLoop { GATHER, GATHER_RUNS, SCATTER };

template <class T, class Index>
bool guarded_product(GuardedLoop loop, T* out, const T* values, const Index* index,
                     const Index* indptr, const T* x, size_t entries, size_t limit, size_t first,
                     size_t last) {
  // `load_pair` reads a negative int32 as a number from 2**31 on.
  if (sizeof(Index) == 4 && limit > size_t{1} << 31) limit = size_t{1} << 31;
  const Guarded<T, Index> a{values, index, indptr, entries, limit, x, out};
  if (loop == SCATTER) return a.scatter(first, last);
  return loop == GATHER ? a.template gather<false>(first, last)
                        : a.template gather<true>(first, last);
}

// Sorts `count` entries with distinct indices. A short row is ranked by counting, with no branch.
template <class T, class Index>
SPTENSOR_INLINE void sort_row(T* values, Index* index, int count,
                              std::vector<std::pair<Index, T>>& pairs) {
  constexpr int MAX_RANKED = 64, LANES = 8;
  if (count > MAX_RANKED) {
    pairs.resize(count);
    for (int k = 0; k < count; ++k) pairs[k] = {index[k], values[k]};
    std::sort(pairs.begin(), pairs.end(), [](auto& a, auto& b) { return a.first < b.first; });
    for (int k = 0; k < count; ++k) std::tie(index[k], values[k]) = pairs[k];
    return;
  }
  using Keys = Vector<int32_t, LANES>;
  int32_t keys[MAX_RANKED], ranks[MAX_RANKED];
  T copies[MAX_RANKED];
  for (int first = 0; first < count; first += LANES) {
    Keys own, below{};
    for (int lane = 0; lane < LANES; ++lane) own[lane] = index[first + lane];
    for (int k = 0; k < count; ++k) below -= int32_t(index[k]) < own;
    std::memcpy(keys + first, &own, sizeof own);
    std::memcpy(ranks + first, &below, sizeof below);
    std::memcpy(copies + first, values + first, LANES * sizeof(T));
  }
  for (int k = 0; k < count; ++k) {
    index[ranks[k]] = keys[k];
    values[ranks[k]] = copies[k];
  }
}

// Whether the indices fail to rise only where a row starts. Counting that needs no branches.
template <class Index> bool is_canonical(const Index* index, const Index* indptr, size_t height) {
  constexpr size_t BLOCK = 256;
  for (size_t first = 0; first < height; first += BLOCK) {
    const size_t last = std::min(first + BLOCK, height);
    int32_t falls = 0;
    for (Index k = indptr[first] + 1; k < indptr[last]; ++k) falls += index[k] <= index[k - 1];
    for (size_t row = first + 1; row < last; ++row) {
      const Index k = indptr[row];
      if (k > indptr[first] && k < indptr[row + 1]) falls -= index[k] <= index[k - 1];
    }
    if (falls) return false;
  }
  return true;
}

// Canonical CSR from COO, by a counting sort. Duplicates are added in input order. Returns the
// number of entries left, or -1. `values` and `index` have 8 spare elements, and `indptr` one.
// `indptr` and `marks`, one for each column, start as zeros. All sizes are below 2**31.
template <class T, class Index>
ptrdiff_t guarded_compress(T* values, Index* index, Index* indptr, int32_t* marks, const T* given,
                           const Index* rows, const Index* columns, size_t entries, size_t height,
                           size_t width) {
  for (size_t k = 0; k < entries; ++k) {
    const size_t row = rows[k];
    if (row >= height) return -1;
    ++indptr[row + 2];
  }
  for (size_t row = 2; row <= height; ++row) indptr[row] += indptr[row - 1];
  for (size_t k = 0; k < entries; ++k) {
    const size_t row = rows[k], column = columns[k];
    if (row >= height || column >= width || size_t(indptr[row + 1]) >= entries) return -1;
    const size_t slot = indptr[row + 1]++;
    index[slot] = column;
    values[slot] = given[k];
  }
  if (is_canonical(index, indptr, height)) return entries;
  // A column's mark is one more than the slot where it was last kept.
  std::vector<std::pair<Index, T>> pairs;
  int32_t kept = 0, k = 0;
  for (size_t row = 0; row < height; ++row) {
    const int32_t first = kept;
    bool descends = false;
    for (Index stop = indptr[row + 1], last = -1; k < stop; ++k) {
      const Index column = index[k];
      if (size_t(column) >= width) return -1;  // Another thread has changed `rows`.
      const int32_t mark = marks[column];
      if (mark > first) {
        values[mark - 1] = values[mark - 1] + values[k];
        continue;
      }
      descends |= column < last;
      index[kept] = last = column;
      values[kept] = values[k];
      marks[column] = ++kept;
    }
    if (descends) sort_row(values + first, index + first, kept - first, pairs);
    indptr[row + 1] = kept;
  }
  return kept;
}

template <class T, class Index> struct Lines {
  T* values;
  Index *index, *indptr;
  size_t entries;
};

// out = a + sign * b without its zeros, by merging each row. Returns the number of entries, or -1
// unless both are canonical, which they are if each merged row rises.
template <class T, class Index>
ptrdiff_t guarded_add(Lines<T, Index> out, Lines<T, Index> a, Lines<T, Index> b, T sign,
                      size_t height) {
  size_t i = 0, j = 0, kept = 0;
  out.indptr[0] = 0;
  for (size_t row = 1; row <= height; ++row) {
    const size_t a_stop = a.indptr[row], b_stop = b.indptr[row];
    if (a_stop < i || a_stop > a.entries || b_stop < j || b_stop > b.entries) return -1;
    Index last = -1;
    bool falls = false;
    const auto put = [&](Index column, T value) __attribute__((always_inline)) {
      falls |= column <= last;
      out.index[kept] = last = column;
      out.values[kept] = value;
      kept += value != 0;
    };
    while (i < a_stop && j < b_stop) {
      const Index left = a.index[i], right = b.index[j];
      if (left == right) put(left, a.values[i++] + sign * b.values[j++]);
      else if (left < right) put(left, a.values[i++]);
      else put(right, sign * b.values[j++]);
    }
    for (; i < a_stop; ++i) put(a.index[i], a.values[i]);
    for (; j < b_stop; ++j) put(b.index[j], sign * b.values[j]);
    if (falls) return -1;
    out.indptr[row] = kept;
  }
  return kept;
}

}  // namespace sptensor
