// Doing tasks on the threads of another library's OpenMP runtime.
//
// PyTorch's threads spin for milliseconds after each of its operators. A short call between two of
// those finds no core for the pool's workers, but these threads can start at once. Using them gains
// 2x on two cores, for the sum of a million scalars and its gradient.
#pragma once

#include <thread>

#include "pool.h"

namespace sptensor {

struct Team {
  // GOMP_parallel, omp_get_max_threads and omp_in_parallel, which LLVM's runtime has too.
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*size)();
  int (*is_running)();

  // As `Pool::run`, but it waits for every thread of the team.
  void run(const Tasks& tasks, int helpers) const {
    Call call{tasks, std::this_thread::get_id(), {}, {1}, {helpers}};
    std::fegetenv(&call.rounding);
    parallel(serve, &call, 0, 0);  // All of them: the runtime would end the threads left out.
  }

 private:
  struct Call {
    Tasks tasks;
    std::thread::id caller;
    std::fenv_t rounding;
    std::atomic<ptrdiff_t> next;
    std::atomic<int> seats;
  };

  static void serve(void* data) {
    Call& call = *static_cast<Call*>(data);
    const Tasks& tasks = call.tasks;
    if (std::this_thread::get_id() == call.caller) {
      for (ptrdiff_t task = 0; task < tasks.count; task = call.next++) {
        tasks.work(tasks.context, task);
        tasks.poll(tasks.context);
      }
    } else if (call.seats-- > 0) {
      std::fenv_t own;
      std::fegetenv(&own);
      std::fesetenv(&call.rounding);
      for (ptrdiff_t task; (task = call.next++) < tasks.count;) tasks.work(tasks.context, task);
      std::fesetenv(&own);
    }
  }
};

// Whether this thread is in a call that may use the team.
inline thread_local bool may_use_team = false;

}  // namespace sptensor
