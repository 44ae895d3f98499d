// Segmented reduction in input order: each element of the result adds its terms one at a time.
//
// An operation gives the types In, Term, State and Out, and the functions begin(), step(state,
// term, k), where k counts from the start of the run, and end(state, job, first, length). If it is
// a sum that may be taken in ANY_ORDER, its long runs go to tree_sum.cuh.
#pragma once

#include "tree_sum.cuh"

namespace sptensor {

// The defaults of an operation.
template <class OutType, class InType = OutType> struct Operation {
  using In = InType;
  using Term = In;
  using Out = OutType;
  using State = Wide<Out>;
  static constexpr bool WEIGHTED = false, UPDATES = false, ANY_ORDER = false;

  DEVICE static Term term(In x, In) { return x; }
  DEVICE static State begin() { return {}; }
  DEVICE static Out end(State state, const sp_fold_job&, int64_t, int64_t) {
    return narrow<Out>(state);
  }
};

template <class Op> struct Fold {
  using In = typename Op::In;
  using Out = typename Op::Out;
  using State = typename Op::State;

  sp_fold_job job;
  Op op;
  LongRuns long_runs;

  DEVICE In weight(int64_t k) const {
    if constexpr (Op::WEIGHTED) {
      return read(static_cast<const In*>(job.weights) + k);
    } else {
      return In{};
    }
  }

  // The sum over the entries first, first + step, ... before `stop`, in one column.
  template <int IN_FLIGHT>
  DEVICE State strided_sum(const In* source, int64_t first, int64_t stop, int step) const {
    State total{};
    for (; first < stop; first += IN_FLIGHT * step) {
      const Batch batch{first, stop - 1, step};
      int64_t rows[IN_FLIGHT];
      State terms[IN_FLIGHT];
      get(rows, job.order, batch);
      UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        terms[i] = op.term(read(source + rows[i] * job.values.row_stride), weight(batch[i]));
      }
      UNROLL for (int i = 0; i < IN_FLIGHT; ++i) total = batch.has(i) ? total + terms[i] : total;
    }
    return total;
  }

  template <int N> DEVICE void begin(State* states, const Out* target) const {
    UNROLL for (int c = 0; c < N; ++c) states[c] = op.begin();
    if constexpr (Op::UPDATES) {
      if (job.start == SP_UPDATE) {
        const auto before = Pack<Out, N>::load(target);
        UNROLL for (int c = 0; c < N; ++c) states[c] = widen(before.at[c]);
      }
    }
  }
};

// A thread takes N columns of one run. Neighbouring threads make coalesced reads.
template <class Op, int N> struct FoldShortRuns : Fold<Op> {
  using In = typename Op::In;
  using Out = typename Op::Out;
  static constexpr int IN_FLIGHT = 4;

  DEVICE void operator()(int64_t item) const {
    const sp_fold_job& job = this->job;
    const int64_t packs = job.width / N, row = item / packs, column = (item - row * packs) * N;
    const int64_t slab = job.slabs == 1 ? 0 : row / job.run_count;
    const int64_t run = row - slab * job.run_count;
    const int64_t first = get(job.runs, run), length = get(job.runs, run + 1) - first;
    Out* target = element<Out>(job.out, slab, get(job.targets, run), column);
    const In* source = element<const In>(job.values, slab, 0, column);

    if (length > this->long_runs.limit) {
      const int64_t pieces = Op::ANY_ORDER ? LongRuns::pieces(length) : 1;
      if (slab == 0 && column == 0) this->long_runs.add(run, pieces);
    } else if (length == 0) {
      if (job.start != SP_UPDATE) fill(target);
    } else if (Op::UPDATES && length == 1 && job.start == SP_MERGE) {
      const In* only = source + get(job.order, first) * job.values.row_stride;
      Pack<Out, N>::read(reinterpret_cast<const Out*>(only)).store(target);
    } else {
      reduce(target, source, first, int(length));
    }
  }

  DEVICE void fill(Out* target) const {
    Pack<Out, N> result;
    UNROLL for (Out& x : result.at) memcpy(static_cast<void*>(&x), this->job.fill, sizeof x);
    result.store(target);
  }

  DEVICE void reduce(Out* target, const In* source, int64_t first, int length) const {
    const sp_fold_job& job = this->job;
    const Op& op = this->op;
    typename Op::State states[N];
    this->template begin<N>(states, target);
    for (int k = 0; k < length; k += IN_FLIGHT) {
      const Batch batch{first + k, first + length - 1, 1};
      int64_t rows[IN_FLIGHT];
      In weights[IN_FLIGHT];
      Pack<In, N> packs[IN_FLIGHT];
      get(rows, job.order, batch);
      UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        weights[i] = this->weight(batch[i]);
        packs[i] = Pack<In, N>::read(source + rows[i] * job.values.row_stride);
      }
      UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        UNROLL for (int c = 0; c < N; ++c) {
          const auto next = op.step(states[c], op.term(packs[i].at[c], weights[i]), k + i);
          states[c] = k + i < length ? next : states[c];
        }
      }
    }
    Pack<Out, N> result;
    UNROLL for (int c = 0; c < N; ++c) result.at[c] = op.end(states[c], job, first, length);
    result.store(target);
  }
};

// A block takes a tile of a few columns of one run, with warp specialisation and double buffering.
// The first warp reduces the terms in one half of shared memory, with a thread for each column,
// while the other warps load the other half. So a long run is bound by the latency of its
// additions, and not by that of memory.
template <class Op> struct FoldLongRuns : Fold<Op> {
  using In = typename Op::In;
  using Out = typename Op::Out;
  using Term = typename Op::Term;
  static constexpr int REDUCERS = 32, LOADERS = 256, THREADS = REDUCERS + LOADERS;
  static constexpr int IN_FLIGHT = (sizeof(Term) <= 4 ? 16 : 64 / sizeof(Term)) >> Op::WEIGHTED;
  static constexpr int STAGED = LOADERS * IN_FLIGHT;
  static constexpr int MAX_TILE = sizeof(In) <= 4 ? 8 : 32 / sizeof(In);

  struct Shared {
    Term terms[2][STAGED];
    typename Op::State states[MAX_TILE];
  };

  Tiles tiles;

  DEVICE void operator()(Block block, Shared& shared) const {
    const int64_t per_run = this->job.slabs * tiles.count;
    const int64_t tasks = this->long_runs.count() * per_run;
    for (int64_t task = block.index; task < tasks; task += block.count) {
      const int64_t run = this->long_runs[task / per_run].run, part = task % per_run;
      reduce(block, shared, run, part / tiles.count, (part % tiles.count) << tiles.bits);
    }
  }

  DEVICE void reduce(Block block, Shared& shared, int64_t run, int64_t slab, int64_t column) const {
    const sp_fold_job& job = this->job;
    const int64_t first = get(job.runs, run), length = get(job.runs, run + 1) - first;
    const int columns = int(smaller<int64_t>(1 << tiles.bits, job.width - column));
    const int rows = STAGED >> tiles.bits;
    int half = 0;
    for (int64_t fetched = 0; fetched < length + rows; fetched += rows, half ^= 1) {
      block.phase([&](int thread) {
        if (thread >= REDUCERS && fetched < length) {
          const int slot = thread - REDUCERS;
          const int offset = smaller(slot & ((1 << tiles.bits) - 1), columns - 1);
          const Batch batch{first + fetched + (slot >> tiles.bits), first + length - 1,
                            LOADERS >> tiles.bits};
          stage(shared.terms[half] + slot, element<const In>(job.values, slab, 0, column + offset),
                batch);
        } else if (thread < columns) {
          auto& state = shared.states[thread];
          const auto target = [&] {
            return element<Out>(job.out, slab, get(job.targets, run), column + thread);
          };
          if (fetched == 0) return this->template begin<1>(&state, target());
          const int64_t done = fetched - rows;
          const int count = int(smaller<int64_t>(rows, length - done));
          state = fold(state, shared.terms[half ^ 1] + thread, done, count);
          if (fetched >= length) *target() = this->op.end(state, job, first, length);
        }
      });
    }
  }

  DEVICE void stage(Term* terms, const In* source, Batch batch) const {
    int64_t rows[IN_FLIGHT];
    Term fetched[IN_FLIGHT];
    get(rows, this->job.order, batch);
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
      const In x = read(source + rows[i] * this->job.values.row_stride);
      fetched[i] = this->op.term(x, this->weight(batch[i]));
    }
    UNROLL for (int i = 0; i < IN_FLIGHT; ++i) terms[i * LOADERS] = fetched[i];
  }

  template <class State>
  DEVICE State fold(State state, const Term* terms, int64_t done, int count) const {
    int k = 0;
    for (; k + IN_FLIGHT <= count; k += IN_FLIGHT) {
      UNROLL for (int i = 0; i < IN_FLIGHT; ++i) {
        state = this->op.step(state, terms[(k + i) << tiles.bits], done + k + i);
      }
    }
    for (; k < count; ++k) state = this->op.step(state, terms[k << tiles.bits], done + k);
    return state;
  }
};

// With PACKED, there is also a kernel that moves 16 bytes at a time. All give the same bits.
template <bool PACKED = false, class Op>
sp_status fold(const sp_fold_job& job, Op op, void* scratch, sp_stream stream) {
  using In = typename Op::In;
  constexpr int N = PACKED ? FULL_PACK<In> : 1;
  const bool packed =
      PACKED && has_full_packs<In>(job.values, job.width) && has_full_packs<In>(job.out, job.width);
  const int64_t threads_per_run = job.slabs * (packed ? job.width / N : job.width);
  if (threads_per_run == 0 || job.run_count == 0) return cudaSuccess;

  // A run unbalances the load only if it is longer than the average work of a resident thread.
  // The limit decides which runs are trees, so it must not depend on the alignment.
  const double share = double(job.count) * job.slabs * ((job.width + N - 1) / N) / (1 << 19);
  const int64_t limit = int64_t(std::clamp<double>(share, LongRuns::LEAST_LIMIT, 1 << 20));
  const Fold<Op> work{job, op, {static_cast<unsigned long long*>(scratch), limit}};
  const int64_t items = job.run_count * threads_per_run;
  TRY(work.long_runs.clear(job.count, stream));
  TRY(packed ? for_each_item(items, stream, FoldShortRuns<Op, N>{work})
             : for_each_item(items, stream, FoldShortRuns<Op, 1>{work}));

  if constexpr (Op::ANY_ORDER) {
    return sum_long_runs(work, stream);
  } else {
    const Tiles tiles(job.width, FoldLongRuns<Op>::MAX_TILE);
    return work.long_runs.finish(job.count, job.slabs * tiles.count, stream,
                                 FoldLongRuns<Op>{work, tiles});
  }
}

// The operations are in four files, which compile in parallel.
sp_status fold_sum(const sp_fold_job& job, void* scratch, sp_stream stream);
sp_status fold_total(const sp_fold_job& job, void* scratch, sp_stream stream);
sp_status fold_extreme(const sp_fold_job& job, void* scratch, sp_stream stream);
sp_status fold_dot(const sp_fold_job& job, void* scratch, sp_stream stream);

}  // namespace sptensor
