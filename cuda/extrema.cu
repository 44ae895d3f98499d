// Segmented min, max, argmin and argmax. NaN beats any number.

#include "fold.cuh"

namespace sptensor {
namespace {

template <class W> DEVICE bool beats(bool is_min, W x, W best) {
  return (is_min ? x < best : best < x) || x != x;
}

template <class T> struct Extreme : Operation<T> {
  bool is_min;

  DEVICE Wide<T> step(Wide<T> best, T x, int64_t k) const {
    return k == 0 || beats(is_min, widen(x), best) ? widen(x) : best;
  }
};

template <class T> struct FirstExtreme : Operation<int64_t, T> {
  struct State {
    Wide<T> best;
    int64_t k;
  };
  bool is_min;

  DEVICE static State begin() { return {}; }
  DEVICE State step(State state, T x, int64_t k) const {
    const bool wins =
        k == 0 || (beats(is_min, widen(x), state.best) && !(state.best != state.best));
    return {wins ? widen(x) : state.best, wins ? k : state.k};
  }
  DEVICE static int64_t end(State state, const sp_fold_job& job, int64_t first, int64_t) {
    return get(job.order, first + state.k);
  }
};

}  // namespace

sp_status fold_extreme(const sp_fold_job& job, void* scratch, sp_stream stream) {
  const bool is_min = job.op == SP_MIN || job.op == SP_ARGMIN;
  const bool is_arg = job.op == SP_ARGMIN || job.op == SP_ARGMAX;
  if (job.out.dtype != (is_arg ? SP_INT64 : job.values.dtype)) return cudaErrorInvalidValue;
  return with_type(job.values.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    return is_arg ? fold(job, FirstExtreme<T>{{}, is_min}, scratch, stream)
                  : fold(job, Extreme<T>{{}, is_min}, scratch, stream);
  });
}

}  // namespace sptensor
