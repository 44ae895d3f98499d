// Segmented sums and means that are accurate for runs of any length.

#include "fold.cuh"

namespace sptensor {
namespace {

// Floats add in double precision, and round once.
template <class T> struct Total : Operation<T> {
  using Term = std::conditional_t<is_complex<T>, Complex<double>,
                                  std::conditional_t<is_real_float<T>, double, T>>;
  using State = Term;
  static constexpr bool ANY_ORDER = true;

  DEVICE static Term term(T x, T) { return narrow<Term>(widen(x)); }
  DEVICE static State begin() { return {}; }
  DEVICE static State step(State total, Term x, int64_t) { return total + x; }

  DEVICE static T end(State total, const sp_fold_job& job, int64_t, int64_t length) {
    if (job.op == SP_MEAN) {
      if constexpr (is_complex<T>) total = {total.re / length, total.im / length};
      if constexpr (is_real_float<T>) total /= length;
    }
    return narrow<T>(total);
  }
};

}  // namespace

sp_status fold_total(const sp_fold_job& job, void* scratch, sp_stream stream) {
  if (job.out.dtype != job.values.dtype) return cudaErrorInvalidValue;
  return with_wrapping_type(job.out.dtype, [&](auto tag) -> sp_status {
    using T = typename decltype(tag)::type;
    if constexpr (is_real_float<T> || is_complex<T>) {
      return fold<is_real_float<T>>(job, Total<T>{}, scratch, stream);
    } else if constexpr (sizeof(T) == 8) {
      if (job.op == SP_TOTAL) return fold(job, Total<T>{}, scratch, stream);
    }
    return cudaErrorInvalidValue;
  });
}

}  // namespace sptensor
