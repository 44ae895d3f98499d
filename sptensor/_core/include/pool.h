// A lock-free thread pool with dynamic scheduling, in which the caller works too.
//
// A caller offers its tasks, and takes them one by one as any worker does. It waits only for tasks
// that a worker has begun, so a worker that the system does not schedule holds nobody up. There is
// no lock, since a thread can be preempted while it holds one.
#pragma once

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <new>

#include "intrinsics.h"
#include "scheduling.h"
#include "tuning.h"

namespace sptensor {

struct Tasks {
  void* context;
  void (*work)(void* context, ptrdiff_t task);
  // Called on the caller's thread after each of its tasks, and now and then while it waits.
  void (*poll)(void* context);
  ptrdiff_t count;
};

class Pool {
 public:
  static constexpr int MAX_WORKERS = 1023;

  // Start workers until there are `wanted`, or no more can be had. Returns how many of them exist.
  int ensure_workers(int wanted) {
    wanted = std::min(wanted, MAX_WORKERS);
    if (worker_count < wanted && !resizing.exchange(true)) {
      while (worker_count < wanted && start_worker(worker_count)) ++worker_count;
      resizing = false;
    }
    return std::min(wanted, worker_count.load());
  }

  // How many workers could run without taking a core from another thread. It is negative if the
  // other threads already lack cores. The count is cached.
  int spare_cores() {
    const int64_t now = nanoseconds();
    if (now >= next_count) {
      next_count = now + IDLE_COUNT_NS;
      const int ours = searching;
      const int idle = idle_cores(MAX_WORKERS) + std::max(ours, searching.load());
      // The count is the whole machine's, so a crowd may be on cores that are not ours.
      spare = idle < 0 && usable_cores() < online_cores() ? 0 : idle;
    }
    return spare;
  }

  // Do every task, with up to `helpers` workers. Task 0 is always the caller's.
  void run(const Tasks& tasks, int helpers) {
    Slot* const slot = helpers > 0 && tasks.count > 1 ? take_slot() : nullptr;
    if (!slot) {
      for (ptrdiff_t task = 0; task < tasks.count; ++task) {
        if (task) tasks.poll(tasks.context);
        tasks.work(tasks.context, task);
      }
      return;
    }
    const unsigned first_generation = generation;
    slot->tasks = tasks;
    std::fegetenv(&slot->rounding);
    slot->affinity = Affinity::off_this_core();
    slot->unfinished = tasks.count;
    const uint64_t serial = slot->offer.load().serial + 1u;
    slot->offer = Offer{serial, uint64_t(helpers), uint64_t(tasks.count - 1)};
    wake_workers(slot->affinity);

    ptrdiff_t task = 0, done = 0;
    do {
      tasks.work(tasks.context, task);
      ++done;
      tasks.poll(tasks.context);
      if (generation != first_generation) return;
    } while ((task = take_task(*slot)) >= 0);
    if (slot->unfinished.fetch_sub(done) > done) await(*slot, tasks, first_generation);
    if (generation == first_generation) slot->taken = false;
  }

  // End the workers, unless a call is using them. They are started again when next needed.
  void stop_workers() {
    for (int k = 0; k < slots_used; ++k) {
      if (slots[k].taken) return;
    }
    if (resizing.exchange(true)) return;
    stopping = true;
    for (int k = 0; k < worker_count; ++k) wake(k);
    for (int k = 0; k < worker_count; ++k) workers[k].thread.join();
    worker_count = 0;
    stopping = false;
    resizing = false;
  }

  // In a forked child, forget the parent's workers and its other threads' calls.
  void reset() {
    const unsigned next = generation + 1;
    new (this) Pool();
    generation = next;
  }

  // Incremented in a forked child, so that a call notices if a signal handler has forked.
  std::atomic<unsigned> generation{0};

 private:
  static constexpr int MAX_CALLERS = 64;
  // Kernels need under 128 kB. The rest is for sanitizers and thread-local storage.
  static constexpr size_t STACK_BYTES = 1 << 20;
  // glibc reserves this much address space for each thread that calls malloc.
  static constexpr size_t ARENA_BYTES = 1 << 26;
  // A flag in `unfinished`, which asks whoever finishes the last task to wake the caller.
  static constexpr ptrdiff_t CALLER_SLEEPS = ptrdiff_t{1} << 62;

  // `seats` is how many more workers may join the call, and `tasks` how many tasks are unclaimed.
  // They share a word, so that one compare-and-swap takes a seat and a task of the same call.
  // `serial` tells a call from the slot's next one.
  struct Offer {
    uint64_t serial : 14, seats : 10, tasks : 40;
  };

  // A call in progress. Slots outlive calls, so a late worker may read `offer`. It reads the other
  // fields only after claiming a task, which keeps the caller from returning. The alignment
  // prevents false sharing.
  struct alignas(128) Slot {
    std::atomic<Offer> offer{Offer{}};
    std::atomic<ptrdiff_t> unfinished{0};
    std::atomic<bool> taken{false};
    Tasks tasks;
    std::fenv_t rounding;
    Affinity affinity;
    Semaphore finished;
  };

  struct alignas(128) Worker {
    Pool* pool;
    Thread thread;
    Semaphore woken;
    std::atomic<size_t> affinity;  // The hash of the affinity that it was last given.
  };

  Slot slots[MAX_CALLERS];
  Worker workers[MAX_WORKERS];
  std::atomic<bool> asleep[MAX_WORKERS]{};
  std::atomic<int> slots_used{0}, worker_count{0}, spare{0};
  std::atomic<int64_t> next_count{0};
  std::atomic<bool> resizing{false}, stopping{false};
  // The workers that are searching for a task, or have been woken to.
  alignas(128) std::atomic<int> searching{0};

  Slot* take_slot() {
    for (int k = 0; k < MAX_CALLERS; ++k) {
      if (slots[k].taken || slots[k].taken.exchange(true)) continue;
      int used = slots_used;
      while (used <= k && !slots_used.compare_exchange_weak(used, k + 1)) {}
      return &slots[k];
    }
    return nullptr;
  }

  // Return the caller's next task, or -1.
  static ptrdiff_t take_task(Slot& slot) {
    Offer offer = slot.offer;
    while (offer.tasks) {
      if (slot.offer.compare_exchange_weak(offer, {offer.serial, offer.seats, offer.tasks - 1u})) {
        return slot.tasks.count - offer.tasks;
      }
    }
    return -1;
  }

  // Wait for the tasks that workers have begun: spin at first, and then sleep.
  void await(Slot& slot, const Tasks& tasks, unsigned first_generation) {
    const int64_t deadline = nanoseconds() + CALLER_SPIN_NS;
    while (slot.unfinished && nanoseconds() < deadline) cpu_relax();
    if (!slot.unfinished.fetch_or(CALLER_SLEEPS)) return;
    while (generation == first_generation && !slot.finished.wait_for(CALLER_WAKE_NS)) {
      tasks.poll(tasks.context);
    }
  }

  int open_seats() const {
    int seats = 0;
    for (int k = 0; k < slots_used; ++k) {
      const Offer offer = slots[k].offer;
      seats += int(std::min<uint64_t>(offer.seats, offer.tasks));
    }
    return seats;
  }

  bool wake(int number, const Affinity* affinity = nullptr) {
    if (!asleep[number] || !asleep[number].exchange(false)) return false;
    ++searching;
    Worker& worker = workers[number];
    if (affinity && worker.affinity.exchange(affinity->hash) != affinity->hash) {
      affinity->apply_to(worker.thread);
    }
    worker.woken.post();
    return true;
  }

  // Wake two at most. Each that finds a task wakes two more, while there are seats to fill.
  void wake_workers(const Affinity& affinity) {
    int missing = std::min(open_seats() - searching, 2);
    for (int k = 0; missing > 0 && k < worker_count; ++k) missing -= wake(k, &affinity);
  }

  // Take a seat, and do tasks of that call until it has none left. Returns whether there were any.
  bool help(Slot& slot) {
    Offer offer = slot.offer;
    bool seated = false;
    uint64_t serial = 0;
    while (offer.tasks && (seated ? offer.serial == serial : offer.seats > 0) && !stopping) {
      const Offer rest{offer.serial, offer.seats - uint64_t(!seated), offer.tasks - 1u};
      if (!slot.offer.compare_exchange_weak(offer, rest)) continue;
      if (!seated) {
        seated = true;
        serial = offer.serial;
        --searching;
        wake_workers(slot.affinity);
        std::fesetenv(&slot.rounding);  // Or the bits would depend on which thread took a task.
      }
      slot.tasks.work(slot.tasks.context, slot.tasks.count - offer.tasks);
      if (slot.unfinished.fetch_sub(1) == (CALLER_SLEEPS | 1)) slot.finished.post();
      offer = slot.offer;
    }
    if (seated) ++searching;
    return seated;
  }

  void serve(int worker) {
    while (true) {
      workers[worker].woken.wait();
      // Spin, as yielding would lose the core for a whole time slice to any other busy thread.
      int64_t busy_until = nanoseconds();
      do {
        for (int k = 0; k < slots_used; ++k) {
          if (help(slots[k])) busy_until = nanoseconds();
        }
        cpu_relax();
      } while (!stopping &&
               nanoseconds() - busy_until < (worker < spare ? LONG_SPIN_NS : SHORT_SPIN_NS));
      if (stopping) break;
      asleep[worker] = true;
      --searching;
      // A call that came just now saw this worker searching, and so may have woken no other.
      if (stopping || open_seats()) wake(worker);
    }
    --searching;
  }

  static void start_serving(void* argument) {
    Worker* const worker = static_cast<Worker*>(argument);
    worker->pool->serve(int(worker - worker->pool->workers));
  }

  bool start_worker(int number) {
    // Under an address-space limit, workers may take at most half of what is left.
    if (!has_address_space(2 * (STACK_BYTES + ARENA_BYTES) * (number + 1))) return false;
    Worker& worker = workers[number];
    worker.pool = this;
    worker.affinity = 0;
    return asleep[number] = worker.thread.start<start_serving>(&worker, STACK_BYTES);
  }
};

}  // namespace sptensor
