// Transparent huge pages, for kernels' results and for the columns that files are read into.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace sptensor {

constexpr size_t HUGE_PAGE = 1 << 21;

// The first address from `address` on at which a huge page starts.
inline char* align_to_huge_page(void* address) {
  return static_cast<char*>(address) + (-uintptr_t(address) & (HUGE_PAGE - 1));
}

// Like NumPy, this reads the variable once, on import.
inline const bool huge_pages_allowed = [] {
  const char* const setting = std::getenv("NUMPY_MADVISE_HUGEPAGE");
  return !setting || std::strcmp(setting, "0") != 0;
}();

inline void advise_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef __linux__
  if (huge_pages_allowed) madvise(start, size, MADV_HUGEPAGE);
#endif
}

}  // namespace sptensor
