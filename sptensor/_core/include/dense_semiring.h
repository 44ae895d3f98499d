// Canonical CSR times a dense matrix over a semiring. A row adds its terms in their stored order.
#pragma once

#include "lanes.h"
#include "semiring.h"

namespace sptensor {

struct DenseProduct {
  Algebra algebra;
  Csr left;
  char *dense, *out;
  ptrdiff_t inner, columns;
  // For scores.h, whose left operand has no indices.
  bool is_transposed;  // Whether `dense` is in Fortran order.
  bool (*is_cancelled)(void* job);
  void* job;
};

template <class R, class T = typename R::Value> struct DenseRows {
  // A row times a vector, several terms at a time. A minimum or a maximum may take a term twice,
  // so the last step overlaps the one before. 1.7x for min-plus, 4 M entries in rows of 20.
  static constexpr int GATHERED = lanes<T> < 4 ? 2 : 4;
  static SPTENSOR_INLINE T gathered(const T* left, const int32_t* index, const T* x, ptrdiff_t n) {
    const auto terms = [=](ptrdiff_t k) __attribute__((always_inline)) {
      Vector<T, GATHERED> values{};
      for (int lane = 0; lane < GATHERED; ++lane) values[lane] = x[index[k + lane]];
      return combine<T>(R::multiply, load<GATHERED>(left + k), values);
    };
    auto totals = terms(n - GATHERED);
    for (ptrdiff_t k = 0; k < n - GATHERED; k += GATHERED) {
      prefetch_movable(left + k + SPMV_ENTRIES_AHEAD);
      prefetch_movable(index + k + SPMV_ENTRIES_AHEAD);
      totals = combine<T>(R::add, totals, terms(k));
    }
    T total = totals[0];
    for (int lane = 1; lane < GATHERED; ++lane) total = apply<R::add>(total, T(totals[lane]));
    return total;
  }

  // A row of the product with a dense vector or matrix.
  static SPTENSOR_INLINE void times_dense(T* out, const DenseProduct& p, ptrdiff_t row) {
    const T *const left = values_of<T>(p.left), *const dense = reinterpret_cast<T*>(p.dense);
    const T identity = p.algebra.empty_sum<T>();
    const IndexArray index = p.left.indices;
    const ptrdiff_t width = p.columns, entries = p.left.entries;
    const ptrdiff_t start = p.left.indptr[row], stop = p.left.indptr[row + 1];
    const int spare = p.algebra.spare_bits;
    if constexpr (std::is_floating_point_v<T> && R::add != SUM) {
      if (width == 1 && stop - start >= GATHERED && !index.is_wide) {
        *out = gathered(left + start, columns_of(p.left) + start, dense, stop - start);
        return;
      }
    }
    if (width == 1) {
      *out = element(p, start, stop, dense, 1);
      return;
    }
    std::fill_n(out, width, identity);
    for (ptrdiff_t k = start; k < stop; ++k) {
      // 1.13x for min-plus with 16 columns, 0.8 M random entries.
      if (k + 4 < entries) prefetch_movable(dense + index[k + 4] * width);
      const T a = left[k], *const x = dense + index[k] * width;
      ptrdiff_t at = 0;
      if constexpr (std::is_floating_point_v<T>) {
        for (constexpr int N = lanes<T>; at + N <= width; at += N) {
          const auto terms = combine<T>(R::multiply, broadcast<N>(a), load<N>(x + at));
          store<N>(out + at, combine<T>(R::add, load<N>(out + at), terms));
        }
      }
      for (; at < width; ++at) out[at] = R::fold(p.algebra, out[at], a, x[at], spare);
    }
  }

  // The left matrix's entries from `start` to `stop`, times the dense column that begins at `x`.
  static SPTENSOR_INLINE T element(const DenseProduct& p, ptrdiff_t start, ptrdiff_t stop,
                                   const T* x, ptrdiff_t stride) {
    const T* const left = values_of<T>(p.left);
    const IndexArray index = p.left.indices;
    const int spare = p.algebra.spare_bits;
    T total = p.algebra.empty_sum<T>();
    for (ptrdiff_t k = start; k < stop; ++k) {
      total = R::fold(p.algebra, total, left[k], x[index[k] * stride], spare);
    }
    return total;
  }

  // Write those entries of a row that the mask allows, and return how many they are.
  static ptrdiff_t masked_row(T* values, int32_t* columns, const DenseProduct& p, ptrdiff_t row) {
    const Csr& masks = p.algebra.mask;
    const int32_t* mask = p.algebra.has_mask() ? columns_of(masks) + masks.indptr[row] : nullptr;
    const int32_t* const mask_end = mask ? mask + masks.length(row) : nullptr;
    const ptrdiff_t start = p.left.indptr[row], stop = p.left.indptr[row + 1];
    ptrdiff_t count = 0;
    if (start == stop) return 0;
    if (p.algebra.keeps_only_mask()) {
      for (; mask < mask_end; columns[count++] = *mask++) {
        values[count] = element(p, start, stop, reinterpret_cast<T*>(p.dense) + *mask, p.columns);
      }
      return count;
    }
    times_dense(values, p, row);
    for (int32_t j = 0; j < p.columns; ++j) {
      if (mask < mask_end && *mask == j) ++mask;
      else values[count] = values[j], columns[count++] = j;
    }
    return count;
  }
};

// Compute rows into `out`, or if that is null, filter them into `batch`. Returns false if there is
// no memory.
template <class T>
bool multiply_rows(const T* tag, const DenseProduct& p, Batch& batch, ptrdiff_t first,
                   ptrdiff_t last) try {
  with_ring<T>(p.algebra.semiring, [&](auto ring) {
    using Rows = DenseRows<decltype(ring)>;
    using Value = typename decltype(ring)::Value;
    if (Value* const out = reinterpret_cast<Value*>(p.out)) {
      for (ptrdiff_t row = first; row < last; ++row) {
        Rows::times_dense(out + row * p.columns, p, row);
      }
      return;
    }
    RowFilter filter(tag, p.algebra, batch, p.columns);
    Value* const values = reinterpret_cast<Value*>(filter.values.get());
    for (ptrdiff_t row = first; row < last; ++row) {
      filter.finish(Rows::masked_row(values, filter.columns.get(), p, row));
    }
  });
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace sptensor
