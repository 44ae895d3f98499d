// The number of entries in each column of the factor, in about the time that reading A takes.
//
// Gilbert, Ng and Peyton, "An efficient algorithm to compute row and column counts for sparse
// Cholesky factorization", SIAM J. Matrix Anal. Appl. 15, 1994.
#pragma once

#include "elimination_tree.h"

namespace sptensor::direct {

// Row i of the factor is the subtree that joins i to the columns of row i of A. Give each of those
// the weight 1, and -1 to the lowest common ancestor of each two that are next in postorder, and to
// the parent of i. The weights below a column then add up to 1 if the row has it, and otherwise 0.
inline Indices column_counts(const Triangles& pattern, const Indices& parent, const Indices& post,
                             Poll& poll) {
  const Index size = Index(parent.size());
  // Before a row's first column comes an extra one, `size`, whose weight is never read.
  std::vector<int64_t> weights(size + 1);
  Indices previous(size, size), counts(size);
  Subtrees finished(size + 1);
  for (Index step = 0; step < size; ++step) {
    pattern.prefetch(post, step);
    const Index j = post[step];
    int64_t weight = std::exchange(previous[j], size) == size;
    for (Index i : pattern.upper(j)) {
      weight += i != j;
      // With finished subtrees joined to their parents, the common ancestor is a set's root.
      --weights[finished.root_of(std::exchange(previous[i], j))];
    }
    counts[j] = Index(weights[j] + weight);
    if (parent[j] != NONE) {
      weights[parent[j]] += counts[j] - 1;
      finished.join(j, parent[j]);
    }
    poll(pattern.upper(j).size() + 1);
  }
  return counts;
}

// What an ordering would cost, and all that is known before the factor's pattern is built.
struct EliminationTree {
  Indices order, parent, post, counts;
  Triangles pattern;
  int64_t entries = 0;
  double operations = 0;

  // If the pattern is not symmetric, this stops early and leaves no `entries`.
  Rounds* build(Graph graph, const Index* given) {
    order.assign(given, given + graph.size);
    return new Steps{
        {1, [=](int64_t, Poll&) { pattern.allocate(graph, order); }},
        {pattern.TASKS, [=](int64_t task, Poll& poll) { pattern.fill(graph, order, task, poll); }},
        {1, [=](int64_t, Poll& poll) { grow(poll); }}};
  }

 private:
  void grow(Poll& poll) {
    if (!pattern.is_symmetric()) return;
    parent = elimination_tree(pattern, Index(order.size()), poll);
    post = postorder(parent);
    counts = column_counts(pattern, parent, post, poll);
    for (Index count : counts) entries += count, operations += double(count) * count;
  }
};

}  // namespace sptensor::direct
