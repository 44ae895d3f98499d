"""A stable sort within each bucket: by leading digits until a few entries are left to rank."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport Indices, Rows, as_indices, as_rows
from sptensor._core.elements cimport complex128
from sptensor._core.kernels.items cimport item_t, key_t, low_bits
from sptensor._core.threads cimport POLL_STEPS, Job


cdef extern from "ranks.h" namespace "sptensor" nogil:
    void rank_words[Word](Word* ranks, const Word* words, int count)
    int leading_zeros "__builtin_clzll"(uint64_t x)

cdef enum:
    PLACE_BITS = 7
    FEW = 96  # Up to here ranking beats another split. At most 2**PLACE_BITS.
    DIGIT_BITS = 11

ctypedef fused word_t:
    int32_t
    int64_t


cdef inline int bit_length(uint64_t x) noexcept nogil:
    return 64 - leading_zeros(x) if x else 0


cdef inline void copy_run(
    key_t* to_keys, item_t* to_items, const key_t* keys, const item_t* items, Py_ssize_t count
) noexcept nogil:
    memcpy(to_keys, keys, count * sizeof(key_t))
    memcpy(to_items, items, count * sizeof(item_t))


cdef inline void rank_run(
    word_t* _word,
    key_t* to_keys,
    item_t* to_items,
    const key_t* keys,
    const item_t* items,
    int count,
    int floor,
    int bits,
) noexcept nogil:
    cdef word_t words[FEW + 16]
    cdef word_t ranks[FEW + 16]
    cdef key_t mask = <key_t>low_bits(bits)
    cdef int k
    # The place in the low bits makes the words distinct and the order stable.
    for k in range(count):
        words[k] = <word_t>((keys[k] >> floor) & mask) << PLACE_BITS | k
    rank_words(&ranks[0], &words[0], count)
    for k in range(count):
        to_keys[ranks[k]] = keys[k]
        to_items[ranks[k]] = items[k]


cdef inline void sort_run(
    Job job,
    key_t* keys,
    item_t* items,
    key_t* spare_keys,
    item_t* spare_items,
    Py_ssize_t count,
    int floor,
    int bits,
    bint into_spare,
) noexcept nogil:
    """Sort by the `bits` bits above `floor`, leaving the result in place or in the spares."""
    if count > FEW or bits + PLACE_BITS > 63:
        split_run(job, keys, items, spare_keys, spare_items, count, floor, into_spare)
        return
    if bits + PLACE_BITS < 32:
        rank_run(<int32_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    else:
        rank_run(<int64_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    if not into_spare:
        copy_run(keys, items, spare_keys, spare_items, count)


cdef void split_run(
    Job job,
    key_t* keys,
    item_t* items,
    key_t* spare_keys,
    item_t* spare_items,
    Py_ssize_t count,
    int floor,
    bint into_spare,
) noexcept nogil:
    cdef Py_ssize_t cursors[1 << DIGIT_BITS]
    cdef Py_ssize_t k, slot, start = 0, size
    cdef key_t varying = 0, mask, key
    if count > POLL_STEPS // 64 and job.is_cancelled():
        return
    for k in range(count):
        varying |= keys[k] ^ keys[0]
    cdef int bits = bit_length(varying >> floor)
    if not bits:
        if into_spare:
            copy_run(spare_keys, spare_items, keys, items, count)
        return

    # Finish in this pass if that takes few enough counters; otherwise leave runs of about 16.
    cdef int digit = bits
    if bits > min(bit_length(count) + 1, <int>DIGIT_BITS):
        digit = min(max(bit_length(count) - 4, 3), <int>DIGIT_BITS, bits)
    cdef int shift = floor + bits - digit
    mask = <key_t>low_bits(digit)
    memset(cursors, 0, sizeof(Py_ssize_t) << digit)
    for k in range(count):
        cursors[(keys[k] >> shift) & mask] += 1
    for k in range(1 << digit):
        size = cursors[k]
        cursors[k] = start
        start += size
    start = 0
    while start < count:
        if start and job.is_cancelled():
            return
        for k in range(start, min(start + POLL_STEPS, count)):
            key = keys[k]
            slot = cursors[(key >> shift) & mask]
            cursors[(key >> shift) & mask] = slot + 1
            spare_keys[slot] = key
            spare_items[slot] = items[k]
        start += POLL_STEPS

    if digit == bits:
        if not into_spare:
            copy_run(keys, items, spare_keys, spare_items, count)
        return
    start = 0
    for k in range(1 << digit):
        if cursors[k] > start:
            sort_run(
                job, spare_keys + start, spare_items + start, keys + start, items + start,
                cursors[k] - start, floor, bits - digit, not into_spare,
            )
            start = cursors[k]


cdef class Work(Job):
    cdef Rows keys, items
    cdef Indices starts
    cdef int64_t[:, ::1] sizes
    cdef int floor, bits
    cdef bint out_of_memory

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.keys.shape[2] == 4:
            sort_by_size(<uint32_t*>NULL, self, task)
        else:
            sort_by_size(<uint64_t*>NULL, self, task)


cdef void sort_by_size(key_t* tag, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t size = job.items.shape[2]
    if size == 1:
        sort_task(tag, <uint8_t*>NULL, job, task)
    elif size == 2:
        sort_task(tag, <uint16_t*>NULL, job, task)
    elif size == 4:
        sort_task(tag, <uint32_t*>NULL, job, task)
    elif size == 8:
        sort_task(tag, <uint64_t*>NULL, job, task)
    else:
        sort_task(tag, <complex128*>NULL, job, task)


cdef void sort_task(key_t* _key, item_t* _item, Work job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first = job.starts.first_row(task, job.sizes.shape[1])
    cdef Py_ssize_t last = job.starts.first_row(task + 1, job.sizes.shape[1])
    cdef Py_ssize_t largest = 1, distinct = 0, bucket, start, count, k
    cdef key_t* keys
    # Sized by this task's buckets, so that all threads together hold no more than the input.
    for bucket in range(first, last):
        largest = max(largest, job.starts.at(bucket + 1) - job.starts.at(bucket))
    cdef key_t* spare_keys = <key_t*>PyMem_RawMalloc(largest * sizeof(key_t))
    cdef item_t* spare_items = <item_t*>PyMem_RawMalloc(largest * sizeof(item_t))
    if spare_keys == NULL or spare_items == NULL:
        job.out_of_memory = True
        last = first
    for bucket in range(first, last):
        start = job.starts.at(bucket)
        count = job.starts.at(bucket + 1) - start
        if not count:
            continue
        keys = <key_t*>&job.keys[0, start, 0]
        if count > 1 and job.bits > 0:
            sort_run(
                job, keys, <item_t*>&job.items[0, start, 0], spare_keys, spare_items,
                count, job.floor, job.bits, False,
            )
        distinct += 1
        for k in range(1, count):
            distinct += keys[k] != keys[k - 1]
    job.sizes[0, task] = job.starts.at(last) - job.starts.at(first)
    job.sizes[1, task] = distinct
    PyMem_RawFree(spare_keys)
    PyMem_RawFree(spare_items)


def sort_buckets(keys, items, starts, sizes, int floor, int ceiling):
    """Sort keys[starts[b]:starts[b + 1]] by the bits from `floor` up to `ceiling`, items in tow.

    Buckets are dealt to tasks. Task t had sizes[0, t] keys, of which sizes[1, t] were distinct.
    """
    cdef Work job = Work.__new__(Work)
    job.keys = as_rows(keys)
    job.items = as_rows(items)
    job.starts = as_indices(starts)
    job.sizes = sizes
    job.floor = floor
    job.bits = ceiling - floor
    job.run(job.sizes.shape[1])
    if job.out_of_memory:
        raise MemoryError(f"no room to sort {len(keys)} entries")
