// Hashes of sets of rows.
#pragma once

#include "graph.h"

namespace sptensor::direct {

// A set's hash is the sum of these over its members.
inline uint64_t hash_of(Index member) {
  const uint64_t x = (uint64_t(member) + 1) * 0x9e3779b97f4a7c15;
  return (x ^ x >> 32) * x;
}

// Finds the first of several nodes to have had a hash. Sets with equal hashes are taken to be
// equal: the rare mistake can only cost some fill.
class FirstWithHash {
  struct Slot {
    uint32_t check;
    Index node;
  };
  std::vector<Slot> slots;
  int bits = 0;

 public:
  void reset(int64_t nodes) {
    bits = 64 - __builtin_clzll(2 * nodes + 1);
    slots.resize(std::max(slots.size(), size_t{1} << bits));
    std::fill_n(slots.data(), size_t{1} << bits, Slot{0, NONE});
  }
  const void* home_of(uint64_t hash) const { return &slots[hash >> (64 - bits)]; }
  Index find_or_add(uint64_t hash, Index node) {
    for (size_t k = hash >> (64 - bits);; k = (k + 1) & ((size_t{1} << bits) - 1)) {
      if (slots[k].node == NONE) slots[k] = {uint32_t(hash >> 8), node};
      if (slots[k].check == uint32_t(hash >> 8)) return slots[k].node;
    }
  }
};

}  // namespace sptensor::direct
