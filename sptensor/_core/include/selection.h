// Order statistics: the k largest of a line, and the element of a given rank.
//
// Values are first turned into int64 keys with the same order, so one selection serves every dtype.
#pragma once

#include <algorithm>
#include <limits>

#include "elements.h"

namespace sptensor {

using Key = int64_t;
constexpr Key MAX_KEY = std::numeric_limits<Key>::max();

// NaN is the largest, as in NumPy's sort. Zero of either sign has the key 0, except as a uint64.
template <class T> SPTENSOR_INLINE Key key_of(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    const Key bits = bit_cast<Key>(double(x) + 0.0);
    return x != x ? MAX_KEY : bits ^ (bits < 0 ? MAX_KEY : 0);
  } else {
    return std::is_signed_v<T> ? Key(x) : Key(x) ^ ~MAX_KEY;
  }
}

// `flip` is 0, or -1 to reverse the order.
template <class T> void keys_of(Key* keys, const T* values, ptrdiff_t count, Key flip) {
  for (ptrdiff_t k = 0; k < count; ++k) keys[k] = key_of(values[k]) ^ flip;
}

// Move the keys below `pivot` to the front and count them: Lomuto's scheme, with no branch.
inline ptrdiff_t partition(Key* keys, ptrdiff_t count, Key pivot) {
  ptrdiff_t below = 0;
  for (ptrdiff_t k = 0; k < count; ++k) {
    const Key key = keys[k];
    keys[k] = keys[below];
    keys[below] = key;
    below += key < pivot;
  }
  return below;
}

// The key with `rank` smaller ones before it, by quickselect. The keys are reordered.
inline Key select_key(Key* keys, ptrdiff_t count, ptrdiff_t rank) {
  for (int rounds = 0; count > 1; ++rounds) {
    if (rounds > 64) {  // Bad pivots must not make this quadratic.
      std::sort(keys, keys + count);
      return keys[rank];
    }
    const Key a = keys[0], b = keys[count / 2], c = keys[count - 1];
    const Key pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    ptrdiff_t below = partition(keys, count, pivot);
    if (!below) {
      below = pivot == MAX_KEY ? count : partition(keys, count, pivot + 1);
      if (rank < below) return pivot;
    }
    if (rank < below) count = below;
    else keys += below, count -= below, rank -= below;
  }
  return keys[0];
}

// Write the ascending positions of the `wanted` largest of more keys than that. Ties go to the
// lowest `index`, or position if that is null. `positions` and `scratch` have room for all.
inline void top_positions(ptrdiff_t* positions, Key* scratch, const Key* keys, ptrdiff_t count,
                          ptrdiff_t wanted, const int32_t* index) {
  // Split the keys into `wanted` groups. The least of their maxima is a floor that so many keys
  // reach, and that rules out most others: 1.7x for the top 20 of rows with 370 entries.
  Key floor = ~MAX_KEY;
  if (const ptrdiff_t size = count / wanted; size >= 4) {
    floor = MAX_KEY;
    for (const Key* group = keys; group < keys + wanted * size; group += size) {
      Key most = ~MAX_KEY;
      for (ptrdiff_t k = 0; k < size; ++k) most = std::max(most, group[k]);
      floor = std::min(floor, most);
    }
  }
  ptrdiff_t found = 0;
  for (ptrdiff_t k = 0; k < count; ++k) positions[found] = k, found += keys[k] >= floor;
  for (ptrdiff_t k = 0; k < found; ++k) scratch[k] = keys[positions[k]];
  const Key least = select_key(scratch, found, found - wanted);

  const auto index_at = [index](ptrdiff_t at) { return index ? Key(index[at]) : Key(at); };
  ptrdiff_t ties = 0, room = wanted, kept = 0;
  for (ptrdiff_t k = 0; k < found; ++k) {
    scratch[ties] = index_at(positions[k]);
    ties += keys[positions[k]] == least;
    room -= keys[positions[k]] > least;
  }
  const Key last = index ? select_key(scratch, ties, room - 1) : scratch[room - 1];
  for (ptrdiff_t k = 0; k < found; ++k) {
    const ptrdiff_t at = positions[kept] = positions[k];
    kept += (keys[at] > least) | ((keys[at] == least) & (index_at(at) <= last));
  }
}

// Replace each of `ranks` by the key of that rank among the keys and `zeros` further zeros, or by
// MAX_KEY if a value is NaN.
template <class T>
void order_statistics(Key* ranks, ptrdiff_t wanted, Key* keys, const T* values, ptrdiff_t count,
                      ptrdiff_t zeros) {
  ptrdiff_t negatives = 0, nans = 0;
  for (ptrdiff_t k = 0; k < count; ++k) {
    negatives += std::is_signed_v<T> && key_of(values[k]) < 0;
    nans += values[k] != values[k];
  }
  const bool sorts = wanted > 8;  // Bounds the cost of many ranks at O(n log n).
  bool has_keys = false;
  for (Key* rank = ranks; rank < ranks + wanted; ++rank) {
    if (nans || (negatives <= *rank && *rank < negatives + zeros)) {
      *rank = nans ? MAX_KEY : key_of(T{});
      continue;
    }
    if (!has_keys) {
      keys_of(keys, values, count, 0);
      if (sorts) std::sort(keys, keys + count);
      has_keys = true;
    }
    const ptrdiff_t stored = *rank < negatives ? *rank : *rank - zeros;
    *rank = sorts ? keys[stored] : select_key(keys, count, stored);
  }
}

}  // namespace sptensor
