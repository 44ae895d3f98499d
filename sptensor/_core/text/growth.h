// Memory that grows with no copy, so that reading a file of unknown length never holds two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace sptensor {

struct Growing {
  char* start;
  size_t capacity;
  bool mapped;

  // Makes room for `size` bytes, and returns whether it could.
  bool reserve(size_t size, bool huge_pages) {
    if (start && size <= capacity) return true;
    size = std::max<size_t>({size, capacity + capacity / 4, 1});
#ifdef __linux__
    if (mapped || size >= HUGE_PAGE / 4) return remap(to_huge_page(size), huge_pages);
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
  static constexpr size_t HUGE_PAGE = 1 << 21;
  static size_t to_huge_page(size_t size) { return (size + HUGE_PAGE - 1) & -HUGE_PAGE; }

  bool reallocate(size_t size) {
    void* moved = std::realloc(start, size);
    if (!moved) return false;
    start = static_cast<char*>(moved);
    capacity = size;
    return true;
  }

#ifdef __linux__
  // realloc would move the pages too, but to any address, which breaks up huge ones.
  bool remap(size_t size, bool huge_pages) {
    const int access = PROT_READ | PROT_WRITE;
    void* room = mmap(nullptr, size + HUGE_PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return false;
    const size_t lead = -uintptr_t(room) & (HUGE_PAGE - 1);
    char* const aligned = static_cast<char*>(room) + lead;
    if (lead) munmap(room, lead);
    munmap(aligned + size, HUGE_PAGE - lead);
    if (mapped) {
      // A failed call may have unmapped its target, which is then not ours to release.
      const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
      if (mremap(start, capacity, size, flags, aligned) == MAP_FAILED) return false;
    } else {
      if (huge_pages) madvise(aligned, size, MADV_HUGEPAGE);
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
