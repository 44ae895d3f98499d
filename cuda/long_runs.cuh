// A worklist of the runs that are too long for a few threads. One kernel appends them, and the next
// gives each whole thread blocks, so the host never has to wait for their number.
#pragma once

#include "buffers.cuh"

namespace sptensor {

struct LongRuns {
  // No run of this many entries or fewer is listed.
  static constexpr int64_t LEAST_LIMIT = 256;
  static constexpr int64_t MAX_BLOCKS = 2048;

  // The number of runs, followed by the runs in any order.
  unsigned long long* list;
  int64_t limit;

  sp_status clear(int64_t entries, sp_stream stream) const {
    if (entries <= limit) return cudaSuccess;
    return cudaMemsetAsync(list, 0, sizeof *list, cudaStream_t(stream));
  }

  // Run `body`, in which each listed run makes `tasks_per_run` tasks.
  template <class Body>
  sp_status finish(int64_t entries, int64_t tasks_per_run, sp_stream stream,
                   const Body& body) const {
    if (entries <= limit) return cudaSuccess;
    const int64_t max_tasks = entries / limit * tasks_per_run;
    return for_each_block(int(max_tasks < MAX_BLOCKS ? max_tasks : MAX_BLOCKS), stream, body);
  }

  DEVICE void add(int64_t run) const { list[1 + atomicAdd(list, 1ull)] = run; }
  DEVICE int64_t count() const { return list[0]; }
  DEVICE int64_t operator[](int64_t k) const { return list[1 + k]; }
};

}  // namespace sptensor
