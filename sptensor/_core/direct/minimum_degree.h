// Approximate minimum degree, with each pivot chosen by its approximate mean fill.
//
// Amestoy, Davis and Duff, "An approximate minimum degree ordering algorithm", SIAM J. Matrix Anal.
// Appl. 17, 1996. Rothberg and Eisenstat, "Node selection strategies for bottom-up sparse matrix
// ordering", SIAM J. Matrix Anal. Appl. 19, 1998.
#pragma once

#include <cstdlib>
#include <cstring>

#include "compressed_graph.h"

namespace sptensor::direct {

// A node starts as a variable. Once eliminated it is an element, which stands for the clique of its
// neighbours. Degrees and sizes count rows, not nodes.
struct QuotientGraph {
  // Where there are two names, the first is a variable's and the second an element's.
  struct alignas(32) Node {
    // A variable lists its elements and then its variables, in `adjacent`. An element lists its
    // variables, in `cliques`.
    int64_t start;
    Index length;
    // A variable's rows, negated while it is in the pivot's clique. It is 0 for all other nodes.
    Index weight;
    // A bound on the external degree. The size of the clique, or 0 once it is absorbed.
    union {
      Index degree, size;
    };
    // How many elements it lists: negative while stale. What absorbed it, or else itself.
    union {
      Index elements, parent;
    };
    // The links of a bucket. The rows that are not in the clique of the pivot `seen_by`.
    union {
      Index next, outside;
    };
    union {
      Index previous, seen_by;
    };
  };
  std::vector<Node> nodes;  // The heads of the buckets follow the graph's own.
  Indices adjacent;
  Indices twins;  // Rings of the variables that were merged.
};

// Eliminates some of the variables of a quotient graph. Several may work on it at once, since each
// leaves frozen those of its variables that have a neighbour elsewhere, and never reads their
// lists. The inner loops avoid branches, which would often be mispredicted.
class alignas(128) MinimumDegree {
 public:
  // Each power of two among the scores has 2**FINE_BITS buckets. The last holds frozen variables.
  static constexpr Index FINE_BITS = 4, BUCKETS = 64 << FINE_BITS;

  Indices order;
  Index rows_left = 0, frozen_rows = 0;

  // The buckets are rings through the nodes from `heads` on.
  MinimumDegree(QuotientGraph& graph, Index heads)
      : nodes(graph.nodes.data()),
        adjacent(graph.adjacent.data()),
        twins(graph.twins.data()),
        heads(heads) {
    for (Index head = heads; head < heads + BUCKETS; ++head)
      nodes[head].next = nodes[head].previous = head;
  }

  // Take charge of the nodes in [first, last).
  void add(const CompressedGraph& graph, Index first, Index last, Poll& poll) {
    size = last - first;
    for (Index v = last - 1; v >= first; --v) {
      const Span<Index> neighbours = graph.graph()[v];
      Node& node = nodes[twins[v] = v];
      node.start = graph.indptr[v];
      node.length = Index(neighbours.size());
      rows_left += node.weight = graph.weights[v];
      std::copy(neighbours.begin(), neighbours.end(), list_of(node));
      int64_t degree = 0;
      for (Index u : neighbours) {
        degree += graph.weights[u];
        if (u < first || u >= last) node.elements = FROZEN;
      }
      node.degree = Index(std::min<int64_t>(degree, INT32_MAX));
      if (node.elements == FROZEN) frozen_rows += node.weight;
      enqueue(v, 0);
      poll(node.length + 1);
    }
  }

  void eliminate_until(double rows, Poll& poll) {
    while (rows_left > rows && rows_left > frozen_rows) {
      while (nodes[heads + lowest_bucket].next >= heads) ++lowest_bucket;
      eliminate(nodes[heads + lowest_bucket].next, poll);
    }
  }

  // Take over what another has done, and what it has left.
  void adopt(const MinimumDegree& other, Poll& poll) {
    size += other.size, rows_left += other.rows_left;
    order.insert(order.end(), other.order.begin(), other.order.end());
    pivots.insert(pivots.end(), other.pivots.begin(), other.pivots.end());
    for (Index e : other.pivots) nodes[e].start += cliques_end;
    cliques.resize(cliques_end);
    cliques.insert(cliques.end(), other.cliques.begin(), other.cliques.begin() + other.cliques_end);
    cliques_end = cliques.size();
    for (Index bucket = 0; bucket < BUCKETS; ++bucket) {
      for (Index v; (v = nodes[other.heads + bucket].previous) < heads; poll(1)) {
        dequeue(nodes[v]);
        push(v, bucket);
      }
    }
  }

  // Let the frozen variables be eliminated, once all the others have been adopted.
  void thaw(Poll& poll) {
    frozen_rows = 0;
    for (Index v; (v = nodes[heads + BUCKETS - 1].previous) < heads;) {
      Node& node = nodes[v];
      poll(node.length);
      dequeue(node);
      refresh(node);
      int64_t degree = 0;
      Index largest = 0;
      for (Index k = 0; k < node.length; ++k) {
        const Node& neighbour = nodes[list_of(node)[k]];
        if (k < node.elements) largest = std::max(largest, neighbour.size - node.weight);
        degree += k < node.elements ? neighbour.size - node.weight : neighbour.weight;
      }
      node.degree = Index(std::clamp<int64_t>(degree, 0, rows_left));
      enqueue(v, largest);
    }
  }

 private:
  using Node = QuotientGraph::Node;
  static constexpr Index FROZEN = INT32_MIN;  // In place of a variable's count of elements.

  Node* const nodes;
  Index *const adjacent, *const twins;
  const Index heads;
  Index size = 0, lowest_bucket = 0;
  Indices cliques;
  int64_t cliques_end = 0;
  Indices pivots;  // The elements that have a place in `cliques`, in that order.
  Indices scratch;
  FirstWithHash table;

  Index* list_of(const Node& variable) { return adjacent + variable.start; }

  // The score is the fill for each row: the pairs of neighbours that are not both in v's newest
  // clique. On 3-D meshes that takes a third less arithmetic than the least degree does.
  void enqueue(Index v, Index in_clique) {
    Node& node = nodes[v];
    const float fill = float(node.degree - in_clique) * (float(node.degree) + in_clique - 1);
    const float score = 1 + std::max(fill, 0.f) / node.weight;
    int32_t bits;  // Those of a float rise with its logarithm.
    std::memcpy(&bits, &score, sizeof bits);
    const Index bucket = std::min((bits - (127 << 23)) >> (23 - FINE_BITS), BUCKETS - 2);
    push(v, node.elements == FROZEN ? BUCKETS - 1 : bucket);
  }

  void push(Index v, Index bucket) {
    Node& node = nodes[v];
    node.previous = heads + bucket;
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
      if (element.outside <= 0) element.length = 0;
      if (element.length == 0) continue;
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
      if (element.outside <= 0 || element.length == 0) continue;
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
    if (node.elements == FROZEN) return;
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
    const int64_t allowance = 16 + clique.size();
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

  void eliminate(Index p, Poll& poll) {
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
};

}  // namespace sptensor::direct
