// The arguments and results of searches for shortest paths.
#pragma once

#include <limits>

#include "adjacency.h"

namespace sptensor::graph {

// Each search fills a row of `distances` and, unless that is null, of `predecessors`.
struct Paths {
  static constexpr int32_t NO_NODE = -9999;  // As in SciPy.

  Adjacency sides[2];  // The graph, and its transpose if edges also lead backwards.
  int side_count;
  const int32_t* sources;
  int64_t searches, sources_per_search;
  double limit;
  double* distances;
  int32_t* predecessors;
  int32_t* origins;  // Null, or for a single search the source that is nearest to each node.

  // Mark all nodes as not reached, and then reach the search's sources and `visit` them.
  template <class Visit> void start(int64_t search, Poll& poll, Visit visit) const {
    const int64_t nodes = sides[0].nodes, row = search * nodes;
    std::fill_n(distances + row, nodes, std::numeric_limits<double>::infinity());
    if (predecessors) std::fill_n(predecessors + row, nodes, NO_NODE);
    if (origins) std::fill_n(origins, nodes, NO_NODE);
    poll(nodes);
    for (int64_t k = 0; k < sources_per_search; ++k) {
      const int32_t source = sources[search * sources_per_search + k];
      if (distances[row + source] == 0) continue;
      distances[row + source] = 0;
      if (origins) origins[source] = source;
      visit(uint32_t(source));
    }
  }

  SPTENSOR_INLINE void link(int64_t search, uint32_t node, uint32_t predecessor) const {
    predecessors[search * sides[0].nodes + node] = predecessor;
    if (origins) origins[node] = origins[predecessor];
  }
};

}  // namespace sptensor::graph
