// Segmented sums, products and means, and scatter-add by atomics.

#include "fold.cuh"

namespace sptensor {
namespace {

template <class Out, class In = Out> struct Sum : Operation<Out, In> {
  static constexpr bool UPDATES = true;

  // A wider term is added in its own precision and the total then rounded, as np.add.at does.
  DEVICE static Wide<Out> step(Wide<Out> total, In x, int64_t) {
    return narrow<Wide<Out>>(narrow<Wide<In>>(total) + widen(x));
  }
};

template <class T> struct Product : Operation<T> {
  DEVICE static Wide<T> begin() { return {1}; }
  DEVICE static Wide<T> step(Wide<T> total, T x, int64_t) { return total * widen(x); }
};

template <class T> struct Mean : Operation<T> {
  DEVICE static Wide<T> step(Wide<T> total, T x, int64_t) { return total + widen(x); }

  // Dividing floats as doubles changes no bit, and a double holds any length.
  DEVICE static T end(Wide<T> total, const sp_fold_job&, int64_t, int64_t length) {
    if constexpr (is_complex<T>) {
      return narrow<T>(Complex<double>{total.re / double(length), total.im / double(length)});
    } else {
      return narrow<T>(Wide<T>(total / double(length)));
    }
  }
};

template <class T>
sp_status fold_into(const sp_fold_job& job, void* scratch, sp_stream stream) {
  const sp_dtype from = job.values.dtype;
  if (from == job.out.dtype) {
    if (job.op == SP_SUM) {
      constexpr bool packed = is_real_float<T> || (std::is_integral_v<T> && sizeof(T) >= 4);
      return fold<packed>(job, Sum<T>{}, scratch, stream);
    }
    if (job.op == SP_PROD) return fold(job, Product<T>{}, scratch, stream);
    if constexpr (is_real_float<T> || is_complex<T>) return fold(job, Mean<T>{}, scratch, stream);
  } else if (job.op == SP_SUM && job.start == SP_UPDATE) {
    if constexpr (is_half<T>) {
      if (from == SP_FLOAT32) return fold(job, Sum<T, float>{}, scratch, stream);
    }
    if constexpr (std::is_same_v<Wide<T>, float>) {
      if (from == SP_FLOAT64) return fold(job, Sum<T, double>{}, scratch, stream);
    }
    if constexpr (std::is_same_v<T, Complex<float>>) {
      if (from == SP_COMPLEX128) return fold(job, Sum<T, Complex<double>>{}, scratch, stream);
    }
  }
  return cudaErrorInvalidValue;
}

template <class T, int N> struct AddAtomically {
  sp_slabs out, values;
  sp_indices index;
  int64_t slabs, packs, count;

  DEVICE void operator()(int64_t item) const {
    const int64_t row = item / packs, column = (item - row * packs) * N;
    const int64_t slab = slabs == 1 ? 0 : row / count, k = row - slab * count;
    const auto x = Pack<T, N>::read(element<const T>(values, slab, k, column));
    add_atomically<N>(element<T>(out, slab, get(index, k), column), x.at);
  }
};

template <class T, int N = 1>
sp_status add_all(sp_slabs out, sp_slabs values, sp_indices index, int64_t slabs, int64_t width,
                  int64_t count, sp_stream stream) {
  const AddAtomically<T, N> body{out, values, index, slabs, width / N, count};
  return for_each_item(slabs * count * body.packs, stream, body);
}

}  // namespace

sp_status fold_sum(const sp_fold_job& job, void* scratch, sp_stream stream) {
  return with_wrapping_type(job.out.dtype, [&](auto tag) {
    return fold_into<typename decltype(tag)::type>(job, scratch, stream);
  });
}

}  // namespace sptensor

using namespace sptensor;

int64_t sp_run_scratch_bytes(int64_t count) { return 8 * (1 + count / LongRuns::LEAST_LIMIT); }

sp_status sp_fold(const sp_fold_job* job, void* scratch, sp_stream stream) {
  switch (job->op) {
    case SP_SUM: case SP_PROD: case SP_MEAN: return fold_sum(*job, scratch, stream);
    case SP_DOT: return fold_dot(*job, scratch, stream);
    default: return fold_extreme(*job, scratch, stream);
  }
}

sp_status sp_add_atomically(sp_slabs out, sp_slabs values, sp_indices index, int64_t slabs,
                            int64_t width, int64_t count, sp_stream stream) {
  if (out.dtype != values.dtype) return cudaErrorInvalidValue;
  const bool packed = has_full_packs<float>(out, width) && has_full_packs<float>(values, width);
  auto add = add_all<double>;
  switch (out.dtype) {
    case SP_FLOAT64: break;
    case SP_FLOAT32: add = packed ? add_all<float, 4> : add_all<float>; break;
    case SP_UINT32: case SP_INT32: add = add_all<uint32_t>; break;
    case SP_UINT64: case SP_INT64: add = add_all<uint64_t>; break;
    default: return cudaErrorInvalidValue;
  }
  return add(out, values, index, slabs, width, count, stream);
}
