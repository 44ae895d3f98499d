// Dijkstra's algorithm: E. W. Dijkstra, "A note on two problems in connexion with graphs",
// Numerische Mathematik 1 (1959). The tasks share out the searches.
#pragma once

#include "calendar_queue.h"
#include "paths.h"

namespace sptensor::graph {

// A length that few edges exceed, from a sample of them. It affects only the speed.
inline double long_edge(const Adjacency& graph) {
  constexpr int64_t SAMPLES = 31;
  double sample[SAMPLES];
  int count = 0;
  for (int64_t k = 0; k < SAMPLES && graph.entries; ++k) {
    const double weight = graph.weights[k * 2654435761 % graph.entries];
    if (weight > 0 && weight < 1e300) sample[count++] = weight;
  }
  std::sort(sample, sample + count);
  return count ? 4 * sample[count * 3 / 4] : 1;
}

inline void dijkstra_search(const Paths paths, int64_t search, CalendarQueue& queue, Poll& poll) {
  double* const distances = paths.distances + search * paths.sides[0].nodes;
  paths.start(search, poll, [&](uint32_t source) { queue.push(0, source); });
  for (uint32_t from; queue.pop(from, distances);) {
    const double so_far = distances[from];
    for (int side = 0; side < paths.side_count; ++side) {
      const Adjacency& graph = paths.sides[side];
      const auto [begin, end] = graph.edges(from);
      poll(1 + end - begin);
      for (uint32_t edge = begin; edge < end; ++edge) {
        const uint32_t node = graph.target(edge);
        const double distance = so_far + graph.weights[edge];
        // The last test keeps the queue in order, even if a caller lets a negative weight through.
        if (!(distance < distances[node] && distance <= paths.limit && distance >= so_far))
          continue;
        distances[node] = distance;
        if (paths.predecessors) paths.link(search, node, from);
        queue.push(distance, node);
        for (int next = 0; next < paths.side_count; ++next) {
          const Adjacency& ahead = paths.sides[next];
          const uint32_t first = std::min(ahead.indptr[node], ahead.entries);
          prefetch_far(ahead.indices + first), prefetch_far(ahead.weights + first);
        }
      }
    }
  }
}

inline Rounds* dijkstra(const Paths& paths, int64_t tasks) {
  return new OneRound(tasks, [=, span = long_edge(paths.sides[0])](int64_t task, Poll& poll) {
    CalendarQueue queue(span, paths.predecessors);
    const auto [begin, end] = share(paths.searches, task, tasks);
    for (int64_t search = begin; search < end; ++search)
      dijkstra_search(paths, search, queue, poll);
  });
}

}  // namespace sptensor::graph
