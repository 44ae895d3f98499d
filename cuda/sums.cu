// Segmented sums and products in input order, and scatter-add without a sort.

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

// A small scatter in one launch: a thread for each element of `out` reads all of the labels.
template <class Op> struct ScanLabels : FoldShortRuns<Op, 1> {
  DEVICE void operator()(int64_t item) const {
    const sp_fold_job& job = this->job;
    const int64_t column = item % job.width, row = item / job.width % job.run_count;
    const int64_t slab = item / job.width / job.run_count;
    auto* const target = element<typename Op::Out>(job.out, slab, row, column);
    typename Op::State total;
    this->template begin<1>(&total, target);
    bool found = false;
    for (int64_t k = 0; k < job.count; ++k) {
      if (get(job.labels, k) != row) continue;
      total = Op::step(total, read(element<const typename Op::In>(job.values, slab, k, column)), k);
      found = true;
    }
    if (found) {
      *target = Op::end(total, job, 0, 0);
    } else if (job.start != SP_UPDATE) {
      this->fill(target);
    }
  }
};

template <class Out, class In = Out, bool PACKED = false>
sp_status sum(const sp_fold_job& job, void* scratch, sp_stream stream) {
  using Op = Sum<Out, In>;
  if (!job.labels.data) return fold<PACKED>(job, Op{}, scratch, stream);
  return for_each_item(job.slabs * job.run_count * job.width, stream, ScanLabels<Op>{{{job}}});
}

template <class T> struct Product : Operation<T> {
  DEVICE static Wide<T> begin() { return {1}; }
  DEVICE static Wide<T> step(Wide<T> total, T x, int64_t) { return total * widen(x); }
};

template <class T> sp_status fold_into(const sp_fold_job& job, void* scratch, sp_stream stream) {
  const sp_dtype from = job.values.dtype;
  if (from == job.out.dtype) {
    if (job.op == SP_SUM) {
      constexpr bool packed = is_real_float<T> || (std::is_integral_v<T> && sizeof(T) >= 4);
      return sum<T, T, packed>(job, scratch, stream);
    }
    if (job.op == SP_PROD) return fold(job, Product<T>{}, scratch, stream);
  } else if (job.op == SP_SUM && job.start == SP_UPDATE) {
    if constexpr (is_half<T>) {
      if (from == SP_FLOAT32) return sum<T, float>(job, scratch, stream);
    }
    if constexpr (std::is_same_v<Wide<T>, float>) {
      if (from == SP_FLOAT64) return sum<T, double>(job, scratch, stream);
    }
    if constexpr (std::is_same_v<T, Complex<float>>) {
      if (from == SP_COMPLEX128) return sum<T, Complex<double>>(job, scratch, stream);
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

int64_t sp_fold_scratch_bytes(const sp_fold_job* job) {
  if (job->count <= LongRuns::LEAST_LIMIT || job->labels.data) return 0;
  const bool is_tree = job->op == SP_DOT || job->op == SP_TOTAL || job->op == SP_MEAN;
  return LongRuns::bytes(job->count) +
         is_tree * piece_sum_bytes(job->count, job->slabs * job->width);
}

sp_status sp_fold(const sp_fold_job* job, void* scratch, sp_stream stream) {
  if (job->op != SP_SUM && (job->labels.data || job->start != SP_FRESH)) {
    return cudaErrorInvalidValue;
  }
  switch (job->op) {
    case SP_SUM:
    case SP_PROD: return fold_sum(*job, scratch, stream);
    case SP_TOTAL:
    case SP_MEAN: return fold_total(*job, scratch, stream);
    case SP_DOT: return fold_dot(*job, scratch, stream);
    case SP_MIN:
    case SP_MAX:
    case SP_ARGMIN:
    case SP_ARGMAX: return fold_extreme(*job, scratch, stream);
  }
  return cudaErrorInvalidValue;
}

sp_status sp_add_atomically(sp_slabs out, sp_slabs values, sp_indices index, int64_t slabs,
                            int64_t width, int64_t count, sp_stream stream) {
  if (out.dtype != values.dtype) return cudaErrorInvalidValue;
  const bool packed = has_full_packs<float>(out, width) && has_full_packs<float>(values, width);
  auto add = add_all<double>;
  switch (out.dtype) {
    case SP_FLOAT64: break;
    case SP_FLOAT32: add = packed ? add_all<float, 4> : add_all<float>; break;
    case SP_UINT32:
    case SP_INT32: add = add_all<uint32_t>; break;
    case SP_UINT64:
    case SP_INT64: add = add_all<uint64_t>; break;
    default: return cudaErrorInvalidValue;
  }
  return add(out, values, index, slabs, width, count, stream);
}
