// Gaussian elimination with partial pivoting in a band.
//
// Martin and Wilkinson, "Solution of symmetric and unsymmetric band equations and the calculation
// of eigenvectors of band matrices", Numer. Math. 9, 1967. A multiplier stays where it was made,
// so a solve repeats the exchanges between its steps.
#pragma once

#include "arithmetic.h"
#include "graph.h"
#include "rounds.h"

namespace sptensor::direct {

struct BandLU {
  Index size, below, above;
  // Where each row and column of A is in the band.
  const Index* place;
  // A row has `below` more entries on its right, for the exchanges. Pivots are stored inverted.
  void* values;
  // For each step, how far down its pivot was, and then how far right its row of U reaches.
  uint8_t* steps;
  // False if a pivot is zero or not finite, or if A is not within the band.
  bool is_complete = false;
  // About the largest ratio of a row of |L| |U| to that of A, which bounds the backward error.
  double growth = 0;

  template <class T> Rounds* factorise(Graph rows, const void* data) {
    return new OneRound(1, [this, rows, data](int64_t, Poll& poll) {
      is_complete = load(rows, static_cast<const T*>(data), poll) && eliminate<T>(poll);
    });
  }

  // `x` is scratch of the shape of `b`. Each task takes some of the columns.
  template <class T>
  Rounds* solve(void* out, void* x, const void* b, int64_t columns, bool is_transposed,
                int64_t tasks) const {
    return new OneRound(tasks, [=, *this](int64_t task, Poll& poll) {
      const int64_t first = columns * task / tasks, count = columns * (task + 1) / tasks - first;
      const auto with = [&](auto n) {
        T* const own = static_cast<T*>(x) + first * size;
        for (int64_t i = 0; i < size; ++i, poll(n)) {
          for (int64_t c = 0; c < n; ++c)
            own[place[i] * n + c] = static_cast<const T*>(b)[i * columns + first + c];
        }
        is_transposed ? substitute_transposed(own, n, poll) : substitute(own, n, poll);
        for (int64_t i = 0; i < size; ++i, poll(n)) {
          for (int64_t c = 0; c < n; ++c)
            static_cast<T*>(out)[i * columns + first + c] = own[place[i] * n + c];
        }
      };
      count == 1 ? with(std::integral_constant<int64_t, 1>{}) : with(count);
    });
  }

 private:
  // Row i, indexed by the column.
  template <class T> T* row(int64_t i) const {
    return static_cast<T*>(values) + i * (2 * below + above) + below;
  }
  Index last_below(Index k) const { return std::min(k + below, size - 1); }

  template <class T> bool load(Graph rows, const T* data, Poll& poll) const {
    for (Index i = 0; i < size; ++i) {
      const Index k = place[i];
      std::fill_n(row<T>(k) + k - below, 2 * below + above + 1, T{});
      for (const Index& j : rows[i]) {
        if (place[j] < k - below || place[j] > k + above) return false;
        row<T>(k)[place[j]] = data[&j - rows.indices];
      }
      poll(below + above + 1);
    }
    return true;
  }

  template <class T> static double largest(const T* first, const T* last) {
    double most = 0;
    for (; first <= last; ++first) most = std::max(most, size_of(*first));
    return most;
  }

  template <class T> bool eliminate(Poll& poll) {
    // The sizes in A and in |L| |U| of the rows under way, of which there are fewer than 256.
    struct {
      double given, grown;
    } sizes[256];
    for (Index k = 0, reach = 0, next = 0; k < size; ++k) {
      for (; next <= last_below(k); ++next) {
        const T* const diagonal = row<T>(next) + next;
        sizes[next % 256] = {largest(diagonal - below, diagonal + above), 0};
      }
      Index best = k;
      for (Index i = k + 1; i <= last_below(k); ++i) {
        if (size_of(row<T>(i)[k]) > size_of(row<T>(best)[k])) best = i;
      }
      reach = std::min(std::max(reach, best + above), size - 1);
      steps[2 * int64_t{k}] = best - k, steps[2 * int64_t{k} + 1] = reach - k;
      T* const top = row<T>(k);
      if (best != k) std::swap_ranges(top + k, top + reach + 1, row<T>(best) + k);
      std::swap(sizes[k % 256], sizes[best % 256]);
      const double most = largest(top + k, top + reach);
      growth = std::max(growth, (sizes[k % 256].grown + most) / sizes[k % 256].given);
      const T inverse = T{1} / top[k];
      if (!std::isfinite(size_of(top[k]) + size_of(inverse))) return false;
      top[k] = inverse;
      for (Index i = k + 1; i <= last_below(k); ++i) {
        T* const target = row<T>(i);
        const T multiplier = target[k] = times(target[k], inverse);
        if (multiplier == T{}) continue;
        sizes[i % 256].grown += size_of(multiplier) * most;
        for (Index j = k + 1; j <= reach; ++j) target[j] -= times(multiplier, top[j]);
      }
      poll(below * below + 1);
    }
    return true;
  }

  // The steps of a solve, on rows of n entries.
  template <class T, class N> static void subtract(T* __restrict out, T a, const T* x, N n) {
    for (int64_t c = 0; c < n; ++c) out[c] -= times(a, x[c]);
  }
  template <class T, class N> void divide(T* x, int64_t k, N n) const {
    const T inverse = row<T>(k)[k];
    for (int64_t c = 0; c < n; ++c) x[k * n + c] = times(x[k * n + c], inverse);
  }
  template <class T, class N> void exchange(T* x, int64_t k, N n) const {
    if (steps[2 * k]) std::swap_ranges(x + k * n, x + (k + 1) * n, x + (k + steps[2 * k]) * n);
  }

  template <class T, class N> void substitute(T* x, N n, Poll& poll) const {
    for (int64_t k = 0; k < size; ++k, poll(n)) {
      exchange(x, k, n);
      for (int64_t i = k + 1; i <= last_below(k); ++i)
        subtract(x + i * n, row<T>(i)[k], x + k * n, n);
    }
    for (int64_t k = size - 1; k >= 0; --k, poll(n)) {
      for (int64_t j = k + steps[2 * k + 1]; j > k; --j)
        subtract(x + k * n, row<T>(k)[j], x + j * n, n);
      divide(x, k, n);
    }
  }

  // The same for one column. Keeping the last step's result in a register gains 1.2x.
  template <class T> void substitute(T* x, std::integral_constant<int64_t, 1> n, Poll& poll) const {
    if (!size) return;
    const BandLU lu = *this;
    T last = x[0];
    for (int64_t k = 0; k + 1 < lu.size; ++k, poll(n)) {
      if (lu.steps[2 * k]) std::swap(last, x[k + lu.steps[2 * k]]);
      x[k] = last;
      for (int64_t i = lu.last_below(k); i > k + 1; --i) x[i] -= times(lu.row<T>(i)[k], last);
      last = lu.below ? x[k + 1] - times(lu.row<T>(k + 1)[k], last) : x[k + 1];
    }
    x[lu.size - 1] = last;
    for (int64_t k = lu.size - 1; k >= 0; --k, poll(n)) {
      const T* const u = lu.row<T>(k);
      T sum = x[k];
      for (int64_t j = k + lu.steps[2 * k + 1]; j > k + 1; --j) sum -= times(u[j], x[j]);
      if (lu.steps[2 * k + 1]) sum -= times(u[k + 1], last);
      x[k] = last = times(sum, u[k]);
    }
  }

  template <class T, class N> void substitute_transposed(T* x, N n, Poll& poll) const {
    for (int64_t k = 0; k < size; ++k, poll(n)) {
      divide(x, k, n);
      for (int64_t j = k + 1; j <= k + steps[2 * k + 1]; ++j)
        subtract(x + j * n, row<T>(k)[j], x + k * n, n);
    }
    for (int64_t k = size - 1; k >= 0; --k, poll(n)) {
      for (int64_t i = last_below(k); i > k; --i) subtract(x + k * n, row<T>(i)[k], x + i * n, n);
      exchange(x, k, n);
    }
  }
};

}  // namespace sptensor::direct
