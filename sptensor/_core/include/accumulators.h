// The sparse accumulator of SpGEMM: a sum for each column that the current row has reached.
//
// Three kinds of marks give a column its slot among the sums, and tell which slots are in use:
//   slot_of(column), and its inverse column_of(slot)
//   mark(slot), called before adding to the slot, is true if the slot must be listed
//   has(slot) is true if the row has an entry there
#pragma once

#include "elements.h"

namespace sptensor {

// One thread's memory. Between rows, the sums are the identity of the semiring's addition.
struct Workspace {
  uint32_t* stamps;
  int64_t* keys;
  char* sums;
  ptrdiff_t* touched;
  ptrdiff_t slots;
  // No slot has a later stamp. It starts at its maximum, so that the first use clears the stamps.
  uint32_t stamp;

  // The first of `count` stamps that no slot has.
  SPTENSOR_INLINE uint32_t new_stamps(uint32_t count) {
    if (SPTENSOR_UNLIKELY(stamp > UINT32_MAX - count)) {
      std::memset(stamps, 0, slots * sizeof *stamps);
      stamp = 0;
    }
    stamp += count;
    return stamp - count + 1;
  }
};

// A slot for every column, which is in use if it has the row's stamp.
struct StampMarks {
  static constexpr bool is_dense = true;
  uint32_t* stamps;
  uint32_t stamp;

  SPTENSOR_INLINE StampMarks(Workspace& workspace, ptrdiff_t)
      : stamps(workspace.stamps), stamp(workspace.new_stamps(1)) {}
  SPTENSOR_INLINE ptrdiff_t slot_of(ptrdiff_t column) const { return column; }
  SPTENSOR_INLINE ptrdiff_t column_of(ptrdiff_t slot) const { return slot; }
  SPTENSOR_INLINE bool has(ptrdiff_t slot) const { return stamps[slot] == stamp; }
  SPTENSOR_INLINE bool mark(ptrdiff_t slot) const {
    const bool is_new = stamps[slot] < stamp;
    stamps[slot] = stamp;
    return is_new;
  }
};

// A hash table with linear probing, for a row of at most `entries`.
struct HashMarks : StampMarks {
  static constexpr bool is_dense = false;
  int64_t* keys;
  int shift;

  // The smallest table that is at most a quarter full, so that it stays in cache.
  SPTENSOR_INLINE HashMarks(Workspace& workspace, ptrdiff_t entries)
      : StampMarks(workspace, entries), keys(workspace.keys), shift(leading_zeros(entries) - 2) {}
  SPTENSOR_INLINE ptrdiff_t column_of(ptrdiff_t slot) const { return keys[slot]; }
  SPTENSOR_INLINE ptrdiff_t slot_of(ptrdiff_t column) const {
    uint64_t slot = uint64_t(column) * 0x9e3779b97f4a7c15 >> shift;  // Fibonacci hashing.
    while (has(slot) & (keys[slot] != column)) slot = (slot + 1) & (~uint64_t{0} >> shift);
    keys[slot] = column;
    return slot;
  }
};

// A slot for every column, which is in use if its sum is not zero. That halves the random accesses,
// but suits only a result that drops its zeros: a sum that passes through zero is listed again, and
// is then found empty. 1.13x over StampMarks for a product of e-mail graphs with 0.4 M edges.
template <class T> struct SumMarks {
  static constexpr bool is_dense = true;
  const T* sums;

  SPTENSOR_INLINE SumMarks(Workspace& workspace, ptrdiff_t)
      : sums(reinterpret_cast<const T*>(workspace.sums)) {}
  SPTENSOR_INLINE ptrdiff_t slot_of(ptrdiff_t column) const { return column; }
  SPTENSOR_INLINE ptrdiff_t column_of(ptrdiff_t slot) const { return slot; }
  SPTENSOR_INLINE bool has(ptrdiff_t slot) const { return !mark(slot); }
  SPTENSOR_INLINE bool mark(ptrdiff_t slot) const {
    uint64_t bits[2] = {};
    static_assert(sizeof(T) <= sizeof bits);
    std::memcpy(bits, sums + slot, sizeof(T));
    return (bits[0] | bits[1]) < 1;
  }
};

}  // namespace sptensor
