// A graph as the algorithms read it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "intrinsics.h"
#include "rounds.h"

namespace sptensor::graph {

using direct::OneRound;
using direct::Poll;
using direct::Rounds;

// A square CSR matrix. Its arrays may come unchecked from SciPy, so `edges` and `target` check what
// they read. Where that is out of range they set `is_malformed`, and return something harmless.
struct Adjacency {
  struct Range {
    uint32_t begin, end;
  };

  uint32_t nodes, entries;
  const uint32_t *indptr, *indices;
  const double* weights;
  bool* is_malformed;

  SPTENSOR_INLINE Range edges(uint32_t node) const {
    const Range range{indptr[node], indptr[node + 1]};
    if (SPTENSOR_LIKELY(range.begin <= range.end && range.end <= entries)) return range;
    store_release(is_malformed, true);
    return {0, 0};
  }

  SPTENSOR_INLINE uint32_t target(uint32_t edge) const {
    const uint32_t node = indices[edge];
    if (SPTENSOR_LIKELY(node < nodes)) return node;
    store_release(is_malformed, true);
    return 0;
  }

  // Visit a task's even share of the edges, in order, as (edge, source, target).
  template <class Visit> void visit_share(Range share, Poll& poll, Visit visit) const {
    uint32_t node = 0, edge = share.begin;
    for (uint32_t step = 1u << 30; step; step /= 2)
      if (node + step < nodes && indptr[node + step] <= edge) node += step;
    for (; node < nodes && edge < share.end; ++node) {
      const uint32_t end = std::min(edges(node).end, share.end);
      poll(1 + (end > edge ? end - edge : 0));
      for (; edge < end; ++edge) visit(edge, node, target(edge));
    }
  }
};

// A task's part of `total` items that are split evenly.
inline Adjacency::Range share(int64_t total, int64_t task, int64_t tasks) {
  return {uint32_t(total * task / tasks), uint32_t(total * (task + 1) / tasks)};
}

}  // namespace sptensor::graph
