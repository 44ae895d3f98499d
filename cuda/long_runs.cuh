// A worklist of the runs that are too long for a few threads. One kernel appends them, and the next
// gives each whole thread blocks, so the host never has to wait for their number.
#pragma once

#include "buffers.cuh"

namespace sptensor {

struct LongRuns {
  // No run of this many entries or fewer is listed.
  static constexpr int64_t LEAST_LIMIT = 256;
  // Where the order of addition is free, a run is listed once for each piece of this many entries.
  static constexpr int64_t PIECE = 4096;
  static constexpr int64_t MAX_BLOCKS = 2048;

  struct Item {
    int64_t run, piece;
  };

  // The number of items, followed by the items in any order.
  unsigned long long* list;
  int64_t limit;

  // The size of the list for so many entries. It is a multiple of 16.
  static int64_t bytes(int64_t entries) {
    return sizeof(Item) * (1 + entries / LEAST_LIMIT + entries / PIECE);
  }

  sp_status clear(int64_t entries, sp_stream stream) const {
    if (entries <= limit) return cudaSuccess;
    return cudaMemsetAsync(list, 0, sizeof *list, cudaStream_t(stream));
  }

  // Run `body`, in which each item makes `tasks_per_item` tasks.
  template <class Body>
  sp_status finish(int64_t entries, int64_t tasks_per_item, sp_stream stream,
                   const Body& body) const {
    if (entries <= limit) return cudaSuccess;
    const int64_t max_tasks = (entries / limit + entries / PIECE) * tasks_per_item;
    return for_each_block(int(max_tasks < MAX_BLOCKS ? max_tasks : MAX_BLOCKS), stream, body);
  }

  DEVICE static int64_t pieces(int64_t length) { return (length - 1) / PIECE + 1; }

  DEVICE void add(int64_t run, int64_t pieces) const {
    Item* const items = reinterpret_cast<Item*>(list + 1) + atomicAdd(list, 1ull * pieces);
    for (int64_t piece = 0; piece < pieces; ++piece) items[piece] = {run, piece};
  }
  DEVICE int64_t count() const { return list[0]; }
  DEVICE Item operator[](int64_t k) const { return reinterpret_cast<const Item*>(list + 1)[k]; }
};

// The columns of a row, in tiles of 2**bits.
struct Tiles {
  int bits = 0;
  int64_t count;

  Tiles(int64_t width, int widest) {
    while (1 << bits < std::min<int64_t>(width, widest)) ++bits;
    count = ((width - 1) >> bits) + 1;
  }
};

}  // namespace sptensor
