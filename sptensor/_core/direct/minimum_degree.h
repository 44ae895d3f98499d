// Approximate minimum degree, with pivots chosen by the fill that they would cause.
//
// Amestoy, Davis and Duff, "An approximate minimum degree ordering algorithm", SIAM J. Matrix Anal.
// Appl. 17, 1996. Rothberg and Eisenstat, "Node selection strategies for bottom-up sparse matrix
// ordering", SIAM J. Matrix Anal. Appl. 19, 1998.
#pragma once

#include <cmath>
#include <cstring>
#include <cstdlib>

#include "compressed_graph.h"

namespace sptensor::direct {

inline double knob(const char* name, double d) { const char* s = getenv(name); return s ? atof(s) : d; }

// Elimination on the quotient graph. A node starts as a variable. Once eliminated it is an element,
// which stands for the clique of its neighbours. Degrees and sizes count rows, not nodes.
class MinimumDegree {
  struct alignas(32) Node {
    int64_t start;    // A variable lists its elements and then its variables, in `adjacent`.
    Index length;     // An element lists its variables, in `cliques`.
    Index elements;
    Index weight;     // A variable's rows, negated while it is in the new element. Otherwise 0.
    Index degree;     // A bound on a variable's external degree, or the size of an element.
    union { Index next, outside; };
    union { Index previous, stamp; };
  };
  static constexpr Index BUCKETS = 2048;

  Poll& poll;
  const Index size;
  std::vector<Node> nodes;  // The heads of the buckets follow the graph's nodes.
  Indices adjacent, cliques, elements, ring, order;
  std::vector<float> fills;
  int64_t used = 0;
  Index rows_left = 0, lowest = 0;
  FirstWithHash table;
  int mode = knob("MODE", 1), bits = knob("BITS", 5);
  float alpha = knob("ALPHA", 1);

  Index bucket_of(float degree, float clique, float weight, float known) {
    float score;
    if (mode == 0) score = degree * degree;
    else {
      score = degree * (degree - 1) - clique * (clique - 1);
      if (mode >= 2) score = std::max(score - known, 0.f);
      if (mode == 3) score += 2 * degree;
      if (mode == 4) score = std::max(0.f, score - 2 * degree * weight);
      score /= alpha == 1 ? weight : alpha == 0 ? 1 : alpha == .5f ? std::sqrt(weight) : alpha == 2 ? (weight + 1) / 2 : std::pow(weight, alpha);
    }
    score = std::max(score, 0.f) + 1;
    int32_t code;
    std::memcpy(&code, &score, 4);
    return std::min((code - 0x3f800000) >> (23 - bits), BUCKETS - 1);
  }

  void enqueue(Index v, Index bucket) {
    Node& head = nodes[size + bucket];
    nodes[v].previous = size + bucket;
    nodes[v].next = head.next;
    nodes[head.next].previous = v;
    head.next = v;
    lowest = std::min(lowest, bucket);
  }
  void dequeue(const Node& node) {
    nodes[node.previous].next = node.next;
    nodes[node.next].previous = node.previous;
  }

  void emit(Index v) {
    Index member = v;
    do order.push_back(member = ring[member]);
    while (member != v);
    rows_left -= std::abs(std::exchange(nodes[v].weight, 0));
  }

  void make_room(int64_t room) {
    if (used + room <= int64_t(cliques.size())) return;
    size_t kept = used = 0;
    for (Index e : elements) {
      Node& element = nodes[e];
      if (element.outside <= 0) continue;
      std::memmove(&cliques[used], &cliques[element.start], element.length * sizeof(Index));
      element.start = used;
      used += element.length;
      elements[kept++] = e;
    }
    elements.resize(kept);
    cliques.resize(std::max<size_t>(cliques.size(), 2 * (used + room)));
  }

  Span<Index> gather(const Node& pivot) {
    make_room(int64_t{size} + 1);
    Index *const first = &cliques[used], *last = first;
    const auto take = [&](const Index* list, Index length) {
      for (Index v : Span<Index>{list, list + length}) {
        const Index weight = nodes[v].weight;
        *last = v;
        last += weight > 0;
        nodes[v].weight = -std::abs(weight);
      }
    };
    const Index* list = adjacent.data() + pivot.start;
    for (Index k = 0; k < pivot.elements; ++k) {
      Node& element = nodes[list[k]];
      take(&cliques[element.start], element.length);
      element.degree = element.outside = element.length = 0;
    }
    take(list + pivot.elements, pivot.length - pivot.elements);
    return {first, last};
  }

  void measure_elements(Index p, Span<Index> clique) {
    for (Index v : clique) {
      const Node node = nodes[v];
      dequeue(node);
      const Index* list = adjacent.data() + node.start;
      for (Index e : Span<Index>{list, list + node.elements}) {
        Node& element = nodes[e];
        const Index outside = element.outside, degree = element.degree;
        element.outside = degree + ((outside - degree) & -Index(element.stamp == p)) + node.weight;
        element.stamp = p;
      }
    }
  }

  void update(Index p, Index v, float& known) {
    Node& node = nodes[v];
    Index *const list = adjacent.data() + node.start, *last = list;
    int64_t degree = 0, area = 0;
    uint64_t hash = 0;
    const auto keep_if = [&](Index u, Index rows) {
      *last = u;
      last += rows > 0;
      degree += std::max(rows, 0);
      hash += hash_of(u) & -uint64_t(rows > 0);
    };
    for (Index e : Span<Index>{list, list + node.elements}) {
      const int64_t out = std::max(nodes[e].outside, 0);
      const int64_t a = out * (2 * (int64_t(nodes[e].degree) + node.weight) - out - 1);
      area = mode == 5 ? std::max(area, a) : mode == 6 ? area + out * (out - 1) : area + a;
      keep_if(e, nodes[e].outside);
    }
    known = area;
    Index* const variables = last;
    for (Index u : Span<Index>{list + node.elements, list + node.length}) keep_if(u, nodes[u].weight);
    poll(node.length);
    if (last == list) return emit(v);
    if (const Index twin = table.find_or_add(hash, v); twin != v) {
      nodes[twin].weight += std::exchange(node.weight, 0);
      return std::swap(ring[twin], ring[v]);
    }
    if (last < list + node.length) {
      *last++ = *variables;
      *variables = *list;
      *list = p;
      node.elements = Index(variables - list) + 1;
    } else {
      node.elements = Index(variables - list);
    }
    node.length = Index(last - list);
    node.degree = Index(std::min<int64_t>(node.degree, degree));
  }

  void eliminate(Index p) {
    Node& pivot = nodes[p];
    dequeue(pivot);
    emit(p);
    const Span<Index> clique = gather(pivot);
    measure_elements(p, clique);
    table.reset(clique.size());
    for (Index v : clique) update(p, v, fills[v]);
    Index *const first = &cliques[used], *last = first, rows = 0;
    for (Index v : clique) {
      *last = v;
      last += nodes[v].weight != 0;
      rows -= nodes[v].weight;
    }
    for (Index v : Span<Index>{first, last}) {
      Node& node = nodes[v];
      node.weight = -node.weight;
      node.degree = Index(std::min<int64_t>(int64_t{node.degree} + rows, rows_left)) - node.weight;
      enqueue(v, bucket_of(node.degree, rows - node.weight, node.weight, fills[v]));
    }
    pivot.start = used;
    used += pivot.length = Index(last - first);
    pivot.degree = pivot.outside = rows;
    pivot.stamp = NONE;
    elements.push_back(p);
    poll(1);
  }

 public:
  MinimumDegree(const CompressedGraph& graph, Poll& poll)
      : poll(poll), size(graph.size()), nodes(int64_t{size} + BUCKETS), adjacent(graph.indices), ring(size), fills(size) {
    std::iota(ring.begin(), ring.end(), 0);
    order.reserve(size);
    for (Index k = size; k < size + BUCKETS; ++k) nodes[k].next = nodes[k].previous = k;
    const double dense = std::max(16.0, knob("DENSE", 10) * std::sqrt(size));
    for (Index v = 0; v < size; ++v) {
      nodes[v].start = graph.indptr[v];
      nodes[v].length = Index(graph.graph()[v].size());
      rows_left += nodes[v].weight = nodes[v].length > dense ? 0 : graph.weights[v];
    }
    const bool reverse = knob("REV", 0);
    for (Index k = 0; k < size; ++k) {
      const Index v = reverse ? size - 1 - k : k;
      if (nodes[v].weight == 0) continue;
      int64_t degree = 0;
      for (Index u : graph.graph()[v]) degree += nodes[u].weight;
      nodes[v].degree = Index(std::min<int64_t>(degree, rows_left));
      enqueue(v, bucket_of(nodes[v].degree, 0, nodes[v].weight, 0));
      poll(nodes[v].length + 1);
    }
  }

  Indices run() {
    Indices dense;
    for (Index v = 0; v < size; ++v) {
      if (nodes[v].weight == 0) dense.push_back(v);
    }
    while (rows_left > 0) {
      while (nodes[size + lowest].next >= size) ++lowest;
      eliminate(nodes[size + lowest].next);
    }
    order.insert(order.end(), dense.begin(), dense.end());
    return std::move(order);
  }
};

inline Rounds* minimum_degree(const CompressedGraph& graph, Index* rows) {
  return new OneRound(1, [&graph, rows](int64_t, Poll& poll) {
    graph.expand(MinimumDegree(graph, poll).run().data(), rows);
  });
}

}  // namespace sptensor::direct
