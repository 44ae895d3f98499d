// What differs between Linux, macOS and Windows, and is not in the C++ standard library.
//
// Tuning that only Linux offers is in scheduling.h and huge_pages.h.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <process.h>
#include <windows.h>
#define SPTENSOR_EXPORT __declspec(dllexport)
#else
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#define SPTENSOR_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __linux__
#include <semaphore.h>
#include <sys/syscall.h>
#else
#include <condition_variable>
#include <mutex>
#endif

namespace sptensor {

template <class Clock = std::chrono::steady_clock> int64_t nanoseconds() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

#ifdef __linux__
// Unlike signalling glibc's condition variable, posting never waits for the thread that it wakes.
class Semaphore {
  sem_t count;

 public:
  Semaphore() { sem_init(&count, 0, 0); }
  void post() { sem_post(&count); }
  void wait() {
    while (sem_wait(&count)) {}
  }
  bool wait_for(int64_t span) {
    const int64_t end = nanoseconds<std::chrono::system_clock>() + span;
    const timespec deadline{time_t(end / 1'000'000'000), long(end % 1'000'000'000)};
    return !sem_timedwait(&count, &deadline);
  }
};
#else
// macOS has no unnamed POSIX semaphores, and its dispatch semaphores are unusable after a fork.
class Semaphore {
  std::mutex mutex;
  std::condition_variable posted;
  int count = 0;

  bool take() { return count > 0 && count--; }

 public:
  void post() {
    const std::lock_guard lock(mutex);
    ++count;
    posted.notify_one();
  }
  void wait() {
    std::unique_lock lock(mutex);
    posted.wait(lock, [this] { return take(); });
  }
  bool wait_for(int64_t span) {
    std::unique_lock lock(mutex);
    return posted.wait_for(lock, std::chrono::nanoseconds(span), [this] { return take(); });
  }
};
#endif

using ForkHook = void (*)();

// Unlike std::thread, `Thread` has a stack of a given size, and leaves signals to other threads.
#ifdef _WIN32
struct Thread {
  HANDLE handle;

  template <void (*main)(void*)> bool start(void* argument, size_t stack_bytes) {
    const auto entry = [](void* argument) { return main(argument), 0u; };
    handle = HANDLE(_beginthreadex(nullptr, unsigned(stack_bytes), entry, argument,
                                   STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
    return handle;
  }
  void join() { WaitForSingleObject(handle, INFINITE), CloseHandle(handle); }
};

// The cores that the process may use. With over 64, the mask covers only one group of them.
inline int online_cores() {
  DWORD_PTR own, all;
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != all) {
    return __builtin_popcountll(own);
  }
  return int(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

inline void at_fork(ForkHook, ForkHook, ForkHook) {}
inline bool has_address_space(size_t) { return true; }
inline bool may_be_main_thread() { return true; }
// Reads of one handle take turns and move its position, so this leaves them all to the caller.
inline ptrdiff_t read_at(int, void*, size_t, int64_t) { return -1; }
#else
struct Thread {
  pthread_t handle;

  template <void (*main)(void*)> bool start(void* argument, size_t stack_bytes) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t blocked, former;  // The thread inherits this mask.
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &former);
    const auto entry = [](void* argument) -> void* { return main(argument), nullptr; };
    const bool started = !pthread_create(&handle, &attributes, entry, argument);
    pthread_sigmask(SIG_SETMASK, &former, nullptr);
    pthread_attr_destroy(&attributes);
    return started;
  }
  void join() { pthread_join(handle, nullptr); }
};

inline int online_cores() {
  static const int count = int(sysconf(_SC_NPROCESSORS_ONLN));
  return count;
}

inline void at_fork(ForkHook before, ForkHook in_parent, ForkHook in_child) {
  pthread_atfork(before, in_parent, in_child);
}

inline bool has_address_space(size_t size) {
  void* const probe = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, size) == 0;
}

inline bool may_be_main_thread() {
#ifdef __linux__
  return syscall(SYS_gettid) == getpid();
#else
  return pthread_main_np();
#endif
}

inline ptrdiff_t read_at(int descriptor, void* out, size_t size, int64_t offset) {
  return pread(descriptor, out, size, offset);
}
#endif

}  // namespace sptensor
