// Arithmetic on rows of elements, in the widest SIMD vectors of the tier.
#pragma once

#include "elements.h"

namespace sptensor {

template <class T> constexpr int lanes = is_complex<T> ? 1 : vector_bytes / sizeof(Wide<T>);

// N consecutive elements, widened.
template <int N, class T> SPTENSOR_INLINE Vector<Wide<T>, N> load(const T* x) {
  using Result = Vector<Wide<T>, N>;
  if constexpr (N == 1) {
    return widen(*x);
  } else if constexpr (std::is_same_v<T, boolean>) {
    return Result(read_as<Result>(x) != 0) & 1;
#ifdef __AVX2__
  } else if constexpr (std::is_same_v<T, bfloat16> && N == 8) {
    // GCC 12 splits the generic conversion below into two halves.
    return Result(zero_extend(read_as<Vector<short, 8>>(x)) << 16);
#endif
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    using Bits = Vector<uint32_t, N>;
    return Result(convert_lanes<Bits>(read_as<Vector<uint16_t, N>>(x)) << 16);
  } else if constexpr (std::is_same_v<T, float16>) {
#ifdef SPTENSOR_HAS_FLOAT16
    if constexpr (N == lanes<float>) return from_float16(read_as<Vector<short, N>>(x));
#endif
    Result result;
    for (int lane = 0; lane < N; ++lane) result[lane] = widen(x[lane]);
    return result;
  } else {
    return read_as<Result>(x);
  }
}

template <int N, class T> SPTENSOR_INLINE void store(T* out, Vector<Wide<T>, N> x) {
  if constexpr (N == 1) {
    narrow(out, x);
  } else if constexpr (sizeof(T) == sizeof(Wide<T>)) {
    std::memcpy(out, &x, sizeof x);
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    const auto bits = round_to_bfloat16(Vector<uint32_t, N>(x), x != x);
    const auto halves = convert_lanes<Vector<uint16_t, N>>(bits);
    std::memcpy(out, &halves, sizeof halves);
  } else {
#ifdef SPTENSOR_HAS_FLOAT16
    if constexpr (std::is_same_v<T, float16> && N == lanes<float>) {
      const auto halves = to_float16(x);
      return void(std::memcpy(out, &halves, sizeof halves));
    }
#endif
    for (int lane = 0; lane < N; ++lane) narrow(out + lane, Wide<T>(x[lane]));
  }
}

template <int N> using Count = std::integral_constant<int, N>;

template <int N, class Step>
SPTENSOR_INLINE void cover_rest(ptrdiff_t at, ptrdiff_t rest, Step step) {
  if constexpr (N > 0) {
    if (rest & N) step(Count<N>{}, at);
    cover_rest<N / 2>(at + (rest & N), rest, step);
  }
}

// Call step(Count<n>, column) on pieces of n = N, ..., N, N/2, ..., 1 columns that cover a row.
template <int N, class Step> SPTENSOR_INLINE void cover(ptrdiff_t width, Step step) {
  ptrdiff_t at = 0;
  for (; at + N <= width; at += N) step(Count<N>{}, at);
  if (at < width) cover_rest<N / 2>(at, width - at, step);
}

#define SPTENSOR_STEP(n, at) [=](auto n, ptrdiff_t at) __attribute__((always_inline))

// totals[:width] = op(totals[:width], row[:width]), where totals holds Wide<T>.
template <class T>
SPTENSOR_INLINE void fold_row(Op op, void* totals, const T* row, ptrdiff_t width) {
  Wide<T>* const total = static_cast<Wide<T>*>(totals);
  cover<lanes<T>>(width, SPTENSOR_STEP(n, at) {
    store<n()>(total + at, combine<T>(op, load<n()>(total + at), load<n()>(row + at)));
  });
}

template <class T>
SPTENSOR_INLINE void multiply_rows(T* out, const T* a, const T* b, ptrdiff_t width) {
  cover<lanes<T>>(width, SPTENSOR_STEP(n, at) {
    store<n()>(out + at, combine<T>(PROD, load<n()>(a + at), load<n()>(b + at)));
  });
}

template <class T> SPTENSOR_INLINE void widen_row(void* totals, const T* row, ptrdiff_t width) {
  Wide<T>* const total = static_cast<Wide<T>*>(totals);
  cover<lanes<T>>(width, SPTENSOR_STEP(n, at) { store<n()>(total + at, load<n()>(row + at)); });
}

template <class T> SPTENSOR_INLINE void narrow_row(T* row, const void* totals, ptrdiff_t width) {
  const Wide<T>* const total = static_cast<const Wide<T>*>(totals);
  cover<lanes<T>>(width, SPTENSOR_STEP(n, at) { store<n()>(row + at, load<n()>(total + at)); });
}

template <class T> constexpr ptrdiff_t wide_size(const T*) { return sizeof(Wide<T>); }

}  // namespace sptensor
