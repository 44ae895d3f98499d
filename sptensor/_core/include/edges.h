// Message passing along a list of edges, in their order, with no sort and with every index checked.
#pragma once

#include <algorithm>

#include "index_array.h"
#include "dots.h"
#include "tile.h"

namespace sptensor {

// In the order of OPS in edges.pyx, which defines them.
enum class EdgeOp { sum, min, max, ties, slopes, copy, subtract, divide, dot, scores };

struct Edges {
  // `own` has a row for each target, and `x` for each source.
  void* out;
  const void *own, *x, *factors;
  // Without an index, edge k has row k at that end.
  IndexArray targets, sources;
  size_t target_count, source_count;
  ptrdiff_t heads, features, ahead;
  double slope;
  int op;
};

// Edges [start, stop), or rather those whose target is in [low, high).
struct EdgePart {
  ptrdiff_t start, stop;
  size_t low, high;
};

// Call step(k, target, source) on each edge of the part. Return whether all indices are in range.
// Edges are picked a block at a time, without a branch, so that their rows can be fetched early.
template <class Fetch, class Step>
SPTENSOR_INLINE bool each_edge(const Edges& e, EdgePart part, Fetch fetch, Step step) {
  constexpr ptrdiff_t block = 1024;
  size_t edges[block], targets[block], sources[block];
  for (ptrdiff_t first = part.start; first < part.stop; first += block) {
    ptrdiff_t count = 0;
    bool is_valid = true;
    for (ptrdiff_t k = first, stop = std::min(first + block, part.stop); k < stop; ++k) {
      const size_t target = e.targets.start ? e.targets[k] : k;
      const size_t source = e.sources.start ? e.sources[k] : k;
      is_valid &= (target < e.target_count) & (source < e.source_count);
      edges[count] = k, targets[count] = target, sources[count] = source;
      count += target - part.low < part.high - part.low;
    }
    if (!is_valid) return false;
    for (ptrdiff_t at = -e.ahead; at < count; ++at) {
      if (at + e.ahead < count) fetch(targets[at + e.ahead], sources[at + e.ahead]);
      if (at >= 0) step(edges[at], targets[at], sources[at]);
    }
  }
  return true;
}

#define SPTENSOR_EDGE_STEP(...) [&](__VA_ARGS__) __attribute__((always_inline))

// Vectors have N lanes. With N = 0, a head has just one feature.
template <EdgeOp op, class T, int N> bool pass_edges(const Edges e, EdgePart part) {
  constexpr bool is_product = op == EdgeOp::dot || op == EdgeOp::scores;
  const ptrdiff_t heads = e.heads, features = N ? e.features : 1, width = heads * features;
  T* const out = static_cast<T*>(e.out);
  const T *const own = static_cast<const T*>(e.own), *const x = static_cast<const T*>(e.x);
  const T* const factors = static_cast<const T*>(e.factors);
  const T slope = T(e.slope);

  const auto fetch = SPTENSOR_EDGE_STEP(size_t target, size_t source) {
    for (ptrdiff_t at = 0; at < std::min<ptrdiff_t>(width, 512 / sizeof(T)); at += 64 / sizeof(T)) {
      if (!is_product) prefetch(out + target * width + at);
      if (op != EdgeOp::sum && own) prefetch(own + target * width + at);
      if (op == EdgeOp::ties && factors) prefetch(factors + source * width + at);
      prefetch(x + source * width + at);
    }
  };
  return each_edge(e, part, fetch, SPTENSOR_EDGE_STEP(size_t k, size_t target, size_t source) {
    for (ptrdiff_t head = 0; head < heads; ++head) {
      const ptrdiff_t to = target * width + head * features, from = source * width + head * features;
      constexpr bool has_weight = op == EdgeOp::sum || op == EdgeOp::slopes;
      const T weight = has_weight && factors ? factors[k * heads + head] : 1;
      constexpr int M = N ? N : 1;
      Vector<T, M> whole{};
      T rest = 0;
      cover<M>(features, SPTENSOR_EDGE_STEP(auto count, ptrdiff_t at) {
        constexpr int n = count;
        using V = Vector<T, n>;
        const V value = load<n>(x + from + at), zero{}, one = broadcast<n>(T(1));
        const auto mine = SPTENSOR_EDGE_STEP() { return load<n>(own + to + at); };
        if constexpr (is_product) {
          V term = mine() * value;
          if constexpr (op == EdgeOp::scores) {
            const V z = mine() + value;
            term = (z > zero ? z : z * slope) * load<n>(factors + head * features + at);
          }
          if constexpr (n == M) whole += term;
          else rest += sum_lanes<T, n>(term);
        } else {
          V y = load<n>(out + to + at);
          if constexpr (op == EdgeOp::sum) y += weight * value;
          if constexpr (op == EdgeOp::min) y = (value < y) | (value != value) ? value : y;
          if constexpr (op == EdgeOp::max) y = (value > y) | (value != value) ? value : y;
          if constexpr (op == EdgeOp::ties) {
            y += (mine() == value ? one : zero) * (factors ? load<n>(factors + from + at) : one);
          }
          if constexpr (op == EdgeOp::slopes) {
            y += weight * (mine() + value > zero ? one : broadcast<n>(slope));
          }
          if constexpr (op == EdgeOp::copy) y = value;
          if constexpr (op == EdgeOp::subtract) y = mine() - value;
          if constexpr (op == EdgeOp::divide) y = mine() / value;
          store<n>(out + to + at, y);
        }
      });
      if constexpr (is_product) out[k * heads + head] = sum_lanes<T, M>(whole) + rest;
    }
  });
}

template <class T, int op = 0> bool pass_edges(const T* tag, const Edges& e, EdgePart part) {
  if constexpr (op > int(EdgeOp::scores)) {
    return false;
  } else {
    if (e.op != op) return pass_edges<T, op + 1>(tag, e, part);
    if (e.features == 1) return pass_edges<EdgeOp(op), T, 0>(e, part);
    return pass_edges<EdgeOp(op), T, lanes<T>>(e, part);
  }
}

}  // namespace sptensor
