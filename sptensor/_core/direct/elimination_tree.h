// The elimination tree, by path compression.
//
// Liu, "The role of elimination trees in sparse factorization", SIAM J. Matrix Anal. Appl. 11,
// 1990.
#pragma once

#include "graph.h"
#include "rounds.h"

namespace sptensor::direct {

// For each row of graph[order][:, order], the columns left of its diagonal.
inline Lists<Index> lower_triangle(Graph graph, const Indices& order, Poll& poll) {
  Indices place(graph.size);
  for (Index k = 0; k < graph.size; ++k) place[order[k]] = k;
  // Reading the graph in its own order, twice, is faster than reading it once in the new one.
  Lists<Index> lower(graph.size);
  Indices renumbered(graph.indptr[graph.size] + 1);
  int64_t kept = 0;
  for (Index i = 0; i < graph.size; ++i) {
    const int64_t first = kept;
    for (Index j : graph[i]) kept += (renumbered[kept] = place[j]) < place[i];
    lower.count(place[i], kept - first);
    poll(graph[i].size());
  }
  lower.allocate();
  const Index* next = renumbered.data();
  for (Index row : place) {
    const int64_t length = lower.starts[int64_t{row} + 2] - lower.starts[row + 1];
    std::copy_n(next, length, lower.items.data() + lower.starts[row + 1]);
    next += length;
    poll(length);
  }
  lower.starts.erase(lower.starts.begin());
  return lower;
}

// The parent of column j is the first row below the diagonal in column j of the factor.
inline Indices elimination_tree(const Lists<Index>& lower, Index size, Poll& poll) {
  Indices parent(size, NONE), ancestor(size, NONE);
  for (Index i = 0; i < size; ++i) {
    for (Index j : lower[i]) {
      while (j != NONE && j != i) {
        const Index next = ancestor[j];
        ancestor[j] = i;
        if (next == NONE) parent[j] = i;
        j = next;
      }
    }
    poll(lower[i].size());
  }
  return parent;
}

// An order in which each subtree is a run that ends with its root. Parents follow their children
// already, so two sweeps do without a stack.
inline Indices postorder(const Indices& parent) {
  const Index size = Index(parent.size());
  Indices nodes(size, 1), next_place(size), order(size);
  for (Index j = 0; j < size; ++j) {
    if (parent[j] != NONE) nodes[parent[j]] += nodes[j];
  }
  Index next_root = size - 1;
  for (Index j = size - 1; j >= 0; --j) {
    Index& place = parent[j] == NONE ? next_root : next_place[parent[j]];
    order[place] = j;
    next_place[j] = place - 1;
    place -= nodes[j];
  }
  return order;
}

}  // namespace sptensor::direct
