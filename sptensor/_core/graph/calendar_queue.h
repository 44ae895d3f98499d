// A calendar queue: R. Brown, "Calendar queues: a fast O(1) priority queue implementation for the
// simulation event set problem", Communications of the ACM 31 (1988).
//
// Nodes wait unsorted in a ring of buckets, each for a short range of distances. A binary heap
// orders the current bucket and whatever lies beyond the ring. So the order is exact, and a bad
// width of the buckets costs only what a plain heap would.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "intrinsics.h"

namespace sptensor::graph {

class CalendarQueue {
 public:
  // The ring reaches `span` beyond the current distance. If it `breaks_ties`, the highest of
  // equally distant nodes leaves first, which gives SciPy's predecessors.
  CalendarQueue(double span, bool breaks_ties)
      : scale(std::min(BUCKETS / span, 1e300)), tie_mask(breaks_ties ? UINT32_MAX : 0) {}

  SPTENSOR_INLINE void push(double distance, uint32_t node) {
    if (!filled_words && size < 4) return push_to_heap(distance, node);
    const int64_t bucket = bucket_of(distance);
    if (uint64_t(bucket - current - 1) >= BUCKETS - 1) return push_to_heap(distance, node);
    if (!unused) unused = items.size(), items.emplace_back();
    const uint32_t slot = bucket % BUCKETS, item = unused;
    unused = items[item].next;
    items[item] = {distance, node, heads[slot]};
    heads[slot] = item;
    filled[slot / 64] |= uint64_t(1) << slot % 64;
    filled_words |= uint64_t(1) << slot / 64;
  }

  // Take the nearest node, if any is left. It skips items that `distances` has since improved on.
  SPTENSOR_INLINE bool pop(uint32_t& node, const double* distances) {
    while (true) {
      if (filled_words) {
        const int64_t bucket = size ? bucket_of(heap[0].distance()) : INT64_MAX;
        if (bucket > current) {
          current = std::min(bucket, next_filled());
          empty_current(distances);
          continue;
        }
      } else if (!size) {
        current = 0;
        return false;
      }
      const double distance = heap[0].distance();
      node = uint32_t(heap[0].tie_and_node);
      current = bucket_of(distance);
      pop_from_heap();
      if (distance <= distances[node]) return true;
    }
  }

 private:
  static constexpr uint32_t BUCKETS = 64 * 64;

  struct Item {
    double distance;
    uint32_t node, next;
  };

  // The bits of a distance, which is never negative, have its order.
  struct Key {
    uint64_t bits, tie_and_node;

    double distance() const {
      double value;
      return std::memcpy(&value, &bits, sizeof value), value;
    }
    bool operator<(Key other) const {
      return bits < other.bits + (tie_and_node >> 32 < other.tie_and_node >> 32);
    }
  };

  const double scale;
  const uint32_t tie_mask;
  int64_t current = 0;
  size_t size = 0;
  std::vector<Key> heap{16};
  std::vector<Item> items{1};  // Each bucket's list ends at item 0, and so does that of the unused.
  uint32_t unused = 0, heads[BUCKETS] = {};
  uint64_t filled[64] = {}, filled_words = 0;  // A bit for each bucket, and one for each word.

  int64_t bucket_of(double distance) const { return int64_t(std::min(distance * scale, 1e18)); }

  SPTENSOR_INLINE void push_to_heap(double distance, uint32_t node) {
    Key key{0, uint64_t(~node & tie_mask) << 32 | node};
    std::memcpy(&key.bits, &distance, sizeof distance);
    if (size == heap.size()) heap.resize(2 * size);
    size_t hole = size++;
    for (; hole && key < heap[(hole - 1) / 2]; hole = (hole - 1) / 2)
      heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = key;
  }

  SPTENSOR_INLINE void pop_from_heap() {
    if (!--size) return;
    const Key last = heap[size];
    size_t hole = 0;
    for (size_t child = 1; child < size; hole = child, child = 2 * child + 1) {
      child += heap[child + 1] < heap[child];
      if (!(heap[child] < last)) break;
      heap[hole] = heap[child];
    }
    heap[hole] = last;
  }

  SPTENSOR_INLINE int64_t next_filled() const {
    const uint32_t slot = uint64_t(current) % BUCKETS;
    if (const uint64_t near = filled[slot / 64] >> slot % 64) return current + trailing_zeros(near);
    const uint64_t later = filled_words & (~uint64_t(1) << slot / 64);
    const uint32_t word = trailing_zeros(later ? later : filled_words);
    return current + (64 * word + trailing_zeros(filled[word]) - slot) % BUCKETS;
  }

  SPTENSOR_INLINE void empty_current(const double* distances) {
    const uint32_t slot = uint64_t(current) % BUCKETS;
    while (const uint32_t first = heads[slot]) {
      const Item item = items[first];
      if (item.distance <= distances[item.node]) push_to_heap(item.distance, item.node);
      heads[slot] = item.next;
      items[first].next = unused;
      unused = first;
    }
    filled[slot / 64] &= ~(uint64_t(1) << slot % 64);
    filled_words &= ~(uint64_t(!filled[slot / 64]) << slot / 64);
  }
};

}  // namespace sptensor::graph
