// Checking, combining and searching index vectors.

#include "buffers.cuh"

namespace sptensor {
namespace {

// Flipping this bit orders signed numbers as unsigned ones, for which zero is max's identity.
constexpr unsigned long long SIGN = 1ull << 63;

template <class T> struct Extremes {
  static constexpr int THREADS = 256, IN_FLIGHT = 8, MAX_BLOCKS = 1024;
  struct Shared {
    T minimum[THREADS], maximum[THREADS];
  };

  unsigned long long* results;
  int32_t* narrowed;
  const T* values;
  int64_t count;

  DEVICE void operator()(Block block, Shared& shared) const {
    block.phase([&](int t) {
      T minimum = read(values), maximum = minimum;
      const int64_t span = THREADS * IN_FLIGHT;
      for (int64_t k = block.index * span + t; k < count; k += block.count * span) {
        const Batch batch{k, count - 1, THREADS};
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
          const T x = read(values + batch[i]);
          minimum = smaller(minimum, x);
          maximum = maximum < x ? x : maximum;
          if (narrowed && batch.has(i)) narrowed[batch[i]] = int32_t(x);
        }
      }
      shared.minimum[t] = minimum;
      shared.maximum[t] = maximum;
    });
    for (int distance = THREADS / 2; distance; distance /= 2) {
      block.phase([&](int t) {
        if (t >= distance) return;
        shared.minimum[t] = smaller(shared.minimum[t], shared.minimum[t + distance]);
        if (shared.maximum[t] < shared.maximum[t + distance]) {
          shared.maximum[t] = shared.maximum[t + distance];
        }
        if (distance > 1) return;
        atomicMax(results, ~(int64_t{shared.minimum[0]} ^ SIGN));
        atomicMax(results + 1, int64_t{shared.maximum[0]} ^ SIGN);
      });
    }
  }
};

template <class T>
sp_status find_extremes(void* results, int32_t* narrowed, const void* values, int64_t count,
                        sp_stream stream) {
  using Body = Extremes<T>;
  const int64_t blocks = (count - 1) / (Body::THREADS * Body::IN_FLIGHT) + 1;
  const Body body{static_cast<unsigned long long*>(results), narrowed,
                  static_cast<const T*>(values), count};
  return for_each_block(int(std::min<int64_t>(blocks, Body::MAX_BLOCKS)), stream, body);
}

}  // namespace
}  // namespace sptensor

using namespace sptensor;

sp_status sp_extremes(int64_t extremes[2], int32_t* narrowed, const void* values, sp_dtype dtype,
                      int64_t count, void* scratch, sp_stream stream) {
  if (count < 1 || (dtype != SP_INT8 && dtype != SP_INT32 && dtype != SP_INT64)) {
    return cudaErrorInvalidValue;
  }
  const auto find = dtype == SP_INT8    ? find_extremes<int8_t>
                    : dtype == SP_INT32 ? find_extremes<int32_t>
                                        : find_extremes<int64_t>;
  unsigned long long results[2];
  TRY(cudaMemsetAsync(scratch, 0, sizeof results, cudaStream_t(stream)));
  TRY(find(scratch, narrowed, values, count, stream));
  TRY(fetch(results, scratch, sizeof results, stream));
  extremes[0] = int64_t(~results[0] ^ SIGN);
  extremes[1] = int64_t(results[1] ^ SIGN);
  return cudaSuccess;
}

sp_status sp_flatten(sp_indices out, sp_indices major, sp_indices minor, int64_t size,
                     int64_t count, sp_stream stream) {
  return for_each_item(
      count, stream, LAMBDA(int64_t k) { put(out, k, get(major, k) * size + get(minor, k)); });
}

sp_status sp_unflatten(sp_indices major, sp_indices minor, sp_indices flat, int64_t size,
                       int64_t count, sp_stream stream) {
  return for_each_item(
      count, stream, LAMBDA(int64_t k) {
        const uint64_t offset = get(flat, k), quotient = offset / uint64_t(size);
        put(major, k, quotient);
        put(minor, k, offset - quotient * size);
      });
}

sp_status sp_search(sp_indices out, sp_indices keys, int64_t length, sp_indices needles,
                    int64_t offset, int64_t count, sp_stream stream) {
  return for_each_item(
      count, stream, LAMBDA(int64_t k) {
        const int64_t needle = offset + get(needles, k);
        int64_t low = 0, high = length;
        while (low < high) {
          const int64_t middle = (low + high) >> 1;
          if (get(keys, middle) < needle) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        put(out, k, low);
      });
}

sp_status sp_compare_neighbours(int8_t* trend, sp_indices index, int refine, int64_t count,
                                sp_stream stream) {
  return for_each_item(
      count + 1, stream, LAMBDA(int64_t k) {
        if (k == 0 || k == count) {
          trend[k] = 1;
        } else if (!refine || trend[k] == 0) {
          const int64_t before = get(index, k - 1), here = get(index, k);
          trend[k] = int8_t((here > before) - (here < before));
        }
      });
}
