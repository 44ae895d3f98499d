// Sums of long runs whose order of addition is free. The tree follows from the runs alone.
//
// Each piece of a run gets a thread block for each tile of columns. A second kernel adds up the
// pieces of each run that has several.
#pragma once

#include "long_runs.cuh"
#include "numbers.cuh"

namespace sptensor {

// The scratch for the pieces' sums, each of at most 16 bytes.
inline int64_t piece_sum_bytes(int64_t entries, int64_t columns) {
  return entries > LongRuns::PIECE ? 2 * (entries / LongRuns::PIECE + 1) * columns * 16 : 0;
}

// The most threads that share a row.
constexpr int MAX_TREE_TILE = 32;

// The running sums of N columns.
template <class State, int N> struct Totals {
  State at[N];

  DEVICE void add(const State* other) { UNROLL for (int c = 0; c < N; ++c) at[c] = at[c] + other[c]; }
};

// `Work` is a Fold of fold.cuh. A thread takes N columns.
template <class Work, int N> struct TreeSum : Work {
  using In = typename Work::In;
  using Out = typename Work::Out;
  using State = typename Work::State;
  static constexpr int THREADS = 256;
  static constexpr int64_t PIECE = LongRuns::PIECE;

  struct Shared { Totals<State, N> totals[THREADS]; };

  int tile_bits;
  int64_t tiles;
  State* piece_sums;
  bool joins_pieces;

  // PIECE consecutive entries hold the start of at most one first piece and one later piece.
  DEVICE State* piece_sum(int64_t first, int64_t piece, int64_t slab, int64_t column) const {
    const int64_t slot = 2 * (first / PIECE + piece) + (piece == 0);
    return piece_sums + (slot * this->job.slabs + slab) * this->job.width + column;
  }

  DEVICE void operator()(Block block, Shared& shared) const {
    const sp_fold_job& job = this->job;
    const int64_t per_item = job.slabs * tiles, tasks = this->long_runs.count() * per_item;
    for (int64_t task = block.index; task < tasks; task += block.count) {
      const LongRuns::Item item = this->long_runs[task / per_item];
      const int64_t first = get(job.runs, item.run), stop = get(job.runs, item.run + 1);
      const int64_t pieces = LongRuns::pieces(stop - first);
      if (joins_pieces && (item.piece > 0 || pieces == 1)) continue;

      const int64_t slab = task % per_item / tiles, tile = task % tiles << tile_bits;
      const int lanes = THREADS >> tile_bits, mask = (1 << tile_bits) - 1;
      block.phase([&](int thread) {
        const int64_t column = smaller((tile + (thread & mask)) * N, job.width - N);
        const int lane = thread >> tile_bits;
        Totals<State, N> totals{};
        if (joins_pieces) {
          for (int64_t piece = lane; piece < pieces; piece += lanes) {
            totals.add(piece_sum(first, piece, slab, column));
          }
        } else {
          const int64_t start = first + item.piece * PIECE;
          totals = this->template strided_sum<N>(element<const In>(job.values, slab, 0, column),
                                                 start + lane, smaller(start + PIECE, stop), lanes);
        }
        shared.totals[thread] = totals;
      });
      for (int distance = THREADS / 2; distance > mask; distance /= 2) {
        block.phase([&](int thread) {
          if (thread >= distance) return;
          shared.totals[thread].add(shared.totals[thread + distance].at);
          const int64_t column = (tile + thread) * N;
          if (distance > mask + 1 || column >= job.width) return;
          for (int c = 0; c < N; ++c) {
            const State total = shared.totals[thread].at[c];
            if (joins_pieces || pieces == 1) {
              *element<Out>(job.out, slab, get(job.targets, item.run), column + c) =
                  this->op.end(total, job, first, stop - first);
            } else {
              *piece_sum(first, item.piece, slab, column + c) = total;
            }
          }
        });
      }
    }
  }
};

// Sum the runs that an earlier kernel has listed, with 2**tile_bits threads side by side.
template <int N, class Work>
sp_status sum_long_runs(const Work& work, int tile_bits, sp_stream stream) {
  const sp_fold_job& job = work.job;
  if (job.count <= work.long_runs.limit) return cudaSuccess;
  char* const after_list = reinterpret_cast<char*>(work.long_runs.list) + LongRuns::bytes(job.count);
  const int64_t tiles = ((job.width / N - 1) >> tile_bits) + 1;
  TreeSum<Work, N> body{work, tile_bits, tiles, reinterpret_cast<typename Work::State*>(after_list)};
  TRY(work.long_runs.finish(job.count, job.slabs * tiles, stream, body));
  if (job.count <= LongRuns::PIECE) return cudaSuccess;
  body.joins_pieces = true;
  return work.long_runs.finish(job.count, job.slabs * tiles, stream, body);
}

}  // namespace sptensor
