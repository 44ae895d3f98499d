// Stable radix sort and stream compaction, both from CUB. Each instance is slow to compile.

#ifdef __CUDACC__
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>
#else
#include "host/cub.h"
#endif
#include <thrust/iterator/counting_iterator.h>

#include "buffers.cuh"

namespace sptensor {
namespace {

#ifdef __CUDACC__
using cub::DeviceRadixSort;
using cub::DeviceSelect;
#else
using namespace host_cub;
#endif

// Scratch memory: `own` bytes for this file, followed by CUB's temporary storage.
struct Scratch {
  void* rest;
  size_t own, rest_bytes;

  Scratch(void* start, int64_t bytes, size_t wanted) : own((wanted + 255) / 256 * 256) {
    rest = start ? static_cast<char*>(start) + own : nullptr;
    rest_bytes = start ? bytes - own : 0;
  }
};

template <class Position> struct Iota {
  Position* positions;
  DEVICE void operator()(int64_t k) const { positions[k] = Position(k); }
};

template <class Key, class Item>
sp_status sort_pairs(void* sorted, void* order, const void* keys, const void* items, int bits,
                     int64_t count, void* scratch, int64_t* scratch_bytes, sp_stream stream) {
  using Count = std::conditional_t<sizeof(Key) == 4, uint32_t, Item>;
  Scratch parts(scratch, *scratch_bytes, items ? 0 : count * sizeof(Item));
  if (scratch && !items) {
    TRY(for_each_item(count, stream, Iota<Item>{static_cast<Item*>(scratch)}));
    items = scratch;
  }
  TRY(DeviceRadixSort::SortPairs(parts.rest, parts.rest_bytes, static_cast<const Key*>(keys),
                                 static_cast<Key*>(sorted), static_cast<const Item*>(items),
                                 static_cast<Item*>(order), Count(count), 0, bits,
                                 cudaStream_t(stream)));
  *scratch_bytes = parts.own + parts.rest_bytes;
  return cudaSuccess;
}

template <class Position>
sp_status select_flagged(void* positions, int64_t* found, const int8_t* flags, int64_t count,
                         void* scratch, int64_t* scratch_bytes, sp_stream stream) {
  Scratch parts(scratch, *scratch_bytes, sizeof *found);
  TRY(DeviceSelect::Flagged(parts.rest, parts.rest_bytes, thrust::counting_iterator<Position>(0),
                            flags, static_cast<Position*>(positions),
                            static_cast<int64_t*>(scratch), count, cudaStream_t(stream)));
  *scratch_bytes = parts.own + parts.rest_bytes;
  return scratch ? fetch(found, scratch, sizeof *found, stream) : cudaSuccess;
}

}  // namespace
}  // namespace sptensor

using namespace sptensor;

sp_status sp_sort(sp_indices sorted, sp_indices order, sp_indices keys, const void* items, int bits,
                  int64_t count, void* scratch, int64_t* scratch_bytes, sp_stream stream) {
  if (sorted.wide != keys.wide || (count > INT32_MAX && !(keys.wide && order.wide))) {
    return cudaErrorInvalidValue;
  }
  auto sort = order.wide ? sort_pairs<uint32_t, uint64_t> : sort_pairs<uint32_t, uint32_t>;
  if (keys.wide)
    sort = order.wide ? sort_pairs<uint64_t, uint64_t> : sort_pairs<uint64_t, uint32_t>;
  return sort(sorted.data, order.data, keys.data, items, bits, count, scratch, scratch_bytes,
              stream);
}

sp_status sp_select(sp_indices positions, int64_t* found, const int8_t* flags, int64_t count,
                    void* scratch, int64_t* scratch_bytes, sp_stream stream) {
  const auto choose = positions.wide ? select_flagged<int64_t> : select_flagged<int32_t>;
  return choose(positions.data, found, flags, count, scratch, scratch_bytes, stream);
}
