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

// Memory from `lead` on, in which `size` bytes from `start` are for an array.
struct Region {
  char *lead, *start;
  size_t size;
};

// A mapped region grows without a copy. realloc moves pages too, but to any address, which breaks
// up huge ones.
#ifdef __linux__
constexpr bool CAN_REMAP = true;

// Maps at least `size` bytes after a lead of at least a page, and moves the pages of `former`, if
// given, to their start. On failure `start` is null and `former` is unchanged.
inline Region map_huge_pages(size_t size, const Region* former) {
  size = (size + HUGE_PAGE - 1) & -HUGE_PAGE;
  const int access = PROT_READ | PROT_WRITE;
  void* const memory = mmap(nullptr, size + HUGE_PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return {};
  char* const lead = static_cast<char*>(memory);
  char* const start = align_to_huge_page(lead + 1);
  if (start < lead + HUGE_PAGE) munmap(start + size, lead + HUGE_PAGE - start);
  if (!former) {
    advise_huge_pages(start, size);
  } else if (mremap(former->start, former->size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
             MAP_FAILED) {
    // A failed call may have unmapped its target, which is then not ours to release.
    munmap(lead, start - lead);
    return {};
  } else {
    munmap(former->lead, former->start - former->lead);
  }
  return {lead, start, size};
}

inline void trim_mapped(Region& region, size_t size) {
  if (mremap(region.start, region.size, size, 0) != MAP_FAILED) region.size = size;
}

inline void unmap(Region region) { munmap(region.lead, region.start - region.lead + region.size); }
#else
constexpr bool CAN_REMAP = false;
inline Region map_huge_pages(size_t, const Region*) { return {}; }
inline void trim_mapped(Region&, size_t) {}
inline void unmap(Region) {}
#endif

}  // namespace sptensor
