// A breadth-first numbering, which finds a narrow band however its rows were numbered.
//
// Cuthill and McKee, "Reducing the bandwidth of sparse symmetric matrices", Proc. ACM Nat. Conf.,
// 1969. Neighbours are not sorted by degree, so a full band keeps its order.
#pragma once

#include "graph.h"
#include "rounds.h"

namespace sptensor::direct {

struct Band {
  // How far the entries reach below and above the diagonal.
  Index below = 0, above = 0;

  // Give each row its place. It stops once the band is wider than `most`, so a mesh costs little.
  Rounds* find(Graph rows, Index most, Index* place) {
    return new OneRound(1, [this, rows, most, place](int64_t, Poll& poll) {
      std::fill_n(place, rows.size, NONE);
      Indices order;
      const auto reach = [&](Index i) {
        if (place[i] == NONE) place[i] = Index(order.size()), order.push_back(i);
        return place[i];
      };
      for (Index k = 0, root = 0; k < rows.size && int64_t{below} + above < most; ++k) {
        while (k == Index(order.size())) reach(root++);
        for (Index j : rows[order[k]]) {
          const Index offset = reach(j) - k;
          below = std::max(below, -offset), above = std::max(above, offset);
        }
        poll(rows[order[k]].size() + 1);
      }
    });
  }
};

}  // namespace sptensor::direct
