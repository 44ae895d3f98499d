// Supernodal forward and back substitution, on the schedule of the analysis.
//
// Going forward, a group adds up in its outbox what it gives to the rows of later groups, and the
// outboxes are emptied in a fixed order after each level. Going back, a group only reads those
// rows.
#pragma once

#include "factors.h"

namespace sptensor::direct {

// The arithmetic on one right-hand side, whose entries are numbers. Vectors run along the rows.
template <class T> struct OneColumn {
  using Entry = T;
  static constexpr int COLUMNS = 1;

  // An entry for each row of a strip.
  struct Rows {
    Strip<T> all{};
    T operator[](int i) const { return lane<T>(&all, i); }
    void add(const Strip<T>& a, T x) { all = multiply_add(a, broadcast(x), all); }
    template <class Get> void fill(Get get) {
      if constexpr (is_complex<T>) {
        SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) all.re[i] = get(i).re,
                                                             all.im[i] = get(i).im;
      } else {
        SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) all[i] = get(i);
      }
    }
    Strip<T> add_dot(const Strip<T>& a, Strip<T> sum) const { return multiply_add(a, all, sum); }
  };

  static T total(const Strip<T>& sum) {
    if constexpr (is_complex<T>) return {add_lanes(sum.re), add_lanes(sum.im)};
    else return add_lanes(sum);
  }
  template <class V> static Real<T> add_lanes(V x) {
    if constexpr (sizeof x == 2 * sizeof(Real<T>)) {
      return x[0] + x[1];
    } else {
      using Half = Vector<Real<T>, sizeof x / sizeof(Real<T>) / 2>;
      return add_lanes(read_as<Half>(&x) +
                       read_as<Half>(reinterpret_cast<char*>(&x) + sizeof(Half)));
    }
  }
  static T spread(T x) { return x; }
  static T read(const T* row, int64_t) { return *row; }
  static void write(T* row, int64_t, T x) { *row = x; }
};

// The same for several at once. An entry is a vector, which runs along the right-hand sides.
template <class T> struct ManyColumns {
  using Entry = Strip<T>;
  static constexpr int COLUMNS = LANES<T>;

  struct Rows {
    Entry all[LANES<T>]{};
    Entry operator[](int i) const { return all[i]; }
    void add(const Strip<T>& a, Entry x) {
      SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) {
        all[i] = multiply_add(broadcast(lane<T>(&a, i)), x, all[i]);
      }
    }
    template <class Get> void fill(Get get) {
      SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) all[i] = get(i);
    }
    Entry add_dot(const Strip<T>& a, Entry sum) const {
      SPTENSOR_UNROLLED for (int i = 0; i < LANES<T>; ++i) {
        sum = multiply_add(broadcast(lane<T>(&a, i)), all[i], sum);
      }
      return sum;
    }
  };

  static Entry total(Entry sum) { return sum; }
  static Entry spread(T x) { return broadcast(x); }
  static Entry read(const T* row, int64_t count) {
    Entry x{};
    for (int c = 0; c < count; ++c) set_lane(x, c, row[c]);
    return x;
  }
  static void write(T* row, int64_t count, const Entry& x) {
    for (int c = 0; c < count; ++c) row[c] = lane<T>(&x, c);
  }
};

// out = inverse(A) @ b, for C-contiguous matrices of `columns` columns. A may be transposed.
struct System {
  void* out;
  const void* b;
  int64_t columns;
  bool is_transposed;
};

// Solves for as many columns of b at a time as `Columns` takes, from `first` up to `stop`.
template <class T, class Columns> struct Substitution final : Rounds {
  using Entry = typename Columns::Entry;
  using Rows = typename Columns::Rows;
  static constexpr int H = LANES<T>;
  // A shared panel takes a round for its square block, and one for the strips under it.
  enum Phase { FORWARD, FORWARD_BELOW, BACK_BELOW, BACK };

  struct Task {
    Batch batch;
    Index start, stop;
  };

  const Factors<T>& factors;
  const Analysis& analysis = *factors.analysis;
  const System system;
  int64_t first;
  const int64_t stop;
  const int threads;
  // With U = L.conj().T, back substitution works on the conjugate of x. Transposing A conjugates
  // it.
  const bool is_hermitian = factors.is_hermitian();
  const bool conjugates = is_hermitian && system.is_transposed;
  const int forward_side = system.is_transposed;
  std::vector<Entry> workspace;
  Entry* const x = workspace.data();
  std::vector<Task> tasks;
  Index level = 0;
  Phase phase = BACK;
  bool has_begun = false;

  Substitution(const Factors<T>& factors, System system, int64_t first, int64_t stop, int threads)
      : factors(factors),
        system(system),
        first(first),
        stop(stop),
        threads(threads),
        workspace(analysis.workspace) {}

  int64_t next_round() override {
    do {
      if (!advance()) return 0;
      list_tasks();
    } while (tasks.empty());
    return tasks.size();
  }

  void work(int64_t number, Poll& poll) override {
    const Task& task = tasks[number];
    for (Index g = task.batch.start; g < task.batch.stop; ++g) {
      const Group& group = analysis.groups[g];
      for (Index step = 0; step <= group.last - group.first; ++step) {
        const Index p = phase < BACK_BELOW ? group.first + step : group.last - step;
        const Panel& panel = analysis.panels[p];
        const Index block = strips_for<T>(panel.width), strips = strips_for<T>(panel.height);
        if (phase == FORWARD) {
          read_b(panel);
          forward(p, group, 0, task.batch.is_shared ? block : strips);
        } else if (phase == FORWARD_BELOW) {
          forward(p, group, task.start, task.stop);
        } else if (phase == BACK_BELOW) {
          back(p, block, strips, task.start, task.stop, true);
        } else {
          back(p, 0, task.batch.is_shared ? block : strips, 0, panel.width, !task.batch.is_shared);
          write_x(panel);
        }
        poll(strips * int64_t{panel.width});
      }
    }
  }

 private:
  bool advance() {
    if (phase == FORWARD) {
      phase = FORWARD_BELOW;
    } else if (phase == FORWARD_BELOW) {
      empty_outboxes();
      if (level + 1 < analysis.level_count) ++level, phase = FORWARD;
      else phase = BACK_BELOW;
    } else if (phase == BACK_BELOW) {
      phase = BACK;
    } else if (level) {
      --level, phase = BACK_BELOW;
    } else {
      if (has_begun) first += Columns::COLUMNS;
      if (first >= stop || !analysis.size) return false;
      if (has_begun) std::fill(workspace.begin(), workspace.end(), Entry{});
      has_begun = true, phase = FORWARD;
    }
    return true;
  }

  void list_tasks() {
    constexpr int64_t MIN_TASK_ENTRIES = 8192;
    tasks.clear();
    const Span<Batch> batches = analysis.levels[level];
    for (const Batch& batch : batches) {
      if (phase == FORWARD || phase == BACK) {
        tasks.push_back({batch, 0, 0});
      } else if (batch.is_shared) {
        // Forward, tasks take strips. Back, they take columns. Either way no sum is split.
        const Panel& panel = analysis.panels[analysis.groups[batch.start].first];
        const int64_t start = phase == FORWARD_BELOW ? strips_for<T>(panel.width) : 0;
        const int64_t count = (start ? strips_for<T>(panel.height) : panel.width) - start;
        const int64_t entries = int64_t{panel.width} * (panel.height - panel.width);
        const int64_t parts =
            std::min((threads - 1) / batches.size(), entries / MIN_TASK_ENTRIES) + 1;
        for (int64_t k = 0; k < parts; ++k) {
          tasks.push_back(
              {batch, Index(start + count * k / parts), Index(start + count * (k + 1) / parts)});
        }
      }
    }
  }

  void empty_outboxes() {
    for (const Batch& batch : analysis.levels[level]) {
      for (Index g = batch.start; g < batch.stop; ++g) {
        const Entry* given = x + analysis.groups[g].outbox;
        for (Index i : analysis.below(analysis.groups[g].last)) x[i] = x[i] + *given++;
      }
    }
  }

  int64_t count() const { return std::min<int64_t>(stop - first, Columns::COLUMNS); }
  int64_t offset(Index row) const { return analysis.order[row] * system.columns + first; }

  void read_b(const Panel& panel) {
    Entry* const own = x + panel.first;
    for (Index j = 0; j < panel.width; ++j) {
      const Entry b =
          Columns::read(static_cast<const T*>(system.b) + offset(panel.first + j), count());
      own[j] = own[j] + (conjugates ? conjugate(b) : b);
    }
    if (factors.kind != GENERAL || system.is_transposed) return;
    for (Index j = 0; j < panel.width; ++j)
      std::swap(own[j], own[factors.exchanges[panel.first + j]]);
  }

  void write_x(const Panel& panel) {
    Entry* const own = x + panel.first;
    for (Index j = panel.width; j-- && factors.kind == GENERAL && system.is_transposed;) {
      std::swap(own[j], own[factors.exchanges[panel.first + j]]);
    }
    for (Index j = 0; j < panel.width; ++j) {
      const Entry result = conjugates != is_hermitian ? conjugate(own[j]) : own[j];
      Columns::write(static_cast<T*>(system.out) + offset(panel.first + j), count(), result);
    }
  }

  void forward(Index p, const Group& group, Index start, Index stop) {
    const Panel panel = analysis.panels[p], &last = analysis.panels[group.last];
    const Strips<T> strips = factors.strips(forward_side, p);
    const Index* const slots = analysis.slots.data() + analysis.rows.starts[p];
    const int64_t end = last.first + last.width, shift = group.outbox - end;
    Entry* const own = x + panel.first;
    for (Index s = start; s < stop; ++s) {
      const Strip<T>* const strip = strips[s];
      const Index top = s * H, known = std::min(top, panel.width);
      const int in_block = std::clamp(panel.width - top, 0, H),
                rows = std::min(panel.height - top, H);
      Rows sums;
      for (Index k = 0; k < known; ++k) {
        prefetch_movable(reinterpret_cast<const char*>(strip + k) + PREFETCH_BYTES);
        sums.add(strip[k], own[k]);
      }
      for (int i = 0; i < in_block; ++i)
        sums.add(strip[top + i], own[top + i] = own[top + i] - sums[i]);
      for (int i = in_block; i < rows; ++i) {
        const int64_t slot = slots[top + i];
        Entry& target = x[slot + (slot < end ? 0 : shift)];
        target = target - sums[i];
      }
    }
  }

  // Take the strips from `start` up to `stop` out of the columns from `left` up to `right`.
  void back(Index p, Index start, Index stop, Index left, Index right, bool divides) {
    const Panel panel = analysis.panels[p];
    const Strips<T> strips = factors.strips(!forward_side, p);
    const Index* const rows = analysis.rows[p].first;
    Entry* const own = x + panel.first;
    Strip<T> sums[MAX_WIDTH];
    for (Index k = left; k < right; ++k) {
      sums[k] = Strip<T>{};
      if (divides) own[k] = factors.mirrored(divide(own[k], factors.pivots[panel.first + k]));
    }
    for (Index s = stop; s-- > start;) {
      const Strip<T>* const strip = strips[s];
      const Index top = s * H;
      // Within the block, each row needs those under it.
      for (Index k = std::min(top + H, right); k-- > top;) {
        Entry rest = own[k] - Columns::total(sums[k]);
        for (Index i = std::min(top + H, panel.height); --i > k;) {
          rest = rest - Columns::spread(lane<T>(strip + k, i - top)) * x[rows[i]];
        }
        own[k] = rest;
      }
      if (!top) break;
      Rows solved;
      if (panel.height - top >= H) solved.fill([&](int i) { return x[rows[top + i]]; });
      else solved.fill([&](int i) { return i < panel.height - top ? x[rows[top + i]] : Entry{}; });
      for (Index k = std::min(top, right); k-- > left;) {
        prefetch_movable(reinterpret_cast<const char*>(strip + k) - PREFETCH_BYTES);
        sums[k] = solved.add_dot(strip[k], sums[k]);
      }
    }
    for (Index k = left; start && k < right; ++k) own[k] = own[k] - Columns::total(sums[k]);
  }

  static Entry divide(Entry entry, T pivot) {
    if constexpr (is_complex<T>) return entry * Columns::spread(reciprocal(pivot));
    else return entry / pivot;
  }

  static constexpr int PREFETCH_BYTES = 2048;
};

template <class T> Rounds* substitution(const Factors<T>& factors, System system, int threads) {
  using Many = Substitution<T, ManyColumns<T>>;
  if (system.columns == 1) return new Substitution<T, OneColumn<T>>(factors, system, 0, 1, threads);
  const int64_t blocks = (system.columns + LANES<T> - 1) / LANES<T>;
  if (blocks < 2 * threads) return new Many(factors, system, 0, system.columns, threads);
  // With so many right-hand sides, each task solves for some of them from start to end.
  const int64_t tasks = std::min<int64_t>(blocks, 4 * threads);
  return new OneRound(tasks, [=, &factors](int64_t task, Poll& poll) {
    const auto column = [&](int64_t k) {
      return std::min(blocks * k / tasks * LANES<T>, system.columns);
    };
    Many part(factors, system, column(task), column(task + 1), 1);
    while (const int64_t count = part.next_round()) {
      for (int64_t k = 0; k < count; ++k) part.work(k, poll);
    }
  });
}

}  // namespace sptensor::direct
