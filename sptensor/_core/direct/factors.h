// The numbers of a factorisation A = L D U, in arrays that the caller owns.
#pragma once

#include "analysis.h"
#include "strips.h"

namespace sptensor::direct {

// DEFINITE is HERMITIAN, with pivots that must be positive.
enum Kind { GENERAL, SYMMETRIC, HERMITIAN, DEFINITE };
// In place of the column where a factorisation failed: A has an entry that the analysis had not.
constexpr Index OFF_THE_PATTERN = -2;

template <class T> struct Factors {
  const Analysis* analysis;
  Kind kind;
  // The panels of L, each followed by that of U transposed if A is GENERAL. They hold zero on and
  // above the diagonal.
  Strip<T>* values = nullptr;
  std::vector<int64_t> starts;
  T* pivots = nullptr;
  // The row of its block that each row was exchanged with, as LAPACK records it.
  Index* exchanges = nullptr;

  Factors(const Analysis* analysis, Kind kind) : analysis(analysis), kind(kind), starts(1) {
    for (const Panel& panel : analysis->panels)
      starts.push_back(starts.back() + size_of(panel) * sides());
  }

  static int64_t size_of(const Panel& panel) {
    return int64_t{panel.width} * strips_for<T>(panel.height);
  }
  int sides() const { return kind == GENERAL ? 2 : 1; }
  bool is_hermitian() const { return is_complex<T> && kind >= HERMITIAN; }

  // A panel of L for side 0, and for side 1 one of U transposed, once it is `mirrored`.
  Strips<T> strips(int side, Index p) const {
    const Panel& panel = analysis->panels[p];
    return {values + starts[p] + (side && kind == GENERAL ? size_of(panel) : 0), panel.width};
  }
  template <class X> SPTENSOR_INLINE X mirrored(X x) const {
    return is_hermitian() ? conjugate(x) : x;
  }

  // Where each row is after the exchanges.
  void final_places(Index* places) const {
    for (const Panel& panel : analysis->panels) {
      Index rows[MAX_WIDTH];
      std::iota(rows, rows + panel.width, panel.first);
      for (Index j = 0; j < panel.width; ++j) {
        if (kind == GENERAL) std::swap(rows[j], rows[exchanges[panel.first + j]]);
        places[rows[j]] = panel.first + j;
      }
    }
  }

  // L, or U transposed, as CSC with stored zeros. The rows of L are not sorted after exchanges.
  void copy_triangle(int side, T* data, Index* indices, int64_t* indptr, Poll& poll) const {
    Indices places(analysis->size);
    final_places(places.data());
    int64_t k = *indptr++ = 0;
    for (Index p = 0; p < Index(analysis->panels.size()); ++p) {
      const Span<Index> rows = analysis->rows[p];
      const Strips<T> panel = strips(side, p);
      for (Index j = 0; j < panel.width; ++j, *indptr++ = k) {
        for (Index i = j; i < rows.size(); ++i, ++k) {
          data[k] = i == j ? T{1} : side ? mirrored(panel.get(i, j)) : panel.get(i, j);
          indices[k] = side || i < panel.width ? rows.first[i] : places[rows.first[i]];
        }
        poll(rows.size());
      }
    }
  }
};

}  // namespace sptensor::direct
