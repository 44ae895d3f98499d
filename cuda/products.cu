// SpMV and SpMM for CSR, and SDDMM.
//
// The order of addition follows from the shapes alone, never from the GPU or from an address.

#include "fold.cuh"

namespace sptensor {
namespace {

template <class T> struct Dot : Operation<T> {
  using Term = Wide<T>;
  static constexpr bool WEIGHTED = true, ANY_ORDER = true;

  DEVICE static Term term(T x, T weight) { return widen(weight) * widen(x); }
  DEVICE static Term step(Term total, Term x, int64_t) { return total + x; }
};

// The log2 of the team size that gives each thread about `share` of the `length` terms.
int team_bits(int64_t length, int share) {
  int bits = 0;
  while (bits < 5 && int64_t{share} << bits < length) ++bits;
  return bits;
}

// CSR-vector: a team of threads for each row.
template <class T> struct MatvecShortRows : Fold<Dot<T>> {
  static constexpr int IN_FLIGHT = 4;

  int lane_bits;

  DEVICE void operator()(int64_t item) const {
    const sp_fold_job& job = this->job;
    const int lanes = 1 << lane_bits, lane = int(item & (lanes - 1));
    const int64_t row = item >> lane_bits;
    const int64_t first = get(job.runs, row), stop = get(job.runs, row + 1);
    if (stop - first > this->long_runs.limit) {
      if (lane == 0) this->long_runs.add(row, LongRuns::pieces(stop - first));
      return;
    }
    const T* const x = static_cast<const T*>(job.values.data);
    const auto total = team_sum(lanes, lane, [&](int own) {
      return this->template strided_sum<IN_FLIGHT>(x, first + own, stop, lanes);
    });
    if (lane == 0) *element<T>(job.out, 0, row, 0) = narrow<T>(total);
  }
};

template <class T> sp_status matvec(const sp_fold_job& job, void* scratch, sp_stream stream) {
  if (job.run_count == 0) return cudaSuccess;
  const int bits = team_bits(job.count / job.run_count, 4);
  const int64_t limit = std::max(LongRuns::LEAST_LIMIT, int64_t{64} << bits);
  const Fold<Dot<T>> work{job, {}, {static_cast<unsigned long long*>(scratch), limit}};
  TRY(work.long_runs.clear(job.count, stream));
  TRY(for_each_item(job.run_count << bits, stream, MatvecShortRows<T>{work, bits}));
  return sum_long_runs(work, stream);
}

template <class T, int N> struct DotRows {
  static constexpr int IN_FLIGHT = 2;

  T* out;
  const T *left, *right;
  sp_indices rows, columns;
  int64_t width;
  int lane_bits;

  DEVICE void operator()(int64_t item) const {
    const int lanes = 1 << lane_bits, lane = int(item & (lanes - 1));
    const int64_t k = item >> lane_bits;
    const T *a = left + get(rows, k) * width, *b = right + get(columns, k) * width;
    const auto total = team_sum(lanes, lane, [&](int own) {
      Wide<T> sum{};
      for (int64_t column = own * N; column < width; column += IN_FLIGHT * lanes * N) {
        const Batch batch{column, width - N, lanes * N};
        UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
          const auto x = Pack<T, N>::read(a + batch[i]), y = Pack<T, N>::read(b + batch[i]);
          auto next = sum;
          UNROLL for (int c = 0; c < N; ++c) next = next + Dot<T>::term(x.at[c], y.at[c]);
          sum = batch.has(i) ? next : sum;
        }
      }
      return sum;
    });
    if (lane == 0) out[k] = narrow<T>(total);
  }
};

}  // namespace

sp_status fold_dot(const sp_fold_job& job, void* scratch, sp_stream stream) {
  if (job.out.dtype != job.values.dtype) return cudaErrorInvalidValue;
  return with_wrapping_type(job.out.dtype, [&](auto tag) {
    using T = typename decltype(tag)::type;
    if (job.slabs * job.width == 1 && !job.targets.data) return matvec<T>(job, scratch, stream);
    return fold<is_real_float<T>>(job, Dot<T>{}, scratch, stream);
  });
}

}  // namespace sptensor

using namespace sptensor;

sp_status sp_dot_rows(void* out, const void* left, sp_indices rows, const void* right,
                      sp_indices columns, sp_dtype dtype, int64_t width, int64_t count,
                      sp_stream stream) {
  if ((reinterpret_cast<uintptr_t>(left) | reinterpret_cast<uintptr_t>(right)) % 16) {
    return cudaErrorMisalignedAddress;
  }
  return with_wrapping_type(dtype, [&](auto tag) -> sp_status {
    using T = typename decltype(tag)::type;
    constexpr int N = is_real_float<T> ? FULL_PACK<T> : 1;
    const bool packed = width % N == 0;
    const int bits = team_bits(packed ? width / N : width, 4);
    T* const results = static_cast<T*>(out);
    const T *a = static_cast<const T*>(left), *b = static_cast<const T*>(right);
    const int64_t items = count << bits;
    if (packed) {
      return for_each_item(items, stream, DotRows<T, N>{results, a, b, rows, columns, width, bits});
    }
    return for_each_item(items, stream, DotRows<T, 1>{results, a, b, rows, columns, width, bits});
  });
}
