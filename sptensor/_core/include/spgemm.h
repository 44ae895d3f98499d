// CSR times CSR over a semiring, by Gustavson's algorithm. kernels/spgemm.pyx shares out the rows.
//
// Every sum adds its terms in the order of the left row. A row's entries come out in the order in
// which they were first reached, except that they ascend in a heavy row or within a mask. SciPy's
// order, which can be asked for, is the reverse of the first in every row. No order depends on the
// accumulator, or on how the result is cut into pieces.
//
// Masks, filters and other semirings than plus-times need canonical operands, int32 indices on the
// right, and the dense accumulator.
#pragma once

#include <algorithm>
#include <utility>

#include "accumulators.h"
#include "semiring.h"

namespace sptensor {

// A row's shift is 0 or 1 if it has the terms of the row before, that many columns further on.
// Nodes with several unknowns give the first, and stencils and banded matrices the second. Such a
// row is not counted again, and runs of them go to `fill_run`: 2.1x for the square of a 27-point
// stencil with 0.8 M entries, of which `fill_run` gives 1.4x.
constexpr int8_t NO_SHIFT = -1;

struct Product {
  Csr left, right, result;
  const Algebra* algebra;
  ptrdiff_t columns;
  int64_t* multiplications;  // For each row, as is the next.
  int8_t* shifts;
  ptrdiff_t longest;  // No row reaches more columns.
  bool is_hashed, keeps_zeros, has_scipy_order;

  // A heavy row finds its entries by a scan of all columns, in place of listing them as they are
  // reached: 1.4x for 40 cells times 1,000 of a count matrix with 1,500 genes.
  SPTENSOR_INLINE bool is_heavy(ptrdiff_t row) const { return multiplications[row] >= columns; }
  SPTENSOR_INLINE ptrdiff_t most_entries(ptrdiff_t row) const {
    return multiplications[row] < longest ? multiplications[row] : longest;
  }
};

// The result's rows from `first` to `last`, or the columns from `low` to `high` of a heavy one. It
// has `size` entries from `start`.
struct Piece {
  ptrdiff_t first, last, low, high, start, size;
  // Null for whole rows. Otherwise the part of the right row to use, for each left entry.
  // One range's `stops` are the next one's `starts`.
  int64_t *starts, *stops;
};

// Polls for Ctrl-C, after every `interval` multiplications.
struct Watch {
  void* job;
  bool (*is_cancelled)(void*);
  ptrdiff_t interval, steps;
  bool has_stopped;

  SPTENSOR_INLINE bool should_stop(ptrdiff_t more) {
    if (SPTENSOR_LIKELY((steps += more) < interval)) return false;
    has_stopped = is_cancelled(job);
    steps = has_stopped ? interval : 0;
    return has_stopped;
  }
};

// Measuring

// The shift of one matrix's row from the row before.
SPTENSOR_INLINE int8_t shift_of(const Csr& matrix, ptrdiff_t row) {
  const ptrdiff_t start = matrix.indptr[row], length = matrix.length(row);
  if (!row || !length || length != matrix.length(row - 1)) return NO_SHIFT;
  const ptrdiff_t shift = matrix.indices[start] - matrix.indices[start - length];
  if (shift != 0 && shift != 1) return NO_SHIFT;
  ptrdiff_t differences = 0;
  for (ptrdiff_t k = start + 1; k < start + length; ++k) {
    differences |= matrix.indices[k] - matrix.indices[k - length] - shift;
  }
  return differences ? NO_SHIFT : shift;
}

// Whether each row of the right matrix that `row` uses is shifted by one. `known` caches that for
// all threads, as 1, -1 or 0 for not yet known. Without such a cache the answer is no.
inline bool uses_shifted_rows(const Csr left, const Csr& right, int8_t* known, ptrdiff_t row) {
  if (!known) return false;
  for (ptrdiff_t k = left.indptr[row], stop = left.indptr[row + 1]; k < stop; ++k) {
    const ptrdiff_t inner = left.indices[k];
    int8_t answer = load_relaxed(known + inner);
    if (SPTENSOR_LIKELY(answer > 0)) continue;
    if (!answer) store_release(known + inner, answer = shift_of(right, inner) == 1 ? 1 : -1);
    if (answer < 0) return false;
  }
  return true;
}

struct Load {
  int64_t total, heaviest;
};

// Fill in the multiplications and the shifts of these rows.
inline Load measure_rows(const Product p, int8_t* known, ptrdiff_t first, ptrdiff_t last) {
  Load load{};
  for (ptrdiff_t row = first, count = 0; row < last; ++row) {
    int8_t shift = shift_of(p.left, row);
    if (shift == 1 && !uses_shifted_rows(p.left, p.right, known, row)) shift = NO_SHIFT;
    if (shift == NO_SHIFT || row == first) {
      count = 0;
      for (ptrdiff_t k = p.left.indptr[row], stop = p.left.indptr[row + 1]; k < stop; ++k) {
        count += p.right.length(p.left.indices[k]);
      }
    }
    p.shifts[row] = shift;
    p.multiplications[row] = count;
    load = {load.total + count, count > load.heaviest ? count : load.heaviest};
  }
  return load;
}

// Cutting a heavy row

// A heavy row is cut into `count` ranges of columns. For its entries `first` to `last`, find where
// each range starts and stops in their right rows, which ascend.
// Stepping through their cache lines lets the hardware prefetch,
// where a binary search would wait for each miss.
inline void find_cuts(const Product p, const Piece* ranges, ptrdiff_t count, ptrdiff_t first,
                      ptrdiff_t last, Watch& watch) {
  constexpr ptrdiff_t step = 16;
  const ptrdiff_t begin = p.left.indptr[ranges->first];
  for (ptrdiff_t k = first; k < last; ++k) {
    const ptrdiff_t inner = p.left.indices[begin + k], stop = p.right.indptr[inner + 1];
    ptrdiff_t at = ranges->starts[k] = p.right.indptr[inner];
    if (watch.should_stop(stop - at)) return;
    for (const Piece* range = ranges + 1; range < ranges + count; ++range) {
      const ptrdiff_t low = range->low;
      while (at + step <= stop && p.right.indices[at + step - 1] < low) at += step;
      for (ptrdiff_t half = step / 2; half && at < stop; half /= 2) {
        const ptrdiff_t next = at + half < stop ? at + half : stop;
        at += (next - at) & -ptrdiff_t(p.right.indices[next - 1] < low);
      }
      range->starts[k] = at;
    }
    ranges[count - 1].stops[k] = stop;
  }
}

// The terms of a row

// Call visit(weight, start, stop) for each entry of a left row, with the span of the right row that
// it multiplies. With MAY_BE_CUT, that is only the part in the piece's columns.
template <class T, class Index, bool MAY_BE_CUT, class Visit>
SPTENSOR_INLINE void for_each_right_row(const Product& p, const Piece& piece, ptrdiff_t row,
                                        Watch& watch, Visit visit) {
  const Index* const columns = static_cast<const Index*>(p.right.indices.start);
  const T* const values = reinterpret_cast<const T*>(p.right.data);
  const bool is_cut = MAY_BE_CUT && piece.starts;
  const ptrdiff_t begin = p.left.indptr[row], end = p.left.indptr[row + 1];
  for (ptrdiff_t k = begin; k < end; ++k) {
    if (const ptrdiff_t ahead = k + SPGEMM_ROWS_AHEAD; ahead < (is_cut ? end : p.left.entries)) {
      const ptrdiff_t j =
          is_cut ? piece.starts[ahead - begin] : p.right.indptr[p.left.indices[ahead]];
      prefetch(columns + j);
      if constexpr (!std::is_empty_v<T>) prefetch(values + j);
    }
    const ptrdiff_t inner = p.left.indices[k];
    const ptrdiff_t start = is_cut ? piece.starts[k - begin] : p.right.indptr[inner];
    const ptrdiff_t stop = is_cut ? piece.stops[k - begin] : p.right.indptr[inner + 1];
    if (watch.should_stop(stop - start)) return;
    visit(values_of<T>(p.left)[k], start, stop);
  }
}

// Call visit(weight, column, value) for each term weight * value of a row.
template <class T, class Index, bool MAY_BE_CUT, class Visit>
SPTENSOR_INLINE void for_each_term(const Product& p, const Piece& piece, ptrdiff_t row,
                                   Watch& watch, Visit visit) {
  const Index* const columns = static_cast<const Index*>(p.right.indices.start);
  const T* const values = values_of<T>(p.right);
  const auto visit_row = [&](T weight, auto start, auto stop) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (ptrdiff_t j = start; j < stop; ++j) visit(weight, columns[j], values[j]);
  };
  for_each_right_row<T, Index, MAY_BE_CUT>(p, piece, row, watch, visit_row);
}

// The element type of a pass that reads only the indices.
struct NoValue {};

#define SPTENSOR_TERM(weight, column, value) \
  [&](auto weight, ptrdiff_t column, auto value) __attribute__((always_inline))

// Mark the columns of a row of the mask, if there is one. A complemented mask needs little more:
// columns that count as reached already are never listed.
template <class Marks>
SPTENSOR_INLINE void mark_mask(const Algebra& algebra, ptrdiff_t row, const Marks& marks) {
  if (!algebra.has_mask()) return;
  for (ptrdiff_t m = algebra.mask.indptr[row], end = algebra.mask.indptr[row + 1]; m < end; ++m) {
    marks.mark(columns_of(algebra.mask)[m]);
  }
}

// The symbolic phase

template <class Index, class Marks>
ptrdiff_t count_rows(const Product p, Workspace& workspace, const Piece piece, Watch& shared) {
  Watch watch = shared;
  ptrdiff_t total = 0, count = 0;
  for (ptrdiff_t row = piece.first; row < piece.last && !watch.has_stopped; ++row) {
    if (!p.multiplications[row]) continue;
    if (p.shifts[row] == NO_SHIFT || row == piece.first || p.algebra->has_mask()) {
      const Marks marks(workspace, p.most_entries(row));
      mark_mask(*p.algebra, row, marks);
      count = 0;
      for_each_term<NoValue, Index, true>(
          p, piece, row, watch,
          SPTENSOR_TERM(, column, ) { count += marks.mark(marks.slot_of(column)); });
    }
    total += count;
  }
  shared = watch;
  return total;
}

inline ptrdiff_t count_piece(const Product& p, Workspace& workspace, const Piece& piece,
                             Watch& watch) {
  const auto count = p.right.indices.is_wide ? p.is_hashed ? count_rows<int64_t, HashMarks>
                                                           : count_rows<int64_t, StampMarks>
                     : p.is_hashed           ? count_rows<int32_t, HashMarks>
                                             : count_rows<int32_t, StampMarks>;
  return count(p, workspace, piece, watch);
}

// The numeric phase. Entries are written from position `at`, and their end is returned.

template <class T, class Index>
SPTENSOR_INLINE ptrdiff_t write_entry(const Product& p, ptrdiff_t at, ptrdiff_t column, T sum,
                                      bool is_kept = false) {
  if (!is_kept && SPTENSOR_UNLIKELY(!(widen(sum) != Wide<T>{})) && !p.keeps_zeros) return at;
  static_cast<Index*>(p.result.indices.start)[at] = Index(column);
  reinterpret_cast<T*>(p.result.data)[at] = sum;
  return at + 1;
}

template <class T, class Index>
SPTENSOR_INLINE void reverse_entries(const Product& p, ptrdiff_t start, ptrdiff_t stop) {
  Index* const columns = static_cast<Index*>(p.result.indices.start);
  T* const values = reinterpret_cast<T*>(p.result.data);
  std::reverse(columns + start, columns + stop);
  std::reverse(values + start, values + stop);
}

// Sum only those terms of a row that lie within the mask. List their columns in `touched`, and
// return how many they are.
template <class R, class T = typename R::Value>
SPTENSOR_INLINE ptrdiff_t sum_within_mask(const Product& p, Workspace& workspace, ptrdiff_t row,
                                          Watch& watch) {
  const Algebra& algebra = *p.algebra;
  const int32_t* const mask = columns_of(algebra.mask) + algebra.mask.indptr[row];
  const int32_t* const columns = columns_of(p.right);
  const ptrdiff_t masked = algebra.mask.length(row);
  if (!masked) return 0;
  T* const sums = reinterpret_cast<T*>(workspace.sums);
  uint32_t* const stamps = workspace.stamps;
  ptrdiff_t* const touched = workspace.touched;
  const uint32_t allowed = workspace.new_stamps(2), reached = allowed + 1;
  const int spare = algebra.spare_bits;
  for (ptrdiff_t m = 0; m < masked; ++m) stamps[mask[m]] = allowed;
  const auto visit = [&](T weight, auto start, auto stop) __attribute__((always_inline)) {
    // List the hits without a branch: search for the mask's few columns, or else test each term.
    ptrdiff_t hits = 0;
    if (stop - start > MIN_TERMS_PER_SEARCH * masked) {
      const int32_t* at = columns + start;
      for (ptrdiff_t m = 0; m < masked; ++m) {
        at = std::lower_bound(at, columns + stop - 1, mask[m]);
        touched[hits] = at - columns, hits += *at == mask[m];
      }
    } else {
      for (auto j = start; j < stop; ++j) touched[hits] = j, hits += stamps[columns[j]] >= allowed;
    }
    for (const ptrdiff_t* j = touched; j < touched + hits; ++j) {
      const int32_t column = columns[*j];
      stamps[column] = reached;
      sums[column] = R::fold(algebra, sums[column], weight, values_of<T>(p.right)[*j], spare);
    }
  };
  for_each_right_row<T, int32_t, false>(p, {}, row, watch, visit);
  ptrdiff_t count = 0;
  for (ptrdiff_t m = 0; m < masked; ++m) {
    touched[count] = mask[m], count += stamps[mask[m]] == reached;
  }
  return count;
}

// With a `filter`, the result is that filter's room for one row.
template <class R, class Index, class Marks>
ptrdiff_t fill_rows(const Product p, Workspace& workspace, const Piece piece, Watch& shared,
                    ptrdiff_t at, RowFilter* filter) {
  using T = typename R::Value;
  constexpr bool takes_mask =
      has_filters<T> && std::is_same_v<Marks, StampMarks> && sizeof(Index) == 4;
  const Algebra& algebra = *p.algebra;
  const bool has_mask = takes_mask && algebra.has_mask();
  const int spare = algebra.spare_bits;
  const T empty_sum = R::add == SUM ? T{} : algebra.empty_sum<T>();
  T* const sums = reinterpret_cast<T*>(workspace.sums);
  ptrdiff_t* const touched = workspace.touched;
  const auto add = SPTENSOR_TERM(weight, slot, value) {
    sums[slot] = R::fold(algebra, sums[slot], weight, value, spare);
  };
  Watch watch = shared;
  for (ptrdiff_t row = piece.first; row < piece.last && !watch.has_stopped; ++row) {
    if (std::is_same_v<Marks, SumMarks<T>> && p.has_scipy_order && p.is_heavy(row)) {
      // SumMarks could list more slots than there are columns.
      const Piece alone{row, row + 1, 0, p.columns};
      at = fill_rows<R, Index, StampMarks>(p, workspace, alone, shared, at, nullptr);
      watch.has_stopped = shared.has_stopped;
    } else if (p.multiplications[row]) {
      const Marks marks(workspace, p.most_entries(row));
      const bool is_heavy = Marks::is_dense && !has_mask && p.is_heavy(row);
      ptrdiff_t count = 0;
      if (has_mask && !algebra.complements) {
        count = sum_within_mask<R>(p, workspace, row, watch);
      } else if (is_heavy && !p.has_scipy_order) {
        for_each_term<T, Index, true>(
            p, piece, row, watch, SPTENSOR_TERM(weight, column, value) {
              marks.mark(column);
              add(weight, column, value);
            });
        for (ptrdiff_t column = piece.low; column < piece.high; ++column) {
          touched[count] = column;
          count += marks.has(column);
        }
      } else {
        if (has_mask) mark_mask(algebra, row, marks);
        for_each_term<T, Index, false>(
            p, piece, row, watch, SPTENSOR_TERM(weight, column, value) {
              const ptrdiff_t slot = marks.slot_of(column);
              touched[count] = slot;
              count += marks.mark(slot);
              add(weight, slot, value);
            });
        // Discard the sums under a complemented mask.
        for (ptrdiff_t m = 0; has_mask && m < algebra.mask.length(row); ++m) {
          sums[columns_of(algebra.mask)[algebra.mask.indptr[row] + m]] = empty_sum;
        }
      }
      const ptrdiff_t start = at;
      for (ptrdiff_t k = 0; k < count; ++k) {
        const ptrdiff_t slot = touched[k];
        const T sum = sums[slot];
        sums[slot] = empty_sum;
        at = write_entry<T, Index>(p, at, marks.column_of(slot), sum, R::add != SUM);
      }
      if (R::add == SUM && p.has_scipy_order) reverse_entries<T, Index>(p, start, at);
    }
    if (filter) filter->finish(std::exchange(at, 0));
    else if (piece.high == p.columns) p.result.indptr.put(row + 1, at);
  }
  shared = watch;
  return at;
}

// `fill_rows` for a run: SPGEMM_LANES rows or more, each `shift` from the one before. Where each
// term goes is found once, and several rows are then summed together, one in each SIMD lane.
template <class T, class Index>
ptrdiff_t fill_run(const Product p, Workspace& workspace, const Piece run, int shift, Watch& watch,
                   ptrdiff_t at) {
  static_assert(MAX_RUN_TERMS <= UINT16_MAX);
  uint16_t slots[MAX_RUN_TERMS], *slot = slots;
  ptrdiff_t* const columns = workspace.touched;
  uint32_t* const stamps = workspace.stamps;
  const uint32_t base = workspace.new_stamps(p.multiplications[run.first]);
  uint32_t count = 0;
  for_each_term<NoValue, Index, false>(
      p, run, run.first, watch, SPTENSOR_TERM(, column, ) {
        const uint32_t stamp = stamps[column], is_new = stamp < base;
        const uint32_t own = (count & -is_new) | ((stamp - base) & (is_new - 1));
        stamps[column] = base + own;
        *slot++ = own;
        columns[count] = column;
        count += is_new;
      });

  // Vectors of 16 bytes, which every tier has.
  constexpr int N = 16 / sizeof(T), vectors = SPGEMM_LANES / N;
  using V = Vector<T, N>;
  const auto gather = [](const T* x, ptrdiff_t step) __attribute__((always_inline)) {
    if constexpr (N == 2) return V{x[0], x[step]};
    else return V{x[0], x[step], x[2 * step], x[3 * step]};
  };
  T* const sums = reinterpret_cast<T*>(workspace.sums);
  const ptrdiff_t begin = p.left.indptr[run.first], length = p.left.length(run.first);
  for (ptrdiff_t done = 0, rows = run.last - run.first; done < rows;) {
    if (watch.should_stop(SPGEMM_LANES * p.multiplications[run.first])) break;
    // The last group overlaps the one before.
    const ptrdiff_t group = done + SPGEMM_LANES <= rows ? done : rows - SPGEMM_LANES;
    slot = slots;
    for (ptrdiff_t k = begin + group * length, end = k + length; k < end; ++k) {
      const ptrdiff_t inner = p.left.indices[k], terms = p.right.length(inner);
      const ptrdiff_t step = shift * terms;
      const T* const values = reinterpret_cast<const T*>(p.right.data) + p.right.indptr[inner];
      V weights[vectors];
      for (int v = 0; v < vectors; ++v) {
        weights[v] = gather(reinterpret_cast<const T*>(p.left.data) + k + v * N * length, length);
      }
      for (ptrdiff_t j = 0; j < terms; ++j) {
        T* const sum = sums + SPGEMM_LANES * ptrdiff_t(slot[j]);
        V totals[vectors];
        for (int v = 0; v < vectors; ++v) {
          const V terms_of_rows = gather(values + j + v * N * step, step);
          totals[v] = read_as<V>(sum + v * N) + weights[v] * terms_of_rows;
        }
        for (int v = 0; v < vectors; ++v) std::memcpy(sum + v * N, &totals[v], sizeof(V));
      }
      slot += terms;
    }
    for (; done < group + SPGEMM_LANES; ++done) {
      const T* const lane = sums + done - group;
      const ptrdiff_t start = at;
      for (ptrdiff_t k = 0; k < count; ++k) {
        at = write_entry<T, Index>(p, at, columns[k] + shift * done, lane[SPGEMM_LANES * k]);
      }
      if (p.has_scipy_order) reverse_entries<T, Index>(p, start, at);
      p.result.indptr.put(run.first + done + 1, at);
    }
    std::memset(sums, 0, count * SPGEMM_LANES * sizeof(T));
  }
  return at;
}

// The first run of the piece that suits `fill_run`, or an empty one at its end.
inline Piece first_run(const Product& p, Piece piece) {
  for (ptrdiff_t row = piece.first, stop; row + SPGEMM_LANES <= piece.last; row = stop) {
    const int8_t shift = p.shifts[stop = row + 1];
    if (shift == NO_SHIFT) continue;
    while (stop < piece.last && p.shifts[stop] == shift) ++stop;
    const int64_t work = p.multiplications[row];
    if (stop - row >= SPGEMM_LANES && work && work <= MAX_RUN_TERMS && !p.is_heavy(row)) {
      piece.first = row, piece.last = stop;
      return piece;
    }
  }
  piece.first = piece.last;
  return piece;
}

template <class R, class Index>
ptrdiff_t fill_rows_and_runs(const Product& p, Workspace& workspace, const Piece& piece,
                             Watch& watch, RowFilter* filter) {
  using T = typename R::Value;
  const bool has_mask = p.algebra->has_mask();
  const auto fill = p.is_hashed                 ? fill_rows<R, Index, HashMarks>
                    : p.keeps_zeros || has_mask ? fill_rows<R, Index, StampMarks>
                                                : fill_rows<R, Index, SumMarks<T>>;
  ptrdiff_t at = piece.start;
  Piece rest = piece;
  if constexpr (std::is_floating_point_v<T>) {
    while (!p.is_hashed && !has_mask && !filter && !watch.has_stopped) {
      const Piece run = first_run(p, rest);
      if (run.first == run.last) break;
      rest.last = run.first;
      at = fill(p, workspace, rest, watch, at, nullptr);
      at = fill_run<T, Index>(p, workspace, run, p.shifts[run.first + 1], watch, at);
      rest.first = run.last, rest.last = piece.last;
    }
  }
  return fill(p, workspace, rest, watch, at, filter);
}

template <class T> void clear_sums(T*, const Product& p, Workspace& workspace, ptrdiff_t count) {
  std::fill_n(reinterpret_cast<T*>(workspace.sums), count, p.algebra->empty_sum<T>());
}

// Fill a piece of the result, and return the number of entries kept.
template <class T>
ptrdiff_t fill_piece(T*, const Product& p, Workspace& workspace, const Piece& piece, Watch& watch,
                     RowFilter* filter = nullptr) {
  const ptrdiff_t end = with_ring<T>(p.algebra->semiring, [&](auto ring) {
    using R = decltype(ring);
    if constexpr (R::add != SUM) {
      return fill_rows<R, int32_t, StampMarks>(p, workspace, piece, watch, piece.start, filter);
    } else if (p.right.indices.is_wide) {
      return fill_rows_and_runs<R, int64_t>(p, workspace, piece, watch, filter);
    } else {
      return fill_rows_and_runs<R, int32_t>(p, workspace, piece, watch, filter);
    }
  });
  return end - piece.start;
}

// Filter a piece, whose `start` is 0, into `batch`. Returns its entries, or -1 if memory runs out.
template <class T>
ptrdiff_t filter_piece(T* tag, Product p, Workspace& workspace, const Piece& piece, Watch& watch,
                       Batch& batch) try {
  if constexpr (has_filters<T>) {
    RowFilter filter(tag, *p.algebra, batch, p.longest);
    p.result.data = filter.values.get(), p.result.indices = {filter.columns.get(), false};
    fill_piece(tag, p, workspace, piece, watch, &filter);
  }
  return batch.columns.size();
} catch (const std::bad_alloc&) {
  return -1;
}

// A dense result, whose rows are their own accumulators

// With `is_upper`, the elements left of the diagonal get no terms. Python then mirrors a symmetric
// product: 1.5x for the Gram matrix of 300 cells by 1,500 genes.
template <class R> void fill_dense_rows(R, const Product& p, const Piece& piece, bool is_upper) {
  using T = typename R::Value;
  using S = typename R::Sum;
  const Algebra& algebra = *p.algebra;
  const T *const left = values_of<T>(p.left), *const right = values_of<T>(p.right);
  const int32_t* const index = columns_of(p.right);
  const int spare = algebra.spare_bits;
  for (ptrdiff_t row = piece.first; row < piece.last; ++row) {
    S* const out = values_of<S>(p.result) + row * p.columns;
    std::fill_n(out, p.columns, algebra.empty_sum<S>());
    for (ptrdiff_t k = p.left.indptr[row], end = p.left.indptr[row + 1]; k < end; ++k) {
      const auto add = [&, weight = left[k]](ptrdiff_t q) __attribute__((always_inline)) {
        out[index[q]] = R::fold(algebra, out[index[q]], weight, right[q], spare);
      };
      const ptrdiff_t start = p.right.indptr[p.left.indices[k]];
      const int32_t low = is_upper ? int32_t(row) : 0;
      // Backwards, so that the upper triangle needs no search.
      ptrdiff_t q = p.right.indptr[p.left.indices[k] + 1];
      for (; q - 4 >= start && index[q - 4] >= low; q -= 4) {
        for (int i = 1; i <= 4; ++i) add(q - i);
      }
      while (--q >= start && index[q] >= low) add(q);
    }
  }
}

template <class T>
void fill_dense_piece(T*, const Product& p, const Piece& piece, bool is_upper, bool in_double) {
  const auto fill = [&](auto ring) { fill_dense_rows(ring, p, piece, is_upper); };
  if constexpr (has_filters<T>) {
    if (in_double) fill(Ring<float, SUM, PROD, double>{});
    else with_ring<T>(p.algebra->semiring, fill);
  }
}

}  // namespace sptensor
