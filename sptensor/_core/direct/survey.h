// What the choice of a method needs to know of a square matrix, found without transposing it.
#pragma once

#include <cmath>
#include <complex>

#include "graph.h"
#include "rounds.h"

namespace sptensor::direct {

struct Survey {
  // Of two diagonal entries, the smaller is weak if the product of the two entries that couple them
  // is so many times theirs. That does not depend on scaling, and a definite matrix has none.
  static constexpr double WEAK_RATIO = 1e3;

  // For each row: the size of its diagonal entry, that of its largest, and whether the first is
  // weak.
  double *diagonal, *largest;
  bool* is_weak;
  bool is_finite = true;
  // The stored entries whose mirror image is not stored.
  int64_t unmatched = 0;
  // The rows that have one entry.
  int64_t single_rows = 0;
  // The largest difference from the transpose and from the adjoint, relative to the entries
  // compared or to the geometric mean of their diagonal entries, whichever is larger. The mean is
  // capped by the largest entry of either row, or a huge diagonal entry would hide any difference.
  double symmetric_gap = 0, hermitian_gap = 0;
  // Where the latter is.
  Index row = 0, column = 0;

  // The rows are sorted and have no duplicates.
  template <class T> Rounds* of(Graph rows, const void* values) {
    return new OneRound(1, [this, rows, values](int64_t, Poll& poll) {
      read_diagonal(rows, static_cast<const T*>(values), poll);
      if (is_finite) compare_triangles(rows, static_cast<const T*>(values), poll);
    });
  }

 private:
  template <class T> static T conjugate(T x) { return x; }
  template <class T> static std::complex<T> conjugate(std::complex<T> x) { return std::conj(x); }
  template <class T> static double size(T x) {
    return std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
  }

  template <class T> void read_diagonal(Graph rows, const T* values, Poll& poll) {
    for (Index i = 0; i < rows.size; ++i) {
      int64_t place = rows.indptr[i];
      bool are_finite = true;
      double most = 0;
      for (int64_t k = place; k < rows.indptr[i + 1]; ++k) {
        are_finite &= values[k] - values[k] == T{};
        most = std::max(most, size(values[k]));
        place += rows.indices[k] < i;
      }
      const bool is_stored = place < rows.indptr[i + 1] && rows.indices[place] == i;
      diagonal[i] = is_stored ? size(values[place]) : 0;
      largest[i] = most, is_weak[i] = diagonal[i] == 0;
      is_finite &= are_finite;
      single_rows += rows[i].size() == 1;
      poll(rows[i].size() + 1);
    }
  }

  template <class T> void compare_triangles(Graph rows, const T* values, Poll& poll) {
    const auto compare = [&](Index i, Index j, T x, T y) {
      if (size(x) / diagonal[i] * (size(y) / diagonal[j]) > WEAK_RATIO) {
        is_weak[diagonal[i] < diagonal[j] ? i : j] = true;
      }
      // A gap of a half settles the matter.
      const bool is_symmetric = x == y || symmetric_gap > 0.5;
      if (is_symmetric && (x == conjugate(y) || hermitian_gap > 0.5)) return;
      const double mean = std::sqrt(diagonal[i]) * std::sqrt(diagonal[j]);
      const double unit = std::max({size(x), size(y), std::min({mean, largest[i], largest[j]})});
      symmetric_gap = std::max(symmetric_gap, size(x - y) / unit);
      if (const double gap = size(x - conjugate(y)) / unit; gap > hermitian_gap) {
        hermitian_gap = gap, row = i, column = j;
      }
    };
    // The entries of each row that are left of the diagonal are met in order, from the rows above.
    std::vector<int64_t> next(rows.indptr, rows.indptr + rows.size);
    const auto skip_to = [&](Index i, Index j) {
      int64_t& k = next[i];
      for (; k < rows.indptr[i + 1] && rows.indices[k] < j; ++k, ++unmatched) {
        compare(i, rows.indices[k], values[k], T{});
      }
      return k < rows.indptr[i + 1] && rows.indices[k] == j;
    };
    for (Index i = 0; i < rows.size; ++i) {
      skip_to(i, i);
      for (int64_t k = next[i]; k < rows.indptr[i + 1]; ++k) {
        const Index j = rows.indices[k];
        const bool is_matched = skip_to(j, i);
        unmatched += !is_matched;
        compare(i, j, values[k], is_matched ? values[next[j]++] : T{});
      }
      poll(rows[i].size() + 1);
    }
  }
};

}  // namespace sptensor::direct
