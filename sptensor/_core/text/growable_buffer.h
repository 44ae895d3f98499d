// A buffer that grows by mremap, so that reading a file of unknown length never needs two copies.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "huge_pages.h"

namespace sptensor {

struct GrowableBuffer {
  char* start;
  size_t capacity;
  bool mapped;

  // Grows to at least `size` bytes, and returns whether that succeeded.
  bool reserve(size_t size) {
    if (start && size <= capacity) return true;
    size = std::max<size_t>({size, capacity + capacity / 4, 1});
#ifdef __linux__
    if (mapped || size >= HUGE_PAGE / 4) return remap(round_up(size));
#endif
    return reallocate(size);
  }

  void trim(size_t size) {
    size = std::max<size_t>(size, 1);
    if (size >= capacity) return;
    if (!mapped) reallocate(size);
#ifdef __linux__
    else if (mremap(start, capacity, size, 0) != MAP_FAILED) capacity = size;
#endif
  }

  void release() {
    if (!mapped) std::free(start);
#ifdef __linux__
    else munmap(start, capacity);
#endif
  }

 private:
  static size_t round_up(size_t size) { return (size + HUGE_PAGE - 1) & -HUGE_PAGE; }

  bool reallocate(size_t size) {
    void* moved = std::realloc(start, size);
    if (!moved) return false;
    start = static_cast<char*>(moved);
    capacity = size;
    return true;
  }

#ifdef __linux__
  // realloc would move the pages too, but to any address, which breaks up huge ones.
  bool remap(size_t size) {
    const int access = PROT_READ | PROT_WRITE;
    void* region = mmap(nullptr, size + HUGE_PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return false;
    char* const aligned = align_to_huge_page(region);
    const size_t lead = aligned - static_cast<char*>(region);
    if (lead) munmap(region, lead);
    munmap(aligned + size, HUGE_PAGE - lead);
    if (mapped) {
      // A failed call may have unmapped its target, which is then not ours to release.
      const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
      if (mremap(start, capacity, size, flags, aligned) == MAP_FAILED) return false;
    } else {
      advise_huge_pages(aligned, size);
      if (start) std::memcpy(aligned, start, capacity);
      std::free(start);
    }
    start = aligned;
    capacity = size;
    mapped = true;
    return true;
  }
#endif
};

}  // namespace sptensor
