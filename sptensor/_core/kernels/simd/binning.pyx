"""The first half of propagation blocking: a stable partition of entries by ranges of their targets.

Each chunk of the entries is partitioned on its own, in cache and into its own part of the result.
So the index is read once, and threads share no histogram. `scatter.scatter_bins` does the rest.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic

from sptensor._core.buffers cimport (
    ConstRows, Indices, Rows, as_indices, as_rows, bytes_to_fill, check_length, code_in, index_t,
    require,
)
from sptensor._core.dtypes cimport INT32, UINT8, UINT16
from sptensor._core.intrinsics cimport copy_streaming
from sptensor._core.runtime.threads cimport Job
from sptensor._core.tuning cimport MAX_CACHED_BINS_BYTES


cdef class Partition(Job):
    cdef uint16_t[::1] keys
    cdef Rows items
    cdef int32_t[:, ::1] starts
    cdef Indices index
    cdef ConstRows values
    cdef uint8_t[:, ::1] buffers
    cdef size_t size
    cdef int shift
    cdef Py_ssize_t chunk
    cdef atomic[Py_ssize_t] taken
    cdef bint carries, streams, failed

    cdef void work(self, Py_ssize_t worker) noexcept nogil:
        cdef Py_ssize_t start = self.taken.fetch_add(self.chunk)
        while start < self.index.length and not self.failed and not self.is_cancelled():
            partition_chunk(self, <char*>&self.buffers[worker, 0], start)
            start = self.taken.fetch_add(self.chunk)


cdef bint count_bins(
    int32_t* counts, uint32_t* copy, const index_t* index, Py_ssize_t count, size_t size, int shift
) noexcept nogil:
    """Copy the index too: what is checked and counted must be what is placed."""
    cdef Py_ssize_t k
    cdef size_t target
    for k in range(count):
        target = index[k]
        if target >= size:
            return False
        copy[k] = <uint32_t>target
        counts[target >> shift] += 1
    return True


cdef inline void place_one(
    uint16_t* keys, char* items, int32_t* cursor, uint32_t target, const void* item, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t slot = cursor[0]
    cursor[0] = slot + 1
    keys[slot] = <uint16_t>target
    memcpy(items + slot * size, item, size)


cdef inline void place(
    uint16_t* keys,
    char* items,
    int32_t* cursors,
    const uint32_t* targets,
    const char* values,
    Py_ssize_t stride,
    Py_ssize_t count,
    int shift,
    Py_ssize_t size,
) noexcept nogil:
    """A constant `size` gains 1.15x on the whole scatter, for rows of 8 or 12 bytes."""
    cdef Py_ssize_t k
    for k in range(count):
        place_one(keys, items, cursors + (targets[k] >> shift), targets[k], values, size)
        values += stride


cdef void partition_chunk(Partition job, char* buffer, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t count = min(job.chunk, job.index.length - start), size = job.items.shape[2]
    cdef Py_ssize_t bins = job.starts.shape[1] - 1, b, k
    cdef uint16_t position
    cdef int shift = job.shift
    cdef int32_t* starts = &job.starts[start // job.chunk, 0]
    cdef uint32_t* targets = <uint32_t*>buffer
    cdef uint16_t* keys = <uint16_t*>(targets + job.chunk)
    cdef char* items = <char*>(keys + job.chunk)
    cdef int32_t* cursors = <int32_t*>(items + job.chunk * size)
    memset(cursors, 0, bins * sizeof(int32_t))
    if not (
        count_bins(cursors, targets, &job.index.wide[start], count, job.size, shift)
        if job.index.is_wide
        else count_bins(cursors, targets, &job.index.narrow[start], count, job.size, shift)
    ):
        job.failed = True
        return
    starts[0] = 0
    for b in range(bins):
        starts[b + 1] = starts[b] + cursors[b]
        cursors[b] = starts[b]

    if not job.streams:
        keys, items = &job.keys[start], <char*>&job.items[0, start, 0]
    cdef const char* values = <const char*>&job.values[0, start, 0] if job.carries else NULL
    cdef Py_ssize_t stride = job.values.strides[1]
    if not job.carries:
        for k in range(count):
            position = <uint16_t>k
            place_one(keys, items, cursors + (targets[k] >> shift), targets[k], &position, 2)
    elif size == 4:
        place(keys, items, cursors, targets, values, stride, count, shift, 4)
    elif size == 8:
        place(keys, items, cursors, targets, values, stride, count, shift, 8)
    elif size == 12:
        place(keys, items, cursors, targets, values, stride, count, shift, 12)
    elif size == 16:
        place(keys, items, cursors, targets, values, stride, count, shift, 16)
    elif size == 24:
        place(keys, items, cursors, targets, values, stride, count, shift, 24)
    elif size == 32:
        place(keys, items, cursors, targets, values, stride, count, shift, 32)
    else:
        place(keys, items, cursors, targets, values, stride, count, shift, size)
    if job.streams:
        copy_streaming(&job.keys[start], keys, count * sizeof(uint16_t))
        copy_streaming(&job.items[0, start, 0], items, count * size)


def partition(keys, items, starts, index, values, size, shift, chunk, buffers):
    """Order each `chunk` entries by their bin, index >> shift, and otherwise as they come.

    Bin b of chunk c then lies from starts[c, b] to starts[c, b + 1], counted from the chunk's first
    entry. Its keys are the low 16 bits of the index. Its items are the rows of `values`, or without
    them the positions in the chunk, as uint16. `chunk` is a power of two from 2**6 to 2**16, and
    `size` is at most 2**32. Each thread takes a row of `buffers`, with 6 bytes and an item for each
    entry of a chunk, and 4 bytes for each bin. Returns False if an index is not in [0, size).
    """
    cdef Partition job = Partition.__new__(Partition)
    job.index = as_indices(index)
    job.carries = values is not None
    cdef Py_ssize_t count = job.index.length
    require(64 <= chunk <= 1 << 16 and 0 < size <= 1 << 32 and 0 <= shift <= 16, "smaller bins")
    job.size, job.shift, job.chunk = size, shift, chunk
    bytes_to_fill(keys, UINT16)
    bytes_to_fill(items, code_in(values) if job.carries else UINT16, len(keys) * items[:1].size)
    bytes_to_fill(starts, INT32)
    bytes_to_fill(buffers, UINT8)
    job.keys, job.items, job.starts, job.buffers = keys, as_rows(items), starts, buffers
    if job.carries:
        job.values = as_rows(values, code_in(items), count, items[:1].size, 1)
    else:
        check_length(job.items.shape[2], 2)
    check_length(len(starts), (count + chunk - 1) // chunk)
    check_length(job.starts.shape[1], ((size - 1) >> shift) + 2)
    require(
        len(keys) >= count
        and len(buffers) > 0
        and job.buffers.shape[1] >= chunk * (6 + job.items.shape[2]) + 4 * job.starts.shape[1],
        "room for every entry",
    )
    job.streams = items.nbytes > MAX_CACHED_BINS_BYTES
    job.run(min(len(buffers), len(starts)))
    return not job.failed
