// Asking for memory ahead of its use.
#pragma once

#include "elements.h"

namespace sptensor {

SPTENSOR_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address);
  // GCC deletes a loop that does nothing but prefetch, unless something in it is volatile.
  asm volatile("");
}

// Every cache line of `bytes` > 0 bytes, however they are aligned.
SPTENSOR_INLINE void prefetch_row(const void* row, ptrdiff_t bytes) {
  const char* const start = static_cast<const char*>(row);
  for (ptrdiff_t at = 0; at < bytes; at += 64) prefetch(start + at);
  prefetch(start + bytes - 1);
}

// How many rows ahead to prefetch, so that the same few kilobytes are always on their way.
SPTENSOR_INLINE ptrdiff_t rows_ahead(ptrdiff_t bytes) { return 2 + 3072 / (bytes + 64); }

}  // namespace sptensor
