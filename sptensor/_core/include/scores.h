// The product of two dense matrices of floats, filtered as it is computed.
//
// As in a BLAS, a panel of the right matrix is packed, and a tile of the product is summed in
// registers. Each element adds its terms in order, so its bits do not depend on its tile or thread.
#pragma once

#include "dense_semiring.h"
#include "tile.h"

namespace sptensor {

// The entries of one row that may be kept, which must be offered in the order of their columns.
template <class T> class Candidates {
  const Algebra& p;
  std::vector<T> values;
  std::vector<int32_t> columns;
  const int32_t *mask = nullptr, *mask_end = nullptr;

  void prune(std::vector<Key>& keys) {
    ptrdiff_t count = values.size();
    if (!p.topk || count <= p.topk) return;
    floor = keep_top(values.data(), columns.data(), count, p.topk, keys);
    values.resize(p.topk), columns.resize(p.topk);
  }

 public:
  T floor;  // No later value that is at most this can be kept. NaN excludes nothing.

  Candidates(const Algebra& p, ptrdiff_t row)
      : p(p), floor(p.threshold ? read_as<T>(p.threshold) : std::numeric_limits<T>::quiet_NaN()) {
    if (!p.has_mask()) return;
    mask = columns_of(p.mask) + p.mask.indptr[row], mask_end = mask + p.mask.length(row);
  }

  void offer(const T* scores, ptrdiff_t column, ptrdiff_t count, std::vector<Key>& keys) {
    int passed[2 * lanes<T>], found = 0;
    for (int k = 0; k < count; ++k) {
      const T x = scores[k];
      passed[found] = k, found += !(x <= floor) & (x != 0) & (!p.threshold | (x == x));
    }
    for (const int* k = passed; k < passed + found; ++k) {
      if (p.has_mask()) {
        while (mask < mask_end && *mask < column + *k) ++mask;
        if ((mask < mask_end && *mask == column + *k) == p.complements) continue;
      }
      values.push_back(scores[*k]), columns.push_back(int32_t(column + *k));
    }
    if (ptrdiff_t(values.size()) >= 2 * p.topk) prune(keys);
  }

  void move_to(Batch& batch, std::vector<Key>& keys) {
    prune(keys);
    batch.add_row(values.data(), columns.data(), values.size());
  }
};

template <class T> struct Scores {
  // The tile takes 12 vector registers, and its terms 3 more.
  static constexpr int N = lanes<T>, ROWS = 6, COLUMNS = 2 * N;
  using V = Vector<T, N>;

  // panel[k, c] = right[k, column + c], with zeros beyond the last column
  static void pack(T* panel, const DenseProduct& p, ptrdiff_t column, ptrdiff_t width) {
    const T* const right = reinterpret_cast<T*>(p.dense);
    const ptrdiff_t inner = p.inner;
    if (width < COLUMNS) std::fill_n(panel, inner * COLUMNS, T{});
    if (p.is_transposed) {
      for (ptrdiff_t c = 0; c < width; ++c) {
        const T* const source = right + (column + c) * inner;
        for (ptrdiff_t k = 0; k < inner; ++k) panel[k * COLUMNS + c] = source[k];
      }
      return;
    }
    for (ptrdiff_t k = 0; k < inner; ++k) {
      std::copy_n(right + k * p.columns + column, width, panel + k * COLUMNS);
    }
  }

  template <int R> static void multiply(T* tile, const T* left, const T* panel, ptrdiff_t inner) {
    V sums[R][2] = {};
    for (ptrdiff_t k = 0; k < inner; ++k, panel += COLUMNS) {
      const V low = load<N>(panel), high = load<N>(panel + N);
#pragma GCC unroll 6
      for (int r = 0; r < R; ++r) {
        const V factor = broadcast<N>(left[r * inner + k]);
        sums[r][0] = multiply_add<T>(sums[r][0], factor, low);
        sums[r][1] = multiply_add<T>(sums[r][1], factor, high);
      }
    }
#pragma GCC unroll 6
    for (int r = 0; r < R; ++r) {
      store<N>(tile + r * COLUMNS, sums[r][0]), store<N>(tile + r * COLUMNS + N, sums[r][1]);
    }
  }

  static SPTENSOR_INLINE bool any_may_pass(const T* scores, T floor) {
    const V low = load<N>(scores), high = load<N>(scores + N), floors = broadcast<N>(floor);
    const auto passes = (~(low <= floors) & (low != 0)) | (~(high <= floors) & (high != 0));
    using Bytes = Vector<signed char, 16>;
    const char* const bytes = reinterpret_cast<const char*>(&passes);
    return lane_bits(read_as<Bytes>(bytes) | read_as<Bytes>(bytes + sizeof passes - 16));
  }

  static void filter(const DenseProduct& p, Batch& batch, ptrdiff_t first, ptrdiff_t last) {
    std::vector<Candidates<T>> kept;
    for (ptrdiff_t row = first; row < last; ++row) kept.emplace_back(p.algebra, row);
    std::vector<Key> keys;
    std::vector<V> storage(2 * p.inner);
    T* const panel = reinterpret_cast<T*>(storage.data());
    T tile[ROWS * COLUMNS];
    for (ptrdiff_t column = 0; column < p.columns; column += COLUMNS) {
      if (p.is_cancelled(p.job)) return;
      const ptrdiff_t width = std::min<ptrdiff_t>(COLUMNS, p.columns - column);
      pack(panel, p, column, width);
      for (ptrdiff_t row = first, height; row < last; row += height) {
        const T* const left = values_of<T>(p.left) + row * p.inner;
        height = last - row >= ROWS ? ROWS : 1;
        if (height == ROWS) multiply<ROWS>(tile, left, panel, p.inner);
        else multiply<1>(tile, left, panel, p.inner);
        for (int r = 0; r < height; ++r) {
          Candidates<T>& own = kept[row - first + r];
          const T* const scores = tile + r * COLUMNS;
          if (any_may_pass(scores, own.floor)) own.offer(scores, column, width, keys);
        }
      }
    }
    for (Candidates<T>& row : kept) row.move_to(batch, keys);
  }
};

// Filter rows into `batch`. Returns false if there is no memory.
template <class T>
bool filter_scores(const T*, const DenseProduct& p, Batch& batch, ptrdiff_t first,
                   ptrdiff_t last) try {
  if (first < last) Scores<T>::filter(p, batch, first, last);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace sptensor
