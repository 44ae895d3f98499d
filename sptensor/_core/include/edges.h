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

// Copy some indices, and return whether all are under `limit`.
inline bool read_indices(size_t* out, IndexArray index, ptrdiff_t first, ptrdiff_t count,
                         size_t limit) {
  size_t signs = 0;
  const auto read = [&](auto at) {
    for (ptrdiff_t k = 0; k < count; ++k) {
      const size_t value = out[k] = at(first + k);
      signs |= value | (limit - 1 - value);
    }
  };
  if (!index.start) read([](ptrdiff_t k) { return k; });
  else if (index.is_wide) read([=](ptrdiff_t k) { return static_cast<int64_t*>(index.start)[k]; });
  else read([=](ptrdiff_t k) { return static_cast<int32_t*>(index.start)[k]; });
  return ptrdiff_t(signs) >= 0;
}

// The checked edges of a part, a block at a time, so that their rows can be fetched early.
struct EdgeBlock {
  static constexpr ptrdiff_t size = 512;
  size_t edges[size], targets[size], sources[size];

  // Return how many edges from `first` on were picked, or -1 for an index out of range.
  __attribute__((noinline)) ptrdiff_t pick(const Edges& e, EdgePart part, ptrdiff_t first) {
    const ptrdiff_t count = std::min(size, part.stop - first);
    for (ptrdiff_t k = 0; k < count; ++k) edges[k] = first + k;
    if (!read_indices(targets, e.targets, first, count, e.target_count)) return -1;
    if (!read_indices(sources, e.sources, first, count, e.source_count)) return -1;
    if (part.high - part.low == e.target_count) return count;
    ptrdiff_t kept = 0;
    for (ptrdiff_t k = 0; k < count; ++k) {
      const size_t target = targets[k];
      edges[kept] = first + k, targets[kept] = target, sources[kept] = sources[k];
      kept += target - part.low < part.high - part.low;
    }
    return kept;
  }
};

// Call step(k, target, source) on each edge of the part. Return whether all indices are in range.
template <class Fetch, class Step>
SPTENSOR_INLINE bool each_edge(const Edges& e, EdgePart part, Fetch fetch, Step step) {
  EdgeBlock b;
  const ptrdiff_t ahead = e.ahead;
  for (ptrdiff_t first = part.start; first < part.stop; first += b.size) {
    const ptrdiff_t count = b.pick(e, part, first);
    if (count < 0) return false;
    for (ptrdiff_t at = 0; at < std::min(ahead, count); ++at) fetch(b.targets[at], b.sources[at]);
    for (ptrdiff_t at = 0; at < count; ++at) {
      if (at + ahead < count) fetch(b.targets[at + ahead], b.sources[at + ahead]);
      step(b.edges[at], b.targets[at], b.sources[at]);
    }
  }
  return true;
}

#define SPTENSOR_EDGE_STEP(...) [&](__VA_ARGS__) __attribute__((always_inline))

// H and F are the numbers of heads and features, or 0 if they are not constant.
template <EdgeOp op, class T, int H, int F> bool pass_edges(const Edges& e, EdgePart part) {
  constexpr bool is_product = op == EdgeOp::dot || op == EdgeOp::scores;
  constexpr bool has_own = op > EdgeOp::max && op != EdgeOp::copy;
  const ptrdiff_t heads = H ? H : e.heads, features = F ? F : e.features, width = heads * features;
  T* const out = static_cast<T*>(e.out);
  const T *const own = static_cast<const T*>(e.own), *const x = static_cast<const T*>(e.x);
  const T* const factors = static_cast<const T*>(e.factors);
  const T slope = T(e.slope);

  const auto fetch_at = SPTENSOR_EDGE_STEP(size_t to, size_t from) {
    if (!is_product) prefetch(out + to);
    if (has_own) prefetch(own + to);
    if (op == EdgeOp::ties && factors) prefetch(factors + from);
    prefetch(x + from);
  };
  const ptrdiff_t fetched = std::min<ptrdiff_t>(width, 512 / sizeof(T));
  const auto fetch = SPTENSOR_EDGE_STEP(size_t target, size_t source) {
    if (H * F == 1) return;
    fetch_at(target * width, source * width);
#pragma GCC unroll 1
    for (ptrdiff_t at = 64 / sizeof(T); at < fetched; at += 64 / sizeof(T)) {
      fetch_at(target * width + at, source * width + at);
    }
  };
  return each_edge(
      e, part, fetch, SPTENSOR_EDGE_STEP(size_t k, size_t target, size_t source) {
        for (ptrdiff_t head = 0; head < heads; ++head) {
          const ptrdiff_t to = target * width + head * features,
                          from = source * width + head * features;
          constexpr bool has_weight = op == EdgeOp::sum || op == EdgeOp::slopes;
          const T weight = has_weight && factors ? factors[k * heads + head] : 1;
          constexpr int M = F == 1 ? 1 : lanes<T>;
          Vector<T, M> whole{};
          T rest = 0;
          cover<M>(
              features, SPTENSOR_EDGE_STEP(auto count, ptrdiff_t at) {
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
                  if constexpr (op == EdgeOp::min) y = ((value < y) | (value != value)) ? value : y;
                  if constexpr (op == EdgeOp::max) y = ((value > y) | (value != value)) ? value : y;
                  if constexpr (op == EdgeOp::ties) {
                    y += (mine() == value ? one : zero) *
                         (factors ? load<n>(factors + from + at) : one);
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
    constexpr EdgeOp O = EdgeOp(op);
    // Constant widths gain 2x for narrow rows, such as GAT's usual 8 heads of 8 features.
    if constexpr (O == EdgeOp::sum || O == EdgeOp::slopes || O >= EdgeOp::dot) {
      if (e.features == 8) return pass_edges<O, T, 0, 8>(e, part);
      if (e.heads > 1) return pass_edges<O, T, 0, 0>(e, part);
    } else if (e.features == 8) {
      return pass_edges<O, T, 1, 8>(e, part);
    }
    return e.features == 1 ? pass_edges<O, T, 1, 1>(e, part) : pass_edges<O, T, 1, 0>(e, part);
  }
}

}  // namespace sptensor
