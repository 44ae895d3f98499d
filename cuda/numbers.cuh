// The element types and their arithmetic, which rounds as the CPU's kernels do.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "buffers.cuh"

namespace sptensor {

struct Bool {
  uint8_t byte;
};
template <class Real> struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};

template <class T> constexpr bool is_complex = false;
template <class Real> constexpr bool is_complex<Complex<Real>> = true;
template <class T>
constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;
template <class T> constexpr bool is_real_float = is_half<T> || std::is_floating_point_v<T>;

DEVICE Bool operator+(Bool a, Bool b) { return {uint8_t(a.byte | b.byte)}; }
DEVICE Bool operator*(Bool a, Bool b) { return {uint8_t(a.byte & b.byte)}; }
DEVICE bool operator<(Bool a, Bool b) { return a.byte < b.byte; }
DEVICE bool operator!=(Bool a, Bool b) { return a.byte != b.byte; }

template <class R> DEVICE Complex<R> operator+(Complex<R> x, Complex<R> y) {
  return {x.re + y.re, x.im + y.im};
}
template <class R> DEVICE Complex<R> operator*(Complex<R> x, Complex<R> y) {
  return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}
template <class R> DEVICE bool operator!=(Complex<R> x, Complex<R> y) {
  return x.re != y.re || x.im != y.im;
}
// By real part and then by imaginary part, as in NumPy.
template <class R> DEVICE bool operator<(Complex<R> x, Complex<R> y) {
  return x.re == y.re ? x.im < y.im : x.re < y.re && x.im == x.im && y.im == y.im;
}

// An element in the type that arithmetic on it uses.
template <class T> DEVICE T widen(T x) { return x; }
DEVICE Bool widen(Bool x) { return {x.byte != 0}; }
DEVICE uint32_t widen(uint8_t x) { return x; }
DEVICE uint32_t widen(uint16_t x) { return x; }
DEVICE float widen(__half x) { return __half2float(x); }
DEVICE float widen(__nv_bfloat16 x) { return __bfloat162float(x); }

template <class T>
using Wide =
    std::conditional_t<is_half<T>, float,
                       std::conditional_t<std::is_unsigned_v<T> && sizeof(T) < 4, uint32_t, T>>;

// Round to nearest, or wrap.
template <class T, class W> DEVICE T narrow(W x) {
  constexpr bool is_double = std::is_same_v<W, double>;
  if constexpr (std::is_same_v<T, __half>) {
    return is_double ? __double2half(x) : __float2half_rn(x);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return is_double ? __double2bfloat16(x) : __float2bfloat16_rn(x);
  } else if constexpr (is_complex<T>) {
    return {decltype(T::re)(x.re), decltype(T::re)(x.im)};
  } else {
    return T(x);
  }
}

template <class T> struct Tag {
  using type = T;
};

// Call work(Tag<T>) with the type of a dtype, taking signed integers as unsigned: their sums and
// products have the same bits.
template <class Work> sp_status with_wrapping_type(sp_dtype dtype, Work work) {
  switch (dtype) {
    case SP_BOOL: return work(Tag<Bool>{});
    case SP_UINT8:
    case SP_INT8: return work(Tag<uint8_t>{});
    case SP_UINT16:
    case SP_INT16: return work(Tag<uint16_t>{});
    case SP_UINT32:
    case SP_INT32: return work(Tag<uint32_t>{});
    case SP_UINT64:
    case SP_INT64: return work(Tag<uint64_t>{});
    case SP_FLOAT16: return work(Tag<__half>{});
    case SP_BFLOAT16: return work(Tag<__nv_bfloat16>{});
    case SP_FLOAT32: return work(Tag<float>{});
    case SP_FLOAT64: return work(Tag<double>{});
    case SP_COMPLEX64: return work(Tag<Complex<float>>{});
    case SP_COMPLEX128: return work(Tag<Complex<double>>{});
  }
  return cudaErrorInvalidValue;
}

template <class Work> sp_status with_type(sp_dtype dtype, Work work) {
  switch (dtype) {
    case SP_INT8: return work(Tag<int8_t>{});
    case SP_INT16: return work(Tag<int16_t>{});
    case SP_INT32: return work(Tag<int32_t>{});
    case SP_INT64: return work(Tag<int64_t>{});
    default: return with_wrapping_type(dtype, work);
  }
}

}  // namespace sptensor
