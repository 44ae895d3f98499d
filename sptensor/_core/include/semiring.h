// Products over a semiring, a row at a time, with a mask, a threshold or top-k applied to each row.
//
// The left operand is canonical CSR, and the right one is that too, or dense. It and the mask have
// int32 indices. A row adds its terms in the order of the left row, whichever thread takes it. Only
// the loops over terms are compiled for each semiring.
#pragma once

#include <atomic>
#include <memory>
#include <new>
#include <vector>

#include "dots.h"
#include "selection.h"
#include "spgemm.h"

namespace sptensor {

enum Semiring { PLUS_TIMES, MIN_PLUS, MAX_PLUS, MAX_TIMES, MAX_MIN };

struct Algebra {
  Csr left, right, mask, result;  // The mask is absent if its `indptr` is null.
  char *dense, *out;
  const char *identity, *threshold;  // Elements. There may be no threshold.
  ptrdiff_t inner, columns, topk;
  int spare_bits;  // Integers are computed in 64 bits, but their dtype has so many fewer.
  bool complements, drops_zeros, is_upper;
  mutable std::atomic<bool> overflows;
  // For scores.h, whose left operand has no indices.
  bool is_transposed;  // Whether `dense` is in Fortran order.
  bool (*is_cancelled)(void* job);
  void* job;
};

// One thread's sparse accumulator. Between rows, `sums` is the identity and `seen` is zero.
struct Accumulator {
  std::unique_ptr<char[]> sums, values;
  std::unique_ptr<uint8_t[]> seen;
  std::unique_ptr<int32_t[]> touched;
  std::unique_ptr<Key[]> keys;
};

// The entries of some rows, where their number is not known beforehand.
struct Batch {
  std::vector<char> values;
  std::vector<int32_t> indices;

  template <class T> void append(const T* data, const int32_t* columns, ptrdiff_t count) {
    const char* const bytes = reinterpret_cast<const char*>(data);
    values.insert(values.end(), bytes, bytes + count * sizeof(T));
    indices.insert(indices.end(), columns, columns + count);
  }
};

inline int32_t* columns_of(const Csr& a) { return static_cast<int32_t*>(a.indices.start); }
template <class T> T* values_of(const Csr& a) { return reinterpret_cast<T*>(a.data); }

template <class T> SPTENSOR_INLINE T wrapped(T x, int spare_bits) {
  if constexpr (std::is_integral_v<T>) return T(uint64_t(x) << spare_bits) >> spare_bits;
  else return x;
}

// `combine`, with wrapping sums, and with a shorter way for NaN to win.
template <Op op, class T> SPTENSOR_INLINE T apply(T a, T b) {
  if constexpr (op == SUM && std::is_integral_v<T>) {
    return T(uint64_t(a) + uint64_t(b));
  } else if constexpr ((op == MIN || op == MAX) && std::is_floating_point_v<T>) {
    using Lanes = Vector<T, 16 / sizeof(T)>;
    const Lanes x{a}, y{b}, extreme = op == MIN ? (y < x ? y : x) : (y > x ? y : x);
    return Lanes(decltype(x < y)(extreme) | (y != y))[0];
  } else {
    return combine<T>(op, a, b);
  }
}

// An integer term of a minimum or a maximum. The identity stands for infinity: it absorbs the other
// factor, and a term that overflows towards it becomes it. Overflow the other way is reported.
template <Op ADD, Op MULTIPLY, class T>
SPTENSOR_INLINE T integer_term(const Algebra& p, T a, T b, int spare_bits) {
  using Exact = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  const T low = std::numeric_limits<T>::min() >> spare_bits;
  const T high = std::numeric_limits<T>::max() >> spare_bits, infinity = ADD == MIN ? high : low;
  if constexpr (MULTIPLY == SUM) {  // Numbers in the inner half of the range need no care.
    const uint64_t offset = low / 2, span = uint64_t(high / 2) - offset;
    if (SPTENSOR_LIKELY(((a - offset) | (b - offset)) <= span)) return a + b;
  }
  // The least unsigned integer is zero, which has to remain a number.
  const bool is_infinite = (infinity != 0) & ((a == infinity) | (b == infinity));
  const T x = is_infinite ? infinity : a, y = is_infinite ? T(MULTIPLY == PROD) : b;
  const Exact exact = MULTIPLY == SUM ? Exact(x) + y : Exact(x) * y;
  const T term = wrapped(T(exact), spare_bits);
  if (SPTENSOR_LIKELY(term == exact)) return term;
  if ((exact > high) != (ADD == MIN)) p.overflows.store(true, std::memory_order_relaxed);
  return infinity;
}

// The sums have the type S, which is T except where single precision is summed in double.
template <class T, Op ADD, Op MULTIPLY, class S = T> struct Ring {
  static SPTENSOR_INLINE S fold(const Algebra& p, S total, T a, T b, int spare_bits) {
    if constexpr (std::is_integral_v<T> && ADD != SUM && MULTIPLY != MIN) {
      return apply<ADD>(total, integer_term<ADD, MULTIPLY>(p, a, b, spare_bits));
    } else {
      return apply<ADD>(total, S(apply<MULTIPLY>(a, b)));
    }
  }

  // Add up a row in the accumulator, and return how many columns it has listed in `touched`.
  static ptrdiff_t accumulate(const Algebra& p, Accumulator& own, ptrdiff_t row) {
    const T *const left = values_of<T>(p.left), *const right = values_of<T>(p.right);
    const int32_t* const index = columns_of(p.right);
    S* const sums = reinterpret_cast<S*>(own.sums.get());
    uint8_t* const seen = own.seen.get();
    int32_t* const touched = own.touched.get();
    const int spare = p.spare_bits;
    const bool has_mask = p.mask.indptr.start, selects = has_mask && !p.complements;
    const int32_t* const mask = has_mask ? columns_of(p.mask) + p.mask.indptr[row] : nullptr;
    const ptrdiff_t masked = has_mask ? p.mask.length(row) : 0;
    if (selects && !masked) return 0;
    for (ptrdiff_t m = 0; m < masked; ++m) seen[mask[m]] = 1;
    ptrdiff_t count = 0;
    for (ptrdiff_t k = p.left.indptr[row], end = p.left.indptr[row + 1]; k < end; ++k) {
      if (k + SPGEMM_ROWS_AHEAD < p.left.entries) {
        const ptrdiff_t ahead = p.right.indptr[p.left.indices[k + SPGEMM_ROWS_AHEAD]];
        prefetch_movable(index + ahead), prefetch_movable(right + ahead);
      }
      const T a = left[k];
      const ptrdiff_t start = p.right.indptr[p.left.indices[k]];
      const ptrdiff_t stop = p.right.indptr[p.left.indices[k] + 1];
      if (!selects) {
        for (ptrdiff_t q = start; q < stop; ++q) {
          const int32_t j = touched[count] = index[q];
          count += 1 - seen[j];
          seen[j] = 1;
          sums[j] = fold(p, sums[j], a, right[q], spare);
        }
        continue;
      }
      // List the terms that the mask keeps, by searching for its few columns or by testing each.
      ptrdiff_t hits = 0;
      if (stop - start > MIN_TERMS_PER_SEARCH * masked) {
        const int32_t *at = index + start, *const last = index + stop - 1;
        for (ptrdiff_t m = 0; m < masked; ++m) {
          at = std::lower_bound(at, last, mask[m]);
          touched[hits] = int32_t(at - index - start), hits += *at == mask[m];
        }
      } else {
        for (ptrdiff_t q = start; q < stop; ++q) {
          touched[hits] = int32_t(q - start), hits += seen[index[q]] & 1;
        }
      }
      for (ptrdiff_t hit = 0; hit < hits; ++hit) {
        const ptrdiff_t q = start + touched[hit];
        seen[index[q]] = 3;
        sums[index[q]] = fold(p, sums[index[q]], a, right[q], spare);
      }
    }
    for (ptrdiff_t m = 0; m < masked; ++m) {
      if (selects) touched[count] = mask[m], count += seen[mask[m]] >> 1;
      else sums[mask[m]] = read_as<S>(p.identity);
      seen[mask[m]] = 0;
    }
    return count;
  }

  // Rows of a dense result. If it `is_upper`, those parts left of the diagonal get no terms.
  static void spread(const Algebra& p, ptrdiff_t first, ptrdiff_t last) {
    const T *const left = values_of<T>(p.left), *const right = values_of<T>(p.right);
    const int32_t* const index = columns_of(p.right);
    const int spare = p.spare_bits;
    for (ptrdiff_t row = first; row < last; ++row) {
      S* const out = reinterpret_cast<S*>(p.out) + row * p.columns;
      std::fill_n(out, p.columns, read_as<S>(p.identity));
      for (ptrdiff_t k = p.left.indptr[row], end = p.left.indptr[row + 1]; k < end; ++k) {
        const T a = left[k];
        const ptrdiff_t start = p.right.indptr[p.left.indices[k]];
        ptrdiff_t q = p.right.indptr[p.left.indices[k] + 1];
        // Backwards, so that the upper triangle needs no search.
        const int32_t low = p.is_upper ? int32_t(row) : 0;
        if (k + 2 < end) {
          const ptrdiff_t ahead = p.right.indptr[p.left.indices[k + 2] + 1] - 32;
          prefetch_row(index + ahead, 128), prefetch_row(right + ahead, 32 * sizeof(T));
        }
        for (; q - 4 >= start && index[q - 4] >= low; q -= 4) {
          const auto [c, d] = load_pair(index + q - 2);
          const auto [e, f] = load_pair(index + q - 4);
          out[d] = fold(p, out[d], a, right[q - 1], spare);
          out[c] = fold(p, out[c], a, right[q - 2], spare);
          out[f] = fold(p, out[f], a, right[q - 3], spare);
          out[e] = fold(p, out[e], a, right[q - 4], spare);
        }
        while (--q >= start && index[q] >= low) {
          out[index[q]] = fold(p, out[index[q]], a, right[q], spare);
        }
      }
    }
  }

  // A row times a vector, several terms at a time. A minimum or a maximum may take a term twice,
  // so the last step overlaps the one before.
  static constexpr int GATHERED = lanes<T> < 4 ? 2 : 4;
  static SPTENSOR_INLINE T gathered(const T* left, const int32_t* index, const T* x, ptrdiff_t n) {
    const auto terms = [=](ptrdiff_t k) __attribute__((always_inline)) {
      Vector<T, GATHERED> values{};
      for (int lane = 0; lane < GATHERED; ++lane) values[lane] = x[index[k + lane]];
      return combine<T>(MULTIPLY, load<GATHERED>(left + k), values);
    };
    auto totals = terms(n - GATHERED);
    for (ptrdiff_t k = 0; k < n - GATHERED; k += GATHERED) {
      prefetch_movable(left + k + SPMV_ENTRIES_AHEAD);
      prefetch_movable(index + k + SPMV_ENTRIES_AHEAD);
      totals = combine<T>(ADD, totals, terms(k));
    }
    T total = totals[0];
    for (int lane = 1; lane < GATHERED; ++lane) total = apply<ADD>(total, T(totals[lane]));
    return total;
  }

  // A row of the product with a dense vector or matrix.
  static SPTENSOR_INLINE void times_dense(S* out, const Algebra& p, ptrdiff_t row) {
    const T *const left = values_of<T>(p.left), *const dense = reinterpret_cast<T*>(p.dense);
    const S identity = read_as<S>(p.identity);
    const IndexArray index = p.left.indices;
    const ptrdiff_t width = p.columns, entries = p.left.entries;
    const ptrdiff_t start = p.left.indptr[row], stop = p.left.indptr[row + 1];
    const int spare = p.spare_bits;
    if constexpr (std::is_floating_point_v<T> && ADD != SUM) {
      if (width == 1 && stop - start >= GATHERED && !index.is_wide) {
        *out = gathered(left + start, columns_of(p.left) + start, dense, stop - start);
        return;
      }
    }
    if (width == 1) {
      *out = element(p, start, stop, dense, 1);
      return;
    }
    std::fill_n(out, width, identity);
    for (ptrdiff_t k = start; k < stop; ++k) {
      if (k + 4 < entries) prefetch_movable(dense + index[k + 4] * width);
      const T a = left[k], *const x = dense + index[k] * width;
      ptrdiff_t at = 0;
      if constexpr (std::is_floating_point_v<T> && std::is_same_v<S, T>) {
        for (constexpr int N = lanes<T>; at + N <= width; at += N) {
          const auto terms = combine<T>(MULTIPLY, broadcast<N>(a), load<N>(x + at));
          store<N>(out + at, combine<T>(ADD, load<N>(out + at), terms));
        }
      }
      for (; at < width; ++at) out[at] = fold(p, out[at], a, x[at], spare);
    }
  }

  // The left matrix's entries from `start` to `stop`, times the dense column that begins at `x`.
  static SPTENSOR_INLINE S element(const Algebra& p, ptrdiff_t start, ptrdiff_t stop, const T* x,
                                   ptrdiff_t stride) {
    const T* const left = values_of<T>(p.left);
    const IndexArray index = p.left.indices;
    const int spare = p.spare_bits;
    S total = read_as<S>(p.identity);
    for (ptrdiff_t k = start; k < stop; ++k) {
      total = fold(p, total, left[k], x[index[k] * stride], spare);
    }
    return total;
  }

  // As `accumulate`, for a dense right operand.
  static ptrdiff_t accumulate_dense(const Algebra& p, Accumulator& own, ptrdiff_t row) {
    S* const sums = reinterpret_cast<S*>(own.sums.get());
    int32_t* const touched = own.touched.get();
    const bool has_mask = p.mask.indptr.start;
    const int32_t* mask = has_mask ? columns_of(p.mask) + p.mask.indptr[row] : nullptr;
    const int32_t* const mask_end = has_mask ? mask + p.mask.length(row) : nullptr;
    const ptrdiff_t start = p.left.indptr[row], stop = p.left.indptr[row + 1];
    ptrdiff_t count = 0;
    if (start == stop) return 0;
    if (has_mask && !p.complements) {
      for (; mask < mask_end; touched[count++] = *mask++) {
        sums[*mask] = element(p, start, stop, reinterpret_cast<T*>(p.dense) + *mask, p.columns);
      }
      return count;
    }
    times_dense(sums, p, row);
    for (int32_t j = 0; j < p.columns; ++j) {
      if (mask < mask_end && *mask == j) sums[*mask++] = read_as<S>(p.identity);
      else touched[count++] = j;
    }
    return count;
  }
};

// Count each row's entries, into the next row's place in the result's `indptr`.
inline void count_rows(const Algebra& p, Accumulator& own, ptrdiff_t first, ptrdiff_t last) {
  int32_t* const stamps = own.touched.get();
  const int32_t* const index = columns_of(p.right);
  for (ptrdiff_t row = first; row < last; ++row) {
    // The spare last slot holds the latest stamp.
    if (stamps[p.columns] == INT32_MAX) std::fill_n(stamps, p.columns + 1, 0);
    const int32_t stamp = ++stamps[p.columns];
    if (p.mask.indptr.start) {
      for (ptrdiff_t m = p.mask.indptr[row]; m < p.mask.indptr[row + 1]; ++m) {
        stamps[columns_of(p.mask)[m]] = stamp;
      }
    }
    ptrdiff_t count = 0;
    for (ptrdiff_t k = p.left.indptr[row]; k < p.left.indptr[row + 1]; ++k) {
      const ptrdiff_t stop = p.right.indptr[p.left.indices[k] + 1];
      for (ptrdiff_t q = p.right.indptr[p.left.indices[k]]; q < stop; ++q) {
        count += stamps[index[q]] != stamp;
        stamps[index[q]] = stamp;
      }
    }
    p.result.indptr.put(row + 1, count);
  }
}

using Accumulate = ptrdiff_t (*)(const Algebra&, Accumulator&, ptrdiff_t);

// Keep the `topk` largest of a row's entries. `keys` has room for 3 * (count + 1).
template <class T>
void keep_top(Key* keys, T* values, int32_t* index, ptrdiff_t& count, ptrdiff_t topk) {
  Key* const scratch = keys + count;
  const auto positions = reinterpret_cast<ptrdiff_t*>(scratch + count + 1);
  keys_of(keys, values, count, 0);
  top_positions(positions, scratch, keys, count, topk, index);
  count = topk;
  for (ptrdiff_t k = 0; k < count; ++k) {
    values[k] = values[positions[k]], index[k] = index[positions[k]];
  }
}

// Compute rows into the result, if it has been allocated, and otherwise filter them into `batch`
// and note their lengths.
template <class T>
void emit_rows(const Algebra& p, Accumulate accumulate, Accumulator& own, Batch& batch,
               ptrdiff_t first, ptrdiff_t last) {
  const T identity = read_as<T>(p.identity);
  T* const sums = reinterpret_cast<T*>(own.sums.get());
  uint8_t* const seen = own.seen.get();
  int32_t* const touched = own.touched.get();
  for (ptrdiff_t row = first; row < last; ++row) {
    ptrdiff_t count = accumulate(p, own, row);
    T* const values = p.result.data ? values_of<T>(p.result) + p.result.indptr[row]
                                    : reinterpret_cast<T*>(own.values.get());
    for (ptrdiff_t k = 0, spare = p.spare_bits; k < count; ++k) {
      const int32_t j = touched[k];
      values[k] = wrapped(sums[j], spare), sums[j] = identity, seen[j] = 0;
    }
    if (p.result.data) {
      std::copy_n(touched, count, columns_of(p.result) + p.result.indptr[row]);
      continue;
    }
    const auto keep = [&](auto is_kept) {
      ptrdiff_t kept = 0;
      for (ptrdiff_t k = 0; k < count; ++k) {
        const T value = values[k];
        values[kept] = value, touched[kept] = touched[k], kept += is_kept(value);
      }
      count = kept;
    };
    ptrdiff_t zeros = 0;
    for (ptrdiff_t k = 0; k < (p.drops_zeros ? count : 0); ++k) zeros += !(values[k] != T{});
    if (zeros) keep([](T x) { return x != T{}; });
    if constexpr (!is_complex<T>) {
      if (p.threshold) keep([least = read_as<T>(p.threshold)](T x) { return x > least; });
      if (p.topk && count > p.topk) keep_top(own.keys.get(), values, touched, count, p.topk);
    }
    batch.append(values, touched, count);
    p.result.indptr.put(row + 1, count);
  }
}

enum Step { COUNT_ROWS, EMIT_ROWS, SPREAD_ROWS, TIMES_DENSE };

// Returns false if there is no memory.
template <class T, Op ADD, Op MULTIPLY>
bool run_ring(Step step, const Algebra& p, Accumulator& own, Batch& batch, ptrdiff_t first,
              ptrdiff_t last) try {
  using R = Ring<T, ADD, MULTIPLY>;
  if (step == SPREAD_ROWS) return R::spread(p, first, last), true;
  if (step == TIMES_DENSE) {
    for (ptrdiff_t row = first; row < last; ++row) {
      R::times_dense(reinterpret_cast<T*>(p.out) + row * p.columns, p, row);
    }
    return true;
  }
  if (!own.sums) {
    const ptrdiff_t size = p.columns + 1;
    own.seen.reset(new uint8_t[size]()), own.touched.reset(new int32_t[size]());
    own.values.reset(new char[size * sizeof(T)]), own.keys.reset(new Key[p.topk ? 3 * size : 0]);
    own.sums.reset(new char[size * sizeof(T)]);
    std::fill_n(reinterpret_cast<T*>(own.sums.get()), size, read_as<T>(p.identity));
  }
  if (step == COUNT_ROWS) count_rows(p, own, first, last);
  else emit_rows<T>(p, p.dense ? R::accumulate_dense : R::accumulate, own, batch, first, last);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

template <class T>
bool run_rows(const T*, Semiring semiring, Step step, const Algebra& p, Accumulator& own,
              Batch& batch, ptrdiff_t first, ptrdiff_t last) {
  auto run = run_ring<T, SUM, PROD>;
  if constexpr (!is_complex<T>) {
    if (semiring == MIN_PLUS) run = run_ring<T, MIN, SUM>;
    if (semiring == MAX_PLUS) run = run_ring<T, MAX, SUM>;
    if (semiring == MAX_TIMES) run = run_ring<T, MAX, PROD>;
    if (semiring == MAX_MIN) run = run_ring<T, MAX, MIN>;
  }
  return run(step, p, own, batch, first, last);
}

inline void spread_in_double(const Algebra& p, ptrdiff_t first, ptrdiff_t last) {
  Ring<float, SUM, PROD, double>::spread(p, first, last);
}

}  // namespace sptensor
