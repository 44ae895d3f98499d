// A symmetric pattern in the order of elimination, with each row split at its diagonal.
#pragma once

#include <atomic>
#include <memory>

#include "hashing.h"
#include "steps.h"

namespace sptensor::direct {

class Triangles {
  // Row k has its lower part from bounds[2 k] on, and then the rest from bounds[2 k + 1] on.
  std::vector<int64_t> bounds;
  std::unique_ptr<Index[]> columns;
  Indices place;
  std::atomic<uint64_t> asymmetry{0};

 public:
  static constexpr int64_t TASKS = 16;

  void allocate(Graph graph, const Indices& order) {
    bounds.resize(2 * order.size() + 1), place.resize(graph.size);
    for (int64_t k = 0; k < graph.size; ++k) {
      place[order[k]] = Index(k);
      bounds[2 * k + 2] = bounds[2 * k] + graph[order[k]].size();
    }
    columns.reset(new Index[bounds.back()]);
  }

  void fill(Graph graph, const Indices& order, int64_t task, Poll& poll) {
    const int64_t stop = graph.size * (task + 1) / TASKS;
    uint64_t sum = 0;
    for (int64_t k = graph.size * task / TASKS; k < stop; ++k) {
      if (k + 16 < stop) __builtin_prefetch(graph.indptr + order[k + 16]);
      if (k + 8 < stop) __builtin_prefetch(graph[order[k + 8]].first);
      int64_t front = bounds[2 * k], back = bounds[2 * k + 2] - 1;
      uint64_t plain = 0, hashed = 0;
      for (Index j : graph[order[k]]) {
        // Without branches, which would often be mispredicted.
        const Index column = columns[front] = columns[back] = place[j];
        front += column < k;
        back -= column >= k;
        plain += column, hashed += hash_of(column);
      }
      bounds[2 * k + 1] = front;
      sum += k * hashed - hash_of(Index(k)) * plain;  // An entry and its mirror image cancel.
      poll(graph[order[k]].size());
    }
    asymmetry += sum;
  }

  // An unsymmetric pattern would give counts that do not agree with the factor's pattern.
  bool is_symmetric() const { return asymmetry == 0; }
  // The columns of row k that are left of its diagonal, and all the others. Neither is sorted.
  Span<Index> lower(int64_t k) const { return part(2 * k); }
  Span<Index> upper(int64_t k) const { return part(2 * k + 1); }

  // For a loop that is at rows[k], and will go on through them. GCC would drop a call to this.
  [[gnu::always_inline]] void prefetch(const Indices& rows, int64_t k, int64_t step = 1) const {
    if (uint64_t(k + 16 * step) >= rows.size()) return;
    __builtin_prefetch(&bounds[2 * int64_t{rows[k + 16 * step]} + 1]);
    __builtin_prefetch(upper(rows[k + 8 * step]).first);
  }

 private:
  Span<Index> part(int64_t k) const {
    return {columns.get() + bounds[k], columns.get() + bounds[k + 1]};
  }
};

}  // namespace sptensor::direct
