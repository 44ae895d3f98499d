// The graph that orderings work on: one weighted node for all the rows that have the same pattern.
//
// Ashcraft, "Compressed graphs and the minimum degree algorithm", SIAM J. Sci. Comput. 16, 1995.
#pragma once

#include <cmath>

#include "hashing.h"
#include "steps.h"

namespace sptensor::direct {

// It has no loops, and is numbered breadth first, so that neighbours are near each other in memory.
struct CompressedGraph {
  std::vector<int64_t> indptr;
  Indices indices, weights;
  Indices first_row, next_row;  // The rows of each node, as a linked list.
  Indices dense_rows;           // They are in no node, and are eliminated last.

  Index size() const { return Index(weights.size()); }
  Graph graph() const { return {size(), indptr.data(), indices.data()}; }

  // Row i stands for widths[i] rows of the matrix, or for one if there are no widths.
  Rounds* build(Graph rows, const Index* widths) {
    hashes.resize(rows.size);
    return new Steps{
        {TASKS, [=](int64_t task, Poll& poll) { hash_rows(rows, task, poll); }},
        {1, [=](int64_t, Poll& poll) { connect(rows, widths, group(rows, poll), poll); }}};
  }

  // Write the rows of the nodes in `order`.
  void expand(const Index* order, Index* rows) const {
    for (Index k = 0; k < size(); ++k) {
      for (Index i = first_row[order[k]]; i != NONE; i = next_row[i]) *rows++ = i;
    }
    std::copy(dense_rows.begin(), dense_rows.end(), rows);
  }

 private:
  static constexpr Index UNSEEN = -1, SKIPPED = -2;

  static constexpr int64_t TASKS = 16;
  std::vector<uint64_t> hashes;

  void hash_rows(Graph rows, int64_t task, Poll& poll) {
    for (Index i = Index(rows.size * task / TASKS); i < rows.size * (task + 1) / TASKS; ++i) {
      uint64_t hash = hash_of(i);
      for (Index j : rows[i]) hash += hash_of(j) & -uint64_t(j != i);
      hashes[i] = hash;
      poll(rows[i].size() + 1);
    }
  }

  // Link equal rows. One of each kind is UNSEEN, and the others are SKIPPED, as dense rows are.
  Indices group(Graph rows, Poll& poll) {
    // A dense row would put all nodes near each other, and leave no small border between parts. On
    // meshes, three of them took 2 to 3 times as long to order, and up to half more arithmetic.
    const double dense =
        std::max(2 * std::sqrt(rows.size), 20.0 * rows.indptr[rows.size] / (rows.size + 1));
    FirstWithHash table;
    table.reset(rows.size);
    Indices node_of(rows.size, UNSEEN);
    next_row.assign(rows.size, NONE);
    for (Index i = rows.size - 1; i >= 0; --i) {
      if (rows[i].size() > dense) {
        dense_rows.push_back(i), node_of[i] = SKIPPED;
        continue;
      }
      if (i >= 16) __builtin_prefetch(table.home_of(hashes[i - 16]));
      const Index first = table.find_or_add(hashes[i], i);
      if (first != i) next_row[i] = std::exchange(next_row[first], i), node_of[i] = SKIPPED;
      poll(1);
    }
    hashes = std::vector<uint64_t>();
    return node_of;
  }

  // Number the nodes as a search reaches them. Its queue is `first_row`.
  void connect(Graph rows, const Index* widths, Indices node_of, Poll& poll) {
    const Index nodes = Index(std::count(node_of.begin(), node_of.end(), UNSEEN));
    int64_t room = 1, kept = 0;
    for (Index i = 0; i < rows.size; ++i) room += node_of[i] == UNSEEN ? rows[i].size() : 0;
    indices.resize(room), indptr.resize(int64_t{nodes} + 1), weights.resize(nodes);
    first_row.resize(int64_t{nodes} + 1);
    Index seen = 0, root = 0;
    for (Index k = 0; k < nodes; ++k) {
      if (k == seen) {
        while (node_of[root] != UNSEEN) ++root;
        first_row[node_of[root] = seen++] = root;
      }
      if (k + 16 < seen) __builtin_prefetch(rows.indptr + first_row[k + 16]);
      if (k + 8 < seen) __builtin_prefetch(rows[first_row[k + 8]].first);
      for (Index j : rows[first_row[k]]) {
        // Without branches, which would often be mispredicted.
        const bool is_new = node_of[j] == UNSEEN;
        const Index node = indices[kept] = node_of[j] += -Index(is_new) & (seen - UNSEEN);
        first_row[seen] = j;
        seen += is_new;
        kept += (node != k) & (node != SKIPPED);
      }
      indptr[k + 1] = kept;
      for (Index i = first_row[k]; i != NONE; i = next_row[i]) weights[k] += widths ? widths[i] : 1;
      poll(rows[first_row[k]].size() + 1);
    }
    indices.resize(kept);
  }
};

}  // namespace sptensor::direct
