// Indices of either width.
#pragma once

#include "elements.h"

namespace sptensor {

// An int32 or int64 vector, for outer loops, where a branch that is always predicted costs little.
struct IndexArray {
  void* start;
  bool is_wide;

  SPTENSOR_INLINE ptrdiff_t operator[](ptrdiff_t k) const {
    return is_wide ? static_cast<int64_t*>(start)[k] : static_cast<int32_t*>(start)[k];
  }
  SPTENSOR_INLINE void put(ptrdiff_t k, ptrdiff_t value) const {
    if (is_wide) static_cast<int64_t*>(start)[k] = value;
    else static_cast<int32_t*>(start)[k] = int32_t(value);
  }
};

}  // namespace sptensor
