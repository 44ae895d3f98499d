// Reductions and softmax over the groups of rows that share an index, for real floats.
//
// Each algorithm is written once, for either of the traversals in traversals.h.
#pragma once

#include <algorithm>
#include <limits>

#include "exponential.h"
#include "lanes.h"
#include "traversals.h"

namespace sptensor::grouped {

enum Algorithm { TOTAL, MEAN, MINIMUM, MAXIMUM, ARGMIN, ARGMAX, SOFTMAX, SOFTMAX_TANGENT };

constexpr ptrdiff_t MAX_COLUMNS = 512;

// Contiguous slabs of `width` columns. `values` has `count` rows, and a reduction has `size`.
struct Operands {
  Algorithm algorithm;
  char* out;
  const char *values, *weights;
  int64_t *positions, *counts;  // Optional.
  ptrdiff_t count, size, width, missing;
  // With `runs`, the index has the group of each run, if that is not its number.
  IndexArray index, runs, order;
  ptrdiff_t parts, table_bytes;
  Phase phase;
  void* job;
  bool (*is_cancelled)(void* job);
};

// The bytes that an algorithm keeps for one group.
template <class T> constexpr ptrdiff_t slot_size(const T*, Algorithm algorithm, ptrdiff_t width) {
  const ptrdiff_t row = sizeof(Wide<T>) * width;
  if (algorithm == MINIMUM || algorithm == MAXIMUM) return row + sizeof(Wide<T>);
  if (algorithm == ARGMIN || algorithm == ARGMAX) return 2 * row;
  if (algorithm == SOFTMAX) return 8 * width + (row + 7) / 8 * 8;
  return 8 * (width + (algorithm == MEAN));
}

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

// `round_to_odd` for each lane.
template <int N, class V> SPTENSOR_INLINE Vector<float, N> rounded_to_odd(V x) {
  if constexpr (N == 1) {
    return round_to_odd(x);
  } else {
    // Drop the bits that a float lacks, and set its last one if any was set. The conversion is
    // then exact, for a result that is normal.
    using Bits = Vector<uint64_t, N>;
    constexpr uint64_t dropped = (1 << 29) - 1;
    const V odd = V((Bits(x) | ((Bits(x) & dropped) + dropped)) & ~dropped);
    return converted<float, N>(odd);
  }
}

template <class T> SPTENSOR_INLINE T* as(char* slot) { return reinterpret_cast<T*>(slot); }

// Add up the tables' sums, and replace them with as many of type W.
template <class W, class Groups> SPTENSOR_INLINE void finish_sums(Groups g, ptrdiff_t width) {
  g.each_pair(SPTENSOR_PAIR(slot, other) { fold_row(SUM, slot, as<double>(other), width); });
  g.each_group(SPTENSOR_GROUP(slot, ) {
    cover<lanes<double>>(width, SPTENSOR_STEP(n, at) {
      store<n()>(as<W>(slot) + at, converted<W, n()>(load<n()>(as<double>(slot) + at)));
    });
  });
}

// A slot holds the sums, and for a mean the count. That is exact in a double too.
template <bool AVERAGES, class T, class Groups> SPTENSOR_INLINE bool total(Groups g, Block<T> b) {
  if (g.does(ACCUMULATE)) {
    g.each_group(SPTENSOR_GROUP(slot, ) { std::memset(slot, 0, 8 * (b.width + AVERAGES)); });
    const auto add = SPTENSOR_ROW(slot, row, ) {
      const T* const x = b.values + row * b.stride;
      if (AVERAGES && b.width == 1) {  // The sum and the count in one vector.
        return add_to<2>(as<double>(slot), Vector<double, 2>{double(widen(*x)), 1});
      }
      cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
        add_to<n()>(as<double>(slot) + at, load<n()>(x + at));
      });
      if constexpr (AVERAGES) as<double>(slot)[b.width] += 1;
    };
    if (!g.each_row(g.start, g.stop, add)) return false;
  }
  if (!g.does(FINISH)) return true;
  g.each_pair(
      SPTENSOR_PAIR(slot, other) { fold_row(SUM, slot, as<double>(other), b.width + AVERAGES); });
  g.each_group(SPTENSOR_GROUP(slot, group) {
    const double* const sums = as<double>(slot);
    const int64_t count = AVERAGES ? std::max<int64_t>(int64_t(sums[b.width]), 1) : 1;
    if (AVERAGES && b.counts) b.counts[group] = count;
    T* const out = b.out + group * b.stride;
    cover<sizeof(T) == 2 ? lanes<T> : lanes<double>>(b.width, SPTENSOR_STEP(n, at) {
      auto result = load<n()>(sums + at);
      if constexpr (AVERAGES) result /= double(count);
      if constexpr (sizeof(T) == 2) store<n()>(out + at, rounded_to_odd<n()>(result));
      else store<n()>(out + at, converted<T, n()>(result));
    });
  });
  return true;
}

// A slot holds the extremes, and then 1 if the group has a row.
template <Op OP, class T, class Groups> SPTENSOR_INLINE bool extreme(Groups g, Block<T> b) {
  using W = Wide<T>;
  if (g.does(ACCUMULATE)) {
    g.each_group(SPTENSOR_GROUP(slot, ) {
      std::fill_n(as<W>(slot), b.width, (OP == MIN ? 1 : -1) * std::numeric_limits<W>::infinity());
      as<W>(slot)[b.width] = 0;
    });
    const auto compare = SPTENSOR_ROW(slot, row, ) {
      fold_row(OP, slot, b.values + row * b.stride, b.width);
      as<W>(slot)[b.width] = 1;
    };
    if (!g.each_row(g.start, g.stop, compare)) return false;
  }
  if (!g.does(FINISH)) return true;
  g.each_pair(SPTENSOR_PAIR(slot, other) {
    fold_row(OP, slot, as<W>(other), b.width);
    as<W>(slot)[b.width] += as<W>(other)[b.width];
  });
  g.each_group(SPTENSOR_GROUP(slot, group) {
    const W rows = as<W>(slot)[b.width];
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const auto best = padded(load<n()>(as<W>(slot) + at));
      constexpr decltype(best) zeros{};
      store<n()>(b.out + group * b.stride + at, unpadded<n()>(zeros < rows ? best : zeros));
    });
  });
  return true;
}

// A slot holds the extremes, and then their first positions or -1. NaN beats any number.
template <Op OP, class T, class Groups> SPTENSOR_INLINE bool arg_extreme(Groups g, Block<T> b) {
  using W = Wide<T>;
  using Position = std::conditional_t<sizeof(W) == 4, int32_t, int64_t>;
  const auto challenge = SPTENSOR_VISIT(auto n, char* slot, ptrdiff_t at, auto x, auto position) {
    Position* const places = as<Position>(slot) + b.width + at;
    const auto best = padded(load<n()>(as<W>(slot) + at));
    const auto place = padded(load<n()>(places));
    const auto candidate = position - decltype(place){};
    auto wins = (~(OP == MIN ? best <= x : x <= best) & (best == best)) | (place < 0);
    if constexpr (!std::is_integral_v<decltype(position)>) wins &= candidate >= 0;
    store<n()>(as<W>(slot) + at, unpadded<n()>(wins ? x : best));
    store<n()>(places, unpadded<n()>(wins ? candidate : place));
  };
  if (g.does(ACCUMULATE)) {
    g.each_group(SPTENSOR_GROUP(slot, ) {
      std::fill_n(as<W>(slot), b.width, 0);
      std::fill_n(as<Position>(slot) + b.width, b.width, -1);
    });
    const auto compare = SPTENSOR_ROW(slot, row, ) {
      cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
        challenge(n, slot, at, padded(load<n()>(b.values + row * b.stride + at)), Position(row));
      });
    };
    if (!g.each_row(g.start, g.stop, compare)) return false;
  }
  if (!g.does(FINISH)) return true;
  g.each_pair(SPTENSOR_PAIR(slot, other) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      challenge(n, slot, at, padded(load<n()>(as<W>(other) + at)),
                padded(load<n()>(as<Position>(other) + b.width + at)));
    });
  });
  g.each_group(SPTENSOR_GROUP(slot, group) {
    narrow_row(b.out + group * b.stride, slot, b.width);
    const Position* const places = as<Position>(slot) + b.width;
    int64_t* const out = b.positions + group * b.stride;
    for (ptrdiff_t c = 0; c < b.width; ++c) out[c] = places[c] + (places[c] < 0) * (b.missing + 1);
  });
  return true;
}

// Apart from the loops over rows, so that narrow rows fill whole vectors too. It may round up.
template <class W> __attribute__((noinline)) void exponentiate(W* x, ptrdiff_t count) {
  std::memset(x + count, 0, vector_bytes);
  for (ptrdiff_t k = 0; k < count; k += lanes<W>) {
    store<lanes<W>>(x + k, exp_of_nonpositive(load<lanes<W>>(x + k)));
  }
}

// A slot holds the sums of the exponentials, and then the maxima.
template <class T, class Groups> SPTENSOR_INLINE bool softmax(Groups g, Block<T> b) {
  using W = Wide<T>;
  constexpr bool is_half = sizeof(T) < sizeof(W);  // Then `out` cannot keep the exponentials.
  constexpr ptrdiff_t TERMS = 2 * MAX_COLUMNS;
  alignas(64) W buffer[TERMS + lanes<W>];
  W* const terms = buffer;
  const ptrdiff_t peaks = 8 * b.width;
  // Call visit(slot, row, number), with that row's exponentials at terms + number * b.width.
  const auto with_terms = SPTENSOR_VISIT(auto visit) {
    const auto shift = SPTENSOR_ROW(slot, row, number) {
      cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
        const auto x = load<n()>(b.values + row * b.stride + at);
        store<n()>(terms + number * b.width + at, x - load<n()>(as<W>(slot + peaks) + at));
      });
    };
    const ptrdiff_t step = int(TERMS) / int(b.width);
    for (ptrdiff_t from = g.start; from < g.stop; from += step) {
      const ptrdiff_t to = std::min(from + step, g.stop);
      if (!g.template each_row<false>(from, to, shift)) return false;
      exponentiate(terms, (to - from) * b.width);
      if (!g.template each_row<false>(from, to, visit)) return false;
    }
    return true;
  };

  if (g.does(FIND_PEAKS)) {
    g.each_group(SPTENSOR_GROUP(slot, ) {
      std::memset(slot, 0, peaks);
      std::fill_n(as<W>(slot + peaks), b.width, -std::numeric_limits<W>::infinity());
    });
    const auto compare = SPTENSOR_ROW(slot, row, ) {
      cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {  // NaN spreads through the sum instead.
        const auto x = load<n()>(b.values + row * b.stride + at);
        const auto peak = load<n()>(as<W>(slot + peaks) + at);
        store<n()>(as<W>(slot + peaks) + at, peak < x ? x : peak);
      });
    };
    if (!g.each_row(g.start, g.stop, compare)) return false;
  }
  if (g.does(SHARE_PEAKS)) {
    g.each_pair(
        SPTENSOR_PAIR(slot, other) { fold_row(MAX, slot + peaks, as<W>(other + peaks), b.width); });
    g.each_pair(SPTENSOR_PAIR(slot, other) {
      std::memcpy(other + peaks, slot + peaks, sizeof(W) * b.width);
    });
  }
  const auto add = SPTENSOR_ROW(slot, row, number) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      const auto term = load<n()>(terms + number * b.width + at);
      add_to<n()>(as<double>(slot) + at, term);
      if constexpr (!is_half) store<n()>(b.out + row * b.stride + at, term);
    });
  };
  if (g.does(ACCUMULATE) && !with_terms(add)) return false;
  if (g.does(FINISH)) finish_sums<W>(g, b.width);
  if (!g.does(MAP_ROWS)) return true;
  const auto normalise = SPTENSOR_ROW(slot, row, number) {
    cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
      T* const out = b.out + row * b.stride + at;
      const auto term = is_half ? load<n()>(terms + number * b.width + at) : load<n()>(out);
      store<n()>(out, term / load<n()>(as<W>(slot) + at));
    });
  };
  if constexpr (is_half) return with_terms(normalise);
  else return g.template each_row<false>(g.start, g.stop, normalise);
}

// weights * (values - the group's sum of weights * values)
template <class T, class Groups> SPTENSOR_INLINE bool softmax_tangent(Groups g, Block<T> b) {
  using W = Wide<T>;
  if (g.does(ACCUMULATE)) {
    g.each_group(SPTENSOR_GROUP(slot, ) { std::memset(slot, 0, 8 * b.width); });
    const auto add = SPTENSOR_ROW(slot, row, ) {
      cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
        const ptrdiff_t k = row * b.stride + at;
        add_to<n()>(as<double>(slot) + at, load<n()>(b.weights + k) * load<n()>(b.values + k));
      });
    };
    if (!g.each_row(g.start, g.stop, add)) return false;
  }
  if (g.does(FINISH)) finish_sums<W>(g, b.width);
  if (!g.does(MAP_ROWS)) return true;
  return g.template each_row<false>(
      g.start, g.stop, SPTENSOR_ROW(slot, row, ) {
        cover<lanes<T>>(b.width, SPTENSOR_STEP(n, at) {
          const ptrdiff_t k = row * b.stride + at;
          const auto centred = load<n()>(b.values + k) - load<n()>(as<W>(slot) + at);
          store<n()>(b.out + k, centred * load<n()>(b.weights + k));
        });
      });
}

template <Algorithm A, class T, class Groups> SPTENSOR_INLINE bool apply(Groups g, Block<T> b) {
  if constexpr (A == TOTAL || A == MEAN) return total<A == MEAN>(g, b);
  else if constexpr (A == MINIMUM || A == MAXIMUM) return extreme<A == MINIMUM ? MIN : MAX>(g, b);
  else if constexpr (A == ARGMIN || A == ARGMAX) return arg_extreme<A == ARGMIN ? MIN : MAX>(g, b);
  else if constexpr (A == SOFTMAX) return softmax(g, b);
  else return softmax_tangent(g, b);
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
bool by_table(const Operands& o, ptrdiff_t slab, ptrdiff_t part, char* slots) {
  const ptrdiff_t width = WIDTH ? WIDTH : o.width;
  Block<T> b = block_at<T>(o, slab, 0, width);
  b.stride = width;
  const auto share = [&](ptrdiff_t all, ptrdiff_t k) { return all * k / o.parts; };
  const bool merges = o.phase == SHARE_PEAKS || o.phase == FINISH;
  const Table table{o.index,
                    merges || o.phase == MAP_ROWS ? slots : slots + part * o.table_bytes,
                    share(o.count, part),
                    share(o.count, part + 1),
                    merges ? share(o.size, part) : 0,
                    merges ? share(o.size, part + 1) : o.size,
                    o.size,
                    slot_size(b.values, A, width),
                    o.parts,
                    o.table_bytes,
                    o.phase,
                    o.job,
                    o.is_cancelled};
  return apply<A>(table, b);
}

template <Algorithm A, class T>
bool by_runs(const Operands& operands, ptrdiff_t slab, ptrdiff_t first, ptrdiff_t last) {
  alignas(64) char slot[16 * MAX_COLUMNS];
  const Operands o = operands;
  for (ptrdiff_t column = 0; column < o.width; column += MAX_COLUMNS) {
    const Block<T> b = block_at<T>(o, slab, column, std::min(MAX_COLUMNS, o.width - column));
    Run run{o.order, slot};
    run.values = reinterpret_cast<const char*>(b.values);
    run.weights = reinterpret_cast<const char*>(b.weights);
    run.stride = b.stride * sizeof(T), run.bytes = b.width * sizeof(T);
    run.ahead = 2 + 4096 / (run.bytes + 64), run.end = o.order.start ? o.runs[last] : 0;
    for (ptrdiff_t r = first; r < last; ++r) {
      run.group = o.index.start ? o.index[r] : r, run.start = o.runs[r], run.stop = o.runs[r + 1];
      if (size_t(run.group) >= size_t(o.size)) return false;
      apply<A>(run, b);
    }
  }
  return true;
}

// One slab: its runs from `first` up to `last`, or else part `first` of its rows, in `slots`.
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
  if (o.width == 1) return by_table<algorithm, T, 1>(o, slab, first, slots);
  return by_table<algorithm, T, 0>(o, slab, first, slots);
}

// out[r] = values[r] / divisors[r % size], for the rows r from `first` up to `last`
template <class T>
void divide(const T*, const Operands& o, const int64_t* divisors, ptrdiff_t first, ptrdiff_t last) {
  T* const out = reinterpret_cast<T*>(o.out);
  const T* const values = reinterpret_cast<const T*>(o.values);
  const ptrdiff_t width = o.width, size = o.count;
  for (ptrdiff_t row = first, group = first % size; row < last; ++row) {
    const Wide<T> divisor = Wide<T>(divisors[group]);
    if (width == 1) narrow(out + row, widen(values[row]) / divisor);
    else
      cover<lanes<T>>(width, SPTENSOR_STEP(n, at) {
        store<n()>(out + row * width + at, load<n()>(values + row * width + at) / divisor);
      });
    group = group + 1 < size ? group + 1 : 0;
  }
}

}  // namespace sptensor::grouped
