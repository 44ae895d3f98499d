// Every compiler builtin and machine instruction that the kernels name, for GCC and Clang.
//
// Kernels use the two compilers' vector extensions, which give any number of lanes of any type, and
// need only the few instructions below. Highway or xsimd could do no better than those, and their
// headers alone take a second to compile, in each of some thirty modules.
#pragma once

#include <cstddef>
#include <cstdint>

// GCC's own x86 builtins spare it <immintrin.h>, which is slow to compile. Clang's come and go.
#if defined(__clang__) && defined(__AVX2__)
#include <immintrin.h>
#define SPTENSOR_X86(intrinsic, gcc_builtin) intrinsic
#else
#define SPTENSOR_X86(intrinsic, gcc_builtin) gcc_builtin
#endif

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define SPTENSOR_HAS_FMA
#endif
#if defined(__F16C__) || defined(__aarch64__)
#define SPTENSOR_HAS_FLOAT16
#endif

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

// Only the direct solver, which is bound by arithmetic, is also built for AVX-512.
#ifdef SPTENSOR_X86_64_V4
constexpr int widest_vector_bytes = 64;
#else
constexpr int widest_vector_bytes = vector_bytes;
#endif

#if defined(__aarch64__) || defined(SPTENSOR_X86_64_V4)
constexpr int vector_registers = 32;
#else
constexpr int vector_registers = 16;
#endif

template <class T, int N> struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T> struct VectorOf<T, 1> {
  using type = T;
};
template <class T, int N> using Vector = typename VectorOf<T, N>::type;

// Convert each lane.
template <class To, class From> SPTENSOR_INLINE To convert_lanes(From x) {
  return __builtin_convertvector(x, To);
}

#ifdef __AVX2__
SPTENSOR_INLINE Vector<int, 8> zero_extend(Vector<short, 8> x) {
  return Vector<int, 8>(SPTENSOR_X86(_mm256_cvtepu16_epi32, __builtin_ia32_pmovzxwd256)(x));
}

// Lane k is from `b` if bit k of MASK is set, and otherwise from `a`.
template <int MASK>
SPTENSOR_INLINE Vector<double, 4> blend(Vector<double, 4> a, Vector<double, 4> b) {
  return SPTENSOR_X86(_mm256_blend_pd(a, b, MASK), __builtin_ia32_blendpd256(a, b, MASK));
}
#endif

// Conversions of one float16, and of as many as fill a vector of floats. `to_float16` rounds to
// nearest, with ties to even.
#if defined(__F16C__)
SPTENSOR_INLINE float from_float16(uint16_t bits) {
  return SPTENSOR_X86(_mm_cvtph_ps, __builtin_ia32_vcvtph2ps)(Vector<short, 8>{short(bits)})[0];
}
SPTENSOR_INLINE Vector<float, 8> from_float16(Vector<short, 8> bits) {
  return SPTENSOR_X86(_mm256_cvtph_ps, __builtin_ia32_vcvtph2ps256)(bits);
}
SPTENSOR_INLINE Vector<short, 8> to_float16(Vector<float, 8> x) {
  return Vector<short, 8>(SPTENSOR_X86(_mm256_cvtps_ph(x, 0), __builtin_ia32_vcvtps2ph256(x, 0)));
}
#elif defined(__aarch64__)
SPTENSOR_INLINE Vector<float, 4> from_float16(Vector<short, 4> bits) {
  return vcvt_f32_f16(float16x4_t(bits));
}
SPTENSOR_INLINE float from_float16(uint16_t bits) {
  return from_float16(Vector<short, 4>{short(bits)})[0];
}
SPTENSOR_INLINE Vector<short, 4> to_float16(Vector<float, 4> x) {
  return Vector<short, 4>(vcvt_f16_f32(x));
}
#endif

// a * b + c with one rounding, for a vector of floats or doubles
#if defined(__FMA__)
template <class V> SPTENSOR_INLINE V fused_multiply_add(V a, V b, V c) {
#ifdef SPTENSOR_X86_64_V4
  // The builtins take a mask of all lanes, and 4 for the current rounding mode.
  if constexpr (sizeof a[0] == 4 && sizeof(V) == 64) {
    return SPTENSOR_X86(_mm512_fmadd_ps(a, b, c), __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4));
  } else if constexpr (sizeof(V) == 64) {
    return SPTENSOR_X86(_mm512_fmadd_pd(a, b, c), __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4));
  } else
#endif
      if constexpr (sizeof a[0] == 4 && sizeof(V) == 32) {
    return SPTENSOR_X86(_mm256_fmadd_ps, __builtin_ia32_vfmaddps256)(a, b, c);
  } else if constexpr (sizeof a[0] == 4) {
    return SPTENSOR_X86(_mm_fmadd_ps, __builtin_ia32_vfmaddps)(a, b, c);
  } else if constexpr (sizeof(V) == 32) {
    return SPTENSOR_X86(_mm256_fmadd_pd, __builtin_ia32_vfmaddpd256)(a, b, c);
  } else {
    return SPTENSOR_X86(_mm_fmadd_pd, __builtin_ia32_vfmaddpd)(a, b, c);
  }
}
#elif defined(__aarch64__)
template <class V> SPTENSOR_INLINE V fused_multiply_add(V a, V b, V c) {
  if constexpr (sizeof a[0] == 4) return vfmaq_f32(c, a, b);
  else return vfmaq_f64(c, a, b);
}
#endif

// Lane k is x[picks[k]], or zero where picks[k] is the number of lanes.
template <class V, class Picks> SPTENSOR_INLINE V lanes_or_zero(V x, Picks picks) {
  constexpr int count = sizeof x / sizeof x[0];
#ifdef __clang__
  V picked;
  for (int k = 0; k < count; ++k) picked[k] = x[picks[k] & (count - 1)];
#else
  const V picked = __builtin_shuffle(x, picks);
#endif
  return picks < count ? picked : V{};
}

// Bits

// For x > 0.
SPTENSOR_INLINE int leading_zeros(uint64_t x) { return __builtin_clzll(x); }
SPTENSOR_INLINE int trailing_zeros(uint64_t x) { return __builtin_ctzll(x); }

// Convert to or from little-endian byte order.
SPTENSOR_INLINE uint64_t little_endian(uint64_t x) {
  return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(x) : x;
}

// A bit for each lane of a comparison's result, with the first lane lowest.
SPTENSOR_INLINE unsigned lane_bits(Vector<signed char, 16> mask) {
#ifdef __SSE2__
  return __builtin_ia32_pmovmskb128(Vector<char, 16>(mask));
#else
  const auto halves = Vector<uint64_t, 2>(mask & 1);
  const auto gather = [](uint64_t x) { return little_endian(x) * 0x0102040810204080 >> 56; };
  return unsigned(gather(halves[0]) | gather(halves[1]) << 8);
#endif
}

// Lane k is a[2k] * b[2k] + a[2k + 1] * b[2k + 1], where no lane is negative.
SPTENSOR_INLINE Vector<int, 4> multiply_add_pairs(Vector<short, 8> a, Vector<short, 8> b) {
#ifdef __SSE2__
  return __builtin_ia32_pmaddwd128(a, b);
#else
  const auto x = Vector<int, 4>(a), y = Vector<int, 4>(b);
  return (x & 0xffff) * (y & 0xffff) + (x >> 16) * (y >> 16);
#endif
}

// The lanes of `a` and then of `b`, which must all fit.
SPTENSOR_INLINE Vector<short, 8> pack_small(Vector<int, 4> a, Vector<int, 4> b) {
#ifdef __SSE2__
  return __builtin_ia32_packssdw128(a, b);
#else
  const Vector<int, 8> both{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
  return convert_lanes<Vector<short, 8> >(both);
#endif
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

// Non-temporal: for data that is read once, and should not evict data that is read again.
SPTENSOR_INLINE void prefetch_once(const void* address) { __builtin_prefetch(address, 0, 0); }

// Every cache line of `bytes` > 0 bytes, however they are aligned.
SPTENSOR_INLINE void prefetch_row(const void* row, ptrdiff_t bytes) {
  const char* const start = static_cast<const char*>(row);
  for (ptrdiff_t at = 0; at < bytes; at += 64) prefetch(start + at);
  prefetch(start + bytes - 1);
}

// Into the L2 cache only, which can have several times as many misses outstanding as the L1 cache.
SPTENSOR_INLINE void prefetch_far(const void* address) { __builtin_prefetch(address, 0, 2); }

// One address in every 64 bytes, which may miss the last line of a row that is not aligned.
SPTENSOR_INLINE void prefetch_far_lines(const void* start, ptrdiff_t bytes) {
  for (ptrdiff_t at = 0; at < bytes; at += 64) {
    prefetch_far(static_cast<const char*>(start) + at);
    asm volatile("");
  }
}

SPTENSOR_INLINE void prefetch_far_row(const void* row, ptrdiff_t bytes) {
  prefetch_far_lines(row, bytes);
  prefetch_far(static_cast<const char*>(row) + bytes - 1);
}

// Non-temporal stores

// memcpy past the caches, which saves reading the lines that it overwrites. Only for x86-64: other
// processors notice such a run of stores themselves.
inline void copy_streaming(void* to, const void* from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  using Block = Vector<char, 16>;
  if (reinterpret_cast<uintptr_t>(to) % sizeof(Block) == 0) {
    for (Block block; done + sizeof block <= bytes; done += sizeof block) {
      __builtin_memcpy(&block, static_cast<const char*>(from) + done, sizeof block);
      Block* const target = reinterpret_cast<Block*>(static_cast<char*>(to) + done);
#ifdef __AVX__
      asm("vmovntdq %1, %0" : "=m"(*target) : "x"(block));
#else
      asm("movntdq %1, %0" : "=m"(*target) : "x"(block));
#endif
    }
    asm volatile("sfence" ::: "memory");
  }
#endif
  __builtin_memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done,
                   bytes - done);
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

#ifdef SPTENSOR_HAS_X86_64_V3
// Whether the system saves these `states` of registers, and the processor has these `features` of
// EBX in CPUID's leaf 7, with FMA and F16C. The builtin for this needs GCC's runtime library.
inline bool runs(unsigned states, unsigned features) {
  unsigned eax, ebx, ecx, edx;
  const auto cpuid = [&](unsigned leaf) {
    asm("cpuid" : "=a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "a"(leaf), "c"(0));
  };
  constexpr unsigned FMA_OSXSAVE_AVX_F16C = 1u << 12 | 1u << 27 | 1u << 28 | 1u << 29;
  if (cpuid(0), eax < 7) return false;
  if (cpuid(1), FMA_OSXSAVE_AVX_F16C & ~ecx) return false;
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  if (states & ~eax) return false;
  return cpuid(7), !(features & ~ebx);
}
#else
inline bool runs(unsigned, unsigned) { return false; }
#endif

// Whether this build has the x86-64-v3 tier and this processor can run it: BMI1, AVX2 and BMI2.
inline bool runs_x86_64_v3() { return runs(0x06, 1u << 3 | 1u << 5 | 1u << 8); }

// The same for the solver's x86-64-v4 build: also AVX-512's F, DQ and VL.
inline bool runs_x86_64_v4() {
  return runs_x86_64_v3() && runs(0xe6, 1u << 16 | 1u << 17 | 1u << 31);
}

}  // namespace sptensor
