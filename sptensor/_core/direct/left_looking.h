// The supernodal left-looking factorisation A = L D U, where L and U have unit diagonals.
//
// Ng and Peyton, "Block sparse Cholesky algorithms on advanced uniprocessor computers", SIAM J.
// Sci. Comput. 14, 1993. A panel takes its updates in the order of their sources, straight from the
// registers, so nothing but the factors is stored.
//
// U is stored transposed, in panels like those of L. If A is symmetric or Hermitian, L stands for
// both and nothing is pivoted. Otherwise rows are exchanged within a panel's square block, as in
// Schenk and Gärtner, "Solving unsymmetric sparse systems of linear equations with PARDISO", Future
// Gener. Comput. Syst. 20, 2004. Neither is stable for every matrix: the caller checks.
#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>

#include "factors.h"

namespace sptensor::direct {

// The values of A by columns, for L, or by rows, for U.
struct Entries {
  Graph pattern;
  const void* values;
};

// What a running task needs for itself.
template <class T> struct Scratch {
  std::atomic<bool> is_taken{false};
  // Where each row is in the panel at hand. Pages that are never touched cost nothing.
  std::unique_ptr<Index[], decltype(&std::free)> position{nullptr, std::free};
  std::vector<Strip<T>> packed;

  void allocate(Index size, Index widest) {
    position.reset(static_cast<Index*>(std::calloc(size + size_t{1}, sizeof(Index))));
    if (!position) throw std::bad_alloc();
    // A tile may reach beyond the last row.
    packed.resize(widest * strips_for<T>(widest + TILE_COLUMNS<T>));
  }
};

// The work on the rows of a panel that lie in the strips from `start` up to `stop`.
template <class T> struct PanelRows {
  static constexpr int H = LANES<T>, M = TILE_STRIPS<T>, N = TILE_COLUMNS<T>;
  // A diagonal entry is the pivot unless another in the block is so many times larger.
  static constexpr Real<T> PIVOT_RATIO = 10;

  const Factors<T>& factors;
  Scratch<T>& scratch;
  Poll& poll;
  const Index p, start, stop;
  const Analysis& analysis = *factors.analysis;
  const Panel panel = analysis.panels[p];
  const Index* const rows = analysis.rows[p].first;
  const Index first_row = start * H,
              stop_row = Index(std::min<int64_t>(int64_t{stop} * H, panel.height));
  Index* const position = scratch.position.get();

  // Fill the rows with those of A, less the updates. Returns whether A keeps to the pattern.
  bool assemble(const Entries* entries) const {
    for (Index i = first_row; i < stop_row; ++i) position[rows[i]] = i;
    for (int side = 0; side < factors.sides(); ++side) {
      if (!load(factors.strips(side, p), entries[side])) return false;
    }
    for (const Update& update : analysis.updates[p]) {
      const Span<Index> all = analysis.rows[update.source];
      const Index *from = all.first + update.start, *to = all.last;
      if (start) from = std::lower_bound(from, to, rows[first_row]);
      if (stop_row < panel.height) to = std::lower_bound(from, to, rows[stop_row]);
      for (int side = 0; from < to && side < factors.sides(); ++side) {
        subtract(side, update, Index(from - all.first), Index(to - all.first));
      }
    }
    return true;
  }

  // Factorise the strips that hold the square block, column by column as Crout does. Returns the
  // first column that has no pivot, or NONE.
  Index factorise_block() const {
    const Index strips = strips_for<T>(panel.width);
    T* const pivots = factors.pivots + panel.first;
    for (Index j = 0; j < panel.width; ++j) {
      for (int side = 0; side < factors.sides(); ++side) {
        const Strips<T> own = factors.strips(side, p), other = factors.strips(!side, p);
        const Strips<T> row{scratch.packed.data(), j};
        for (Index k = 0; k < j; ++k) row.set(0, k, factors.mirrored(other.get(j, k)) * pivots[k]);
        in_tiles<M>(j / H, strips, [&](auto m, Index s) {
          Tile<T, m(), 1>(own, s, row.rows_at(0), j, nullptr).subtract_from(own, s, j, 1);
        });
        if (side == 0 && factors.kind == GENERAL) exchange_rows(j);
      }
      T pivot = factors.strips(0, p).get(j, j);
      if constexpr (is_complex<T>) pivot.im = factors.is_hermitian() ? 0 : pivot.im;
      pivots[j] = pivot;
      const T inverse = reciprocal(pivot);
      const bool is_positive = read_as<Real<T>>(&pivot) > 0;
      if (!std::isfinite(magnitude(pivot) + magnitude(inverse))) return panel.first + j;
      if (factors.kind == DEFINITE && !is_positive) return panel.first + j;

      const Picks<T> under_diagonal = lane_numbers<T>() > j % H ? lane_numbers<T>() : H;
      for (int side = 0; side < factors.sides(); ++side) {
        const Strips<T> own = factors.strips(side, p);
        own[j / H][j] = pick<T>(own[j / H][j], under_diagonal);
        for (Index s = j / H; s < strips; ++s) own[s][j] = own[s][j] * broadcast(inverse);
      }
    }
    return NONE;
  }

  // Finish the strips under the square block, by a triangular solve with it.
  void solve_with_block() const {
    const Index first = std::max(start, strips_for<T>(panel.width));
    if (first >= stop) return;
    T inverses[MAX_WIDTH];
    for (Index j = 0; j < panel.width; ++j)
      inverses[j] = reciprocal(factors.pivots[panel.first + j]);
    for (int side = 0; side < factors.sides(); ++side) {
      const Strips<T> own = factors.strips(side, p);
      const Strips<T> block = pack(!side, p, 0, panel.width);
      in_tiles<M>(first, stop, [&](auto m, Index s) {
        if (side == 1) exchange_columns(own, s, s + m());
        solve_tile<m()>(own, s, block, inverses);
        poll(panel.width * panel.width / 8);
      });
    }
  }

 private:
  bool load(Strips<T> out, const Entries& entries) const {
    std::memset(static_cast<void*>(out[start]), 0, (out[stop] - out[start]) * sizeof(Strip<T>));
    const Index lowest = rows[first_row];
    const Index end = stop_row < panel.height ? rows[stop_row] : analysis.size;
    const auto* const values = static_cast<const T*>(entries.values);
    const auto column = [&](Index j) {
      return analysis.order[std::min(panel.first + j, analysis.size - 1)];
    };
    for (Index j = 0; j < panel.width; ++j) {
      // The columns of A come in no order.
      prefetch(entries.pattern.indptr + column(j + 16));
      prefetch_row(entries.pattern[column(j + 8)].first, 32);
      prefetch_row(values + entries.pattern.indptr[column(j + 8)], 8 * sizeof(T));
      for (const Index& given : entries.pattern[column(j)]) {
        const Index row = analysis.place[given];
        if (row < std::max(lowest, panel.first + j) || row >= end) continue;
        const Index i = position[row];
        if (i < first_row || i >= stop_row || rows[i] != row) return false;
        out.set(i, j, values[&given - entries.pattern.indices]);
      }
    }
    return true;
  }

  // The rows of a finished panel from `from` up to `to`, multiplied by the pivots.
  Strips<T> pack(int side, Index source, Index from, Index to) const {
    const Strips<T> strips = factors.strips(side, source), out{scratch.packed.data(), strips.width};
    const T* const pivots = factors.pivots + analysis.panels[source].first;
    // Each strip of the result has the end of one of the panel's, and the start of the next.
    const Picks<T> shifted = lane_numbers<T>() + from % H;
    const Picks<T> ends = shifted < H ? shifted : H, starts = shifted < H ? H : shifted - H;
    for (Index s = 0; s < strips_for<T>(to - from); ++s) {
      const Strip<T>*upper = strips[from / H + s],
            *lower = strips[std::min(from / H + s + 1, (to - 1) / H)];
      for (Index k = 0; k < strips.width; ++k) {
        const Strip<T> joined = pick<T>(upper[k], ends) + pick<T>(lower[k], starts);
        out[s][k] = factors.mirrored(joined) * broadcast(pivots[k]);
      }
    }
    return out;
  }

  // Subtract what the source's rows from `from` up to `to` contribute.
  void subtract(int side, Update update, Index from, Index to) const {
    const Index* const source_rows = analysis.rows[update.source].first;
    const Strips<T> a = factors.strips(side, update.source), out = factors.strips(side, p);
    const Strips<T> b = pack(!side, update.source, update.start, std::min(update.stop, to));
    in_tiles<M>(from / H, strips_for<T>(to), [&](auto m, Index s) {
      // Nothing above the diagonal is needed.
      const Index columns = std::min({update.stop, to, (s + m()) * H}) - update.start;
      subtract_tiles<m()>(out, a, s, b, source_rows, from, to, update.start, columns);
      poll(columns * a.width / 8 + 1);
    });
  }

  // Some of a source strip's rows, and the strip of the target that they fall in.
  struct Piece {
    Picks<T> picks;
    Strip<T>* out;
  };

  template <int m>
  void subtract_tiles(Strips<T> out, Strips<T> a, Index strip, Strips<T> b,
                      const Index* source_rows, Index from, Index to, Index first_column,
                      Index columns) const {
    Piece pieces[m * H + 1];
    int ends[m], count = 0;
    for (int i = 0; i < m; ++i) {
      const Index top = (strip + i) * H;
      uint32_t latest = UINT32_MAX;
      for (Index k = std::max(top, from); k < std::min(top + H, to); ++k) {
        const uint32_t row = position[source_rows[k]];
        // Without a branch, which would be mispredicted.
        pieces[count + 1].picks = Picks<T>{} + H;
        count += row / H != latest;
        latest = row / H;
        pieces[count].out = out[latest];
        reinterpret_cast<LaneNumber<T>*>(&pieces[count].picks)[row % H] = k - top;
      }
      ends[i] = count;
    }
    // The next tile of the source comes from memory while this one is in use.
    const char* upcoming = reinterpret_cast<const char*>(a[strip + m]);
    const char* const beyond =
        reinterpret_cast<const char*>(a[std::min(strip + 2 * m, strips_for<T>(to))]);
    const auto step = [&](auto n, Index j) __attribute__((always_inline)) {
      constexpr int width = n();  // GCC does not unroll a loop whose bound is a call.
      const Tile<T, m, width> tile(a, strip, b.rows_at(j), a.width,
                                   upcoming < beyond ? upcoming : (const char*)a[strip]);
      upcoming += 64 * a.width;
      const Index* const targets = source_rows + first_column + j;
      int k = 0;
      SPTENSOR_UNROLLED for (int i = 0; i < m; ++i) {
        while (k < ends[i]) {
          const Piece piece = pieces[++k];
          SPTENSOR_UNROLLED for (int c = 0; c < width; ++c) {
            if (c >= columns - j) break;
            Strip<T>& target = piece.out[targets[c] - panel.first];
            target = target - pick<T>(tile.sums[i][c], piece.picks);
          }
        }
      }
    };
    Index j = 0;
    for (; columns - j > N / 2; j += N) step(Count<N>{}, j);
    if (j < columns) step(Count<N / 2>{}, j);
  }

  template <int m>
  void solve_tile(Strips<T> own, Index s, Strips<T> block, const T* inverses) const {
    for (Index first = 0; first < panel.width; first += N) {
      const Index end = std::min(first + N, panel.width);
      if (first) {
        Tile<T, m, N>(own, s, block.rows_at(first), first, (const char*)own[s + m])
            .subtract_from(own, s, first, end - first);
      }
      const Strips<T> recent{own[s] + first, own.width};
      for (Index j = first; j < end; ++j) {
        const Tile<T, m, 1> tile(recent, 0, block.rows_at(j, first), j - first, nullptr);
        SPTENSOR_UNROLLED for (int i = 0; i < m; ++i) {
          own[s + i][j] = (own[s + i][j] - tile.sums[i][0]) * broadcast(inverses[j]);
        }
      }
    }
  }

  // Threshold partial pivoting. What is right of the diagonal is in the panel of U, transposed.
  void exchange_rows(Index j) const {
    const Strips<T> lower = factors.strips(0, p), upper = factors.strips(1, p);
    Index best = j;
    Real<T> largest = PIVOT_RATIO * magnitude(lower.get(j, j));
    for (Index i = j + 1; i < panel.width; ++i) {
      if (const Real<T> size = magnitude(lower.get(i, j)); size > largest) best = i, largest = size;
    }
    factors.exchanges[panel.first + j] = best;
    for (Index c = 0; best != j && c < strips_for<T>(panel.width) * H; ++c) {
      const auto get = [&](Index i) { return c <= i ? lower.get(i, c) : upper.get(c, i); };
      const auto set = [&](Index i, T x) { c <= i ? lower.set(i, c, x) : upper.set(c, i, x); };
      const T x = get(j);
      set(j, get(best));
      set(best, x);
    }
  }

  void exchange_columns(Strips<T> upper, Index from, Index to) const {
    for (Index j = 0; j < panel.width; ++j) {
      const Index other = factors.exchanges[panel.first + j];
      for (Index s = from; other != j && s < to; ++s) std::swap(upper[s][j], upper[s][other]);
    }
  }
};

// Each level takes two rounds. In the first, batches are factorised, and shared panels assembled
// in pieces, the first of which has the square block. In the second, the other pieces are finished.
template <class T> struct LeftLooking final : Rounds {
  struct Task {
    Batch batch;
    Index start, stop;
  };

  const Factors<T>& factors;
  const Analysis& analysis = *factors.analysis;
  Entries entries[2];
  std::vector<Scratch<T>> scratches;
  std::vector<Task> tasks;
  Index level = -1;
  bool is_second_round = true;
  std::atomic<Index>& failure;

  LeftLooking(const Factors<T>& factors, const Entries* given, int threads,
              std::atomic<Index>& failure)
      : factors(factors), entries{given[0], given[1]}, scratches(threads), failure(failure) {
    Index widest = 0;
    for (const Panel& panel : analysis.panels) widest = std::max(widest, panel.width);
    for (Scratch<T>& scratch : scratches) scratch.allocate(analysis.size, widest);
  }

  int64_t next_round() override {
    if (failure < analysis.size) return 0;
    if ((is_second_round = !is_second_round)) {
      const auto is_done = [](const Task& task) { return task.start == 0; };
      tasks.erase(std::remove_if(tasks.begin(), tasks.end(), is_done), tasks.end());
      return tasks.empty() ? next_round() : tasks.size();
    }
    tasks.clear();
    if (++level == analysis.level_count) return 0;
    const Span<Batch> batches = analysis.levels[level];
    for (const Batch& batch : batches) {
      const Panel& panel = analysis.panels[analysis.groups[batch.start].first];
      tasks.push_back({batch, 0, strips_for<T>(panel.width)});
    }
    // Each piece packs the short operands again, so pieces are as large as the threads allow.
    const Index pieces = Index((3 * (scratches.size() - 1)) / batches.size() + 1),
                M = TILE_STRIPS<T>;
    for (const Batch& batch : batches) {
      if (!batch.is_shared) continue;
      const Panel& panel = analysis.panels[analysis.groups[batch.start].first];
      const Index block = strips_for<T>(panel.width), strips = strips_for<T>(panel.height);
      const Index step = std::max((strips - block) / (pieces * M) + 1, 96 / (M * LANES<T>)) * M;
      for (Index s = block; s < strips; s += step) {
        tasks.push_back({batch, s, std::min(s + step, strips)});
      }
    }
    return tasks.size();
  }

  void work(int64_t task, Poll& poll) override {
    Scratch<T>* scratch = scratches.data();
    while (scratch->is_taken.exchange(true)) {
      if (++scratch == scratches.data() + scratches.size()) scratch = scratches.data();
    }
    attempt([&] { work(tasks[task], *scratch, poll); });
    scratch->is_taken = false;
  }

  void work(const Task& task, Scratch<T>& scratch, Poll& poll) {
    const bool is_shared = task.batch.is_shared;
    for (Index g = task.batch.start; g < task.batch.stop; ++g) {
      for (Index p = analysis.groups[g].first; p <= analysis.groups[g].last; ++p) {
        const Index stop = is_shared ? task.stop : strips_for<T>(analysis.panels[p].height);
        const PanelRows<T> part{factors, scratch, poll, p, task.start, stop};
        if (!is_second_round && !part.assemble(entries)) return fail(OFF_THE_PATTERN);
        if (task.start == 0) {
          if (const Index column = part.factorise_block(); column != NONE) return fail(column);
        }
        if (is_second_round || !is_shared) part.solve_with_block();
        poll(64);
      }
    }
  }

  // The round is always finished, so the column that is reported does not depend on timing.
  void fail(Index column) {
    Index least = failure;
    while (column < least && !failure.compare_exchange_weak(least, column)) {}
  }
};

}  // namespace sptensor::direct
