// Minimum degree on several threads. Runs of the breadth-first numbering are eliminated apart, all
// but their borders, and then what is left of them is eliminated together.
//
// Ashcraft and Liu, "Robust ordering of sparse matrices using multisection", SIAM J. Matrix Anal.
// Appl. 19, 1998.
#pragma once

#include "minimum_degree.h"

namespace sptensor::direct {

// If the parts stop early, the order is about as good as that of one part. If they go on, their
// borders become separators.
class Multisection final : public Rounds {
  const CompressedGraph& graph;
  const Index part_count;
  const double share, margin;
  Index* const rows;
  QuotientGraph quotient;
  std::vector<MinimumDegree> parts;
  int round = 0;

 public:
  Multisection(const CompressedGraph& graph, Index parts, double share, double margin, Index* rows)
      : graph(graph), part_count(parts), share(share), margin(margin), rows(rows) {}

  int64_t next_round() override {
    if (++round > 1) return round == 2;
    quotient.nodes.resize(graph.size() + part_count * MinimumDegree::BUCKETS);
    quotient.adjacent.resize(graph.indices.size());
    quotient.twins.resize(graph.size());
    for (Index k = 0; k < part_count; ++k) {
      parts.emplace_back(quotient, graph.size() + k * MinimumDegree::BUCKETS);
    }
    return part_count;
  }

  void work(int64_t task, Poll& poll) override {
    MinimumDegree& part = parts[task];
    if (round == 1) {
      const int64_t size = graph.size();
      part.add(graph, Index(size * task / part_count), Index(size * (task + 1) / part_count), poll);
      part.eliminate_until(std::max(share * part.rows_left, margin * part.frozen_rows), poll);
    } else {
      for (Index k = 1; k < part_count; ++k) part.adopt(parts[k], poll);
      part.thaw(poll);
      part.eliminate_until(0, poll);
      graph.expand(part.order.data(), rows);
    }
  }
};

}  // namespace sptensor::direct
