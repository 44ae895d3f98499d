"""The union of two canonical patterns, with a ufunc's value at each position, by merge path.

Binary searches along the merge path cut the entries into chunks that stay in cache. A task merges
a chunk in its own buffer, and holds it until all earlier chunks have been counted, which gives its
offset in the result. Meanwhile it merges the next chunk. If it runs out of buffers, all tasks
return and a new round starts, since no task may wait for another.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Indices, as_indices, bytes_of, index_t, put_items
from sptensor._core.intrinsics cimport load_relaxed, store_release
from sptensor._core.kernels.compress cimport (
    MAX_SELECTION, Selection, read_mask, selected_before, take_selected,
)
from sptensor._core.runtime.numpy_loops cimport Loop
from sptensor._core.runtime.threads cimport Job, should_stop, workers
from sptensor._core.tuning cimport merge_ns

import numpy as np

from sptensor._core.runtime.pages import empty


cdef enum:
    CHUNK = 4096
    MAX_HELD = 3

cdef Py_ssize_t chunk = CHUNK
cdef uint64_t ZERO[2]


def set_chunk_size(Py_ssize_t entries):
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

    cdef inline Py_ssize_t start(self, Py_ssize_t row) noexcept nogil:
        return self.indptr.at(row) if self.indptr.given else row * self.length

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

    cdef void put(
        self, char* out, const uint16_t* slots, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        put_items(out, self.data + start * self.size, slots, count, self.size)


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
    cdef index_t mask = <index_t>((<uint64_t>1 << min(bits, 8 * <int>sizeof(index_t) - 1)) - 1)
    cdef Py_ssize_t k
    for k in range(count):
        index[k] = <index_t>(keys[k] >> shift) & mask


# A point on the merge path: a row, and an entry of each operand.
cdef struct Cut:
    Py_ssize_t row, a, b


cdef struct Scratch:
    uint64_t inputs[MAX_SELECTION]
    uint64_t keys[MAX_SELECTION]
    # These are padded, or NumPy's loops might assume that they overlap and not vectorise.
    uint64_t x[2 * MAX_SELECTION]
    uint64_t y[2 * MAX_SELECTION]
    uint64_t values[2 * MAX_SELECTION]
    uint16_t slots[MAX_SELECTION]
    uint8_t mask[MAX_SELECTION]
    Selection selection
    Py_ssize_t number, count, first_row, last_row


# A task's buffers. The first `held` hold merged chunks that are not yet written. The chunks before
# number `summed` have `start` entries in all.
cdef struct TaskState:
    Scratch* scratch[MAX_HELD]
    Py_ssize_t held, summed, start


cdef inline Py_ssize_t merge_keys(
    Scratch* s, Py_ssize_t count, size_t i, size_t i_stop, size_t j, size_t j_stop
) noexcept nogil:
    """Branchless merge of two ranges of the input keys."""
    cdef uint64_t end = ~<uint64_t>0, x, y, least
    cdef uint64_t after_i = s.inputs[i_stop], after_j = s.inputs[j_stop]
    s.inputs[i_stop] = s.inputs[j_stop] = end
    while i + j < i_stop + j_stop:
        x, y = s.inputs[i], s.inputs[j]
        least = min(x, y)
        s.keys[count] = least
        s.slots[i] = s.slots[j] = <uint16_t>count
        i += x <= y
        j += y <= x
        count += 1
    s.inputs[i_stop], s.inputs[j_stop] = after_i, after_j
    return count


@cython.final
cdef class Work(Job):
    cdef Side a, b, out
    cdef Loop loop, not_equal
    cdef vector[TaskState] states
    cdef vector[int] counts
    cdef Py_ssize_t rows, chunk, chunks
    cdef atomic[Py_ssize_t] begun
    cdef atomic[bint] stalled

    cdef Cut cut(self, Py_ssize_t number) noexcept nogil:
        cdef Py_ssize_t wanted = number * self.chunk, low = 0, high = self.rows, middle, row
        if number == 0:
            return Cut(0, 0, 0)
        if number == self.chunks:
            return Cut(self.rows, self.a.length, self.b.length)
        while high - low > 1:
            middle = (low + high) >> 1
            if self.a.start(middle) + self.b.start(middle) <= wanted:
                low = middle
            else:
                high = middle
        row = low
        low = max(self.a.start(row), wanted - self.b.start(row + 1))
        high = min(self.a.start(row + 1), wanted - self.b.start(row))
        while low < high:
            middle = (low + high) >> 1
            if self.a.key(middle) <= self.b.key(wanted - middle - 1):
                low = middle + 1
            else:
                high = middle
        high = wanted - low
        if low > self.a.start(row) and high < self.b.start(row + 1):
            high += self.a.key(low - 1) == self.b.key(high)
        return Cut(row, low, high)

    cdef Py_ssize_t align(self, Scratch* s, Cut first, Cut last) noexcept nogil:
        """Give each entry its slot in the merged chunk, and point the rows at those."""
        cdef Py_ssize_t shift = last.a - first.a + 1 - first.b, count = 0, row
        cdef Py_ssize_t i = 0, j = first.b + shift, i_stop, j_stop
        self.a.pack(s.inputs, first.a, last.a - first.a)
        self.b.pack(s.inputs + j, first.b, last.b - first.b)
        for row in range(first.row + 1, last.row + 1):
            i_stop, j_stop = self.a.start(row) - first.a, self.b.start(row) + shift
            count = merge_keys(s, count, i, i_stop, j, j_stop)
            i, j = i_stop, j_stop
            if self.out.indptr.given:
                self.out.indptr.put(row, count)
        return merge_keys(s, count, i, last.a - first.a, j, last.b + shift)

    cdef void evaluate(self, Scratch* s, Cut first, Cut last, Py_ssize_t count) noexcept nogil:
        cdef char* x = <char*>s.values
        cdef char* y = x
        if self.loop is not None:
            x = <char*>&s.x[0]
            y = <char*>&s.y[0]
            memset(x, 0, count * self.a.size)
            memset(y, 0, count * self.b.size)
        self.a.put(x, s.slots, first.a, last.a - first.a)
        self.b.put(y, s.slots + last.a - first.a + 1, first.b, last.b - first.b)
        if self.loop is None:
            memset(s.mask, 1, count)
            return
        self.loop.call(<char*>s.values, self.out.size, x, self.a.size, y, self.b.size, count)
        self.not_equal.call(<char*>s.mask, 1, <char*>s.values, self.out.size, <char*>ZERO, 0, count)

    cdef void merge_chunk(self, Scratch* s, Py_ssize_t number) noexcept nogil:
        cdef Cut first = self.cut(number), last = self.cut(number + 1)
        s.number, s.first_row, s.last_row = number, first.row + 1, last.row + 1
        s.count = self.align(s, first, last)
        self.evaluate(s, first, last, s.count)
        read_mask(&s.selection, s.mask, s.count)
        store_release(&self.counts[number], <int>s.selection.count)

    cdef void write_chunk(self, Scratch* s, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t kept = s.selection.count, size = self.out.size, row
        take_selected(self.out.data + start * size, <char*>s.values, size, &s.selection)
        if kept < s.count:
            take_selected(<char*>s.inputs, <char*>s.keys, 8, &s.selection)
        self.out.unpack(&s.inputs[0] if kept < s.count else &s.keys[0], start, kept)
        for row in range(s.first_row, s.last_row if self.out.indptr.given else 0):
            kept = selected_before(&s.selection, self.out.indptr.at(row))
            self.out.indptr.put(row, start + kept)

    cdef void write_held(self, TaskState* state) noexcept nogil:
        """Write, oldest first, the held chunks whose predecessors have all been counted."""
        cdef Py_ssize_t count, k
        cdef Scratch* oldest
        while state.held:
            oldest = state.scratch[0]
            while state.summed < oldest.number:
                count = load_relaxed(&self.counts[state.summed])
                if count < 0:
                    return
                state.start += count
                state.summed += 1
            self.write_chunk(oldest, state.start)
            state.held -= 1
            # Its scratch is in cache, so it becomes the first that is free.
            for k in range(state.held):
                state.scratch[k] = state.scratch[k + 1]
            state.scratch[state.held] = oldest

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef TaskState state = self.states[task]
        cdef Py_ssize_t steps = 0, number
        self.write_held(&state)
        while not self.stalled.load() and not should_stop(self, &steps, self.chunk):
            if state.held == MAX_HELD:
                self.stalled.store(True)
                break
            number = self.begun.fetch_add(1)
            if number >= self.chunks:
                break
            self.merge_chunk(state.scratch[state.held], number)
            state.held += 1
            self.write_held(&state)
        self.states[task] = state

    cdef Py_ssize_t next_round(self) noexcept nogil:
        cdef size_t task
        if self.begun.load() < self.chunks:
            self.stalled.store(False)
            return self.states.size()
        for task in range(self.states.size()):
            self.write_held(&self.states[task])
        return 0


def union(tuple out, tuple a, tuple b, bits, Loop loop=None, Loop not_equal=None):
    """Fill `out` with loop(a, b) wherever that is not zero, and return how many entries it has.

    Each is (data, coords, indptr or None), and `out` can hold the entries of both. The axes
    use `bits`, 63 at most in all. `not_equal` compares results. With no loop, every position is
    kept, and `b` gives the value where both have one. O(entries + rows).
    """
    cdef Work job = Work.__new__(Work)
    job.a, job.b, job.out = Side(*a, bits), Side(*b, bits), Side(*out, bits)
    job.loop, job.not_equal = loop, not_equal
    job.rows = job.a.indptr.length - 1 if job.a.indptr.given else 1
    job.chunk = chunk
    job.chunks = max((job.a.length + job.b.length + chunk - 1) // chunk, 1)
    cdef Py_ssize_t tasks = min(workers(merge_ns(job.out.length)), job.chunks)
    cdef Py_ssize_t each = MAX_HELD if tasks > 1 else 1, total = 0, k
    scratch = empty(tasks * each * sizeof(Scratch), np.uint8)
    job.states.resize(tasks)
    for k in range(tasks * each):
        job.states[k // each].scratch[k % each] = <Scratch*>bytes_of(scratch) + k
    job.counts.assign(job.chunks, -1)
    job.begun.store(0)
    job.stalled.store(False)
    if job.out.indptr.given:
        job.out.indptr.put(0, 0)
    job.run(tasks)
    for k in range(job.chunks):
        total += job.counts[k]
    return total
