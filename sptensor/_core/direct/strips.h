// How a panel is stored, and the register-blocked product of two.
//
// A panel is cut into strips of as many rows as a SIMD vector has lanes, and each strip lies in
// memory column after column. That is the packed form of Goto and van de Geijn, "Anatomy of
// high-performance matrix multiplication", ACM Trans. Math. Softw. 34, 2008, so a product reads its
// tall operand in place, and no loop has a ragged end. Each entry of a product adds its terms in
// the same order whatever tile it falls in, so the bits do not depend on how work is divided.
#pragma once

#include "elements.h"
#include "graph.h"
#include "lanes.h"

#define SPTENSOR_UNROLLED _Pragma("GCC unroll 16")

namespace sptensor::direct {

template <class T> struct RealOf {
  using type = T;
};
template <class R> struct RealOf<Complex<R>> {
  using type = R;
};
template <class T> using Real = typename RealOf<T>::type;

// The rows of a strip.
template <class T> constexpr int LANES = widest_vector_bytes / sizeof(Real<T>);
template <class T> using RealLanes = Vector<Real<T>, LANES<T>>;
// One column of one strip. Complex numbers have a vector of real parts and one of imaginary parts.
template <class T>
using Strip = std::conditional_t<is_complex<T>, Complex<RealLanes<T>>, RealLanes<T>>;

template <class T> constexpr Index strips_for(Index rows) {
  return Index((int64_t{rows} + LANES<T> - 1) / LANES<T>);
}

// Arithmetic that serves both numbers and strips, real or complex.

template <class X> SPTENSOR_INLINE X conjugate(X x) {
  if constexpr (is_complex<X>) x.im = -x.im;
  return x;
}

using sptensor::operator+, sptensor::operator*;
template <class R> SPTENSOR_INLINE Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return {a.re - b.re, a.im - b.im};
}

// a * b + c. A complex number has no fused form as short as two of each part.
template <class X> SPTENSOR_INLINE X multiply_add(X a, X b, X c) {
  if constexpr (is_complex<X>) {
    return {multiply_add(-a.im, b.im, multiply_add(a.re, b.re, c.re)),
            multiply_add(a.im, b.re, multiply_add(a.re, b.im, c.im))};
  } else {
#ifdef SPTENSOR_HAS_FMA
    return fused_multiply_add(a, b, c);
#else
    return a * b + c;
#endif
  }
}

template <class T> SPTENSOR_INLINE Strip<T> broadcast(T x) {
  if constexpr (is_complex<T>) return {x.re - RealLanes<T>{}, x.im - RealLanes<T>{}};
  else return x - RealLanes<T>{};
}

template <class T> SPTENSOR_INLINE T lane(const void* strip, int i) {
  const auto* parts = static_cast<const Real<T>*>(strip);
  if constexpr (is_complex<T>) return {parts[i], parts[LANES<T> + i]};
  else return parts[i];
}

template <class T> SPTENSOR_INLINE void set_lane(Strip<T>& strip, int i, T x) {
  auto* parts = reinterpret_cast<Real<T>*>(&strip);
  if constexpr (is_complex<T>) parts[i] = x.re, parts[LANES<T> + i] = x.im;
  else parts[i] = x;
}

// For each lane of a result, the lane of a strip that it takes, or LANES for zero.
template <class T> using LaneNumber = std::conditional_t<sizeof(Real<T>) == 4, int32_t, int64_t>;
template <class T> using Picks = Vector<LaneNumber<T>, LANES<T>>;

template <class T> SPTENSOR_INLINE Picks<T> lane_numbers() {
  Picks<T> numbers;
  SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) numbers[i] = i;
  return numbers;
}

template <class T> SPTENSOR_INLINE Strip<T> pick(Strip<T> x, Picks<T> picks) {
  if constexpr (is_complex<T>) return {lanes_or_zero(x.re, picks), lanes_or_zero(x.im, picks)};
  else return lanes_or_zero(x, picks);
}

template <class T> SPTENSOR_INLINE Real<T> magnitude(T x) {
  if constexpr (is_complex<T>) return std::fabs(x.re) + std::fabs(x.im);
  else return std::fabs(x);
}

template <class T> T reciprocal(T x) {
  if constexpr (is_complex<T>) {
    // Scaled first, so that the squares neither overflow nor vanish.
    const Real<T> scale = 1 / magnitude(x), re = x.re * scale, im = x.im * scale;
    const Real<T> factor = scale / (re * re + im * im);
    return {re * factor, -im * factor};
  } else {
    return 1 / x;
  }
}

// Consecutive rows of a panel, from some column on. They fill whole strips, or lie within one.
template <class T> struct RowsAt {
  const Real<T>* start;
  int64_t width;

  SPTENSOR_INLINE T get(int i, int64_t k) const {
    const int64_t strip = i / LANES<T> * width + k;
    return lane<T>(start + strip * (sizeof(Strip<T>) / sizeof *start), i % LANES<T>);
  }
};

template <class T> struct Strips {
  Strip<T>* start;
  Index width;

  Strip<T>* operator[](Index strip) const { return start + int64_t{strip} * width; }
  RowsAt<T> rows_at(uint32_t i, Index j = 0) const {
    return {reinterpret_cast<const Real<T>*>((*this)[i / LANES<T>] + j) + i % LANES<T>, width};
  }
  T get(Index i, Index j) const { return rows_at(i, j).get(0, 0); }
  void set(uint32_t i, Index j, T x) const { set_lane((*this)[i / LANES<T>][j], i % LANES<T>, x); }
};

// The largest tile whose sums, with a column of one operand and an entry of the other, fit in the
// vector registers.
template <class T> constexpr int TILE_STRIPS = is_complex<T> && vector_registers < 32 ? 1 : 3;
template <class T> constexpr int TILE_COLUMNS = is_complex<T> ? 4 : vector_registers / 4;

// a[strip : strip + M, :depth] @ b[:N, :depth].T, in registers.
template <class T, int M, int N> struct Tile {
  Strip<T> sums[M][N];

  SPTENSOR_INLINE Tile(Strips<T> a, Index strip, RowsAt<T> b, Index depth, const char* upcoming) {
    SPTENSOR_UNROLLED for (int i = 0; i < M; ++i) {
      SPTENSOR_UNROLLED for (int j = 0; j < N; ++j) sums[i][j] = Strip<T>{};
    }
    const Strip<T>* const rows = a[strip];
    for (int64_t k = 0, width = a.width; k < depth; ++k) {
      if constexpr (N > 1) prefetch_far(upcoming + 64 * k);
      Strip<T> column[M];
      SPTENSOR_UNROLLED for (int i = 0; i < M; ++i) column[i] = rows[i * width + k];
      SPTENSOR_UNROLLED for (int j = 0; j < N; ++j) {
        const Strip<T> factor = broadcast(b.get(j, k));
        SPTENSOR_UNROLLED for (int i = 0; i < M; ++i) {
          sums[i][j] = multiply_add(column[i], factor, sums[i][j]);
        }
      }
    }
  }

  // Subtract the first `columns` of the product from a[strip : strip + M, first:].
  SPTENSOR_INLINE void subtract_from(Strips<T> a, Index strip, Index first, Index columns) const {
    SPTENSOR_UNROLLED for (int i = 0; i < M; ++i) {
      Strip<T>* const out = a[strip + i] + first;
      SPTENSOR_UNROLLED for (int j = 0; j < N; ++j) {
        if (j < columns) out[j] = out[j] - sums[i][j];
      }
    }
  }
};

// Call step(Count<M>, strip) on runs of M strips that cover those from `start` up to `stop`.
template <int M, class Step> SPTENSOR_INLINE void in_tiles(Index start, Index stop, Step step) {
  for (; stop - start >= M; start += M) step(Count<M>{}, start);
  if constexpr (M > 1) in_tiles<M - 1>(start, stop, step);
}

}  // namespace sptensor::direct
