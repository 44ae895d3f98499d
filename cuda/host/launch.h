// Runs kernel bodies on the host, one thread after another, for tests. See ../launch.cuh.
//
// The threads go forwards and backwards in turn, so a body that relies on their order fails.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#define DEVICE inline
#define LAMBDA [=]
#define UNROLL

namespace sptensor {

template <class Work> void in_alternating_order(int64_t count, const Work& work) {
  static thread_local bool backwards = false;
  const bool reversed = backwards = !backwards;
  for (int64_t k = 0; k < count; ++k) work(reversed ? count - 1 - k : k);
}

template <class Body> cudaError_t for_each_item(int64_t count, void*, const Body& body) {
  in_alternating_order(count, body);
  return cudaSuccess;
}

struct Block {
  int64_t index, count;
  int threads;

  template <class Phase> void phase(Phase work) const { in_alternating_order(threads, work); }
};

template <class Body> cudaError_t for_each_block(int count, void*, const Body& body) {
  if (count < 1) return cudaErrorInvalidConfiguration;
  in_alternating_order(count, [&](int64_t index) {
    typename Body::Shared shared;
    std::memset(static_cast<void*>(&shared), 0xa5, sizeof shared);
    body(Block{index, count, Body::THREADS}, shared);
  });
  return cudaSuccess;
}

template <class Share> auto team_sum(int lanes, int lane, Share share) {
  decltype(share(0)) totals[32] = {};
  if (lane == 0) {
    for (int other = 0; other < lanes; ++other) totals[other] = share(other);
    for (int distance = lanes / 2; distance; distance /= 2) {
      for (int k = 0; k < distance; ++k) totals[k] = totals[k] + totals[k + distance];
    }
  }
  return totals[0];
}

template <class T> T read_only(const T* source) { return *source; }

template <int N, class T> void add_atomically(T* out, const T* x) {
  if (reinterpret_cast<uintptr_t>(out) % (N * sizeof(T))) __builtin_trap();
  for (int i = 0; i < N; ++i) out[i] += x[i];
}

inline unsigned long long atomicAdd(unsigned long long* total, unsigned long long x) {
  return (*total += x) - x;
}

inline void atomicMax(unsigned long long* maximum, unsigned long long x) {
  *maximum = std::max(*maximum, x);
}

}  // namespace sptensor
