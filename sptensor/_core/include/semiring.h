// What the product kernels share: a semiring's arithmetic, and the filters on a row of the result.
//
// spgemm.h multiplies two sparse matrices, dense_semiring.h a sparse and a dense one, and scores.h
// two dense ones. Masks and filtered results have int32 indices.
#pragma once

#include <atomic>
#include <memory>
#include <new>
#include <vector>

#include "index_array.h"
#include "selection.h"
#include "tuning.h"

namespace sptensor {

struct Csr {
  char* data;
  IndexArray indices, indptr;
  ptrdiff_t entries;

  SPTENSOR_INLINE ptrdiff_t length(ptrdiff_t row) const { return indptr[row + 1] - indptr[row]; }
};

inline int32_t* columns_of(const Csr& a) { return static_cast<int32_t*>(a.indices.start); }
template <class T> T* values_of(const Csr& a) { return reinterpret_cast<T*>(a.data); }

enum Semiring { PLUS_TIMES, MIN_PLUS, MAX_PLUS, MAX_TIMES, MAX_MIN };

// A semiring, and what is kept of the product. All zeros is the ordinary product, kept whole.
struct Algebra {
  Semiring semiring;
  const char *identity, *threshold;  // One element each. Null stands for zero, and for none.
  int spare_bits;  // Integers are computed in 64 bits, but their dtype has so many fewer.
  Csr mask;        // Canonical, with no values. It is absent if its `indptr` is null.
  bool complements;
  ptrdiff_t topk;
  mutable std::atomic<bool> overflows;

  bool has_mask() const { return mask.indptr.start; }
  bool keeps_only_mask() const { return has_mask() && !complements; }
  template <class T> T empty_sum() const { return identity ? read_as<T>(identity) : T{}; }
};

// Arithmetic

// An integer cut to the width of its dtype.
template <class T> SPTENSOR_INLINE T wrapped(T x, int spare_bits) {
  if constexpr (std::is_integral_v<T>) return T(uint64_t(x) << spare_bits) >> spare_bits;
  else return x;
}

// `combine`, with fewer instructions for a floating minimum or maximum. NaN still wins.
template <Op op, class T> SPTENSOR_INLINE T apply(T a, T b) {
  if constexpr ((op == MIN || op == MAX) && std::is_floating_point_v<T>) {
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

// A semiring on elements of type T. Sums have the type S, which is wider only for float in double.
template <class T, Op ADD, Op MULTIPLY, class S = T> struct Ring {
  using Value = T;
  using Sum = S;
  static constexpr Op add = ADD, multiply = MULTIPLY;

  // total + a * b. Callers keep `spare_bits` in a register, since their stores may alias `p`.
  static SPTENSOR_INLINE S fold(const Algebra& p, S total, T a, T b, int spare_bits) {
    if constexpr (std::is_same_v<T, boolean>) {
      return {uint8_t(total.byte | (widen(a) & widen(b)))};
    } else if constexpr (std::is_integral_v<T> && ADD != SUM && MULTIPLY != MIN) {
      return apply<ADD>(total, integer_term<ADD, MULTIPLY>(p, a, b, spare_bits));
    } else {
      return apply<ADD>(total, S(apply<MULTIPLY>(a, b)));
    }
  }
};

// The types with every semiring, and those with masks and filters. Python converts the others.
template <class T>
constexpr bool has_semirings =
    std::is_floating_point_v<T> || (std::is_integral_v<T> && sizeof(T) == 8);
template <class T> constexpr bool has_filters = has_semirings<T> || std::is_same_v<T, complex128>;

// Return call(ring), for the semiring's Ring.
template <class T, class Call> auto with_ring(Semiring semiring, Call call) {
  if constexpr (has_semirings<T>) {
    if (semiring == MIN_PLUS) return call(Ring<T, MIN, SUM>{});
    if (semiring == MAX_PLUS) return call(Ring<T, MAX, SUM>{});
    if (semiring == MAX_TIMES) return call(Ring<T, MAX, PROD>{});
    if (semiring == MAX_MIN) return call(Ring<T, MAX, MIN>{});
  }
  // Unsigned arithmetic wraps around, and gives signed integers their bits too.
  if constexpr (std::is_integral_v<T>) return call(Ring<std::make_unsigned_t<T>, SUM, PROD>{});
  else return call(Ring<T, SUM, PROD>{});
}

// Filters

// Consecutive rows of a filtered product, held until the size of the whole result is known.
struct Batch {
  std::vector<char> values;
  std::vector<int32_t> columns, lengths;

  template <class T> void add_row(const T* data, const int32_t* indices, ptrdiff_t count) {
    const char* const bytes = reinterpret_cast<const char*>(data);
    values.insert(values.end(), bytes, bytes + count * sizeof(T));
    columns.insert(columns.end(), indices, indices + count);
    lengths.push_back(int32_t(count));
  }

  // Become the result's rows from `row`, and its entries from `at`.
  void move_to(const Csr& result, ptrdiff_t itemsize, ptrdiff_t row, ptrdiff_t at) {
    std::copy(values.begin(), values.end(), result.data + at * itemsize);
    std::copy(columns.begin(), columns.end(), columns_of(result) + at);
    for (const int32_t length : lengths) result.indptr.put(++row, at += length);
    *this = {};
  }
};

// Keep the `topk` largest of more entries than that, in their order, and return the least of them.
template <class T>
T keep_top(T* values, int32_t* columns, ptrdiff_t count, ptrdiff_t topk, std::vector<Key>& memory) {
  if (ptrdiff_t(memory.size()) < 3 * (count + 1)) memory.resize(3 * (count + 1));
  Key *const keys = memory.data(), *const scratch = keys + count;
  const auto positions = reinterpret_cast<ptrdiff_t*>(scratch + count + 1);
  keys_of(keys, values, count, 0);
  top_positions(positions, scratch, keys, count, topk, columns);
  ptrdiff_t least = 0;
  for (ptrdiff_t k = 0; k < topk; ++k) {
    values[k] = values[positions[k]], columns[k] = columns[positions[k]];
    least = keys[positions[k]] < keys[positions[least]] ? k : least;
  }
  return values[least];
}

// Room for one row. A kernel writes it and calls `finish`, which adds what is kept to the batch.
class RowFilter {
  const Algebra& p;
  Batch& batch;
  std::vector<Key> keys;
  void (RowFilter::* const typed_finish)(ptrdiff_t);

  template <class T> void finish_as(ptrdiff_t count) {
    T* const row = reinterpret_cast<T*>(values.get());
    int32_t* const index = columns.get();
    const int spare = p.spare_bits;
    const bool keeps_zeros = p.semiring != PLUS_TIMES, has_threshold = p.threshold;
    ptrdiff_t kept = 0;
    const auto keep = [&](ptrdiff_t start, ptrdiff_t stop, auto passes) {
      for (ptrdiff_t k = start; k < stop; ++k) {
        const T x = wrapped(row[k], spare);
        row[kept] = x, index[kept] = index[k], kept += passes(x) & (keeps_zeros | (x != T{}));
      }
    };
    if constexpr (has_semirings<T>) {
      const T threshold = has_threshold ? read_as<T>(p.threshold) : T{};
      const auto exceeds = [=](T x) { return !has_threshold | (x > threshold); };
      // Top-k takes the row in growing parts. The k-th largest so far rules out most of the next.
      T least = std::is_integral_v<T> ? std::numeric_limits<T>::min()
                                      : -std::numeric_limits<T>::infinity();
      for (ptrdiff_t start = 0, stop; start < count; start = stop) {
        stop = p.topk ? std::min(count, TOPK_GROWTH * std::max(start, p.topk)) : count;
        keep(start, stop, [=](T x) { return exceeds(x) & !(x < least); });
        if (p.topk && kept > p.topk)
          least = keep_top(row, index, kept, p.topk, keys), kept = p.topk;
      }
    } else {
      keep(0, count, [](T) { return true; });
    }
    batch.add_row(row, index, kept);
  }

 public:
  const std::unique_ptr<char[]> values;
  const std::unique_ptr<int32_t[]> columns;

  template <class T>
  RowFilter(const T*, const Algebra& p, Batch& batch, ptrdiff_t longest)
      : p(p),
        batch(batch),
        typed_finish(&RowFilter::finish_as<T>),
        values(new char[longest * sizeof(T)]),
        columns(new int32_t[longest]) {}

  void finish(ptrdiff_t count) { (this->*typed_finish)(count); }
};

}  // namespace sptensor
