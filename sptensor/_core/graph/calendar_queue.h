// A calendar queue: R. Brown, "Calendar queues: a fast O(1) priority queue implementation for the
// simulation event set problem", Communications of the ACM 31 (1988).
//
// Nodes wait unsorted in a ring of buckets, each for a short range of distances. A binary heap
// orders the current bucket and whatever lies beyond the ring. So the order is exact, and a bad
// width of the buckets costs only what a plain heap would.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "intrinsics.h"

namespace sptensor::graph {

class CalendarQueue {
 public:
  struct Item {
    double distance;
    uint32_t node, next;

    // Among equal distances the highest node leaves first, which gives SciPy's predecessors.
    bool operator<(const Item& other) const {
      return (distance > other.distance) | ((distance == other.distance) & (node < other.node));
    }
  };

  // The ring reaches `span` beyond the current distance.
  explicit CalendarQueue(double span) : scale(std::min(BUCKETS / span, 1e300)) {}

  SPTENSOR_INLINE void push(double distance, uint32_t node) {
    const int64_t bucket = bucket_of(distance);
    if (uint64_t(bucket - current - 1) >= BUCKETS - 1) return push_to_heap({distance, node, 0});
    if (!unused) unused = items.size(), items.emplace_back();
    const uint32_t slot = bucket % BUCKETS, item = unused;
    unused = items[item].next;
    items[item] = {distance, node, heads[slot]};
    heads[slot] = item;
    filled[slot / 64] |= uint64_t(1) << slot % 64;
    filled_words |= uint64_t(1) << slot / 64;
  }

  // Take the nearest item that is not above its node's entry in `distances`, if there is one.
  SPTENSOR_INLINE bool pop(Item& nearest, const double* distances) {
    while (true) {
      const int64_t bucket = heap.empty() ? INT64_MAX : bucket_of(heap[0].distance);
      if (bucket > current && filled_words) {
        current = std::min(bucket, next_filled());
        empty_current(distances);
      } else if (heap.empty()) {
        current = 0;
        return false;
      } else {
        current = bucket;
        nearest = heap[0];
        std::pop_heap(heap.begin(), heap.end());
        heap.pop_back();
        if (nearest.distance <= distances[nearest.node]) return true;
      }
    }
  }

 private:
  static constexpr uint32_t BUCKETS = 64 * 64;

  double scale;
  int64_t current = 0;
  std::vector<Item> heap, items{1};  // Lists of `items` end at item 0.
  uint32_t unused = 0, heads[BUCKETS] = {};
  uint64_t filled[64] = {}, filled_words = 0;  // A bit for each bucket, and one for each word.

  int64_t bucket_of(double distance) const { return int64_t(std::min(distance * scale, 1e18)); }

  SPTENSOR_INLINE void push_to_heap(Item item) {
    heap.push_back(item);
    std::push_heap(heap.begin(), heap.end());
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
      if (item.distance <= distances[item.node]) push_to_heap(item);
      heads[slot] = item.next;
      items[first].next = unused;
      unused = first;
    }
    filled[slot / 64] &= ~(uint64_t(1) << slot % 64);
    filled_words &= ~(uint64_t(!filled[slot / 64]) << slot / 64);
  }
};

}  // namespace sptensor::graph
