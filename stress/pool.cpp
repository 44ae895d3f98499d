// The thread pool by itself, for ThreadSanitizer: many callers, stragglers, restarts and forks.
#include "pool.h"

#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace {

sptensor::Pool pool;
std::atomic<long> tasks_done{0}, tasks_by_workers{0};

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", what);
  std::_Exit(1);
}

// Its vectors are not atomic, so the sanitizer reports any access that the pool leaves unordered.
struct Call {
  std::vector<int> inputs, results;
  std::thread::id caller = std::this_thread::get_id();
  int helpers, straggler, rounding;
  std::atomic<int> running{0};
};

void work(void* context, ptrdiff_t task) {
  Call& call = *static_cast<Call*>(context);
  const bool by_worker = std::this_thread::get_id() != call.caller;
  require(++call.running <= call.helpers + 1, "a call has no more threads than it asked for");
  require(task || !by_worker, "task 0 is the caller's");
  require(std::fegetround() == call.rounding, "a task rounds as its caller does");
  if (task == call.straggler) usleep(by_worker ? 3000 : 300);
  call.results[task] += call.inputs[task];
  ++tasks_done;
  tasks_by_workers += by_worker;
  --call.running;
}

void poll(void* context) {
  require(std::this_thread::get_id() == static_cast<Call*>(context)->caller, "the caller polls");
}

void make_calls(unsigned seed, int count) {
  std::mt19937 random(seed);
  for (int k = 0; k < count; ++k) {
    Call call;
    call.inputs.resize(random() % 40);
    for (int& input : call.inputs) input = 1 + random() % 1000;
    call.results.resize(call.inputs.size());
    call.straggler = random() % 200;
    call.helpers = pool.ensure_workers(random() % 7);
    std::fesetround(call.rounding = random() % 2 ? FE_UPWARD : FE_TONEAREST);
    pool.spare_cores();
    pool.run({&call, work, poll, ptrdiff_t(call.inputs.size())}, call.helpers);
    require(call.results == call.inputs, "each task is done once, before the call returns");
    if (random() % 50 == 0) usleep(random() % 500);
    if (random() % 200 == 0) pool.stop_workers();
  }
}

// ThreadSanitizer does not follow threads that a forked child starts, so the child has no workers.
void fork_and_call() {
  const pid_t child = fork();
  if (!child) {
    alarm(20);
    Call call;
    call.inputs.assign(30, 1);
    call.results.resize(30);
    call.helpers = 3, call.straggler = -1, call.rounding = std::fegetround();
    pool.run({&call, work, poll, 30}, call.helpers);
    std::_Exit(call.results != call.inputs);
  }
  int status;
  require(waitpid(child, &status, 0) == child && status == 0, "a forked child finishes a call");
}

}  // namespace

int main() {
  alarm(600);
  pthread_atfork(nullptr, nullptr, [] { pool.reset(); });
  // The last is more callers than the pool has slots for.
  for (int callers : {1, 2, 8, 80}) {
    std::vector<std::thread> threads;
    for (int k = 0; k < callers; ++k) threads.emplace_back(make_calls, k, 40000 / callers);
    for (int k = 0; k < 10; ++k) fork_and_call();
    for (std::thread& thread : threads) thread.join();
  }
  pool.stop_workers();
  require(tasks_by_workers > 0, "workers take part");
  std::printf("%ld tasks, of which %ld by workers\n", tasks_done.load(), tasks_by_workers.load());
}
