// The two calls into CUB, answered by Thrust's host system.
#pragma once

#include <cuda_runtime_api.h>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <cstring>

namespace host_cub {

// An odd size, so that a caller who places something after it must align that.
constexpr size_t SCRATCH_BYTES = 1001;

inline cudaError_t use_scratch(void* scratch, size_t bytes) {
  if (bytes < SCRATCH_BYTES) return cudaErrorInvalidValue;
  std::memset(scratch, 0xa5, bytes);
  return cudaSuccess;
}

struct DeviceRadixSort {
  template <class Key, class Value, class Count>
  static cudaError_t SortPairs(void* scratch, size_t& bytes, const Key* keys, Key* sorted_keys,
                               const Value* values, Value* sorted_values, Count count, int first,
                               int last, cudaStream_t) {
    if (!scratch) return bytes = SCRATCH_BYTES, cudaSuccess;
    if (first != 0 || last < 1 || last > int(8 * sizeof(Key))) return cudaErrorInvalidValue;
    const cudaError_t status = use_scratch(scratch, bytes);
    const Key mask = ~Key{0} >> (8 * sizeof(Key) - last);
    thrust::copy_n(thrust::host, keys, count, sorted_keys);
    thrust::copy_n(thrust::host, values, count, sorted_values);
    thrust::stable_sort_by_key(thrust::host, sorted_keys, sorted_keys + count, sorted_values,
                               [=](Key a, Key b) { return (a & mask) < (b & mask); });
    return status;
  }
};

struct DeviceSelect {
  template <class Items, class Item>
  static cudaError_t Flagged(void* scratch, size_t& bytes, Items items, const int8_t* flags,
                             Item* out, int64_t* found, int64_t count, cudaStream_t) {
    if (!scratch) return bytes = SCRATCH_BYTES, cudaSuccess;
    const auto is_set = [](int8_t flag) { return flag != 0; };
    *found = thrust::copy_if(thrust::host, items, items + count, flags, out, is_set) - out;
    return use_scratch(scratch, bytes);
  }
};

}  // namespace host_cub
