// Multi-source breadth-first search: M. Then and others, "The more the merrier: efficient
// multi-source graph traversal", Proceedings of the VLDB Endowment 8 (2014).
//
// A task runs up to 64 searches at once, with a bit for each. Those that reach a node at the same
// level share one pass over its edges.
#pragma once

#include <vector>

#include "paths.h"

namespace sptensor::graph {

inline void breadth_first_batch(const Paths paths, int64_t first, int count, Poll& poll) {
  struct Marks {
    uint64_t seen, fresh;  // The searches that have reached a node, and those that just have.
  };
  const int64_t nodes = paths.sides[0].nodes;
  std::vector<Marks> marks(nodes);
  std::vector<uint32_t> reached, frontier;
  std::vector<uint64_t> searches;
  const auto reach = [&](uint32_t node, uint64_t bits) {
    if (!marks[node].fresh) reached.push_back(node);
    marks[node].seen |= bits, marks[node].fresh |= bits;
  };
  for (int bit = 0; bit < count; ++bit)
    paths.start(first + bit, poll, [&](uint32_t source) { reach(source, uint64_t(1) << bit); });

  for (double level = 0; !reached.empty(); ++level) {
    // SciPy's predecessor is the highest node of the level before. Order also helps the cache.
    if (int64_t(reached.size()) > nodes / 32) {
      reached.clear();
      for (uint32_t node = nodes; node--;)
        if (marks[node].fresh) reached.push_back(node);
    } else if (paths.predecessors) {
      std::sort(reached.rbegin(), reached.rend());
    }
    frontier.swap(reached), reached.clear(), searches.clear();
    for (const uint32_t node : frontier) {
      searches.push_back(std::exchange(marks[node].fresh, 0));
      for (uint64_t bits = searches.back(); bits; bits &= bits - 1)
        paths.distances[(first + trailing_zeros(bits)) * nodes + node] = level;
      poll(count);
    }
    if (!(level + 1 <= paths.limit)) return;

    for (size_t k = 0; k < frontier.size(); ++k) {
      for (int side = 0; side < paths.side_count; ++side) {
        const Adjacency& graph = paths.sides[side];
        if (k + 8 < frontier.size()) {
          prefetch(graph.indptr + frontier[k + 8]);
          prefetch(graph.indices + graph.edges(frontier[k + 4]).begin);
        }
        const auto [begin, end] = graph.edges(frontier[k]);
        poll(end - begin);
        for (uint32_t edge = begin; edge < end; ++edge) {
          const uint32_t node = graph.target(edge);
          uint64_t bits = searches[k] & ~marks[node].seen;
          if (!bits) continue;
          reach(node, bits);
          for (; paths.predecessors && bits; bits &= bits - 1)
            paths.link(first + trailing_zeros(bits), node, frontier[k]);
        }
      }
    }
  }
}

inline Rounds* breadth_first(const Paths& paths, int64_t threads) {
  // Every thread gets as many batches.
  const int64_t tasks = (paths.searches + 64 * threads - 1) / (64 * threads) * threads;
  return new OneRound(tasks, [=](int64_t task, Poll& poll) {
    const auto [begin, end] = share(paths.searches, task, tasks);
    breadth_first_batch(paths, begin, end - begin, poll);
  });
}

}  // namespace sptensor::graph
