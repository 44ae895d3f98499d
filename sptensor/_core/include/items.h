// Gathering and scattering items of which only the size in bytes matters.
#pragma once

#include <cstring>

#include "intrinsics.h"

namespace sptensor {

// Call loop(size) with a constant if `size` is that of a dtype, so that memcpy becomes one move.
template <class Loop> SPTENSOR_INLINE void with_item_size(ptrdiff_t size, Loop loop) {
  if (size == 8) loop(8);
  else if (size == 4) loop(4);
  else if (size == 1) loop(1);
  else if (size == 2) loop(2);
  else if (size == 16) loop(16);
  else loop(size);
}

// out[:count] = items[index[:count]]
template <class Index>
void take_items(char* out, const char* items, const Index* index, ptrdiff_t count, ptrdiff_t size) {
  with_item_size(size, [=](ptrdiff_t bytes) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < count; ++k) {
      std::memcpy(out + k * bytes, items + index[k] * bytes, bytes);
    }
  });
}

// out[index[:count]] = items[:count]
template <class Index>
void put_items(char* out, const char* items, const Index* index, ptrdiff_t count, ptrdiff_t size) {
  with_item_size(size, [=](ptrdiff_t bytes) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < count; ++k) {
      std::memcpy(out + index[k] * bytes, items + k * bytes, bytes);
    }
  });
}

}  // namespace sptensor
