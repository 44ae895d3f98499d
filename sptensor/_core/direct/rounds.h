// How the solver's work reaches the thread pool, and stops at Ctrl-C. rounds.pyx runs it.
#pragma once

#include <cstdint>
#include <functional>
#include <new>
#include <utility>

namespace sptensor::direct {

// Counts the steps of long work, and now and then asks whether Ctrl-C has ended its job.
struct Poll {
  struct Cancelled {};
  static constexpr int64_t STEPS = 1 << 18;

  void* job;
  bool (*is_cancelled)(void* job);
  int64_t steps = 0;

  void operator()(int64_t more) {
    if ((steps += more) < STEPS) return;
    steps = 0;
    if (is_cancelled(job)) throw Cancelled{};
  }
};

// Do work that may be cancelled. Returns false if memory ran out.
template <class Work> bool attempt(Work work) noexcept {
  try {
    work();
  } catch (const Poll::Cancelled&) {
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}

// Work in rounds, each of whose tasks are independent. Both steps may throw std::bad_alloc.
struct Rounds {
  virtual ~Rounds() = default;
  // How many tasks the next round has, or 0 at the end.
  virtual int64_t next_round() = 0;
  virtual void work(int64_t task, Poll& poll) = 0;

  bool try_next_round(int64_t& tasks) noexcept {
    return attempt([&] { tasks = next_round(); });
  }
  bool try_work(int64_t task, void* job, bool (*is_cancelled)(void*)) noexcept {
    Poll poll{job, is_cancelled};
    return attempt([&] { work(task, poll); });
  }
};

// One round, which calls a function for each of its tasks.
struct OneRound final : Rounds {
  int64_t tasks;
  std::function<void(int64_t, Poll&)> function;

  OneRound(int64_t tasks, std::function<void(int64_t, Poll&)> function)
      : tasks(tasks), function(std::move(function)) {}
  int64_t next_round() override { return std::exchange(tasks, 0); }
  void work(int64_t task, Poll& poll) override { function(task, poll); }
};

}  // namespace sptensor::direct
