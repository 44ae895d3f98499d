// Register tiling: a range of columns of one output row, summed in SIMD registers.
#pragma once

#include "lanes.h"

namespace sptensor {

template <class T> struct PartOf {
  using type = T;
};
template <class Real> struct PartOf<Complex<Real>> {
  using type = Real;
};
// Complex rows are handled as real rows of twice the width.
template <class T> using Part = typename PartOf<T>::type;

// total + a * b, for elements of type T. V is Wide<T> or a vector of it.
template <class T, class V> SPTENSOR_INLINE V multiply_add(V total, V a, V b) {
#ifdef SPTENSOR_HAS_FMA
  if constexpr (std::is_floating_point_v<V>) return std::fma(a, b, total);
  if constexpr (std::is_same_v<V, Vector<float, 8>> || std::is_same_v<V, Vector<float, 4>> ||
                std::is_same_v<V, Vector<double, 4>> || std::is_same_v<V, Vector<double, 2>>) {
    return fused_multiply_add(a, b, total);
  }
  // So that a column's bits do not depend on where in a tile it falls.
  if constexpr (std::is_same_v<V, Vector<float, 2>>) {
    return V{std::fma(a[0], b[0], total[0]), std::fma(a[1], b[1], total[1])};
  }
#endif
  return combine<T>(SUM, total, combine<T>(PROD, a, b));
}

template <int N, class W> SPTENSOR_INLINE Vector<W, N> broadcast(W x) {
  // Subtracting zero changes nothing, not even the sign of a zero.
  return Vector<W, N>(x - Vector<W, N>{});
}

// total + weight * x, where x holds N parts of a row.
template <class T, int N, class V> SPTENSOR_INLINE V scale_add(V total, Wide<T> weight, V x) {
  if constexpr (!is_complex<T>) {
    return multiply_add<T>(total, broadcast<N>(weight), x);
  } else if constexpr (N == 1) {
    return total;  // A complex row has an even number of parts.
  } else {
    V swapped{}, imaginary{};
    for (int lane = 0; lane < N; ++lane) {
      swapped[lane] = x[lane ^ 1];
      imaginary[lane] = lane & 1 ? weight.im : -weight.im;
    }
    total = multiply_add<Part<T>>(total, broadcast<N>(weight.re), x);
    return multiply_add<Part<T>>(total, imaginary, swapped);
  }
}

#define SPTENSOR_SUM_STEP(n, sum, at) \
  [=](auto n, auto& sum, ptrdiff_t at) __attribute__((always_inline))

// Sums for the columns that do not fill a vector: a piece of N lanes, then of N / 2, and so on.
template <class W, int N> struct Pieces {
  Vector<W, N> sum;
  Pieces<W, N / 2> smaller;
  template <class Step> SPTENSOR_INLINE void each(ptrdiff_t at, int rest, Step step) {
    if (rest & N) step(Count<N>{}, sum, at);
    smaller.each(at + (rest & N), rest, step);
  }
};
template <class W> struct Pieces<W, 0> {
  template <class Step> SPTENSOR_INLINE void each(ptrdiff_t, int, Step) {}
};

// The width is given at run time. Branches on it are always predicted, and where a kernel passes a
// constant number of vectors they compile away.
template <class T> class Tile {
  using P = Part<T>;
  static constexpr int N = lanes<P>, parts = sizeof(T) / sizeof(P);
  // This leaves enough registers for the pieces and a weight.
  static constexpr int max_vectors = vector_registers * 3 / 4;

  Vector<Wide<P>, N> whole[max_vectors];
  Pieces<Wide<P>, N / 2> pieces;
  int vectors, rest;

  template <int V, class Step> SPTENSOR_INLINE void each_whole(Step step) {
    if constexpr (V < max_vectors) {
      if (V >= vectors) return;
      step(Count<N>{}, whole[V], V * N);
      each_whole<V + 1>(step);
    }
  }

  template <class Step> SPTENSOR_INLINE void each(Step step) {
    each_whole<0>(step);
    if (rest) pieces.each(vectors * N, rest, step);
  }

 public:
  // How many of the `left` columns of a row the next tile takes.
  static SPTENSOR_INLINE ptrdiff_t take(ptrdiff_t left) {
    return left * parts < (max_vectors + 1) * N ? left : vector_registers / 2 * N / parts;
  }
  static SPTENSOR_INLINE int vectors_in(ptrdiff_t width) { return width * parts / N; }
  static SPTENSOR_INLINE ptrdiff_t width_of(int count) { return count * N / parts; }
  static SPTENSOR_INLINE bool is_whole(ptrdiff_t width) { return width * parts % N == 0; }

  // `count` is vectors_in(width).
  SPTENSOR_INLINE void start(int count, ptrdiff_t width) {
    *this = {};
    vectors = count;
    rest = size_t(width * parts) % N;
  }

  SPTENSOR_INLINE void add(const T* row) {
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      sum = combine<P>(SUM, sum, sptensor::load<n()>(reinterpret_cast<const P*>(row) + at));
    });
  }

  SPTENSOR_INLINE void add_scaled(const T* weight, const T* row) {
    const Wide<T> factor = widen(*weight);
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      const auto x = sptensor::load<n()>(reinterpret_cast<const P*>(row) + at);
      sum = scale_add<T, n()>(sum, factor, x);
    });
  }

  // this += weight * (a * b), for real rows
  SPTENSOR_INLINE void add_scaled_product(const T* weight, const T* a, const T* b) {
    const Wide<T> factor = widen(*weight);
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      const auto product = sptensor::load<n()>(a + at) * sptensor::load<n()>(b + at);
      sum = scale_add<T, n()>(sum, factor, product);
    });
  }

  // row += weight * this
  SPTENSOR_INLINE void add_scaled_to(const T* weight, T* row) {
    const Wide<T> factor = widen(*weight);
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      P* const target = reinterpret_cast<P*>(row) + at;
      sptensor::store<n()>(target, scale_add<T, n()>(sptensor::load<n()>(target), factor, sum));
    });
  }

  SPTENSOR_INLINE void load(const T* row) {
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      sum = sptensor::load<n()>(reinterpret_cast<const P*>(row) + at);
    });
  }

  SPTENSOR_INLINE void store(T* row) {
    each(SPTENSOR_SUM_STEP(n, sum, at) {
      sptensor::store<n()>(reinterpret_cast<P*>(row) + at, sum);
    });
  }
};

}  // namespace sptensor
