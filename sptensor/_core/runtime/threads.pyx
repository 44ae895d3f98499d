"""How many threads run, and the one parallel loop that every kernel goes through."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX

from sptensor._core.intrinsics cimport compare_and_swap, load_relaxed, store_release
from sptensor._core.tuning cimport (
    GRAIN_NS, MAX_TASK_NS, MIN_CROWDED_NS, POLL_NS, SHARED_GRAIN_NS, TASKS_PER_THREAD
)

import threading

from sptensor._core.runtime.quota import cgroup_cores, omp_num_threads
from sptensor._core.runtime.system import register_at_fork


cdef extern from "pool.h" namespace "sptensor" nogil:
    struct Tasks:
        void* context
        void (*work)(void*, ptrdiff_t) noexcept nogil
        void (*poll)(void*) noexcept nogil
        ptrdiff_t count

    cppclass Pool:
        atomic[unsigned] generation
        int ensure_workers(int wanted)
        int spare_cores()
        void run(const Tasks& tasks, int helpers)
        void stop_workers()
        void reset()

    int64_t nanoseconds()
    int usable_cores()
    bint may_be_main_thread()
    void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)() noexcept nogil)


cdef extern from "team.h" namespace "sptensor" nogil:
    ctypedef void (*Parallel "decltype(sptensor::Team::parallel)")() noexcept nogil
    ctypedef int (*TeamSize "decltype(sptensor::Team::size)")() noexcept nogil

    cppclass Team:
        Parallel parallel
        TeamSize size, is_running
        void run(const Tasks& tasks, int helpers)

    bool may_use_team


cdef extern from * nogil:
    """
    // threadpoolctl tells this module from any other of its name by this symbol.
    extern "C" {
    SPTENSOR_EXPORT int sptensor_has_threads = SPTENSOR_THREADS;
    }
    """
    bint sptensor_has_threads
    unsigned long PyThread_get_thread_ident()


HAS_THREADS = sptensor_has_threads
MAX_THREADS = 1024

cdef enum:
    SLICES = 16  # An `OwnerJob` reads its input in this many steps.

cdef Team team
cdef Pool* pool = new Pool()  # Never destroyed, since its workers are still waiting at exit.
cdef int requested = 0
cdef int quota = cgroup_cores() or MAX_THREADS
cdef int from_environment = min(omp_num_threads() or MAX_THREADS, MAX_THREADS)
cdef double grain = GRAIN_NS
cdef object trace = None


class _ThreadState(threading.local):
    limit = 0
    deferred = None


cdef object local = _ThreadState()


def request(int count):
    """Ask for `count` threads, or for the default with 0."""
    global requested
    requested = count


def get_limit():
    return local.limit


def set_limit(count):
    """Limit the calling thread's calls, as threadpoolctl does, or lift the limit with 0."""
    local.limit = min(count, MAX_THREADS)


def set_grain(double nanoseconds):
    """Let tests send small inputs down the threaded paths. Returns the former grain."""
    global grain
    former, grain = grain, nanoseconds
    return former


def set_trace(rounds):
    """Let a benchmark see how work would be divided on more cores, or stop that with None.

    Each job is planned as if all threads had an idle core, and then run by the caller alone. For
    each of its rounds, the list gets its name, its threads, and when each task began and ended.
    """
    global trace
    trace = rounds


def set_team(size_t parallel, size_t size, size_t is_running):
    """Give the addresses of GOMP_parallel, omp_get_max_threads and omp_in_parallel."""
    team.parallel, team.is_running = <Parallel>parallel, <TeamSize>is_running
    team.size = <TeamSize>size


def with_team(function, *args):
    """Return function(*args), whose kernels may run on the threads that `set_team` named."""
    global may_use_team
    cdef bint former = may_use_team
    may_use_team = True
    try:
        return function(*args)
    finally:
        may_use_team = former


cdef int team_size() noexcept:
    """The threads of the team if they should do this call's tasks, and otherwise 0.

    A forked child lacks them, and on a crowded machine their barrier would take a time slice.
    """
    if not may_use_team or team.size == NULL or pool.generation.load() or splits_everything():
        return 0
    cdef int size = team.size()
    return size if size > 1 and not team.is_running() and pool.spare_cores() >= 0 else 0


cdef bint splits_everything() noexcept:
    """Whether a test has asked for the threaded paths, whether or not they pay."""
    return grain <= 1


cpdef int available() except -1:
    if not sptensor_has_threads:
        return 1
    cdef int limit = local.limit, count = load_relaxed(&requested)
    if count:
        return min(count, limit or count)
    # As in OpenMP, a limit set at run time replaces the environment's.
    return min(usable_cores(), quota, limit or from_environment)


cpdef Py_ssize_t workers(double nanoseconds) except -1:
    """The number of threads worth using for work that would take one thread this long."""
    if nanoseconds < 2 * grain:
        return 1
    cdef int wanted = <int>min(<double>available(), nanoseconds / grain)
    if trace is not None:
        return wanted
    cdef int teamed = team_size()
    if teamed:
        return min(wanted, teamed)
    cdef Py_ssize_t threads = 1 + pool.ensure_workers(wanted - 1)
    if threads == 1 or splits_everything():
        return threads
    cdef int spare = pool.spare_cores()
    if spare < 0 and nanoseconds < MIN_CROWDED_NS:
        return 1
    return min(max(<Py_ssize_t>(nanoseconds / SHARED_GRAIN_NS), 1 + spare, 1), threads)


cpdef Py_ssize_t task_count(double nanoseconds) except -1:
    """The number of tasks for such work: several for each thread, to balance the load."""
    cdef double threads = workers(nanoseconds), tasks = 1
    if threads > 1:
        tasks = min(threads * TASKS_PER_THREAD, nanoseconds / grain)
    return <Py_ssize_t>max(tasks, nanoseconds / MAX_TASK_NS)


@cython.final
cdef class uninterrupted:
    """A block that writes in place. Ctrl-C during one of its kernels is raised when it ends."""

    cdef object outer

    def __enter__(self):
        self.outer, local.deferred = local.deferred, []

    def __exit__(self, kind, error, traceback):
        deferred, local.deferred = local.deferred, self.outer
        if deferred:
            raise deferred[0]


cdef void do_task(void* job, ptrdiff_t task) noexcept nogil:
    if not (<Job>job).cancelled.load():
        (<Job>job).work(task)


cdef void poll(void* job) noexcept nogil:
    (<Job>job).is_cancelled()


cdef int run_traced(Job job, Py_ssize_t tasks, Py_ssize_t threads) except -1:
    cdef vector[int64_t] times
    cdef Py_ssize_t task
    while tasks:
        times.assign(tasks + 1, nanoseconds())
        for task in range(tasks):
            job.work(task)
            times[task + 1] = nanoseconds()
        trace.append((type(job).__name__, threads, times))
        tasks = job.next_round()
    return 0


cdef class Job:
    """A kernel's arguments. Its tasks run in any order, on any thread, without the GIL.

    No task may wait for another, since one thread may have to do them all.
    """

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        pass

    cdef Py_ssize_t next_round(self) noexcept nogil:
        """How many more tasks to run, now that all so far have finished."""
        return 0

    cdef bint is_cancelled(self) noexcept nogil:
        """Whether a signal handler has raised. If so, a task may return with its work undone."""
        if PyThread_get_thread_ident() != self.caller or self.cancelled.load():
            return self.cancelled.load()
        cdef int64_t now = nanoseconds()
        if now < self.next_poll:
            return False
        if self.next_poll and not may_be_main_thread():
            self.next_poll = INT64_MAX  # Python runs no handler here.
            return False
        if self.next_poll:
            with gil:
                self.handle_signals()
        self.next_poll = nanoseconds() + POLL_NS
        return self.cancelled.load()

    cdef void handle_signals(self) noexcept:
        cdef unsigned generation = pool.generation.load()
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            if local.deferred is None:
                self.interruption = error
            else:
                local.deferred.append(error)
        if pool.generation.load() != generation and self.interruption is None:
            self.interruption = RuntimeError(
                "a signal handler forked during this call, whose threads the child does not have"
            )
        self.cancelled.store(self.interruption is not None)

    cdef int run(self, Py_ssize_t tasks, Py_ssize_t threads=0) except -1:
        """Do the tasks. They get at most `threads` threads, by default one each."""
        cdef Tasks offered = Tasks(<void*>self, do_task, poll, tasks)
        cdef int helpers = 0
        if trace is not None:
            return run_traced(self, tasks, min(threads or tasks, available()))
        if tasks > 1:
            helpers = min(threads or tasks, available()) - 1
        cdef bint on_team = helpers > 0 and team_size()
        if helpers and not on_team:
            helpers = pool.ensure_workers(helpers)
        self.caller = PyThread_get_thread_ident()
        with nogil:
            while offered.count:
                if on_team:
                    team.run(offered, helpers)
                else:
                    pool.run(offered, helpers)
                offered.count = 0 if self.cancelled.load() else self.next_round()
        if self.interruption is None:
            self.handle_signals()
        if self.interruption is not None:
            try:
                raise self.interruption
            finally:
                self.interruption = None
        return 0


cdef class SlabJob(Job):
    """A job on a batch of slabs, each split into `parts`. A task is one part of one slab."""

    cdef int run_slabs(self, Py_ssize_t slabs, double nanoseconds) except -1:
        """Choose `parts` and do the tasks, given the time that one slab would take."""
        self.parts = task_count(nanoseconds)
        return self.run(self.parts * slabs, workers(nanoseconds * slabs))


cdef class OwnerJob(SlabJob):
    """A job that divides the result into parts, each of which reads all the input in order.

    This owner-computes scheme keeps the order of addition, but one thread doing the parts in turn
    would read the input once for each. So the caller starts alone, on all parts at once, and the
    parts separate only when a worker has joined.

    Set `length`, that of the input, and then call `run_parts`, or `run` for plain tasks.
    """

    cdef void work_on_part(self, Py_ssize_t part) noexcept nogil:
        """Do `slice_for(part)`. While the job is `alone`, part 0 stands for them all."""

    cdef Slice slice_for(self, Py_ssize_t part) noexcept nogil:
        return self.slices[part] if self.slices.size() else Slice(0, self.length)

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t step = self.length // SLICES + 1, part, start
        if not self.slices.size():
            self.work_on_part(task)
        elif self.alone and task:
            self.joined.store(True)
        elif self.alone:
            self.start_alone()
        else:
            part = self.take_part()
            while part >= 0 and not self.is_cancelled():
                start = self.slices[part].stop
                self.slices[part] = Slice(start, min(start + step, self.length))
                self.work_on_part(part)
                store_release(&self.progress[part], self.slices[part].stop)
                part = self.take_part()

    cdef void start_alone(self) noexcept nogil:
        """Do all parts until a worker joins. Slices double, so that checks for one thin out."""
        cdef Py_ssize_t start = 0, step = self.length // (64 * SLICES) + 1, stop
        while start < self.length and not self.is_cancelled():
            stop = min(start + step, self.length)
            self.slices.assign(self.slices.size(), Slice(start, stop))
            self.work_on_part(0)
            start, step = stop, min(2 * step, self.length // SLICES + 1)
            if self.joined.load():
                return

    cdef Py_ssize_t take_part(self) noexcept nogil:
        """Return the free part that is furthest behind, or -1.

        The parts then advance together, even if one thread is slow.
        """
        cdef Py_ssize_t best, least, start, part
        while True:
            best, least = -1, self.length
            for part in range(<Py_ssize_t>self.progress.size()):
                start = load_relaxed(&self.progress[part])
                if start < least:
                    best, least = part, start
            # Claim the part by marking it finished. Its true progress is stored after the slice.
            if best < 0 or compare_and_swap(&self.progress[best], least, self.length):
                return best

    cdef Py_ssize_t next_round(self) noexcept nogil:
        if not self.alone or self.slices[0].stop == self.length:
            return 0
        self.alone = False
        self.progress.assign(self.slices.size(), self.slices[0].stop)
        return self.threads

    cdef int run_parts(self, Py_ssize_t parts, Py_ssize_t threads) except -1:
        if trace is not None:
            return self.run(parts, threads)
        self.alone, self.threads = True, threads
        self.slices.resize(parts)
        self.joined.store(splits_everything())
        return self.run(threads)


cdef void forget_workers() noexcept nogil:
    pool.reset()


def _stop_workers():
    # From 3.12, Python warns of a fork in a process that has other threads.
    pool.stop_workers()


at_fork(NULL, NULL, forget_workers)
register_at_fork(before=_stop_workers)
