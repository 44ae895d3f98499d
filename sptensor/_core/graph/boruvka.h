// Boruvka's minimum spanning forest: O. Boruvka, "O jistem problemu minimalnim", Prace Moravske
// Prirodovedecke Spolecnosti 3 (1926).
//
// In each pass every tree chooses its lightest edge, and the trees that these join become one node.
// Of equal weights the one stored first is lighter, and NaN is heaviest. That order is total, so
// the forest is the one that Kruskal's algorithm finds after a stable sort, as in SciPy.
#pragma once

#include <cstring>
#include <vector>

#include "union_find.h"

namespace sptensor::graph {

class Boruvka final : public Rounds {
 public:
  struct Edge {
    uint32_t source, target, entry, rank;  // `rank` is the upper half of the weight's `key`.
  };

  // `edges` has room for an Edge for every entry, and `choices` and `parents` for every node.
  Boruvka(const Adjacency& graph, void* edges, uint64_t* choices, uint32_t* parents,
          bool* is_in_forest, int64_t tasks)
      : graph(graph), edges(static_cast<Edge*>(edges)), choices(choices), trees{parents, graph.nodes},
        is_in_forest(is_in_forest), tasks(tasks), ends(tasks) {}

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
  static constexpr uint64_t NONE = UINT64_MAX;
  static constexpr uint32_t AHEAD = 16;

  const Adjacency graph;
  Edge* const edges;        // Each task keeps those between trees at the start of its share.
  uint64_t* const choices;  // The rank of each tree's lightest edge, and then its place in `edges`.
  UnionFind trees;
  bool* const is_in_forest;
  const int64_t tasks;
  std::vector<uint32_t> ends;
  int round = 0;

  // An integer with the order of the entry's weight.
  uint64_t key(uint32_t entry) const {
    const double weight = graph.weights[entry] + 0.0;  // No minus zero.
    uint64_t bits;
    std::memcpy(&bits, &weight, sizeof bits);
    return weight != weight ? UINT64_MAX : weight < 0 ? ~bits : bits | uint64_t(1) << 63;
  }

  SPTENSOR_INLINE void offer(uint32_t tree, uint32_t place) const {
    const uint64_t offered = uint64_t(edges[place].rank) << 32 | place;
    while (true) {
      const uint64_t held = __atomic_load_n(choices + tree, __ATOMIC_ACQUIRE);
      bool is_lighter = offered < held;
      if ((offered ^ held) >> 32 == 0 && held != NONE) {
        const uint64_t ours = key(edges[place].entry), theirs = key(edges[uint32_t(held)].entry);
        if (ours != theirs) is_lighter = ours < theirs;
      }
      if (!is_lighter || __sync_bool_compare_and_swap(choices + tree, held, offered)) return;
    }
  }

  void choose(int64_t task, Poll& poll) {
    const auto range = share(graph.entries, task, tasks);
    uint32_t end = range.begin;
    const auto keep = [&](Edge edge) { edges[end] = edge, end += edge.source != edge.target; };
    if (round == 1) {
      graph.visit_share(range, poll, [&](uint32_t entry, uint32_t source, uint32_t target) {
        keep({source, target, entry, uint32_t(key(entry) >> 32)});
      });
    } else {
      for (uint32_t place = range.begin, last = ends[task]; place < last; ++place) {
        const Edge edge = edges[place];
        keep({trees.parents[edge.source], trees.parents[edge.target], edge.entry, edge.rank});
      }
    }
    ends[task] = end;
    for (uint32_t place = range.begin; place < end; ++place) {
      const Edge& ahead = edges[std::min(place + AHEAD, end - 1)];
      prefetch(choices + ahead.source), prefetch(choices + ahead.target);
      offer(edges[place].source, place), offer(edges[place].target, place);
      poll(1);
    }
  }

  void join(int64_t task, Poll& poll) {
    const auto [begin, end] = share(trees.nodes, task, tasks);
    for (uint32_t tree = begin; tree < end; ++tree) {
      if (tree + AHEAD < end && choices[tree + AHEAD] != NONE)
        prefetch(edges + uint32_t(choices[tree + AHEAD]));
      if (choices[tree] == NONE) continue;
      const Edge edge = edges[uint32_t(choices[tree])];
      if (trees.unite(edge.source, edge.target)) is_in_forest[edge.entry] = true;
      poll(1);
    }
  }
};

}  // namespace sptensor::graph
