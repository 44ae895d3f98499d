// The number of entries in each column of the factor, in about the time that reading A takes.
//
// Gilbert, Ng and Peyton, "An efficient algorithm to compute row and column counts for sparse
// Cholesky factorization", SIAM J. Matrix Anal. Appl. 15, 1994.
#pragma once

#include <numeric>

#include "elimination_tree.h"

namespace sptensor::direct {

// Row i of the factor is the subtree that joins i to the columns of row i of A. Give each of those
// the weight 1, and -1 to the lowest common ancestor of each two that are next in postorder, and to
// the parent of i. The weights below a column then add up to 1 if the row has it, and otherwise 0.
inline Indices column_counts(const Lists<Index>& lower, const Indices& parent, const Indices& post,
                             Poll& poll) {
  const Index size = Index(parent.size());
  Lists<Index> columns(size);
  for (Index j : lower.items) columns.count(j);
  columns.allocate();
  for (Index i = 0; i < size; ++i) {
    for (Index j : lower[i]) columns.append(j, i);
    poll(lower[i].size());
  }

  std::vector<int64_t> weights(size);
  Indices previous(size, NONE), ancestor(size), counts(size);
  std::iota(ancestor.begin(), ancestor.end(), 0);
  for (Index j : post) {
    for (Index i : columns[j]) {
      // With finished subtrees joined to their parents, the common ancestor is a set's root.
      if (Index k = previous[i]; k != NONE) {
        while (ancestor[k] != k) k = ancestor[k] = ancestor[ancestor[k]];
        --weights[k];
      }
      previous[i] = j;
    }
    counts[j] = Index(weights[j] + columns[j].size() + (previous[j] == NONE));
    if (parent[j] != NONE) {
      weights[parent[j]] += counts[j] - 1;
      ancestor[j] = parent[j];
    }
    poll(columns[j].size());
  }
  return counts;
}

// What an ordering would cost, and all that is known before the factor's pattern is built.
struct EliminationTree {
  Indices order, parent, post, counts;
  Lists<Index> lower;
  int64_t entries = 0;
  double operations = 0;

  Rounds* build(Graph graph, const Index* given) {
    return new OneRound(1, [=](int64_t, Poll& poll) {
      order.assign(given, given + graph.size);
      lower = lower_triangle(graph, order, poll);
      parent = elimination_tree(lower, graph.size, poll);
      post = postorder(parent);
      counts = column_counts(lower, parent, post, poll);
      for (Index count : counts) entries += count, operations += double(count) * count;
    });
  }
};

}  // namespace sptensor::direct
