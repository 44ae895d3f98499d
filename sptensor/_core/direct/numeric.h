// The numeric part of the solver for any dtype, as numeric.pyx sees it.
#pragma once

#include "left_looking.h"
#include "substitution.h"

namespace sptensor::direct {

struct AnyFactors {
  virtual ~AnyFactors() = default;
  // What `factorise` needs for the values, which it aligns itself.
  virtual int64_t bytes() const = 0;
  virtual Rounds* factorise(char* values, void* pivots, Index* exchanges, const Entries* entries,
                            int threads) = 0;
  virtual Rounds* solve(System system, int threads) const = 0;
  virtual void final_places(Index* places) const = 0;
  virtual Rounds* copy_triangle(int side, void* data, Index* indices, int64_t* indptr) const = 0;

  // The first column that had no pivot, or OFF_THE_PATTERN. After success it is beyond any column.
  std::atomic<Index> failure{INT32_MAX};
};

template <class T> struct TypedFactors final : AnyFactors {
  static constexpr uintptr_t ALIGNMENT = 64;
  Factors<T> factors;

  TypedFactors(const Analysis* analysis, Kind kind) : factors(analysis, kind) {}

  int64_t bytes() const override { return factors.starts.back() * sizeof(Strip<T>) + ALIGNMENT; }

  Rounds* factorise(char* values, void* pivots, Index* exchanges, const Entries* entries,
                    int threads) override {
    factors.values = reinterpret_cast<Strip<T>*>(values + -uintptr_t(values) % ALIGNMENT);
    factors.pivots = static_cast<T*>(pivots);
    factors.exchanges = exchanges;
    return new LeftLooking<T>(factors, entries, threads, failure);
  }

  Rounds* solve(System system, int threads) const override {
    return substitution(factors, system, threads);
  }

  void final_places(Index* places) const override { factors.final_places(places); }

  Rounds* copy_triangle(int side, void* data, Index* indices, int64_t* indptr) const override {
    return new OneRound(1, [=](int64_t, Poll& poll) {
      factors.copy_triangle(side, static_cast<T*>(data), indices, indptr, poll);
    });
  }
};

}  // namespace sptensor::direct
