// Kruskal's minimum spanning forest: J. B. Kruskal, "On the shortest spanning subtree of a graph
// and the traveling salesman problem", Proceedings of the American Mathematical Society 7 (1956).
//
// It serves where the weights need no sorting, as when all are equal.
#pragma once

#include "union_find.h"

namespace sptensor::graph {

inline bool weights_ascend(const Adjacency& graph) {
  for (uint32_t entry = 1; entry < graph.entries; ++entry)
    if (!(graph.weights[entry - 1] <= graph.weights[entry])) return false;
  return true;
}

inline Rounds* kruskal(const Adjacency& graph, uint32_t* parents, bool* is_in_forest) {
  return new OneRound(1, [=](int64_t, Poll& poll) {
    const UnionFind trees{parents, graph.nodes, false};
    trees.separate();
    trees.unite_ends(graph, {0, graph.entries}, poll, [=](uint32_t k) { is_in_forest[k] = true; });
  });
}

}  // namespace sptensor::graph
