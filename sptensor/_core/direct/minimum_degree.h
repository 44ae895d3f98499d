// Approximate minimum degree, with each pivot chosen by its approximate mean fill.
//
// Amestoy, Davis and Duff, "An approximate minimum degree ordering algorithm", SIAM J. Matrix Anal.
// Appl. 17, 1996. Rothberg and Eisenstat, "Node selection strategies for bottom-up sparse matrix
// ordering", SIAM J. Matrix Anal. Appl. 19, 1998.
#pragma once

#include <cmath>
#include <cstring>

#include "compressed_graph.h"

namespace sptensor::direct {

inline double knob(const char* name, double d) { const char* s = getenv(name); return s ? atof(s) : d; } //KNOB
// Elimination on the quotient graph. A node starts as a variable. Once eliminated it is an element,
// which stands for the clique of its neighbours. Degrees and sizes count rows, not nodes.
// The inner loops avoid branches, which would be mispredicted half of the time.
class MinimumDegree {
  // Where there are two names, the first is a variable's and the second an element's.
  struct alignas(32) Node {
    // A variable lists its elements and then its variables, in `adjacent`. An element lists its
    // variables, in `cliques`.
    int64_t start;
    Index length;
    // A variable's rows, negated while it is in the pivot's clique. It is 0 for all other nodes.
    Index weight;
    // A bound on the external degree. The size of the clique, or 0 once it is absorbed.
    union { Index degree, size; };
    // How many elements it lists: see also `postpone`. What absorbed it, or else itself.
    union { Index elements, parent; };
    // The links of a bucket. The rows that are not in the clique of the pivot `seen_by`.
    union { Index next, outside; };
    union { Index previous, seen_by; };
  };
  // Scores are below 2**64, and each power of two is divided into 2**FINE_BITS buckets.
  static constexpr int FINE_BITS = 4, BUCKETS = 64 << FINE_BITS;

  Poll& poll;
  const Index size;
  std::vector<Node> nodes;  // The heads of the buckets' rings follow the graph's nodes.
  Indices adjacent, cliques;
  int64_t cliques_end = 0;
  Indices pivots;  // The elements that have a place in `cliques`, in that order.
  Indices twins;   // Rings of the variables that were merged.
  Indices order, scratch;
  Index rows_left = 0, lowest_bucket = 0;
  FirstWithHash table;
  int A = knob("A", 32), B = knob("B", 2), REV = knob("REV", 0), PF = knob("PF", 0), ST = knob("ST", 0), FB = knob("FB", 4); //KNOB

  Index* list_of(const Node& variable) { return adjacent.data() + variable.start; }

  // The fill is the pairs of neighbours, less those that the newest clique joins already.
  void enqueue(Index v, Index in_clique) {
    Node& node = nodes[v];
    const float fill = float(node.degree - in_clique) * (float(node.degree) + in_clique - 1);
    const float score = 1 + std::max(fill, 0.f) / node.weight;
    int32_t bits;  // Those of a float rise with its logarithm.
    std::memcpy(&bits, &score, sizeof bits);
    const Index bucket = (bits - (127 << 23)) >> (23 - FB);
    node.previous = size + bucket;
    node.next = std::exchange(nodes[node.previous].next, v);
    nodes[node.next].previous = v;
    lowest_bucket = std::min(lowest_bucket, bucket);
  }

  void dequeue(const Node& node) {
    nodes[node.previous].next = node.next;
    nodes[node.next].previous = node.previous;
  }

  // Put a variable and its twins next in the order.
  void emit(Index v) {
    Index twin = v;
    do order.push_back(twin = twins[twin]);
    while (twin != v);
    rows_left -= std::abs(nodes[v].weight);
    remove(nodes[v]);
  }

  static void remove(Node& variable) { variable.weight = 0, variable.parent = NONE; }

  // Make room for a clique, by dropping those of absorbed elements.
  void make_room() {
    if (cliques_end + size < int64_t(cliques.size())) return;
    size_t kept = cliques_end = 0;
    for (Index e : pivots) {
      Node& element = nodes[e];
      if (element.outside <= 0) continue;
      std::memmove(&cliques[cliques_end], &cliques[element.start], element.length * sizeof(Index));
      element.start = std::exchange(cliques_end, cliques_end + element.length);
      pivots[kept++] = e;
    }
    pivots.resize(kept);
    cliques.resize(std::max<size_t>(cliques.size(), 2 * (cliques_end + size)));
  }

  // The neighbours of pivot p, which absorbs its elements.
  Span<Index> gather_clique(Index p, Index elements) {
    make_room();
    Index *const first = &cliques[cliques_end], *last = first;
    const auto take = [&](const Index* list, Index length) {
      for (Index v : Span<Index>{list, list + length}) {
        const Index weight = nodes[v].weight;
        *last = v;
        last += weight > 0;
        nodes[v].weight = -std::abs(weight);
      }
    };
    const Index* list = list_of(nodes[p]);
    for (Index e : Span<Index>{list, list + elements}) {
      Node& element = nodes[e];
      if (element.outside <= 0) continue;
      take(&cliques[element.start], element.length);
      element.size = element.outside = 0;
      element.parent = p;
    }
    take(list + elements, nodes[p].length - elements);
    return {first, last};
  }

  // To read a hub's list for each of its neighbours would take quadratic time. So a variable is
  // left stale until the allowances of its pivots, summed in -elements, have paid for the reading.
  void postpone(Node& node, int64_t allowance) {
    const int64_t saved = allowance - std::min(node.elements, 0);
    if (saved < node.length) {
      node.elements = Index(-saved);
    } else if (node.elements < 0) {
      refresh(node);
    }
  }

  // Replace each eliminated node in a stale list by the element that has absorbed it.
  void refresh(Node& node) {
    Index *const list = list_of(node), *last = list;
    scratch.clear();
    for (Index u : Span<Index>{list, list + node.length}) {
      if (nodes[u].weight != 0) {
        scratch.push_back(u);
      } else if (nodes[u].parent != NONE) {
        while (nodes[u].parent != u) u = nodes[u].parent = nodes[nodes[u].parent].parent;
        *last++ = u;
      }
    }
    std::sort(list, last);
    last = std::unique(list, last);
    node.elements = Index(last - list);
    node.length = Index(std::copy(scratch.begin(), scratch.end(), last) - list);
  }

  // For each element that meets the clique, count its rows outside it.
  void count_outside(Index p, Span<Index> clique) {
    const int64_t allowance = A + B * clique.size();
    for (Index v : clique) {
      Node& node = nodes[v];
      dequeue(node);
      if (node.length > allowance || node.elements < 0) postpone(node, allowance);
      const Index *list = list_of(node), elements = node.elements, weight = node.weight;
      for (Index k = 0; k < elements; ++k) {
        Node& element = nodes[list[k]];
        const Index counted = (element.size - element.outside) & -Index(element.seen_by == p);
        element.outside = element.size - counted + weight;
        element.seen_by = p;
      }
    }
  }

  // Drop from v's list all that the clique covers, which absorbs elements aggressively, and add p.
  // Eliminate v if nothing else is left, and merge it with any variable that has the same list.
  void update(Index p, Index v) {
    Node& node = nodes[v];
    if (node.elements < 0) return;
    Index *const list = list_of(node), *const end = list + node.length, *last = list;
    int64_t degree = 0;
    uint64_t hash = 0;
    const auto keep = [&](Index u, Index rows) {
      const int64_t is_kept = rows > 0;
      *last = u;
      last += is_kept;
      degree += rows & -is_kept;
      hash += hash_of(u) & -is_kept;
    };
    const Index* const old_variables = list + node.elements;
    for (Index e : Span<Index>{list, old_variables}) keep(e, nodes[e].outside);
    Index* variables = last;
    for (Index u : Span<Index>{old_variables, end}) keep(u, nodes[u].weight);
    if (last == list) return emit(v);
    if (const Index twin = table.find_or_add(hash, v); twin != v) {
      nodes[twin].weight += node.weight;
      std::swap(twins[twin], twins[v]);
      return remove(node);
    }
    // In a symmetric pattern there is always room: v has lost p, or an element that p absorbed.
    if (last < end) {
      *last++ = *variables;
      *variables++ = *list;
      *list = p;
    }
    node.elements = Index(variables - list);
    node.length = Index(last - list);
    node.degree = Index(std::min<int64_t>(node.degree, degree));
  }

  void eliminate(Index p) {
    Node& pivot = nodes[p];
    dequeue(pivot);
    if (pivot.elements < 0) refresh(pivot);
    const Index elements = pivot.elements;
    emit(p);
    const Span<Index> clique = gather_clique(p, elements);
    pivot.parent = p;
    pivot.size = pivot.outside = 0;
    pivot.seen_by = NONE;
    count_outside(p, clique);
    table.reset(clique.size());
    int64_t steps = 1;
    for (Index v : clique) steps += nodes[v].length, update(p, v);
    poll(steps);

    Index *const first = &cliques[cliques_end], *last = first, rows = 0;
    for (Index v : clique) {
      *last = v;
      last += nodes[v].weight != 0;
      rows -= nodes[v].weight;
    }
    for (Index v : Span<Index>{first, last}) {
      Node& node = nodes[v];
      node.weight = -node.weight;
      node.degree = std::min(node.degree, rows_left - rows) + rows - node.weight;
      enqueue(v, rows - node.weight);
    }
    pivot.start = cliques_end;
    cliques_end += pivot.length = Index(last - first);
    pivot.size = pivot.outside = rows;
    pivot.seen_by = NONE;
    pivots.push_back(p);
  }

 public:
  MinimumDegree(const CompressedGraph& graph, Poll& poll)
      : poll(poll), size(graph.size()), nodes(size + BUCKETS), adjacent(graph.indices), twins(size) {
    std::iota(twins.begin(), twins.end(), 0);
    order.reserve(size);
    for (Index head = size; head < size + BUCKETS; ++head) nodes[head].next = head;
    for (Index k = 0; k < size; ++k) {
      const Index v = REV ? size - 1 - k : k;
      Node& node = nodes[v];
      node.start = graph.indptr[v];
      node.length = Index(graph.graph()[v].size());
      rows_left += node.weight = graph.weights[v];
      for (Index u : graph.graph()[v]) node.degree += graph.weights[u];
      enqueue(v, 0);
      poll(node.length + 1);
    }
  }

  Indices run() {
    while (rows_left > 0) {
      while (nodes[size + lowest_bucket].next >= size) ++lowest_bucket;
      eliminate(nodes[size + lowest_bucket].next);
    }
    return std::move(order);
  }
};

inline Rounds* minimum_degree(const CompressedGraph& graph, Index* rows) {
  return new OneRound(1, [&graph, rows](int64_t, Poll& poll) {
    graph.expand(MinimumDegree(graph, poll).run().data(), rows);
  });
}

}  // namespace sptensor::direct
