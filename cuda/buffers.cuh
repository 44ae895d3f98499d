// Typed access to the buffers of the C interface.
#pragma once

#ifdef __CUDACC__
#include "launch.cuh"
#else
#include "host/launch.h"
#endif
#include "sptensor_cuda.h"

#define TRY(call)                                       \
  do {                                                  \
    if (const sp_status status = (call)) return status; \
  } while (false)

namespace sptensor {

template <class T> DEVICE T smaller(T a, T b) { return b < a ? b : a; }

// The width is tested at run time: all threads agree on it, and it saves a template parameter.
DEVICE int64_t get(sp_indices index, int64_t k) {
  if (!index.data) return k;
  if (index.wide) return read_only(static_cast<const int64_t*>(index.data) + k);
  return read_only(static_cast<const int32_t*>(index.data) + k);
}

DEVICE void put(sp_indices index, int64_t k, int64_t value) {
  if (index.wide) {
    static_cast<int64_t*>(index.data)[k] = value;
  } else {
    static_cast<int32_t*>(index.data)[k] = int32_t(value);
  }
}

// The positions first, first + step, ..., clamped to `last`. Loads from them need no branch, so a
// thread has them all in flight at once.
struct Batch {
  int64_t first, last;
  int step;

  DEVICE int64_t operator[](int i) const { return smaller(first + i * step, last); }
  DEVICE bool has(int i) const { return first + i * step <= last; }
};

template <int N> DEVICE void get(int64_t (&out)[N], sp_indices index, Batch batch) {
  if (!index.data) {
    UNROLL for (int i = 0; i < N; ++i) out[i] = batch[i];
  } else if (index.wide) {
    const auto* data = static_cast<const int64_t*>(index.data);
    UNROLL for (int i = 0; i < N; ++i) out[i] = read_only(data + batch[i]);
  } else {
    const auto* data = static_cast<const uint32_t*>(index.data);
    UNROLL for (int i = 0; i < N; ++i) out[i] = read_only(data + batch[i]);
  }
}

template <int BYTES> struct WordOf;
template <> struct WordOf<1> {
  using type = uint8_t;
};
template <> struct WordOf<2> {
  using type = uint16_t;
};
template <> struct WordOf<4> {
  using type = uint32_t;
};
template <> struct WordOf<8> {
  using type = uint64_t;
};
template <> struct WordOf<16> {
  using type = uint4;
};

// Consecutive elements, for one vectorised load or store.
template <class T, int N> struct Pack {
  using Word = typename WordOf<N * sizeof(T)>::type;
  T at[N];

  DEVICE static Pack from(Word word) {
    Pack pack;
    memcpy(static_cast<void*>(&pack), &word, sizeof word);
    return pack;
  }
  // For memory that the kernel does not write.
  DEVICE static Pack read(const T* source) {
    return from(read_only(reinterpret_cast<const Word*>(source)));
  }
  DEVICE static Pack load(const T* source) { return from(*reinterpret_cast<const Word*>(source)); }
  DEVICE void store(T* target) const {
    Word word;
    memcpy(&word, this, sizeof word);
    *reinterpret_cast<Word*>(target) = word;
  }
};

template <class T> constexpr int FULL_PACK = 16 / sizeof(T);

template <class T> DEVICE T read(const T* source) { return Pack<T, 1>::read(source).at[0]; }

template <class T> DEVICE T* element(sp_slabs array, int64_t slab, int64_t row, int64_t column) {
  return static_cast<T*>(array.data) + slab * array.slab_stride + row * array.row_stride +
         column * array.column_stride;
}

// Whether every row is made of whole, aligned packs of 16 bytes.
template <class T> bool has_full_packs(sp_slabs array, int64_t width) {
  return array.column_stride == 1 && reinterpret_cast<uintptr_t>(array.data) % 16 == 0 &&
         (width | array.row_stride | array.slab_stride) % FULL_PACK<T> == 0;
}

// Copy `bytes` to the host, and wait for the stream.
inline sp_status fetch(void* out, const void* source, size_t bytes, sp_stream stream) {
  TRY(cudaMemcpyAsync(out, source, bytes, cudaMemcpyDeviceToHost, cudaStream_t(stream)));
  return cudaStreamSynchronize(cudaStream_t(stream));
}

}  // namespace sptensor
