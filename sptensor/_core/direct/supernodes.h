// Relaxed supernodes: runs of columns that are stored with one pattern, at the price of some zeros.
//
// Ashcraft and Grimes, "The influence of relaxed supernode partitions on the multifrontal method",
// ACM Trans. Math. Softw. 15, 1989.
#pragma once

#include "column_counts.h"

namespace sptensor::direct {

struct Supernodes {
  // The tree's columns in their final order. Supernode s has those from first[s] to first[s + 1].
  Indices order, first, parent;
  // The supernode of each of the tree's columns.
  Indices of_column;
  // Each one's rows below its own columns, ascending.
  Lists<Index> below{0};
};

// Whether to merge a child into its parent. The child's update of its `below` rows is saved, and
// `added` zeros are stored, which makes `zeros` among the merged supernode's `entries`.
inline bool is_worth_merging(int64_t below, int64_t added, int64_t zeros, int64_t entries) {
  return added <= 24 + 2 * below && zeros <= 32 + entries / 8;
}

// For each column, whether it belongs to the supernode of its parent.
inline std::vector<bool> amalgamate(const EliminationTree& tree, Poll& poll) {
  const Index size = Index(tree.parent.size());
  Indices widths(size, 1), first_child(size, NONE), next_sibling(size, NONE);
  std::vector<int64_t> zeros(size);
  std::vector<bool> is_merged(size);
  for (Index j = 0; j < size; ++j) {
    const int64_t below = tree.counts[j] - 1;
    for (Index child = first_child[j]; child != NONE; child = next_sibling[child]) {
      const int64_t child_below = tree.counts[child] - 1, width = widths[child] + widths[j];
      const int64_t added = widths[child] * (widths[j] + below - child_below);
      const int64_t total = zeros[j] + zeros[child] + added;
      if (!is_worth_merging(child_below, added, total, width * (below + (width + 1) / 2))) continue;
      is_merged[child] = true;
      widths[j] = Index(width);
      zeros[j] = total;
    }
    poll(1);
    if (tree.parent[j] == NONE) continue;
    // The longest child goes first, since it adds the fewest zeros.
    Index* link = &first_child[tree.parent[j]];
    if (*link != NONE && tree.counts[*link] > tree.counts[j]) link = &next_sibling[*link];
    next_sibling[j] = *link;
    *link = j;
  }
  return is_merged;
}

// `list_rows` then fills the lists that this makes room for.
inline Supernodes find_supernodes(const EliminationTree& tree, Poll& poll) {
  const Index size = Index(tree.parent.size());
  const std::vector<bool> is_merged = amalgamate(tree, poll);
  // A supernode is numbered by the place of its last column in the postorder.
  Indices supernode(size), last;
  for (Index j : tree.post) {
    if (!is_merged[j]) supernode[j] = Index(last.size()), last.push_back(j);
  }
  const Index count = Index(last.size());
  Lists<Index> members(count);
  for (Index j = size - 1; j >= 0; --j) {
    if (is_merged[j]) supernode[j] = supernode[tree.parent[j]];
    members.count(supernode[j]);
  }
  members.allocate();
  for (Index j : tree.post) members.append(supernode[j], j);

  Supernodes result{std::move(members.items),
                    Indices(members.starts.begin(), members.starts.end() - 1), Indices(count),
                    std::move(supernode), Lists<Index>(count)};
  for (Index s = 0; s < count; ++s) {
    const Index parent = tree.parent[last[s]];
    result.parent[s] = parent == NONE ? NONE : result.of_column[parent];
    result.below.count(s, tree.counts[last[s]] - 1);
  }
  result.below.allocate();
  result.below.starts.erase(result.below.starts.begin());  // As if they had been appended.
  return result;
}

// A row is in every supernode on the paths from its entries in A up to its own. The first half of
// the rows fills each list from its front, and the second from its back, so both may run at once.
inline void list_rows(const EliminationTree& tree, Supernodes& supernodes, bool is_second_half,
                      Poll& poll) {
  struct Cursor {
    int64_t next;
    Index latest_row, parent;
  };
  std::vector<Cursor> cursors(supernodes.parent.size());
  for (size_t s = 0; s < cursors.size(); ++s) {
    const int64_t next = supernodes.below.starts[s + is_second_half] - is_second_half;
    cursors[s] = {next, NONE, supernodes.parent[s]};
  }
  const Index size = Index(tree.parent.size()), step = is_second_half ? -1 : 1;
  const Index stop = size / 2 - is_second_half;
  for (Index row = is_second_half ? size - 1 : 0; row != stop; row += step) {
    tree.pattern.prefetch(supernodes.order, row, step);
    const Index i = supernodes.order[row];
    int64_t steps = tree.pattern.lower(i).size();
    cursors[supernodes.of_column[i]].latest_row = row;
    for (Index j : tree.pattern.lower(i)) {
      for (Cursor* at = &cursors[supernodes.of_column[j]]; at->latest_row != row; ++steps) {
        at->latest_row = row;
        supernodes.below.items[std::exchange(at->next, at->next + step)] = row;
        at = &cursors[at->parent];
      }
    }
    poll(steps);
  }
}

}  // namespace sptensor::direct
