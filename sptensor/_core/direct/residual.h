// The residual R = B - A X, and the componentwise backward error max |R| / (|A| |X| + |B|).
//
// Oettli and Prager, "Compatibility of approximate solution of linear equations with given error
// bounds for coefficients and right-hand sides", Numer. Math. 6, 1964.
#pragma once

#include <cmath>
#include <complex>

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
      double worst = 0;
      for (Index i = rows.size * task / tasks; i < rows.size * (task + 1) / tasks; ++i) {
        int64_t c = 0;
        for (; c + 4 <= columns; c += 4) worst = std::max(worst, entries<T, 4>(i, c));
        for (; c < columns; ++c) worst = std::max(worst, entries<T, 1>(i, c));
        poll(rows[i].size() * columns + 1);
      }
      errors[task] = worst;
    });
  }

 private:
  using Complex = std::complex<double>;
  static double widen(double x) { return x; }
  template <class T> static Complex widen(std::complex<T> x) { return x; }
  static double size(double x) { return std::abs(x); }
  static double size(Complex x) { return std::abs(x.real()) + std::abs(x.imag()); }
  static double times(double x, double y) { return x * y; }
  static Complex times(Complex x, Complex y) {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  }

  // Compute N entries of row i, from column c on, and return their largest error.
  template <class T, int N> double entries(Index i, int64_t c) const {
    decltype(widen(T{})) sums[N]{};
    double bounds[N]{}, worst = 0;
    for (int64_t k = rows.indptr[i]; k < rows.indptr[i + 1]; ++k) {
      const auto a = widen(static_cast<const T*>(values)[k]);
      const T* const row = static_cast<const T*>(x) + rows.indices[k] * columns + c;
      for (int j = 0; j < N; ++j) {
        sums[j] += times(a, widen(row[j]));
        bounds[j] += size(a) * (size(widen(row[j])) + floors[c + j]);
      }
    }
    // The sum of a long row has rounding errors of its own.
    const double slack = rows[i].size() > 64 ? std::sqrt(rows[i].size() / 64.0) : 1;
    for (int j = 0; j < N; ++j) {
      const auto given = widen(static_cast<const T*>(b)[i * columns + c + j]), r = given - sums[j];
      static_cast<T*>(out)[i * columns + c + j] = T(r);
      const double error = size(r) / ((bounds[j] + size(given)) * slack + 1e-305);
      worst = std::max(worst, std::isnan(error) ? INFINITY : error);
    }
    return worst;
  }
};

}  // namespace sptensor::direct
