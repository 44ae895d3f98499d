// Concurrent union-find: R. J. Anderson and H. Woll, "Wait-free parallel algorithms for the
// union-find problem", Symposium on Theory of Computing (1991).
//
// A node's parent is never above it. So each root is the lowest node of its set, in whichever order
// the threads unite them.
#pragma once

#include <numeric>

#include "adjacency.h"

namespace sptensor::graph {

struct UnionFind {
  uint32_t* parents;
  uint32_t nodes;
  bool is_shared;  // Whether several threads use it. A locked instruction doubles the time of a
                   // union.

  void separate() const { std::iota(parents, parents + nodes, 0u); }

  // Path halving. A race may undo another thread's shortcut, but always leaves an ancestor.
  SPTENSOR_INLINE uint32_t find(uint32_t node) const {
    while (true) {
      const uint32_t parent = load_relaxed(parents + node), above = load_relaxed(parents + parent);
      if (parent == above) return parent;
      store_release(parents + node, above);
      node = above;
    }
  }

  // Returns whether the two were in different sets.
  SPTENSOR_INLINE bool unite(uint32_t a, uint32_t b) const {
    while ((a = find(a)) != (b = find(b))) {
      const uint32_t high = std::max(a, b), low = std::min(a, b);
      if (!is_shared) return parents[high] = low, true;
      if (compare_and_swap(parents + high, high, low)) return true;
    }
    return false;
  }

  // Unite the ends of each of these edges, and `report` those that joined two sets.
  template <class Report>
  void unite_ends(const Adjacency graph, Adjacency::Range edges, Poll& poll, Report report) const {
    graph.visit_share(edges, poll, [=, *this](uint32_t edge, uint32_t source, uint32_t target) {
      if (edge + 16 < graph.entries) prefetch(parents + graph.target(edge + 16));
      if (unite(source, target)) report(edge);
    });
  }

  // Replace the parents by labels, in the order of the sets' lowest nodes. Returns their number.
  uint32_t label() const {
    uint32_t count = 0;
    for (uint32_t node = 0; node < nodes; ++node) {
      const uint32_t parent = parents[node];
      parents[node] = count;
      parents[node] = parents[parent];
      count += parent == node;
    }
    return count;
  }
};

// Unite the ends of every edge.
inline Rounds* connect(const Adjacency& graph, UnionFind sets, int64_t tasks) {
  sets.separate();
  return new OneRound(tasks, [=](int64_t task, Poll& poll) {
    sets.unite_ends(graph, share(graph.entries, task, tasks), poll, [](uint32_t) {});
  });
}

}  // namespace sptensor::graph
