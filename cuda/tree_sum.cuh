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

// `Work` is a Fold of fold.cuh.
template <class Work> struct TreeSum : Work {
  using In = typename Work::In;
  using Out = typename Work::Out;
  using State = typename Work::State;
  static constexpr int THREADS = 256, IN_FLIGHT = 4, MAX_TILE = 32;
  static constexpr int64_t PIECE = LongRuns::PIECE;

  struct Shared {
    State totals[THREADS];
  };

  Tiles tiles;
  State* piece_sums;
  bool joins_pieces;

  // PIECE consecutive entries hold the start of at most one first piece and one later piece.
  DEVICE State& piece_sum(int64_t first, int64_t piece, int64_t slab, int64_t column) const {
    const int64_t slot = 2 * (first / PIECE + piece) + (piece == 0);
    return piece_sums[(slot * this->job.slabs + slab) * this->job.width + column];
  }

  DEVICE void operator()(Block block, Shared& shared) const {
    const sp_fold_job& job = this->job;
    const int64_t per_item = job.slabs * tiles.count, tasks = this->long_runs.count() * per_item;
    for (int64_t task = block.index; task < tasks; task += block.count) {
      const LongRuns::Item item = this->long_runs[task / per_item];
      const int64_t first = get(job.runs, item.run), stop = get(job.runs, item.run + 1);
      const int64_t pieces = LongRuns::pieces(stop - first);
      if (joins_pieces && (item.piece > 0 || pieces == 1)) continue;

      const int64_t slab = task % per_item / tiles.count, tile = task % tiles.count << tiles.bits;
      const int lanes = THREADS >> tiles.bits, mask = (1 << tiles.bits) - 1;
      block.phase([&](int thread) {
        const int64_t column = smaller(tile + (thread & mask), job.width - 1);
        const int lane = thread >> tiles.bits;
        State total{};
        if (joins_pieces) {
          for (int64_t piece = lane; piece < pieces; piece += lanes) {
            total = total + piece_sum(first, piece, slab, column);
          }
        } else {
          const int64_t start = first + item.piece * PIECE;
          total = this->template strided_sum<IN_FLIGHT>(
              element<const In>(job.values, slab, 0, column), start + lane,
              smaller(start + PIECE, stop), lanes);
        }
        shared.totals[thread] = total;
      });
      for (int distance = THREADS / 2; distance > mask; distance /= 2) {
        block.phase([&](int thread) {
          if (thread >= distance) return;
          const State total = shared.totals[thread] + shared.totals[thread + distance];
          shared.totals[thread] = total;
          if (distance > mask + 1 || tile + thread >= job.width) return;
          if (joins_pieces || pieces == 1) {
            const int64_t row = get(job.targets, item.run);
            *element<Out>(job.out, slab, row, tile + thread) =
                this->op.end(total, job, first, stop - first);
          } else {
            piece_sum(first, item.piece, slab, tile + thread) = total;
          }
        });
      }
    }
  }
};

// Sum the runs that an earlier kernel has listed.
template <class Work> sp_status sum_long_runs(const Work& work, sp_stream stream) {
  const sp_fold_job& job = work.job;
  if (job.count <= work.long_runs.limit) return cudaSuccess;
  char* const after_list =
      reinterpret_cast<char*>(work.long_runs.list) + LongRuns::bytes(job.count);
  TreeSum<Work> body{work, Tiles(job.width, TreeSum<Work>::MAX_TILE),
                     reinterpret_cast<typename Work::State*>(after_list), false};
  TRY(work.long_runs.finish(job.count, job.slabs * body.tiles.count, stream, body));
  if (job.count <= LongRuns::PIECE) return cudaSuccess;
  body.joins_pieces = true;
  return work.long_runs.finish(job.count, job.slabs * body.tiles.count, stream, body);
}

}  // namespace sptensor
