// Message passing with heads: each entry of a row scales a row of features, with its own weight for
// each head, and the row's messages are summed or the greatest is found.
#pragma once

#include <algorithm>

#include "index_array.h"
#include "tile.h"
#include "tuning.h"

namespace sptensor {

struct Messages {
  // Of shapes (rows, heads, features), (entries, heads) and (any, heads, features).
  void* out;
  const void *weights, *dense;
  // Entry k has the weights in row order[k], or without `order` in row k.
  IndexArray indptr, indices, order;
  ptrdiff_t heads, features, ahead;
  // 0 for sums. 1 or -1 for the int32 position of the first greatest or least message.
  int sign;

  SPTENSOR_INLINE ptrdiff_t position(ptrdiff_t k) const { return order.start ? order[k] : k; }
};

// Up to V vectors of N columns, each within one head, for a range of rows. A head's last vector may
// overlap the one before, and the last vector is repeated to make V.
template <class T, int N, int V> class MessageTile {
  using Lanes = Vector<T, N>;
  const Messages m;
  const ptrdiff_t width;
  ptrdiff_t head[V], column[V];

  // Call step(v, weight, features) for each vector of entry k.
  template <class Step> SPTENSOR_INLINE void each(ptrdiff_t k, ptrdiff_t end, Step step) const {
    const T* const weights = static_cast<const T*>(m.weights);
    const T* const dense = static_cast<const T*>(m.dense);
    if (k + m.ahead < end) {
      const T* const later = dense + m.indices[k + m.ahead] * width;
      for (int v = 0; v < V; v += 64 / sizeof(Lanes)) prefetch(later + column[v]);
      prefetch(later + column[V - 1] + N - 1);
      if (m.order.start) prefetch(weights + m.order[k + m.ahead] * m.heads + head[0]);
    }
    const T* const own = weights + m.position(k) * m.heads;
    const T* const row = dense + m.indices[k] * width;
#pragma GCC unroll 8
    for (int v = 0; v < V; ++v) step(v, own[head[v]], load<N>(row + column[v]));
  }

  SPTENSOR_INLINE void sum(T* out, ptrdiff_t start, ptrdiff_t stop, ptrdiff_t end) const {
    Lanes sums[V] = {};
    for (ptrdiff_t k = start; k < stop; ++k) {
      each(k, end,
           [&](int v, T weight, Lanes x) { sums[v] = scale_add<T, N>(sums[v], weight, x); });
    }
#pragma GCC unroll 8
    for (int v = 0; v < V; ++v) store<N>(out + column[v], sums[v]);
  }

 public:
  MessageTile(const Messages& messages, ptrdiff_t first, ptrdiff_t count)
      : m(messages), width(m.heads * m.features) {
    const ptrdiff_t per_head = (m.features + N - 1) / N;
    for (int v = 0; v < V; ++v) {
      const ptrdiff_t vector = first + std::min<ptrdiff_t>(v, count - 1);
      head[v] = vector / per_head;
      column[v] = head[v] * m.features + std::min(vector % per_head * N, m.features - N);
    }
  }

  // A long row is summed in blocks, whose sums are added in double precision.
  void sum_rows(ptrdiff_t first, ptrdiff_t last) const {
    const ptrdiff_t end = m.indptr[last];
    for (ptrdiff_t row = first; row < last; ++row) {
      T* const out = static_cast<T*>(m.out) + row * width;
      const ptrdiff_t start = m.indptr[row], stop = m.indptr[row + 1];
      if (stop - start <= MESSAGE_BLOCK) {
        sum(out, start, stop, end);
        continue;
      }
      double totals[V][N] = {};
      for (ptrdiff_t k = start; k < stop; k += MESSAGE_BLOCK) {
        sum(out, k, std::min(k + MESSAGE_BLOCK, stop), end);
        for (int at = 0; at < V * N; ++at) totals[at / N][at % N] += out[column[at / N] + at % N];
      }
      for (int at = 0; at < V * N; ++at) out[column[at / N] + at % N] = T(totals[at / N][at % N]);
    }
  }

  // NaN beats any number. An empty row gets -1.
  void find_extremes(ptrdiff_t first, ptrdiff_t last) const {
    using Position = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const ptrdiff_t end = m.indptr[last];
    const T sign = T(m.sign);
    for (ptrdiff_t row = first; row < last; ++row) {
      const ptrdiff_t start = m.indptr[row], stop = m.indptr[row + 1];
      Lanes best[V];
      Vector<Position, N> found[V];
      for (int v = 0; v < V; ++v) {
        best[v] = broadcast<N>(-T(INFINITY));
        found[v] = broadcast<N>(Position(start < stop ? m.position(start) : -1));
      }
      for (ptrdiff_t k = start; k < stop; ++k) {
        const auto position = broadcast<N>(Position(m.position(k)));
        each(k, end, [&](int v, T weight, Lanes x) {
          const Lanes message = sign * weight * x;
          const auto wins = (!(message <= best[v])) & (best[v] == best[v]);
          best[v] = wins ? message : best[v];
          found[v] = wins ? position : found[v];
        });
      }
      for (int v = 0; v < V; ++v) {
        int32_t* const out = static_cast<int32_t*>(m.out) + row * width + column[v];
        if constexpr (N == 1) {
          *out = int32_t(found[v]);
        } else {
          store<N>(out, convert_lanes<Vector<int32_t, N>>(found[v]));
        }
      }
    }
  }
};

template <class T, int N = lanes<T>>
void pass_messages(const T* tag, const Messages& m, ptrdiff_t first, ptrdiff_t last) {
  if constexpr (N > 1) {
    if (m.features < N) return pass_messages<T, N / 2>(tag, m, first, last);
  }
  const ptrdiff_t vectors = m.heads * ((m.features + N - 1) / N);
  for (ptrdiff_t at = 0; at < vectors; at += m.sign ? 4 : 8) {
    const ptrdiff_t left = vectors - at;
    if (m.sign) {
      if (left > 2) MessageTile<T, N, 4>(m, at, left).find_extremes(first, last);
      else MessageTile<T, N, 2>(m, at, left).find_extremes(first, last);
    } else if (left > 4) {
      MessageTile<T, N, 8>(m, at, left).sum_rows(first, last);
    } else if (left > 2) {
      MessageTile<T, N, 4>(m, at, left).sum_rows(first, last);
    } else {
      MessageTile<T, N, 2>(m, at, left).sum_rows(first, last);
    }
  }
}

}  // namespace sptensor
