"""Jobs that divide the result into parts, each of which goes through all the input in order.

This "owner computes" scheme keeps the order of addition, but one thread doing the parts in turn
would read the input again for each. So the caller starts alone, on all parts at once, and they go
their own ways only when a worker has turned up.
"""

from sptensor._core.threads cimport splits_everything


cdef extern from * nogil:
    """
    static Py_ssize_t peek(const Py_ssize_t* at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
    static void publish(Py_ssize_t* at, Py_ssize_t x) { __atomic_store_n(at, x, __ATOMIC_RELEASE); }
    static bool replace(Py_ssize_t* at, Py_ssize_t old, Py_ssize_t x) {
      return __atomic_compare_exchange_n(at, &old, x, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
    }
    """
    Py_ssize_t peek(const Py_ssize_t* at)
    void publish(Py_ssize_t* at, Py_ssize_t x)
    bint replace(Py_ssize_t* at, Py_ssize_t old, Py_ssize_t x)

cdef enum:
    SLICES = 16


cdef class OwnerJob(Job):
    """Set `length`, that of the input, and then call `run_parts`, or `run` for plain tasks."""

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
                publish(&self.offers[part], self.slices[part].stop)
                part = self.take_part()

    cdef void start_alone(self) noexcept nogil:
        """Go on in growing slices, so that a worker is soon noticed and seldom looked for."""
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

        With more parts than threads, a slow thread then holds up none for long.
        """
        cdef Py_ssize_t best, least, start, part
        while True:
            best, least = -1, self.length
            for part in range(<Py_ssize_t>self.offers.size()):
                start = peek(&self.offers[part])
                if start < least:
                    best, least = part, start
            # A part that is being worked on looks finished.
            if best < 0 or replace(&self.offers[best], least, self.length):
                return best

    cdef Py_ssize_t next_round(self) noexcept nogil:
        if not self.alone or self.slices[0].stop == self.length:
            return 0
        self.alone = False
        self.offers.assign(self.slices.size(), self.slices[0].stop)
        return self.threads

    cdef int run_parts(self, Py_ssize_t parts, Py_ssize_t threads) except -1:
        self.alone, self.threads = True, threads
        self.slices.resize(parts)
        self.joined.store(splits_everything())
        return self.run(threads)
