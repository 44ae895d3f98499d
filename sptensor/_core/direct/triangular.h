// Forward and back substitution with a triangular CSR or CSC matrix, whose entries may be unsorted
// and repeated. These are the inner-product and the column-sweep forms of Golub and Van Loan,
// "Matrix Computations", section 3.1.
#pragma once

#include <atomic>

#include "index_array.h"
#include "rounds.h"
#include "strips.h"

namespace sptensor::direct {

// As Smith's, "Algorithm 116: Complex division", Comm. ACM 5, 1962, in which no square overflows.
template <class T> SPTENSOR_INLINE T quotient(T a, T b) {
  if constexpr (is_complex<T>) {
    if (std::fabs(b.re) < std::fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
    const Real<T> ratio = b.im / b.re, divisor = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor};
  } else {
    return a / b;
  }
}

// A line is a row of CSR, or a column of CSC. `x` is row-major, and holds b at first.
struct TriangularSystem {
  const void* data;
  IndexArray indices, indptr;
  void* x;
  int64_t size, columns;
  bool is_csr, is_lower, has_unit_diagonal;
  // The line with a zero pivot, or the entry outside the triangle, that ended the work.
  std::atomic<int64_t> singular_line{-1}, stray_entry{-1};

  // Each task takes whole columns, and their arithmetic is the same whichever others it has.
  template <class T> Rounds* solve(int64_t tasks) {
    return new OneRound(tasks, [this, tasks](int64_t task, Poll& poll) {
      const int64_t first = columns * task / tasks, width = columns * (task + 1) / tasks - first;
      const auto with = [&](auto* index) {
        if (columns == 1) substitute<true>(static_cast<T*>(x), 1, index, poll);
        else substitute<false>(static_cast<T*>(x) + first, width, index, poll);
      };
      if (indices.is_wide) with(static_cast<const int64_t*>(indices.start));
      else with(static_cast<const int32_t*>(indices.start));
    });
  }

 private:
  template <class T>
  static SPTENSOR_INLINE void subtract(T* __restrict to, T weight, const T* from, int64_t width) {
    for (int64_t c = 0; c < width; ++c) to[c] = to[c] - weight * from[c];
  }

  template <bool IS_VECTOR, class T, class I>
  void substitute(T* x, int64_t given_width, const I* index, Poll& poll) {
    const T* const values = static_cast<const T*>(data);
    const int64_t width = IS_VECTOR ? 1 : given_width, stride = IS_VECTOR ? 1 : columns;
    const bool is_before_diagonal = is_csr == is_lower;
    for (int64_t step = 0; step < size; ++step) {
      const int64_t line = is_lower ? step : size - 1 - step;
      const int64_t start = indptr[line], stop = indptr[line + 1];
      // A single unknown stays in a register.
      T single = IS_VECTOR ? x[line] : T{}, pivot{};
      T* const unknown = IS_VECTOR ? &single : x + line * stride;
      const auto is_inside = [&](int64_t j) { return is_before_diagonal ? j < line : j > line; };
      for (int64_t k = start; k < stop; ++k) {
        const int64_t j = index[k];
        if (is_inside(j)) {
          if (is_csr) subtract(unknown, values[k], x + j * stride, width);
        } else if (j == line) {
          pivot = pivot + values[k];
        } else if (values[k] != T{}) {
          return stray_entry.store(k);
        }
      }
      if (!has_unit_diagonal) {
        if (!(pivot != T{})) return singular_line.store(line);
        for (int64_t c = 0; c < width; ++c) unknown[c] = quotient(unknown[c], pivot);
      }
      if (IS_VECTOR) x[line] = single;
      for (int64_t k = start; !is_csr && k < stop; ++k) {
        if (is_inside(index[k])) subtract(x + index[k] * stride, values[k], unknown, width);
      }
      poll((stop - start + 1) * width + 1);
    }
  }
};

}  // namespace sptensor::direct
