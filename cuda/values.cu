// Moving and converting values. CuPy's own casts and comparisons flush subnormal floats to zero.

#include "numbers.cuh"

namespace sptensor {
namespace {

template <int BYTES> struct Take {
  using Word = typename WordOf<BYTES>::type;
  void* out;
  const void* rows;
  sp_indices order;
  int64_t words;

  DEVICE void operator()(int64_t item) const {
    const int64_t k = words == 1 ? item : item / words;
    const Word* row = static_cast<const Word*>(rows) + get(order, k) * words;
    static_cast<Word*>(out)[item] = read_only(row + (item - k * words));
  }
};

template <int BYTES = 16>
sp_status take(void* out, const void* rows, sp_indices order, int64_t row_bytes, int64_t count,
               sp_stream stream) {
  if constexpr (BYTES > 1) {
    if ((reinterpret_cast<uintptr_t>(out) | reinterpret_cast<uintptr_t>(rows) | row_bytes) % BYTES)
      return take<BYTES / 2>(out, rows, order, row_bytes, count, stream);
  }
  const int64_t words = row_bytes / BYTES;
  return for_each_item(count * words, stream, Take<BYTES>{out, rows, order, words});
}

// Any element, exactly. One kernel then converts between all dtypes.
struct Number {
  enum { SIGNED, UNSIGNED, FLOATING } kind;
  uint64_t bits;
  double re, im;

  template <class T> DEVICE static Number of(const void* values, int64_t k) {
    const auto x = widen(static_cast<const T*>(values)[k]);
    if constexpr (std::is_same_v<T, Bool>) {
      return {UNSIGNED, x.byte, 0, 0};
    } else if constexpr (std::is_integral_v<T>) {
      return {std::is_signed_v<T> ? SIGNED : UNSIGNED, uint64_t(x), 0, 0};
    } else if constexpr (is_complex<T>) {
      return {FLOATING, 0, x.re, x.im};
    } else {
      return {FLOATING, 0, x, 0};
    }
  }

  DEVICE bool is_nonzero() const { return bits != 0 || re != 0 || im != 0; }

  // A GPU saturates what does not fit, where x86-64 gives the least number of 32 or 64 bits.
  DEVICE uint32_t as_int32() const {
    if (kind != FLOATING) return uint32_t(bits);
    return re > -0x1p31 && re < 0x1p31 ? uint32_t(int32_t(re)) : 1u << 31;
  }
  DEVICE uint64_t as_int64() const {
    if (kind != FLOATING) return bits;
    return re > -0x1p63 && re < 0x1p63 ? uint64_t(int64_t(re)) : 1ull << 63;
  }
  DEVICE uint64_t as_uint64() const {
    if (kind != FLOATING || !(re >= 0x1p63)) return as_int64();
    return re < 0x1p64 ? uint64_t(re) : 0;
  }

  template <class Real> DEVICE Real real() const {
    return kind == FLOATING ? Real(re) : kind == SIGNED ? Real(int64_t(bits)) : Real(bits);
  }

  // A large integer would round twice by way of a double.
  DEVICE __nv_bfloat16 bfloat16() const {
    if (kind == FLOATING) return __double2bfloat16(re);
    return kind == SIGNED ? __ll2bfloat16_rn(int64_t(bits)) : __ull2bfloat16_rn(bits);
  }
};

DEVICE Number load(const void* values, sp_dtype dtype, int64_t k) {
  switch (dtype) {
    case SP_BOOL: return Number::of<Bool>(values, k);
    case SP_UINT8: return Number::of<uint8_t>(values, k);
    case SP_UINT16: return Number::of<uint16_t>(values, k);
    case SP_UINT32: return Number::of<uint32_t>(values, k);
    case SP_UINT64: return Number::of<uint64_t>(values, k);
    case SP_INT8: return Number::of<int8_t>(values, k);
    case SP_INT16: return Number::of<int16_t>(values, k);
    case SP_INT32: return Number::of<int32_t>(values, k);
    case SP_INT64: return Number::of<int64_t>(values, k);
    case SP_FLOAT16: return Number::of<__half>(values, k);
    case SP_BFLOAT16: return Number::of<__nv_bfloat16>(values, k);
    case SP_FLOAT32: return Number::of<float>(values, k);
    case SP_FLOAT64: return Number::of<double>(values, k);
    case SP_COMPLEX64: return Number::of<Complex<float>>(values, k);
    case SP_COMPLEX128: return Number::of<Complex<double>>(values, k);
  }
  return {};  // The entries refuse any other dtype.
}

template <class T> DEVICE void set(void* out, int64_t k, T x) { static_cast<T*>(out)[k] = x; }

DEVICE void store(void* out, sp_dtype dtype, int64_t k, Number x) {
  switch (dtype) {
    case SP_BOOL: return set(out, k, uint8_t(x.is_nonzero()));
    case SP_UINT8:
    case SP_INT8: return set(out, k, uint8_t(x.as_int32()));
    case SP_UINT16:
    case SP_INT16: return set(out, k, uint16_t(x.as_int32()));
    case SP_INT32: return set(out, k, x.as_int32());
    case SP_UINT32: return set(out, k, uint32_t(x.as_int64()));
    case SP_INT64: return set(out, k, x.as_int64());
    case SP_UINT64: return set(out, k, x.as_uint64());
    case SP_FLOAT16: return set(out, k, __double2half(x.real<double>()));
    case SP_BFLOAT16: return set(out, k, x.bfloat16());
    case SP_FLOAT32: return set(out, k, x.real<float>());
    case SP_FLOAT64: return set(out, k, x.real<double>());
    case SP_COMPLEX64: return set(out, k, Complex<float>{x.real<float>(), float(x.im)});
    case SP_COMPLEX128: return set(out, k, Complex<double>{x.real<double>(), x.im});
  }
}

bool is_known(sp_dtype dtype) { return unsigned(dtype) <= SP_COMPLEX128; }

}  // namespace
}  // namespace sptensor

using namespace sptensor;

sp_status sp_take(void* out, const void* rows, sp_indices order, int64_t row_bytes, int64_t count,
                  sp_stream stream) {
  return take(out, rows, order, row_bytes, count, stream);
}

sp_status sp_cast(void* out, sp_dtype to, const void* values, sp_dtype from, int64_t count,
                  sp_stream stream) {
  if (!is_known(to) || !is_known(from)) return cudaErrorInvalidValue;
  return for_each_item(
      count, stream, LAMBDA(int64_t k) { store(out, to, k, load(values, from, k)); });
}

sp_status sp_mark_nonzero(int8_t* flags, const void* rows, sp_dtype dtype, int64_t width,
                          int64_t count, sp_stream stream) {
  if (!is_known(dtype)) return cudaErrorInvalidValue;
  return for_each_item(
      count, stream, LAMBDA(int64_t k) {
        bool any = false;
        for (int64_t c = 0; c < width && !any; ++c)
          any = load(rows, dtype, k * width + c).is_nonzero();
        flags[k] = any;
      });
}
