"""The union of two canonical patterns, with a ufunc's value at each position, by merge path.

An entry's indices are packed into one 64-bit key, and its *slot* is its place in the merged order.
Binary searches along the merge path cut the entries into chunks that stay in cache. A task merges
a chunk in its own buffer, and holds it until all earlier chunks have been counted, which gives its
offset in the result. Meanwhile it merges the next chunk. If it runs out of buffers, all tasks
return and a new round starts, since no task may wait for another.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memmove, memset
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    Indices, as_indices, bytes_of, bytes_to_fill, check_dtype, check_length, code_in, index_bytes,
    index_t, indices_to_fill, put_items, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.intrinsics cimport load_relaxed, prefetch_row, store_release
from sptensor._core.kernels.compress cimport (
    MAX_SELECTION, Selection, read_mask, selected_before, take_selected,
)
from sptensor._core.runtime.numpy_loops cimport Loop
from sptensor._core.runtime.threads cimport Job, should_stop, workers
from sptensor._core.tuning cimport MERGE_PREFETCH_STEPS, MIN_STREAMED_KEYS, merge_ns

import numpy as np

from sptensor._core.runtime.pages import empty


cdef enum:
    CHUNK = 4096
    MAX_HELD = 3
    STREAMS = 4
    # Room between the two operands' keys: for a sentinel, and the slots that the streams give it.
    GAP = STREAMS
    STREAM_KEYS = CHUNK // STREAMS + 16
    # Above an index of up to this many bits, a key has room to say which row of a chunk it is in.
    ROW_SHIFT = 50
    TAG_BLOCK = 32

cdef Py_ssize_t chunk = CHUNK
cdef uint64_t ZERO[2]
cdef uint64_t END = ~<uint64_t>0


def set_chunk_size(Py_ssize_t entries):
    """Let tests cut small inputs into many chunks. Returns the former size."""
    global chunk
    require(entries > 0, "chunks that are not empty")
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
    cdef Code code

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
        if self.narrow_axes == 2:
            unpack_narrow(self.axes.data(), 2, keys, start, count)
            return
        if self.narrow_axes == 3:
            unpack_narrow(self.axes.data(), 3, keys, start, count)
            return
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


cdef Side as_side(data, coords, bits):
    cdef Side side = Side.__new__(Side)
    side.code, side.size, side.length = code_in(data), data.itemsize, len(data)
    side.data = bytes_of(data, side.code, side.length)
    check_length(len(coords), len(bits))
    for index, used in zip(coords, bits):
        side.axes.push_back(Axis(index_bytes(index, side.length), index.itemsize == 8, used))
    side.narrow_axes = len(coords) if all([index.itemsize == 4 for index in coords]) else 0
    return side


cdef Side as_operand(tuple operand, bits, Py_ssize_t pointers):
    data, coords, indptr = operand
    cdef Side side = as_side(data, coords, bits)
    side.indptr = as_indices(indptr, pointers)
    require(
        not pointers or (side.start(0) == 0 and side.start(pointers - 1) == side.length),
        "an indptr that spans the entries",
    )
    return side


cdef inline void pack_narrow(
    uint64_t* keys, const Axis* axes, int ndim, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Pack two or three axes in one pass, so that their reads overlap: 1.1x for three axes."""
    cdef const uint32_t* first = <uint32_t*>axes[0].index + start
    cdef const uint32_t* second = <uint32_t*>axes[1].index + start
    cdef const uint32_t* last = <uint32_t*>axes[ndim - 1].index + start
    cdef int second_bits = axes[1].bits, last_bits = axes[ndim - 1].bits
    cdef uint64_t key
    cdef Py_ssize_t k
    for k in range(count):
        key = <uint64_t>first[k] << second_bits | second[k]
        keys[k] = key << last_bits | last[k] if ndim == 3 else key


cdef inline void unpack_narrow(
    const Axis* axes, int ndim, const uint64_t* keys, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef uint32_t* first = <uint32_t*>axes[0].index + start
    cdef uint32_t* second = <uint32_t*>axes[1].index + start
    cdef uint32_t* last = <uint32_t*>axes[ndim - 1].index + start
    cdef int shift = axes[2].bits if ndim == 3 else 0, first_shift = shift + axes[1].bits
    cdef uint32_t second_mask = (1u << axes[1].bits) - 1, last_mask = (1u << shift) - 1
    cdef uint64_t key
    cdef Py_ssize_t k
    for k in range(count):
        key = keys[k]
        first[k] = <uint32_t>(key >> first_shift)
        second[k] = <uint32_t>(key >> shift) & second_mask
        if ndim == 3:
            last[k] = <uint32_t>key & last_mask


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
    uint64_t keys[STREAMS * STREAM_KEYS]
    # These are padded, or NumPy's loops might assume that they overlap and not vectorise.
    uint64_t x[2 * MAX_SELECTION]
    uint64_t y[2 * MAX_SELECTION]
    uint64_t values[2 * MAX_SELECTION]
    uint16_t slots[MAX_SELECTION]
    uint16_t stream_slots[MAX_SELECTION + STREAMS]
    uint16_t tags[MAX_SELECTION + 2 * TAG_BLOCK]
    uint8_t mask[MAX_SELECTION]
    Selection selection
    Py_ssize_t number, count, first_row, last_row


cdef struct TaskState:
    # The first `held` buffers have chunks that are merged but not yet written.
    Scratch* scratch[MAX_HELD]
    Py_ssize_t held
    # The chunks before number `summed` have `start` entries in all.
    Py_ssize_t summed, start
    # The task's last chunk ended at `reached`, which is where chunk number `next` begins.
    Py_ssize_t next
    Cut reached


# A point on the merge path within a chunk: a position in `inputs` for each operand.
cdef struct Point:
    size_t i, j


cdef inline void merge_step(
    Scratch* s, uint16_t* slots, uint64_t* keys, Point* at, size_t slot
) noexcept nogil:
    cdef uint64_t x = s.inputs[at.i], y = s.inputs[at.j]
    keys[slot] = min(x, y)
    slots[at.i] = slots[at.j] = <uint16_t>slot
    at.i += x <= y
    at.j += y <= x


cdef inline size_t merge_keys(Scratch* s, size_t count, Point at, Point stop) noexcept nogil:
    """Branchless merge of two ranges of the input keys."""
    cdef uint64_t after_i = s.inputs[stop.i], after_j = s.inputs[stop.j]
    s.inputs[stop.i] = s.inputs[stop.j] = END
    while at.i + at.j < stop.i + stop.j:
        merge_step(s, s.slots, s.keys, &at, count)
        count += 1
    s.inputs[stop.i], s.inputs[stop.j] = after_i, after_j
    return count


cdef Point split(const uint64_t* keys, Point first, Point last, size_t wanted) noexcept nogil:
    """The point with `wanted` keys before it, or one more to keep equal keys together."""
    cdef size_t total = first.i + first.j + wanted, middle
    cdef size_t low = max(first.i + last.j, total) - last.j, high = min(last.i, first.i + wanted)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] <= keys[total - middle - 1]:
            low = middle + 1
        else:
            high = middle
    high = total - low
    return Point(low, high + (low > first.i and keys[low - 1] == keys[high]))


cdef void merge_in_lockstep(Scratch* s, Point* at, size_t start, size_t stop) noexcept nogil:
    cdef Point p = at[0], q = at[1], r = at[2], t = at[3]
    cdef size_t k
    for k in range(start, stop):
        merge_step(s, s.stream_slots, s.keys, &p, k)
        merge_step(s, s.stream_slots + 1, s.keys + STREAM_KEYS, &q, k)
        merge_step(s, s.stream_slots + 2, s.keys + 2 * STREAM_KEYS, &r, k)
        merge_step(s, s.stream_slots + 3, s.keys + 3 * STREAM_KEYS, &t, k)
    at[0], at[1], at[2], at[3] = p, q, r, t


cdef size_t merge_in_streams(
    Scratch* s, Point first, Point last, const char* x, const char* y, size_t size
) noexcept nogil:
    """Cut a merge into several streams and interleave them, as each step waits for the one before.

    Meanwhile prefetch the values `x` and `y`, of `size` bytes each.
    """
    cdef Point starts[STREAMS]
    cdef Point stops[STREAMS]
    cdef Point at[STREAMS]
    cdef Point p, q, rest
    cdef size_t length = last.i - first.i + last.j - first.j, done = 0, count = 0
    cdef size_t x_step = (last.i - first.i) * size * STREAMS // length
    cdef size_t y_step = (last.j - first.j) * size * STREAMS // length
    cdef size_t steps, k
    cdef int stream
    cdef uint64_t* keys
    # A step also writes the slot of the key that it leaves, which may be the next stream's first.
    # So each stream's slots lie one place further on than those of the one before.
    cdef uint16_t* slots
    s.inputs[last.i] = s.inputs[last.j] = END
    for stream in range(STREAMS):
        at[stream] = starts[stream] = stops[stream - 1] if stream else first
        stops[stream] = split(s.inputs, first, last, (stream + 1) * length // STREAMS)
    while True:
        steps = MERGE_PREFETCH_STEPS
        for stream in range(STREAMS):
            p, q = at[stream], stops[stream]
            # A step takes at most two keys.
            steps = min(steps, (q.i + q.j - p.i - p.j) // 2)
        if not steps:
            break
        prefetch_row(x + done * x_step, steps * x_step + 1)
        prefetch_row(y + done * y_step, steps * y_step + 1)
        merge_in_lockstep(s, at, done, done + steps)
        done += steps
    for stream in range(STREAMS):
        p, q = starts[stream], stops[stream]
        slots = s.stream_slots + stream
        keys = s.keys + stream * STREAM_KEYS
        steps = done
        rest = at[stream]
        while rest.i + rest.j < q.i + q.j:
            merge_step(s, slots, keys, &rest, steps)
            steps += 1
        memmove(s.keys + count, keys, steps * sizeof(uint64_t))
        for k in range(p.i, q.i):
            s.slots[k] = <uint16_t>(slots[k] + count)
        for k in range(p.j, q.j):
            s.slots[k] = <uint16_t>(slots[k] + count)
        count += steps
    return count


cdef inline void fill_tags(uint16_t* tags, size_t start, size_t stop, uint16_t tag) noexcept nogil:
    """Overrunning a short row avoids a mispredicted branch. Later rows overwrite the excess."""
    cdef int k
    while True:
        for k in range(TAG_BLOCK):
            tags[start + k] = tag
        start += TAG_BLOCK
        if start >= stop:
            return


@cython.final
cdef class Work(Job):
    cdef Side a, b, out
    cdef Loop loop, not_equal
    cdef vector[TaskState] states
    cdef vector[int] counts
    cdef Py_ssize_t rows, chunk, chunks
    cdef atomic[Py_ssize_t] begun
    cdef atomic[bint] stalled

    cdef Cut cut(self, Py_ssize_t number, Cut earlier) noexcept nogil:
        """Where a chunk begins. An `earlier` chunk's start narrows the search."""
        cdef Py_ssize_t wanted = number * self.chunk, low = earlier.row, high = self.rows
        cdef Py_ssize_t middle, row
        if number == self.chunks:
            return Cut(self.rows, self.a.length, self.b.length)
        while high - low > 1:
            middle = (low + high) >> 1
            if self.a.start(middle) + self.b.start(middle) <= wanted:
                low = middle
            else:
                high = middle
        row = low
        low = max(self.a.start(row), wanted - self.b.start(row + 1), earlier.a)
        high = min(self.a.start(row + 1), wanted - self.b.start(row), wanted - earlier.b)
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
        cdef Py_ssize_t shift = last.a - first.a + GAP - first.b, count = 0, row
        cdef Point at = Point(0, first.b + shift), end = Point(last.a - first.a, last.b + shift)
        cdef Point stop
        cdef Py_ssize_t length = end.i + end.j - at.j, rows = last.row - first.row
        cdef bint has_rows = self.out.indptr.given
        self.a.pack(s.inputs, first.a, last.a - first.a)
        self.b.pack(s.inputs + at.j, first.b, last.b - first.b)
        if length < max(<Py_ssize_t>MIN_STREAMED_KEYS, rows) or (
            has_rows and self.out.axes[0].bits > ROW_SHIFT
        ):
            for row in range(first.row + 1, last.row + 1):
                stop = Point(self.a.start(row) - first.a, self.b.start(row) + shift)
                count = merge_keys(s, count, at, stop)
                at = stop
                if has_rows:
                    self.out.indptr.put(row, count)
            return merge_keys(s, count, at, end)
        if has_rows:
            self.tag_rows(s, first, last)
        count = merge_in_streams(
            s, at, end, self.a.data + first.a * self.a.size, self.b.data + first.b * self.b.size,
            min(self.a.size, self.b.size),
        )
        s.slots[end.i] = s.slots[end.j] = <uint16_t>count
        for row in range(first.row + 1, last.row + 1 if has_rows else 0):
            stop = Point(self.a.start(row) - first.a, self.b.start(row) + shift)
            self.out.indptr.put(row, min(s.slots[stop.i], s.slots[stop.j]))
        return count

    cdef void tag_rows(self, Scratch* s, Cut first, Cut last) noexcept nogil:
        """Put each key's row above its index, so that one merge does all the rows."""
        cdef Py_ssize_t row, i = 0, j = 0, i_stop, j_stop, k
        cdef uint16_t* a_tags = s.tags
        cdef uint16_t* b_tags = s.tags + last.a - first.a + TAG_BLOCK
        cdef uint64_t* b_keys = s.inputs + last.a - first.a + GAP
        for row in range(first.row, last.row + 1):
            i_stop = (self.a.start(row + 1) if row < last.row else last.a) - first.a
            j_stop = (self.b.start(row + 1) if row < last.row else last.b) - first.b
            fill_tags(a_tags, i, i_stop, <uint16_t>(row - first.row))
            fill_tags(b_tags, j, j_stop, <uint16_t>(row - first.row))
            i, j = i_stop, j_stop
        for k in range(i):
            s.inputs[k] |= <uint64_t>a_tags[k] << ROW_SHIFT
        for k in range(j):
            b_keys[k] |= <uint64_t>b_tags[k] << ROW_SHIFT

    cdef void evaluate(self, Scratch* s, Cut first, Cut last, Py_ssize_t count) noexcept nogil:
        cdef char* x = <char*>s.values
        cdef char* y = x
        if self.loop is not None:
            x = <char*>&s.x[0]
            y = <char*>&s.y[0]
            memset(x, 0, count * self.a.size)
            memset(y, 0, count * self.b.size)
        self.a.put(x, s.slots, first.a, last.a - first.a)
        self.b.put(y, s.slots + last.a - first.a + GAP, first.b, last.b - first.b)
        if self.loop is None:
            memset(s.mask, 1, count)
            return
        self.loop.call(<char*>s.values, self.out.size, x, self.a.size, y, self.b.size, count)
        self.not_equal.call(<char*>s.mask, 1, <char*>s.values, self.out.size, <char*>ZERO, 0, count)

    cdef void merge_chunk(self, TaskState* state, Py_ssize_t number) noexcept nogil:
        cdef Scratch* s = state.scratch[state.held]
        cdef Cut first = state.reached if number == state.next else self.cut(number, state.reached)
        cdef Cut last = self.cut(number + 1, first)
        state.reached, state.next = last, number + 1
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
            self.merge_chunk(&state, number)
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


cdef int check_loop(Loop loop, Code x, Code y, Code out) except -1:
    require(loop is not None and loop.inputs == 2, "a binary loop")
    check_dtype(loop.dtypes[0], 1 << x)
    check_dtype(loop.dtypes[1], 1 << y)
    return check_dtype(loop.dtypes[2], 1 << out)


def union(tuple out, tuple a, tuple b, bits, Loop loop=None, Loop not_equal=None):
    """Fill `out` with loop(a, b) wherever that is not zero, and return how many entries it has.

    Each is (data, coords, indptr or None), and `out` can hold the entries of both. The axes
    use `bits`, 63 at most in all. `not_equal` compares results. With no loop, every position is
    kept, and `b` gives the value where both have one. O(entries + rows).
    """
    cdef Work job = Work.__new__(Work)
    data, coords, indptr = out
    require(len(bits) > 0 and sum(bits) < 64, "one or more axes of 63 bits at most")
    for array in (data, *coords):
        bytes_to_fill(array)
    job.out = as_side(data, coords, bits)
    job.out.indptr = indices_to_fill(indptr)
    require(indptr is None or job.out.indptr.length > 0, "an indptr that is not empty")
    job.a = as_operand(a, bits, job.out.indptr.length)
    job.b = as_operand(b, bits, job.out.indptr.length)
    check_length(job.out.length, job.a.length + job.b.length)
    if loop is None:
        check_dtype(a[0].dtype, 1 << job.out.code)
        check_dtype(b[0].dtype, 1 << job.out.code)
    else:
        check_loop(loop, job.a.code, job.b.code, job.out.code)
        check_loop(not_equal, job.out.code, job.out.code, dtypes.BOOL)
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
