// The symbolic analysis: the factor's pattern in panels, and a schedule for threads.
//
// Small subtrees are tasks, and the rest of the tree goes level by level, after Geist and Ng, "Task
// scheduling for parallel sparse Cholesky factorization", Int. J. Parallel Program. 18, 1989.
// Nothing here depends on the values, their dtype or the number of threads.
#pragma once

#include "supernodes.h"

namespace sptensor::direct {

// A wider supernode is cut into panels, so that a few rows of one stay in the L1 cache.
constexpr Index MAX_WIDTH = 144;

// Columns that share a pattern. Their first `width` rows are their own, and form a square block.
struct Panel {
  Index first, width, height, parent;
};

// The rows of the panel `source` from `start` up to `stop` are columns of another panel.
struct Update {
  Index source, start, stop;
};

// A run of panels that one thread does in turn. All but the last have their parents in the run.
struct Group {
  Index first, last;
  // A solve adds up what the group gives to later rows from this place of its workspace on.
  int64_t outbox;
};

// Groups of one level that make one task, or else one large panel, which threads share.
struct Batch {
  Index start, stop;
  bool is_shared;
};

struct Analysis {
  Index size = 0;
  // The matrix's rows in the order of elimination, and the inverse of that.
  Indices order, place;
  std::vector<Panel> panels;
  Lists<Index> rows;
  // For each of `rows.items`, its place among its group's columns, followed by the outbox.
  Indices slots;
  Lists<Update> updates;
  std::vector<Group> groups;
  // The batches of a level depend only on those of earlier levels.
  Lists<Batch> levels;
  Index level_count = 0;
  int64_t workspace = 0;

  Rounds* build(const EliminationTree& tree) {
    const auto supernodes = std::make_shared<Supernodes>();
    return new Steps{
        {1, [=, &tree](int64_t, Poll& poll) { *supernodes = find_supernodes(tree, poll); }},
        {2, [=, &tree](int64_t half, Poll& poll) { list_rows(tree, *supernodes, half, poll); }},
        {1, [=, &tree](int64_t, Poll& poll) { finish(tree, std::move(*supernodes), poll); }}};
  }

  Span<Index> below(Index p) const { return {rows[p].first + panels[p].width, rows[p].last}; }

 private:
  void finish(const EliminationTree& tree, Supernodes supernodes, Poll& poll) {
    size = Index(tree.order.size());
    order.resize(size), place.resize(size);
    for (Index k = 0; k < size; ++k) place[order[k] = tree.order[supernodes.order[k]]] = k;
    cut_into_panels(supernodes, poll);
    supernodes = {};  // What follows can reuse its memory.
    list_updates(poll);
    schedule(poll);
    number_slots(poll);
  }

  void cut_into_panels(const Supernodes& supernodes, Poll& poll) {
    const Index count = Index(supernodes.parent.size());
    Indices first_panel(int64_t{count} + 1);
    for (Index s = 0; s < count; ++s) {
      const Index width = supernodes.first[s + 1] - supernodes.first[s];
      first_panel[s + 1] = first_panel[s] + (width - 1) / MAX_WIDTH + 1;
    }
    rows = Lists<Index>(first_panel[count]);
    panels.reserve(first_panel[count]);
    for (Index s = 0; s < count; ++s) {
      const Index stop = supernodes.first[s + 1], above = supernodes.parent[s];
      for (Index first = supernodes.first[s]; first < stop; first += panels.back().width) {
        const Index p = Index(panels.size()), width = std::min(stop - first, MAX_WIDTH);
        const Index height = stop - first + Index(supernodes.below[s].size());
        const Index parent = first + width < stop ? p + 1
                             : above == NONE      ? NONE
                                                  : first_panel[above];
        panels.push_back({first, width, height, parent});
        rows.count(p, height);
      }
    }
    rows.allocate();
    rows.starts.erase(rows.starts.begin());  // As if they had been appended.
    for (Index s = 0; s < count; ++s) {
      for (Index p = first_panel[s]; p < first_panel[s + 1]; ++p) {
        Index *const own = &rows.items[rows.starts[p]], *const rest =
                                                            own + (supernodes.first[s + 1] -
                                                                   panels[p].first);
        std::iota(own, rest, panels[p].first);
        std::copy(supernodes.below[s].begin(), supernodes.below[s].end(), rest);
        poll(panels[p].height);
      }
    }
  }

  void list_updates(Poll& poll) {
    const Index count = Index(panels.size());
    Indices owner(size), starts(size + 1);
    for (Index p = 0; p < count; ++p) std::fill_n(&owner[panels[p].first], panels[p].width, p);
    std::vector<std::pair<Index, Update>> found;
    found.reserve(4 * int64_t{count});
    for (Index p = 0; p < count; ++p) {
      const Index *const row = rows[p].first, height = panels[p].height;
      Index runs = 0;  // Of rows that have one owner.
      for (Index k = panels[p].width; k < height; ++k) {
        starts[runs] = k;
        runs += owner[row[k]] != owner[row[k - 1]];
      }
      starts[runs] = height;
      for (Index k = 0; k < runs; ++k)
        found.push_back({owner[row[starts[k]]], {p, starts[k], starts[k + 1]}});
      poll(height);
    }
    updates = Lists<Update>(count);
    for (const auto& [target, update] : found) updates.count(target);
    updates.allocate();
    for (const auto& [target, update] : found) updates.append(target, update);
  }

  // In multiplications. Adding an entry of a product to its panel takes as long as a dozen.
  double cost_of(Index p) const {
    double cost = 2000 + (40.0 + panels[p].width / 2) * panels[p].width * panels[p].height;
    for (const auto [source, start, stop] : updates[p]) {
      const Panel& from = panels[source];
      cost += 500 + (12.0 + from.width) * (stop - start) * (from.height - start);
    }
    return cost;
  }

  void schedule(Poll& poll) {
    // So many tasks balance a few dozen threads. Under the other two, a task is not worth a thread.
    constexpr double TASKS = 96, MIN_TASK_COST = 1e6, MIN_SHARED_ENTRIES = 12'000;
    const Index count = Index(panels.size());
    std::vector<double> costs(count), subtree(count);
    double total = 0;
    for (Index p = 0; p < count; ++p) {
      total += costs[p] = cost_of(p);
      subtree[p] += costs[p];
      if (panels[p].parent != NONE) subtree[panels[p].parent] += subtree[p];
      poll(updates[p].size());
    }
    const double limit = std::max(total / TASKS, MIN_TASK_COST);

    struct Draft {
      Index first, last, level;
      double cost;
      bool is_shared;
    };
    std::vector<Draft> drafts;
    Indices earliest_level(count);
    for (Index p = 0, first = 0; p < count; ++p) {
      const Panel& panel = panels[p];
      const bool is_small = subtree[p] <= limit;
      if (is_small && panel.parent != NONE && subtree[panel.parent] <= limit) continue;
      const bool is_shared = !is_small && 1.0 * panel.width * panel.height >= MIN_SHARED_ENTRIES;
      Draft draft{first, p, earliest_level[p], is_small ? subtree[p] : costs[p], is_shared};
      // A chain of small panels would otherwise take a level for each.
      if (!is_small && !is_shared && p && panels[p - 1].parent == p) {
        const Draft& child = drafts.back();
        if (!child.is_shared && child.cost + draft.cost <= limit && child.level >= draft.level) {
          draft = {child.first, p, child.level, child.cost + draft.cost, false};
          drafts.pop_back();
        }
      }
      if (p && draft.first == p && panels[p - 1].parent == p) {
        draft.level = std::max(draft.level, drafts.back().level + 1);
      }
      if (panel.parent > p + 1) {
        earliest_level[panel.parent] = std::max(earliest_level[panel.parent], draft.level + 1);
      }
      drafts.push_back(draft);
      level_count = std::max(level_count, draft.level + 1);
      first = p + 1;
    }

    Lists<Draft> by_level(level_count);
    for (const Draft& draft : drafts) by_level.count(draft.level);
    by_level.allocate();
    for (const Draft& draft : drafts) by_level.append(draft.level, draft);
    levels.starts.assign(1, 0);
    workspace = size;
    for (Index level = 0; level < level_count; ++level) {
      double room = 0;
      for (const Draft& draft : by_level[level]) {
        const Index g = Index(groups.size());
        if (draft.is_shared || draft.cost > room) {
          levels.items.push_back({g, g, draft.is_shared});
          room = draft.is_shared ? 0 : limit / 2;
        }
        ++levels.items.back().stop;
        room -= draft.cost;
        groups.push_back({draft.first, draft.last, workspace});
        workspace += below(draft.last).size();
      }
      levels.starts.push_back(levels.items.size());
    }
  }

  void number_slots(Poll& poll) {
    slots = rows.items;
    Indices slot_of(size);
    for (const Group& group : groups) {
      const Index end = panels[group.last].first + panels[group.last].width;
      Index slot = end;
      for (Index i : below(group.last)) slot_of[i] = slot++;
      const int64_t start = rows.starts[group.first], stop = rows.starts[group.last + 1];
      for (int64_t k = start; k < stop; ++k) {
        if (slots[k] >= end) slots[k] = slot_of[slots[k]];
      }
      poll(stop - start);
    }
  }
};

}  // namespace sptensor::direct
