// The residual R = B - A X, and the componentwise backward error max |R| / (|A| |X| + |B|).
//
// Oettli and Prager, "Compatibility of approximate solution of linear equations with given error
// bounds for coefficients and right-hand sides", Numer. Math. 6, 1964.
#pragma once

#include "arithmetic.h"
#include "graph.h"
#include "rounds.h"

namespace sptensor::direct {

struct Residual {
  Graph rows;
  const void *values, *x, *b;
  void* out;
  int64_t columns, tasks;
  // For each column, what is added to the size of each entry of X.
  const double* floors;
  // The largest error in each task's rows. It is infinite if anything is not finite.
  double* errors;

  template <class T> Rounds* compute() const {
    return new OneRound(tasks, [this](int64_t task, Poll& poll) {
      // A copy stays in registers, and tells the compiler if there is one column: 1.2x.
      Residual own = *this;
      if (columns == 1) own.columns = 1, errors[task] = own.rows_of<T>(task, poll);
      else errors[task] = own.rows_of<T>(task, poll);
    });
  }

 private:
  using Complex = std::complex<double>;
  static double widen(double x) { return x; }
  template <class T> static Complex widen(std::complex<T> x) { return x; }

  template <class T> [[gnu::always_inline]] double rows_of(int64_t task, Poll& poll) const {
    double worst = 0;
    for (Index i = rows.size * task / tasks, end = rows.size * (task + 1) / tasks; i < end; ++i) {
      int64_t c = 0;
      for (; c + 4 <= columns; c += 4) worst = std::max(worst, entries<T, 4>(i, c));
      for (; c < columns; ++c) worst = std::max(worst, entries<T, 1>(i, c));
      poll(rows[i].size() * columns + 1);
    }
    return worst;
  }

  // Compute N entries of row i, from column c on, and return their largest error.
  template <class T, int N> [[gnu::always_inline]] double entries(Index i, int64_t c) const {
    decltype(widen(T{})) sums[N]{};
    double bounds[N]{}, worst = 0;
    for (int64_t k = rows.indptr[i]; k < rows.indptr[i + 1]; ++k) {
      const auto a = widen(static_cast<const T*>(values)[k]);
      const T* const row = static_cast<const T*>(x) + rows.indices[k] * columns + c;
      for (int j = 0; j < N; ++j) {
        sums[j] += times(a, widen(row[j]));
        bounds[j] += size_of(a) * (size_of(widen(row[j])) + floors[c + j]);
      }
    }
    // The sum of a long row has rounding errors of its own.
    const double slack = rows[i].size() > 64 ? std::sqrt(rows[i].size() / 64.0) : 1;
    for (int j = 0; j < N; ++j) {
      const auto given = widen(static_cast<const T*>(b)[i * columns + c + j]), r = given - sums[j];
      static_cast<T*>(out)[i * columns + c + j] = T(r);
      const double error = size_of(r) / ((bounds[j] + size_of(given)) * slack + 1e-305);
      worst = std::max(worst, std::isnan(error) ? INFINITY : error);
    }
    return worst;
  }
};

}  // namespace sptensor::direct
