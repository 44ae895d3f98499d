"""The merge of two canonical patterns, with a ufunc's value at each position of either.

The entries are cut into chunks that stay in cache. A thread works one out in its own scratch,
learns from the chunk before where the result goes, and copies it there: one pass, and no count.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Indices, as_indices, bytes_of, index_t
from sptensor._core.loops cimport Loop
from sptensor._core.sieve cimport MOST_MARKS, Marks, fetch_marked, marks_before, read_marks
from sptensor._core.threads cimport Job, workers

import numpy as np


cdef extern from "<thread>" nogil:
    void let_others_run "std::this_thread::yield"()


cdef enum:
    CHUNK = 4096

cdef Py_ssize_t chunk = CHUNK
cdef uint64_t ZERO[2]


def set_chunk(Py_ssize_t entries):
    """Let tests cut small inputs into many chunks. Returns the former size."""
    global chunk
    former, chunk = chunk, min(entries, <Py_ssize_t>CHUNK)
    return former


cdef struct Axis:
    char* index
    bint is_wide
    int bits


@cython.final
cdef class Side:
    """An operand or the result."""

    cdef vector[Axis] axes
    cdef Indices indptr
    cdef char* data
    cdef Py_ssize_t size, length, narrow_axes

    def __init__(self, data, coords, indptr, bits):
        for index, used in zip(coords, bits):
            self.axes.push_back(Axis(bytes_of(index), index.itemsize == 8, used))
        self.indptr = as_indices(indptr)
        self.data = bytes_of(data)
        self.size = data.itemsize
        self.length = len(data)
        self.narrow_axes = len(coords) if all([index.itemsize == 4 for index in coords]) else 0

    cdef inline Py_ssize_t start(self, Py_ssize_t line) noexcept nogil:
        return self.indptr.at(line) if self.indptr.given else line * self.length

    cdef void pack(self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef size_t k
        cdef Axis axis
        if self.narrow_axes == 2:
            pack_narrow(keys, self.axes.data(), 2, start, count)
            return
        if self.narrow_axes == 3:
            pack_narrow(keys, self.axes.data(), 3, start, count)
            return
        for k in range(self.axes.size()):
            axis = self.axes[k]
            if axis.is_wide:
                shift_in(keys, <int64_t*>axis.index + start, count, axis.bits, k == 0)
            else:
                shift_in(keys, <int32_t*>axis.index + start, count, axis.bits, k == 0)

    cdef inline uint64_t key(self, Py_ssize_t entry) noexcept nogil:
        cdef uint64_t packed = 0
        cdef Axis axis
        for axis in self.axes:
            packed <<= axis.bits
            if axis.is_wide:
                packed |= (<int64_t*>axis.index)[entry]
            else:
                packed |= (<int32_t*>axis.index)[entry]
        return packed

    cdef void unpack(self, const uint64_t* keys, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef int shift = 0
        cdef Py_ssize_t k
        cdef Axis axis
        for k in range(<Py_ssize_t>self.axes.size() - 1, -1, -1):
            axis = self.axes[k]
            if axis.is_wide:
                shift_out(<int64_t*>axis.index + start, keys, count, shift, axis.bits)
            else:
                shift_out(<int32_t*>axis.index + start, keys, count, shift, axis.bits)
            shift += axis.bits

    cdef void place(
        self, char* out, const uint16_t* slots, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef const char* items = self.data + start * self.size
        if self.size == 1:
            put(out, slots, items, count, 1)
        elif self.size == 4:
            put(out, slots, items, count, 4)
        elif self.size == 8:
            put(out, slots, items, count, 8)
        elif self.size == 2:
            put(out, slots, items, count, 2)
        else:
            put(out, slots, items, count, 16)


cdef inline void pack_narrow(
    uint64_t* keys, const Axis* axes, int ndim, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Pack two or three axes in one pass, so that their reads overlap."""
    cdef const uint32_t* first = <uint32_t*>axes[0].index + start
    cdef const uint32_t* second = <uint32_t*>axes[1].index + start
    cdef const uint32_t* last = <uint32_t*>axes[ndim - 1].index + start
    cdef int second_bits = axes[1].bits, last_bits = axes[ndim - 1].bits
    cdef uint64_t key
    cdef Py_ssize_t k
    for k in range(count):
        key = <uint64_t>first[k] << second_bits | second[k]
        keys[k] = key << last_bits | last[k] if ndim == 3 else key


cdef inline void shift_in(
    uint64_t* keys, const index_t* index, Py_ssize_t count, int bits, bint is_first
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        keys[k] = (0 if is_first else keys[k] << bits) | <uint64_t>index[k]


cdef inline void shift_out(
    index_t* index, const uint64_t* keys, Py_ssize_t count, int shift, int bits
) noexcept nogil:
    cdef index_t mask = <index_t>((<uint64_t>1 << min(bits, 8 * sizeof(index_t) - 1)) - 1)
    cdef Py_ssize_t k
    for k in range(count):
        index[k] = <index_t>(keys[k] >> shift) & mask


cdef inline void put(
    char* out, const uint16_t* slots, const char* items, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        memcpy(out + slots[k] * size, items + k * size, size)


# A place in the merged order: a line, and an entry of each operand.
cdef struct Cut:
    Py_ssize_t line, a, b


cdef struct Scratch:
    uint64_t given[MOST_MARKS]
    uint64_t keys[MOST_MARKS]
    # Each is longer than it need be, or NumPy's loops might take them to overlap.
    uint64_t x[2 * MOST_MARKS]
    uint64_t y[2 * MOST_MARKS]
    uint64_t values[2 * MOST_MARKS]
    uint16_t slots[MOST_MARKS]
    uint8_t mask[MOST_MARKS]
    Marks marks


cdef inline Py_ssize_t interleave(
    Scratch* s, Py_ssize_t count, size_t i, size_t i_stop, size_t j, size_t j_stop
) noexcept nogil:
    """Merge two ranges of the given keys, with no branch to mispredict but the last."""
    cdef uint64_t end = ~<uint64_t>0, x, y, least
    cdef uint64_t after_i = s.given[i_stop], after_j = s.given[j_stop]
    s.given[i_stop] = s.given[j_stop] = end
    while i + j < i_stop + j_stop:
        x, y = s.given[i], s.given[j]
        least = min(x, y)
        s.keys[count] = least
        s.slots[i] = s.slots[j] = <uint16_t>count
        i += x <= y
        j += y <= x
        count += 1
    s.given[i_stop], s.given[j_stop] = after_i, after_j
    return count


@cython.final
cdef class Work(Job):
    cdef Side a, b, out
    cdef Loop loop, not_equal
    cdef Scratch* scratch
    cdef Py_ssize_t lines, chunk, chunks, total
    cdef atomic[Py_ssize_t] begun, counted

    cdef Cut cut(self, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t wanted = number * self.chunk, low = 0, high = self.lines, middle, line
        if number == 0:
            return Cut(0, 0, 0)
        if number == self.chunks:
            return Cut(self.lines, self.a.length, self.b.length)
        while high - low > 1:
            middle = (low + high) >> 1
            if self.a.start(middle) + self.b.start(middle) <= wanted:
                low = middle
            else:
                high = middle
        line = low
        low = max(self.a.start(line), wanted - self.b.start(line + 1))
        high = min(self.a.start(line + 1), wanted - self.b.start(line))
        while low < high:
            middle = (low + high) >> 1
            if self.a.key(middle) <= self.b.key(wanted - middle - 1):
                low = middle + 1
            else:
                high = middle
        high = wanted - low
        if low > self.a.start(line) and high < self.b.start(line + 1):
            high += self.a.key(low - 1) == self.b.key(high)
        return Cut(line, low, high)

    cdef Py_ssize_t align(self, Scratch* s, Cut first, Cut last) noexcept nogil:
        """Give each entry its slot in the merged chunk, and point the lines at those."""
        cdef Py_ssize_t shift = last.a - first.a + 1 - first.b, count = 0, line
        cdef Py_ssize_t i = 0, j = first.b + shift, i_stop, j_stop
        self.a.pack(s.given, first.a, last.a - first.a)
        self.b.pack(s.given + j, first.b, last.b - first.b)
        for line in range(first.line + 1, last.line + 1):
            i_stop, j_stop = self.a.start(line) - first.a, self.b.start(line) + shift
            count = interleave(s, count, i, i_stop, j, j_stop)
            i, j = i_stop, j_stop
            if self.out.indptr.given:
                self.out.indptr.put(line, count)
        return interleave(s, count, i, last.a - first.a, j, last.b + shift)

    cdef void evaluate(self, Scratch* s, Cut first, Cut last, Py_ssize_t count) noexcept nogil:
        cdef char* x = <char*>s.values
        cdef char* y = x
        if self.loop is not None:
            x = <char*>&s.x[0]
            y = <char*>&s.y[0]
            memset(x, 0, count * self.a.size)
            memset(y, 0, count * self.b.size)
        self.a.place(x, s.slots, first.a, last.a - first.a)
        self.b.place(y, s.slots + last.a - first.a + 1, first.b, last.b - first.b)
        if self.loop is None:
            memset(s.mask, 1, count)
            return
        self.loop.call(<char*>s.values, self.out.size, x, self.a.size, y, self.b.size, count)
        self.not_equal.call(<char*>s.mask, 1, <char*>s.values, self.out.size, <char*>ZERO, 0, count)

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Scratch* s = self.scratch + task
        cdef Py_ssize_t number = self.begun.fetch_add(1), count, kept, done, line
        cdef Cut first, last
        while number < self.chunks:
            first, last = self.cut(number), self.cut(number + 1)
            count = self.align(s, first, last)
            self.evaluate(s, first, last, count)
            read_marks(&s.marks, s.mask, count)
            kept = s.marks.count
            # Chunks are begun in order, so the one awaited is always being worked on.
            while self.counted.load() != number:
                let_others_run()
            done = self.total
            self.total = done + kept
            self.counted.store(number + 1)

            fetch_marked(
                self.out.data + done * self.out.size, <char*>s.values, self.out.size, &s.marks
            )
            if kept < count:
                fetch_marked(<char*>s.given, <char*>s.keys, 8, &s.marks)
            self.out.unpack(&s.given[0] if kept < count else &s.keys[0], done, kept)
            for line in range(first.line + 1, last.line + 1 if self.out.indptr.given else 0):
                self.out.indptr.put(line, done + marks_before(&s.marks, self.out.indptr.at(line)))
            number = self.begun.fetch_add(1)


def unite(tuple out, tuple a, tuple b, bits, Loop loop=None, Loop not_equal=None):
    """Fill `out` with loop(a, b) wherever that is not zero, and return how many entries it has.

    Each is (data, coords, indptr or None), and `out` has room for the entries of both. The axes
    use `bits`, 63 at most in all. `not_equal` compares results. With no loop, every position is
    kept, and where both have one, it has the value of `b`. O(entries + lines).
    """
    cdef Work job = Work.__new__(Work)
    job.a, job.b, job.out = Side(*a, bits), Side(*b, bits), Side(*out, bits)
    job.loop, job.not_equal = loop, not_equal
    job.lines = job.a.indptr.length - 1 if job.a.indptr.given else 1
    job.chunk = chunk
    job.chunks = max((job.a.length + job.b.length + chunk - 1) // chunk, 1)
    cdef Py_ssize_t tasks = min(workers(3 * job.out.length), job.chunks)
    scratch = np.empty(tasks * sizeof(Scratch), np.uint8)
    job.scratch = <Scratch*>bytes_of(scratch)
    job.begun.store(0)
    job.counted.store(0)
    if job.out.indptr.given:
        job.out.indptr.put(0, 0)
    job.run(tasks)
    return job.total
