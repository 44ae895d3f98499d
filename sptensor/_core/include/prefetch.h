// Asking for memory ahead of its use.
#pragma once

#include "elements.h"

namespace sptensor {

SPTENSOR_INLINE void prefetch(const void* address) {
  __builtin_prefetch(address);
  // GCC deletes a loop that does nothing but prefetch, unless something in it is volatile.
  asm volatile("");
}

// For data that is read once, and should not push out of the caches what is read again.
SPTENSOR_INLINE void prefetch_once(const void* address) { __builtin_prefetch(address, 0, 0); }

// Every cache line of `bytes` > 0 bytes, however they are aligned.
SPTENSOR_INLINE void prefetch_row(const void* row, ptrdiff_t bytes) {
  const char* const start = static_cast<const char*>(row);
  for (ptrdiff_t at = 0; at < bytes; at += 64) prefetch(start + at);
  prefetch(start + bytes - 1);
}

// How many rows ahead to prefetch, so that the same few kilobytes are always on their way.
SPTENSOR_INLINE ptrdiff_t rows_ahead(ptrdiff_t bytes) { return 2 + 4096 / (bytes + 64); }

}  // namespace sptensor
