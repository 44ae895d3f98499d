// Rank sort (enumeration sort) of a few integers, with no data-dependent branch.
#pragma once

#include "lanes.h"

namespace sptensor {

// ranks[i] = how many of words[:count] are below words[i]. Both arrays are read and written up to
// a multiple of two vectors, and `count` is at most a few dozen, since the work is quadratic.
template <class Word> SPTENSOR_INLINE void rank_words(Word* ranks, const Word* words, int count) {
  constexpr int N = lanes<Word>;
  static_assert(2 * vector_bytes <= 64, "callers pad the arrays by only 64 bytes");
  for (int at = 0; at < count; at += 2 * N) {
    const auto first = load<N>(words + at), second = load<N>(words + at + N);
    Vector<Word, N> first_ranks{}, second_ranks{};
#pragma GCC unroll 4
    for (int other = 0; other < count; ++other) {
      first_ranks -= first > words[other];
      second_ranks -= second > words[other];
    }
    store<N>(ranks + at, first_ranks);
    store<N>(ranks + at + N, second_ranks);
  }
}

}  // namespace sptensor
