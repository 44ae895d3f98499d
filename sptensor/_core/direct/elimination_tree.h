// The elimination tree, by path compression.
//
// Liu, "The role of elimination trees in sparse factorization", SIAM J. Matrix Anal. Appl. 11,
// 1990.
#pragma once

#include <numeric>

#include "triangles.h"

namespace sptensor::direct {

// Disjoint sets of columns, each of which is a subtree and is known by its root.
struct Subtrees {
  Indices ancestor;

  explicit Subtrees(Index size) : ancestor(size) { std::iota(ancestor.begin(), ancestor.end(), 0); }
  void join(Index root, Index parent) { ancestor[root] = parent; }
  // Several steps for each test, since a mispredicted branch costs more than they do.
  Index root_of(Index j) {
    Index* const up = ancestor.data();
    do j = up[j] = up[up[up[j]]];
    while (up[j] != j);
    return j;
  }
};

// The parent of column j is the first row below the diagonal in column j of the factor.
inline Indices elimination_tree(const Triangles& pattern, Index size, Poll& poll) {
  Indices parent(size);
  Subtrees subtrees(size);
  for (Index i = 0; i < size; ++i) {
    for (Index j : pattern.lower(i)) {
      const Index root = subtrees.root_of(j);
      subtrees.join(root, parent[root] = i);
    }
    parent[i] = NONE;
    poll(pattern.lower(i).size() + 1);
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
