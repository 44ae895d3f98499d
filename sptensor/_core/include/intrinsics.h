// Every compiler builtin and machine instruction that the kernels name, for GCC and Clang.
//
// The x86 builtins are used directly because <immintrin.h> is slow to compile.
#pragma once

#include <cstddef>
#include <cstdint>

#define SPTENSOR_INLINE inline __attribute__((always_inline))
#define SPTENSOR_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SPTENSOR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

namespace sptensor {

// Vectors

#ifdef __AVX2__
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T, int N> struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T> struct VectorOf<T, 1> { using type = T; };
template <class T, int N> using Vector = typename VectorOf<T, N>::type;

// Convert each lane.
template <class To, class From> SPTENSOR_INLINE To convert_lanes(From x) {
  return __builtin_convertvector(x, To);
}

#ifdef __AVX2__
SPTENSOR_INLINE Vector<int, 8> zero_extend(Vector<short, 8> x) {
  return __builtin_ia32_pmovzxwd256(x);
}

// Lane k is from `b` if bit k of MASK is set, and otherwise from `a`.
template <int MASK>
SPTENSOR_INLINE Vector<double, 4> blend(Vector<double, 4> a, Vector<double, 4> b) {
  return __builtin_ia32_blendpd256(a, b, MASK);
}
#endif

#ifdef __F16C__
SPTENSOR_INLINE float from_float16(uint16_t bits) {
  return __builtin_ia32_vcvtph2ps(Vector<short, 8>{short(bits)})[0];
}
SPTENSOR_INLINE Vector<float, 8> from_float16(Vector<short, 8> bits) {
  return __builtin_ia32_vcvtph2ps256(bits);
}
// Rounds to nearest, with ties to even.
SPTENSOR_INLINE Vector<short, 8> to_float16(Vector<float, 8> x) {
  return __builtin_ia32_vcvtps2ph256(x, 0);
}
#endif

#ifdef __FMA__
// a * b + c with one rounding, for a vector of 16 or 32 bytes of floats or doubles
template <class V> SPTENSOR_INLINE V fused_multiply_add(V a, V b, V c) {
  constexpr bool single = sizeof a[0] == 4;
  if constexpr (single && sizeof(V) == 32) return __builtin_ia32_vfmaddps256(a, b, c);
  else if constexpr (single) return __builtin_ia32_vfmaddps(a, b, c);
  else if constexpr (sizeof(V) == 32) return __builtin_ia32_vfmaddpd256(a, b, c);
  else return __builtin_ia32_vfmaddpd(a, b, c);
}
#endif

// Bits

// For x > 0.
SPTENSOR_INLINE int leading_zeros(uint64_t x) { return __builtin_clzll(x); }
SPTENSOR_INLINE int trailing_zeros(uint64_t x) { return __builtin_ctzll(x); }

// Convert to or from little-endian byte order.
SPTENSOR_INLINE uint64_t little_endian(uint64_t x) {
  return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(x) : x;
}

// x = 10 * x + digit. Returns whether that overflowed.
SPTENSOR_INLINE bool append_digit_overflows(uint64_t& x, unsigned digit) {
  return __builtin_mul_overflow(x, 10u, &x) || __builtin_add_overflow(x, digit, &x);
}

// Software prefetch

SPTENSOR_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address);
  // GCC deletes a loop that does nothing but prefetch, unless something in it is volatile.
  asm volatile("");
}

// The same for a loop that does other work, where the compiler may move the instruction.
SPTENSOR_INLINE void prefetch_movable(const void* address) { __builtin_prefetch(address); }

// Into the L2 cache only, which can have several times as many misses outstanding as the L1 cache.
SPTENSOR_INLINE void prefetch_far(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

// Non-temporal: for data that is read once, and should not evict data that is read again.
SPTENSOR_INLINE void prefetch_once(const void* address) { __builtin_prefetch(address, 0, 0); }

// Every cache line of `bytes` > 0 bytes, however they are aligned.
SPTENSOR_INLINE void prefetch_row(const void* row, ptrdiff_t bytes) {
  const char* const start = static_cast<const char*>(row);
  for (ptrdiff_t at = 0; at < bytes; at += 64) prefetch(start + at);
  prefetch(start + bytes - 1);
}

// The same, or with `far` into the L2 cache only.
SPTENSOR_INLINE void prefetch_row(const void* row, ptrdiff_t bytes, bool far) {
  if (!far) return prefetch_row(row, bytes);
  const char* const start = static_cast<const char*>(row);
  for (ptrdiff_t at = 0; at < bytes; at += 64) prefetch_far(start + at);
  prefetch_far(start + bytes - 1);
}

// Threads

// Atomic access to plain integers, since a std::vector of std::atomic cannot be resized.
template <class T> SPTENSOR_INLINE T load_relaxed(const T* x) {
  return __atomic_load_n(x, __ATOMIC_RELAXED);
}
template <class T> SPTENSOR_INLINE void store_release(T* x, T value) {
  __atomic_store_n(x, value, __ATOMIC_RELEASE);
}
template <class T> SPTENSOR_INLINE bool compare_and_swap(T* x, T expected, T value) {
  return __atomic_compare_exchange_n(x, &expected, value, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

// The hint for a spin-wait loop, which leaves the core to its other hardware thread.
inline void cpu_relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Whether this build has the x86-64-v3 tier and this processor can run it.
inline bool runs_x86_64_v3() {
#ifdef SPTENSOR_HAS_X86_64_V3
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c") &&
         __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace sptensor
