// Reductions and softmax over the groups of rows that share an index, for real floats.
//
// A group's running state is in a slot. Each algorithm is written once, for two traversals: a
// `Table` has a slot for every group and reads the rows in input order, and a `Run` is one group of
// a sorted index. Both meet a group's rows in input order, so they give the same bits.
#pragma once

#include <algorithm>
#include <limits>

#include "exponential.h"
#include "index_array.h"
#include "lanes.h"

namespace sptensor::grouped {

enum Algorithm { TOTAL, MEAN, MINIMUM, MAXIMUM, SOFTMAX, SOFTMAX_TANGENT };

// Contiguous slabs of `width` columns. `values` has `count` rows, and a reduction has `size`.
struct Operands {
  Algorithm algorithm;
  char* out;
  const char *values, *weights;
  int64_t *positions, *counts;  // Optional.
  ptrdiff_t count, size, width, missing;
  // With `runs`, the index has the group of each run, and otherwise of each row.
  IndexArray index, runs, order;
  void* job;
  bool (*is_cancelled)(void* job);
};

// The bytes that an algorithm keeps for one group.
template <class T> constexpr ptrdiff_t slot_size(const T*, Algorithm algorithm, ptrdiff_t width) {
  if (algorithm == MINIMUM || algorithm == MAXIMUM) return 2 * sizeof(Wide<T>) * width;
  if (algorithm == SOFTMAX) return 8 * width + (sizeof(Wide<T>) * width + 7) / 8 * 8;
  return 8 * (width + (algorithm == MEAN));
}

#define SPTENSOR_VISIT(slot, row) [=](char* slot, ptrdiff_t row) __attribute__((always_inline))

struct Table {
  IndexArray index;
  char* slots;
  ptrdiff_t count, size, slot_bytes;
  void* job;
  bool (*is_cancelled)(void* job);

  template <class Visit> SPTENSOR_INLINE void each_group(Visit visit) const {
    for (ptrdiff_t group = 0; group < size; ++group) visit(slots + group * slot_bytes, group);
  }

  // False if an index is out of range. Each pass checks, as the index may be the caller's own.
  template <class Visit> SPTENSOR_INLINE bool each_row(Visit visit) const {
    return index.is_wide ? each_row(static_cast<int64_t*>(index.start), visit)
                         : each_row(static_cast<int32_t*>(index.start), visit);
  }

  template <class I, class Visit> SPTENSOR_INLINE bool each_row(const I* at, Visit visit) const {
    constexpr ptrdiff_t AHEAD = 32, STEP = 1 << 16;
    const ptrdiff_t last_ahead = size * slot_bytes > 1 << 18 ? count - AHEAD : 0;
    for (ptrdiff_t start = 0; start < count; start += STEP) {
      if (start && is_cancelled(job)) return false;
      for (ptrdiff_t k = start, stop = std::min(start + STEP, count); k < stop; ++k) {
        if (k < last_ahead) prefetch(slots + size_t(at[k + AHEAD]) * slot_bytes);
        const size_t group = at[k];
        if (SPTENSOR_UNLIKELY(group >= size_t(size))) return false;
        visit(slots + group * slot_bytes, k);
      }
    }
    return true;
  }

  template <class Visit> SPTENSOR_INLINE bool each_row_again(Visit visit) const {
    return each_row(visit);
  }
};

struct Run {
  IndexArray order;
  char* slot;
  ptrdiff_t group, start, stop;
  // For prefetching: `bytes` of each row of `values`, until the position `end`.
  const char *values, *weights;
  ptrdiff_t stride, bytes, ahead, end;

  template <class Visit> SPTENSOR_INLINE void each_group(Visit visit) const { visit(slot, group); }

  template <class Visit> SPTENSOR_INLINE bool each_row(Visit visit) const {
    for (ptrdiff_t k = start; k < stop; ++k) {
      if (k + ahead < end) {
        const ptrdiff_t offset = order[k + ahead] * stride;
        prefetch_far_row(values + offset, bytes);
        if (weights) prefetch_far_row(weights + offset, bytes);
      }
      visit(slot, order.start ? order[k] : k);
    }
    return true;
  }

  template <class Visit> SPTENSOR_INLINE bool each_row_again(Visit visit) const {
    for (ptrdiff_t k = start; k < stop; ++k) visit(slot, order.start ? order[k] : k);
    return true;
  }
};

// Some columns of one slab.
template <class T> struct Block {
  T* out;
  const T *values, *weights;
  int64_t *positions, *counts;
  ptrdiff_t stride, width, missing;
};

// At least 16 bytes of lanes. In a vector a choice is a blend, whereas scalars would branch.
template <class V> SPTENSOR_INLINE auto padded(V x) {
  if constexpr (std::is_arithmetic_v<V>) return Vector<V, 16 / sizeof x>{x};
  else if constexpr (sizeof x < 16) return Vector<std::decay_t<decltype(x[0])>, 4>{x[0], x[1]};
  else return x;
}

template <int N, class V> SPTENSOR_INLINE auto unpadded(V x) {
  using Lane = std::decay_t<decltype(x[0])>;
  if constexpr (N == 1) return x[0];
  else if constexpr (N * sizeof(Lane) < 16) return Vector<Lane, 2>{x[0], x[1]};
  else return x;
}

template <class To, int N, class V> SPTENSOR_INLINE Vector<To, N> converted(V x) {
  if constexpr (N == 1) return To(x);
  else return convert_lanes<Vector<To, N>>(x);
}

template <int N, class V> SPTENSOR_INLINE void add_to(double* sums, V x) {
  if constexpr (N > lanes<double>) {  // GCC would take a double-length vector through the stack.
    using Lane = std::decay_t<decltype(x[0])>;
    const auto* const halves = reinterpret_cast<const Lane*>(&x);
    add_to<N / 2>(sums, load<N / 2>(halves));
    add_to<N / 2>(sums + N / 2, load<N / 2>(halves + N / 2));
  } else if constexpr (N == 4 && sizeof x == 16) {  // GCC 12 converts these two at a time.
    store<N>(sums, load<N>(sums) + Vector<double, 4>{x[0], x[1], x[2], x[3]});
  } else {
    store<N>(sums, load<N>(sums) + converted<double, N>(x));
  }
}

// Replace a slot's sums in double precision with as many of type W.
template <class W> SPTENSOR_INLINE void round_in_place(char* slot, ptrdiff_t width) {
  cover<lanes<double>>(width, SPTENSOR_STEP(n, at) {
    const auto sums = load<n()>(reinterpret_cast<double*>(slot) + at);
    store<n()>(reinterpret_cast<W*>(slot) + at, converted<W, n()>(sums));
  });
}

template <bool AVERAGES, class T, class Groups> SPTENSOR_INLINE bool total(Groups g, Block<T> b) {
  g.each_group(SPTENSOR_VISIT(slot, ) { std::memset(slot, 0, 8 * (b.width + AVERAGES)); });
  const bool in_range = g.each_row(SPTENSOR_VISIT(slot, row) {
    double* const sums = reinterpret_cast<double*>(slot);
    const T* const x = b.values + row * b.stride;
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) { add_to<n()>(sums + at, load<n()>(x + at)); });
    if constexpr (AVERAGES) ++reinterpret_cast<int64_t*>(slot)[b.width];
  });
  g.each_group(SPTENSOR_VISIT(slot, group) {
    const double* const sums = reinterpret_cast<double*>(slot);
    const int64_t count = AVERAGES ? reinterpret_cast<int64_t*>(slot)[b.width] : 1;
    const double divisor = double(std::max<int64_t>(count, 1));
    T* const out = b.out + group * b.stride;
    if (AVERAGES && b.counts) b.counts[group] = std::max<int64_t>(count, 1);
    for (ptrdiff_t c = 0; c < b.width; ++c) {
      const double result = AVERAGES ? sums[c] / divisor : sums[c];
      if constexpr (sizeof(T) == 2) narrow(out + c, round_to_odd(result));
      else out[c] = T(result);
    }
  });
  return in_range;
}

// The first extreme and its position. NaN beats any number.
template <Op OP, class T, class Groups> SPTENSOR_INLINE bool extreme(Groups g, Block<T> b) {
  using W = Wide<T>;
  using Position = std::conditional_t<sizeof(W) == 4, int32_t, int64_t>;
  g.each_group(SPTENSOR_VISIT(slot, ) {
    std::fill_n(reinterpret_cast<W*>(slot), b.width, 0);
    std::fill_n(reinterpret_cast<Position*>(slot) + b.width, b.width, -1);
  });
  const bool in_range = g.each_row(SPTENSOR_VISIT(slot, row) {
    W* const bests = reinterpret_cast<W*>(slot);
    Position* const places = reinterpret_cast<Position*>(slot) + b.width;
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const auto x = padded(load<n()>(b.values + row * b.stride + at));
      const auto best = padded(load<n()>(bests + at));
      const auto place = padded(load<n()>(places + at));
      const auto wins = (~(OP == MIN ? best <= x : x <= best) & (best == best)) | (place < 0);
      store<n()>(bests + at, unpadded<n()>(wins ? x : best));
      store<n()>(places + at, unpadded<n()>(wins ? Position(row) - decltype(place){} : place));
    });
  });
  g.each_group(SPTENSOR_VISIT(slot, group) {
    narrow_row(b.out + group * b.stride, slot, b.width);
    if (!b.positions) return;
    const Position* const places = reinterpret_cast<Position*>(slot) + b.width;
    int64_t* const out = b.positions + group * b.stride;
    for (ptrdiff_t c = 0; c < b.width; ++c) out[c] = places[c] < 0 ? b.missing : places[c];
  });
  return in_range;
}

template <int N, class T, class W> SPTENSOR_INLINE auto exp_less(const T* x, const W* peak) {
  return unpadded<N>(exp_of_nonpositive(padded(load<N>(x)) - padded(load<N>(peak))));
}

template <class T, class Groups> SPTENSOR_INLINE bool softmax(Groups g, Block<T> b) {
  using W = Wide<T>;
  constexpr bool is_half = sizeof(T) < sizeof(W);  // Then `out` cannot keep the exponentials.
  const auto peaks_in = [=](char* slot) { return reinterpret_cast<W*>(slot + 8 * b.width); };
  g.each_group(SPTENSOR_VISIT(slot, ) {
    std::memset(slot, 0, 8 * b.width);
    std::fill_n(peaks_in(slot), b.width, -std::numeric_limits<W>::infinity());
  });
  const auto find_peaks = SPTENSOR_VISIT(slot, row) {
    W* const peaks = peaks_in(slot);
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const auto x = padded(load<n()>(b.values + row * b.stride + at));
      const auto peak = padded(load<n()>(peaks + at));
      store<n()>(peaks + at, unpadded<n()>(peak < x ? x : peak));  // NaN spreads by the sum.
    });
  };
  const auto add_up = SPTENSOR_VISIT(slot, row) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const auto term = exp_less<n()>(b.values + row * b.stride + at, peaks_in(slot) + at);
      add_to<n()>(reinterpret_cast<double*>(slot) + at, term);
      if constexpr (!is_half) store<n()>(b.out + row * b.stride + at, term);
    });
  };
  const auto normalise = SPTENSOR_VISIT(slot, row) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      T* const out = b.out + row * b.stride + at;
      const auto term = is_half ? exp_less<n()>(b.values + row * b.stride + at, peaks_in(slot) + at)
                                : load<n()>(out);
      store<n()>(out, term / load<n()>(reinterpret_cast<W*>(slot) + at));
    });
  };
  if (!g.each_row(find_peaks) || !g.each_row_again(add_up)) return false;
  g.each_group(SPTENSOR_VISIT(slot, ) { round_in_place<W>(slot, b.width); });
  return g.each_row_again(normalise);
}

// weights * (values - the group's sum of weights * values)
template <class T, class Groups> SPTENSOR_INLINE bool softmax_tangent(Groups g, Block<T> b) {
  using W = Wide<T>;
  g.each_group(SPTENSOR_VISIT(slot, ) { std::memset(slot, 0, 8 * b.width); });
  const auto add_up = SPTENSOR_VISIT(slot, row) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const ptrdiff_t k = row * b.stride + at;
      const auto term = load<n()>(b.weights + k) * load<n()>(b.values + k);
      add_to<n()>(reinterpret_cast<double*>(slot) + at, term);
    });
  };
  if (!g.each_row(add_up)) return false;
  g.each_group(SPTENSOR_VISIT(slot, ) { round_in_place<W>(slot, b.width); });
  return g.each_row_again(SPTENSOR_VISIT(slot, row) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const ptrdiff_t k = row * b.stride + at;
      const auto centred = load<n()>(b.values + k) - load<n()>(reinterpret_cast<W*>(slot) + at);
      store<n()>(b.out + k, centred * load<n()>(b.weights + k));
    });
  });
}

template <Algorithm A, class T, class Groups> SPTENSOR_INLINE bool apply(Groups g, Block<T> b) {
  if constexpr (A == TOTAL || A == MEAN) return total<A == MEAN>(g, b);
  else if constexpr (A == SOFTMAX) return softmax(g, b);
  else if constexpr (A == SOFTMAX_TANGENT) return softmax_tangent(g, b);
  else return extreme<A == MINIMUM ? MIN : MAX>(g, b);
}

template <class T>
SPTENSOR_INLINE Block<T> block_at(const Operands& o, ptrdiff_t slab, ptrdiff_t column,
                                  ptrdiff_t width) {
  const ptrdiff_t from = slab * o.count * o.width + column;
  const ptrdiff_t to = o.algorithm >= SOFTMAX ? from : slab * o.size * o.width + column;
  return {reinterpret_cast<T*>(o.out) + to,
          reinterpret_cast<const T*>(o.values) + from,
          o.weights ? reinterpret_cast<const T*>(o.weights) + from : nullptr,
          o.positions ? o.positions + to : nullptr,
          slab || column ? nullptr : o.counts,
          o.width,
          width,
          o.missing};
}

// WIDTH is the number of columns, or 0 for any.
template <Algorithm A, class T, int WIDTH>
bool by_table(const Operands& o, ptrdiff_t slab, char* slots) {
  const ptrdiff_t width = WIDTH ? WIDTH : o.width;
  Block<T> b = block_at<T>(o, slab, 0, width);
  b.stride = width;
  const ptrdiff_t bytes = slot_size(b.values, A, width);
  return apply<A>(Table{o.index, slots, o.count, o.size, bytes, o.job, o.is_cancelled}, b);
}

template <Algorithm A, class T>
bool by_runs(const Operands& operands, ptrdiff_t slab, ptrdiff_t first, ptrdiff_t last) {
  constexpr ptrdiff_t COLUMNS = 512;
  alignas(64) char slot[16 * COLUMNS];
  const Operands o = operands;
  for (ptrdiff_t column = 0; column < o.width; column += COLUMNS) {
    const Block<T> b = block_at<T>(o, slab, column, std::min(COLUMNS, o.width - column));
    Run run{o.order, slot};
    run.values = reinterpret_cast<const char*>(b.values);
    run.weights = reinterpret_cast<const char*>(b.weights);
    run.stride = b.stride * sizeof(T), run.bytes = b.width * sizeof(T);
    run.ahead = 2 + 4096 / (run.bytes + 64), run.end = o.order.start ? o.runs[last] : 0;
    for (ptrdiff_t r = first; r < last; ++r) {
      run.group = o.index[r], run.start = o.runs[r], run.stop = o.runs[r + 1];
      if (size_t(run.group) >= size_t(o.size)) return false;
      apply<A>(run, b);
    }
  }
  return true;
}

// One slab: its runs from `first` up to `last`, or else all of it in a table of `slots`.
// Returns false if an index is out of range.
template <class T, int A = 0>
bool compute(const T* tag, const Operands& o, ptrdiff_t slab, ptrdiff_t first, ptrdiff_t last,
             char* slots) {
  constexpr Algorithm algorithm = Algorithm(A);
  if (o.algorithm != algorithm) {
    if constexpr (A < SOFTMAX_TANGENT) return compute<T, A + 1>(tag, o, slab, first, last, slots);
    return false;
  }
  if (o.runs.start) return by_runs<algorithm, T>(o, slab, first, last);
  if (o.width == 1) return by_table<algorithm, T, 1>(o, slab, slots);
  return by_table<algorithm, T, 0>(o, slab, slots);
}

}  // namespace sptensor::grouped
