// What Linux's scheduler tells the pool, and lets it choose: CPU affinity and the load.
#pragma once

#include "system.h"

#ifdef __linux__
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sched.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
#include <string_view>
#include <vector>
#endif

namespace sptensor {

#ifdef __linux__
// With OMP_PROC_BIND, an OpenMP runtime splits the process's cores into places, and pins the main
// thread to the first. Our workers would inherit that one place. So if `pinned` is the first place
// of `library`, add all its places to `cores`.
inline void add_openmp_places(cpu_set_t& cores, const cpu_set_t& pinned, void* library) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  if (!places || !size_of || !list) return;
  // GNU's runtime is initialised on loading. A query would initialise LLVM's or Intel's, so those
  // are queried only if the thread looks pinned already: to the hyperthreads of one core.
  if (dlsym(library, "__kmpc_fork_call") && CPU_COUNT(&pinned) > 2) return;
  cpu_set_t found{};
  for (int place = 0, count = places(); place < count; ++place) {
    std::vector<int> numbers(size_of(place));
    list(place, numbers.data());
    for (int number : numbers) CPU_SET(number, &found);
    if (!place && !CPU_EQUAL(&found, &pinned)) return;
  }
  CPU_OR(&cores, &cores, &found);
}

// The cores from before OpenMP pinned this thread. Every loaded runtime is asked, since each wheel
// may bundle one, and those loaded after the pinning know only the first place.
inline cpu_set_t unpinned(const cpu_set_t& pinned) {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, size_t, void* paths) {
    const std::string_view path = library->dlpi_name ? library->dlpi_name : "";
    const std::string_view name = path.substr(path.rfind('/') + 1);
    for (const std::string_view start : {"libgomp", "libomp", "libiomp"}) {
      if (name.substr(0, start.size()) != start) continue;
      static_cast<std::vector<std::string>*>(paths)->emplace_back(path);
    }
    return 0;
  };
  cpu_set_t cores = pinned;
  if (!getenv("OMP_PROC_BIND") && !getenv("OMP_PLACES") && !getenv("GOMP_CPU_AFFINITY")) {
    return cores;
  }
  try {
    dl_iterate_phdr(note, &paths);
    for (const std::string& path : paths) {
      void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (library) add_openmp_places(cores, pinned, library), dlclose(library);
    }
  } catch (const std::bad_alloc&) {  // The cores found so far will do.
  }
  return cores;
}

// The calling thread's affinity, or what that was before OpenMP pinned it. Null above 1024 cores.
inline const cpu_set_t* callers_cores() {
  static thread_local cpu_set_t last, cores;
  cpu_set_t now;
  if (sched_getaffinity(0, sizeof now, &now)) return nullptr;
  if (!CPU_EQUAL(&now, &last)) last = now, cores = unpinned(now);
  return &cores;
}

// How many cores the calling thread's work may run on now.
inline int usable_cores() {
  if (const cpu_set_t* cores = callers_cores()) return CPU_COUNT(cores);
  cpu_set_t cores[8];  // Each holds 1024.
  if (!sched_getaffinity(0, sizeof cores, cores)) return CPU_COUNT_S(sizeof cores, cores);
  return online_cores();
}

// CPU affinity: the cores that a worker may run on.
struct Affinity {
  size_t hash = 0;  // Of `cores`, for comparing atomically. Zero if they are unknown.
  cpu_set_t cores;

  // The calling thread's cores, except the one that it is on. When no core is idle, as while BLAS's
  // threads spin, Linux would wake a worker on the caller's core, where the two would take turns.
  // This gains 1.5x for SpMV on 2 M entries beside a spinning process.
  static Affinity off_this_core() {
    const cpu_set_t* const allowed = callers_cores();
    if (!allowed) return {};
    cpu_set_t cores = *allowed;
    if (CPU_COUNT(&cores) > 1) CPU_CLR(sched_getcpu(), &cores);
    const std::string_view bytes(reinterpret_cast<const char*>(&cores), sizeof cores);
    return {std::hash<std::string_view>()(bytes), cores};
  }
  void apply_to(Thread thread) const {
    if (hash) pthread_setaffinity_np(thread.handle, sizeof cores, &cores);
  }
};

// The machine's cores less its runnable threads, which /proc/loadavg counts, or else `unknown`.
inline int idle_cores(int unknown) {
  const int file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
  if (file < 0) return unknown;
  char text[128] = {};
  int runnable;
  const bool found =
      read(file, text, sizeof text - 1) > 0 && std::sscanf(text, "%*s %*s %*s %d/", &runnable) == 1;
  close(file);
  return found ? online_cores() - runnable : unknown;
}
#else
struct Affinity {
  size_t hash = 0;
  static Affinity off_this_core() { return {}; }
  void apply_to(Thread) const {}
};
inline int usable_cores() { return online_cores(); }
inline int idle_cores(int unknown) { return unknown; }
#endif

}  // namespace sptensor
