// Two ways to visit the groups of rows that share an index.
//
// A group's running state is in a slot. A `Table` has a slot for every group and reads the rows in
// input order, and a `Run` is one group of a sorted index. Threads share the runs, or else the
// rows, with a table for each part of them.
#pragma once

#include <algorithm>

#include "index_array.h"

namespace sptensor::grouped {

// With several tables, all parts finish one phase before the next begins. The first two are only
// for a softmax, and the last for it and its tangent.
enum Phase { FIND_PEAKS, SHARE_PEAKS, ACCUMULATE, FINISH, MAP_ROWS, ALL_PHASES };

#define SPTENSOR_VISIT(...) [=](__VA_ARGS__) __attribute__((always_inline))
#define SPTENSOR_GROUP(slot, group) SPTENSOR_VISIT(char* slot, ptrdiff_t group)
#define SPTENSOR_PAIR(slot, other) SPTENSOR_VISIT(char* slot, char* other)
// `number` counts the rows of one call of `each_row`.
#define SPTENSOR_ROW(slot, row, number) SPTENSOR_VISIT(char* slot, ptrdiff_t row, ptrdiff_t number)

struct Table {
  IndexArray index;
  char* slots;
  ptrdiff_t start, stop, first_group, last_group, size, slot_bytes, parts, table_bytes;
  Phase phase;
  void* job;
  bool (*is_cancelled)(void* job);

  SPTENSOR_INLINE bool does(Phase one) const { return phase == ALL_PHASES || phase == one; }

  template <class Visit> SPTENSOR_INLINE void each_group(Visit visit) const {
    for (ptrdiff_t g = first_group; g < last_group; ++g) visit(slots + g * slot_bytes, g);
  }

  // Each slot of the first table with the same one of each later table, in order.
  template <class Visit> SPTENSOR_INLINE void each_pair(Visit visit) const {
    for (ptrdiff_t part = 1; part < parts; ++part) {
      const ptrdiff_t offset = part * table_bytes;
      each_group(SPTENSOR_GROUP(slot, ) { visit(slot, slot + offset); });
    }
  }

  // False if an index is out of range. Each pass checks, as the index may be the caller's own.
  template <bool FETCHES = true, class Visit>
  SPTENSOR_INLINE bool each_row(ptrdiff_t from, ptrdiff_t to, Visit visit) const {
    return index.is_wide ? each_row(static_cast<int64_t*>(index.start), from, to, visit)
                         : each_row(static_cast<int32_t*>(index.start), from, to, visit);
  }

  template <class I, class Visit>
  SPTENSOR_INLINE bool each_row(const I* at, ptrdiff_t from, ptrdiff_t to, Visit visit) const {
    constexpr ptrdiff_t AHEAD = 32, STEP = 1 << 16;
    const ptrdiff_t last_ahead = size * slot_bytes > 1 << 18 ? stop - AHEAD : 0;
    for (ptrdiff_t k = from; k < to;) {
      if (k > start && k % STEP < to - from && is_cancelled(job)) return false;
      const ptrdiff_t end = std::min(k + STEP, to);
      const auto step = [&](ptrdiff_t row) __attribute__((always_inline)) {
        const size_t group = at[row];
        if (SPTENSOR_UNLIKELY(group >= size_t(size))) return false;
        visit(slots + group * slot_bytes, row, row - from);
        return true;
      };
      for (const ptrdiff_t middle = std::min(end, last_ahead); k < middle; ++k) {
        prefetch(slots + size_t(at[k + AHEAD]) * slot_bytes);
        if (!step(k)) return false;
      }
      for (; k < end; ++k) {
        if (!step(k)) return false;
      }
    }
    return true;
  }
};

struct Run {
  IndexArray order;
  char* slot;
  ptrdiff_t group, start, stop;
  // For prefetching: `bytes` of each row of `values`, until the position `end`.
  const char *values, *weights;
  ptrdiff_t stride, bytes, ahead, end;

  SPTENSOR_INLINE bool does(Phase) const { return true; }
  template <class Visit> SPTENSOR_INLINE void each_group(Visit visit) const { visit(slot, group); }
  template <class Visit> SPTENSOR_INLINE void each_pair(Visit) const {}

  template <bool FETCHES = true, class Visit>
  SPTENSOR_INLINE bool each_row(ptrdiff_t from, ptrdiff_t to, Visit visit) const {
    for (ptrdiff_t k = from; k < to; ++k) {
      if (FETCHES && k + ahead < end) {
        const ptrdiff_t offset = order[k + ahead] * stride;
        prefetch_far_row(values + offset, bytes);
        if (weights) prefetch_far_row(weights + offset, bytes);
      }
      visit(slot, order.start ? order[k] : k, k - from);
    }
    return true;
  }
};

}  // namespace sptensor::grouped
