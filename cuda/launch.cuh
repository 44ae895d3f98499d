// How kernel bodies run on a GPU. host/launch.h has the same names for the test build.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#define DEVICE __device__ __forceinline__
#define LAMBDA [=] __device__
#define UNROLL _Pragma("unroll")

namespace sptensor {

constexpr int ITEM_THREADS = 256;
// Limiting occupancy to this leaves each thread enough registers to keep several loads in flight.
constexpr int RESIDENT_THREADS = 1024;

template <class Body>
__global__ void __launch_bounds__(ITEM_THREADS, RESIDENT_THREADS / ITEM_THREADS)
    item_kernel(const __grid_constant__ Body body, int64_t count) {
  const int64_t stride = int64_t{gridDim.x} * ITEM_THREADS;
  for (int64_t item = int64_t{blockIdx.x} * ITEM_THREADS + threadIdx.x; item < count;
       item += stride) {
    body(item);
  }
}

// Call body(item) for each item below `count`, in no order.
template <class Body> cudaError_t for_each_item(int64_t count, void* stream, const Body& body) {
  if (count == 0) return cudaSuccess;
  const unsigned blocks = std::min<int64_t>((count - 1) / ITEM_THREADS + 1, 1 << 24);
  item_kernel<<<blocks, ITEM_THREADS, 0, cudaStream_t(stream)>>>(body, count);
  return cudaGetLastError();
}

// A thread block. A barrier ends each phase, and only shared memory carries data to the next.
struct Block {
  int64_t index, count;

  template <class Phase> DEVICE void phase(Phase work) const {
    work(int(threadIdx.x));
    __syncthreads();
  }
};

template <class Body>
__global__ void __launch_bounds__(Body::THREADS, RESIDENT_THREADS / Body::THREADS)
    block_kernel(const __grid_constant__ Body body) {
  __shared__ typename Body::Shared shared;
  body(Block{blockIdx.x, gridDim.x}, shared);
}

// Call body(block, shared) in each of `count` > 0 blocks of Body::THREADS threads.
template <class Body> cudaError_t for_each_block(int count, void* stream, const Body& body) {
  block_kernel<<<count, Body::THREADS, 0, cudaStream_t(stream)>>>(body);
  return cudaGetLastError();
}

template <class T> DEVICE T shuffle_down(unsigned team, int lanes, T value, int distance) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  UNROLL for (unsigned& word : words) word = __shfl_down_sync(team, word, distance, lanes);
  memcpy(&value, words, sizeof value);
  return value;
}

// A warp-shuffle reduction. A team is an aligned group of 2**n <= 32 consecutive threads. All of
// them call this, and lane 0 gets the sum of share(lane) over the lanes, added as a balanced tree.
template <class Share> DEVICE auto team_sum(int lanes, int lane, Share share) {
  auto total = share(lane);
  const unsigned team = 0xffffffffu >> (32 - lanes) << (threadIdx.x % 32 - lane);
  for (int distance = lanes / 2; distance; distance /= 2) {
    total = total + shuffle_down(team, lanes, total, distance);
  }
  return total;
}

template <class T> DEVICE T read_only(const T* source) { return __ldg(source); }

template <int N, class T> DEVICE void add_atomically(T* out, const T* x) {
#if __CUDA_ARCH__ >= 900
  if constexpr (N == 4 && std::is_same_v<T, float>) {
    atomicAdd(reinterpret_cast<float4*>(out), make_float4(x[0], x[1], x[2], x[3]));
  } else
#endif
  {
    using Word = std::conditional_t<std::is_same_v<T, uint64_t>, unsigned long long, T>;
    UNROLL for (int i = 0; i < N; ++i) atomicAdd(reinterpret_cast<Word*>(out + i), Word(x[i]));
  }
}

}  // namespace sptensor
