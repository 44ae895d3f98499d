// Setting rows to a starting value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace sptensor {

// Copy the `size` > 0 bytes at `source` to `count` rows that lie `stride` bytes apart.
inline void fill_rows(void* out, ptrdiff_t count, ptrdiff_t stride, const void* source,
                      ptrdiff_t size) {
  char* const rows = static_cast<char*>(out);
  const char* const row = static_cast<const char*>(source);
  if (count <= 1 || stride != size) {
    for (ptrdiff_t k = 0; k < count; ++k) std::memcpy(rows + k * stride, row, size);
  } else if (std::memcmp(row, row + 1, size - 1) == 0) {
    std::memset(rows, *row, count * size);
  } else {
    // The copies double in length, until their source would no longer stay in the L1 cache.
    std::memcpy(rows, row, size);
    for (ptrdiff_t done = size, step = size; done < count * size; done += step) {
      if (done <= 8192) step = done;
      std::memcpy(rows + done, rows, std::min(step, count * size - done));
    }
  }
}

}  // namespace sptensor
