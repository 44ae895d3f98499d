// Boruvka's minimum spanning forest: O. Boruvka, "O jistem problemu minimalnim", Prace Moravske
// Prirodovedecke Spolecnosti 3 (1926).
//
// In each pass every tree chooses its lightest edge, and the trees that these join become one node.
// Of equal weights the one stored first is lighter, and NaN is heaviest. That order is total, so
// the forest is the one that Kruskal's algorithm finds after a stable sort, as in SciPy.
#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "union_find.h"

namespace sptensor::graph {

class Boruvka final : public Rounds {
 public:
  struct Edge {
    uint32_t source, target, entry, rank;
  };

  // `edges` has room for an Edge for every entry, and `choices` and `parents` for every node.
  Boruvka(const Adjacency& graph, void* edges, uint64_t* choices, uint32_t* parents,
          bool* is_in_forest, int64_t tasks, int64_t threads)
      : graph(graph),
        edges(static_cast<Edge*>(edges)),
        choices(choices),
        trees{parents, graph.nodes, threads > 1},
        is_in_forest(is_in_forest),
        tasks(tasks),
        ends(tasks) {}

  int64_t next_round() override {
    if (++round % 2 == 0) {
      trees.separate();
      return tasks;
    }
    if (round > 1) {
      const uint32_t before = std::exchange(trees.nodes, trees.label());
      if (trees.nodes == before || trees.nodes == 1) return 0;
    }
    std::fill_n(choices, trees.nodes, NONE);
    return tasks;
  }

  void work(int64_t task, Poll& poll) override {
    round % 2 ? choose(task, poll) : join(task, poll);
  }

 private:
  static constexpr uint64_t NONE = UINT64_MAX, ODD = uint64_t(1) << 32;
  static constexpr uint32_t AHEAD = 16, BATCH = 128;

  struct Offer {
    uint64_t *to, edge;
  };

  const Adjacency graph;
  Edge* const edges;        // Each task keeps those between trees at the start of its share.
  uint64_t* const choices;  // The rank of each tree's lightest edge, and then its place in `edges`.
  UnionFind trees;
  bool* const is_in_forest;
  const int64_t tasks;
  std::vector<uint32_t> ends;
  int round = 0;

  uint32_t entry_of(uint64_t choice) const { return edges[uint32_t(choice)].entry; }

  // An integer with the order of the entry's weight.
  uint64_t key(uint32_t entry) const {
    const double weight = graph.weights[entry], size = std::abs(weight);
    uint64_t bits;
    std::memcpy(&bits, &size, sizeof bits);
    return weight != weight ? UINT64_MAX : (uint64_t(1) << 63) + (weight < 0 ? -bits : bits);
  }

  // The key's upper half, which is made odd if the lower half is not zero. So only edges of the
  // same odd rank need their weights compared.
  uint32_t rank(uint32_t entry) const { return key(entry) >> 32 | (uint32_t(key(entry)) != 0); }

  // Replace the choice by the offered one if that is lighter. Returns false if it takes the weights
  // to tell, unless it `reads_weights`.
  SPTENSOR_INLINE bool offer(Offer offered, bool reads_weights) const {
    while (true) {
      const uint64_t ours = offered.edge, held = __atomic_load_n(offered.to, __ATOMIC_ACQUIRE);
      uint64_t lighter = std::min(ours, held);
      if (SPTENSOR_UNLIKELY((ours ^ held) >> 32 == 0 && ours & ODD && held != NONE)) {
        if (!reads_weights) return false;
        const uint64_t our_key = key(entry_of(ours)), held_key = key(entry_of(held));
        if (our_key != held_key) lighter = our_key < held_key ? ours : held;
      }
      if (!trees.is_shared) return *offered.to = lighter, true;
      if (lighter == held || __sync_bool_compare_and_swap(offered.to, held, ours)) return true;
    }
  }

  // Offer a batch of edges to the trees at both their ends. In a symmetric graph each edge ties
  // with its mirror image, so it pays to fetch the weights for all ties together.
  void offer_batch(uint32_t begin, uint32_t end) const {
    Offer ties[4 * BATCH];
    int count = 0;
    for (uint32_t place = begin; place < end; ++place) {
      const Edge edge = edges[place];
      for (const uint32_t tree : {edge.source, edge.target}) {
        const Offer offered{choices + tree, uint64_t(edge.rank) << 32 | place};
        if (!offer(offered, false)) ties[count++] = offered;
      }
    }
    for (int k = 0; k < count; ++k) {
      prefetch(graph.weights + entry_of(__atomic_load_n(ties[k].to, __ATOMIC_ACQUIRE)));
      prefetch(graph.weights + entry_of(ties[k].edge));
    }
    for (int k = 0; k < count; ++k) offer(ties[k], true);
  }

  void choose(int64_t task, Poll& poll) {
    const auto [begin, last] = share(graph.entries, task, tasks);
    Edge* const edges = this->edges;
    uint64_t* const choices = this->choices;
    uint32_t end = begin, offered = begin;
    // Edges are offered a batch at a time, when their trees' choices have been fetched.
    const auto keep = [&](Edge edge) __attribute__((always_inline)) {
      prefetch(choices + edge.source), prefetch(choices + edge.target);
      edges[end] = edge, end += edge.source != edge.target;
      if (end - offered == 2 * BATCH) {
        offer_batch(offered, offered + BATCH);
        offered += BATCH;
        poll(BATCH);
      }
    };
    if (round == 1) {
      graph.visit_share({begin, last}, poll, [&](uint32_t entry, uint32_t source, uint32_t target) {
        keep({source, target, entry, rank(entry)});
      });
    } else {
      const uint32_t *const labels = trees.parents, stop = ends[task];
      for (uint32_t place = begin; place < stop; ++place) {
        const Edge edge = edges[place], ahead = edges[std::min(place + AHEAD, stop - 1)];
        prefetch(labels + ahead.source), prefetch(labels + ahead.target);
        keep({labels[edge.source], labels[edge.target], edge.entry, edge.rank});
      }
    }
    offer_batch(offered, ends[task] = end);
  }

  void join(int64_t task, Poll& poll) {
    const auto [begin, end] = share(trees.nodes, task, tasks);
    for (uint32_t tree = begin; tree < end; ++tree) {
      if (tree + AHEAD < end && choices[tree + AHEAD] != NONE)
        prefetch(edges + uint32_t(choices[tree + AHEAD]));
      if (tree + AHEAD / 2 < end && choices[tree + AHEAD / 2] != NONE) {
        const Edge& ahead = edges[uint32_t(choices[tree + AHEAD / 2])];
        prefetch(trees.parents + (ahead.source ^ ahead.target ^ (tree + AHEAD / 2)));
      }
      if (choices[tree] == NONE) continue;
      const Edge edge = edges[uint32_t(choices[tree])];
      if (trees.unite(edge.source, edge.target)) is_in_forest[edge.entry] = true;
      poll(1);
    }
  }
};

}  // namespace sptensor::graph
