// The patterns that the solver's algorithms read and build.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace sptensor::direct {

// A row or column. Positions among entries are int64_t, since factors can pass 2**31 of them.
using Index = int32_t;
using Indices = std::vector<Index>;
constexpr Index NONE = -1;

template <class T> struct Span {
  const T *first, *last;
  const T* begin() const { return first; }
  const T* end() const { return last; }
  int64_t size() const { return last - first; }
};

// Adjacency lists in a caller's arrays, as CSR has them.
struct Graph {
  Index size;
  const int64_t* indptr;
  const Index* indices;
  Span<Index> operator[](Index k) const { return {indices + indptr[k], indices + indptr[k + 1]}; }
};

// Lists that lie end to end. To fill them: `count` each item, `allocate`, and `append` each item.
template <class T> struct Lists {
  std::vector<int64_t> starts;
  std::vector<T> items;

  explicit Lists(Index lists = 0) : starts(int64_t{lists} + 2) {}
  void count(Index k, int64_t more = 1) { starts[int64_t{k} + 2] += more; }
  void allocate() {
    for (size_t k = 2; k < starts.size(); ++k) starts[k] += starts[k - 1];
    items.resize(starts.back());
  }
  void append(Index k, T item) { items[starts[k + 1]++] = item; }
  Span<T> operator[](Index k) const {
    return {items.data() + starts[k], items.data() + starts[k + 1]};
  }
};

}  // namespace sptensor::direct
