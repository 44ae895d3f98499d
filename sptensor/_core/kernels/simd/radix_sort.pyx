"""A stable most-significant-digit radix sort of coordinates that are packed into integer keys.

`histogram`, `prefix_sum` and `partition` split the entries into buckets by their leading bits.
`sort_buckets` finishes each bucket, and `unpack_keys` turns the keys back into index arrays.
"""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.elements cimport complex128
from sptensor._core.intrinsics cimport leading_zeros, prefetch
from sptensor._core.runtime.threads cimport Job, share, should_stop
from sptensor._core.tuning cimport MAX_RANK_SORT, POLL_STEPS, RADIX_BITS


cdef extern from "rank_sort.h" namespace "sptensor" nogil:
    void rank_words[Word](Word* ranks, const Word* words, int count)

cdef enum:
    BLOCK = 512
    # Each chunk has a row of counters in the histogram. If a row has at most this many, its thread
    # works on a private copy, to avoid false sharing with the next row.
    MAX_PRIVATE_COUNTERS = 1024
    UNPACK_BLOCK = 1024
    POSITION_BITS = 7  # Enough for a position below MAX_RANK_SORT.

ctypedef fused word_t:
    int32_t
    int64_t

# The sort moves a packed key, and beside it an item of which only the size matters.
ctypedef fused key_t:
    uint32_t
    uint64_t

ctypedef fused item_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    complex128


cdef inline uint64_t low_bits(int count) noexcept nogil:
    return (<uint64_t>1 << count) - 1 if count < 64 else ~<uint64_t>0


cdef void add_axis(
    uint64_t* keys, const index_t* index, int offset, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        keys[k] += <uint64_t>index[k] << offset


cdef class Digits(Job):
    """Entries in chunks. An entry's digit is (key - base) >> shift."""

    # Each axis takes at least one bit of the key.
    cdef void* axes[64]
    cdef bint is_wide[64]
    cdef int offsets[64]
    cdef int ends[64]
    cdef int axis_count, shift
    cdef uint64_t base
    cdef Py_ssize_t length
    cdef int64_t[:, ::1] table

    def __init__(self, coords, bits, uint64_t base, int shift, table):
        cdef Indices axis
        cdef int end = sum(bits)
        for coordinate, count in zip(coords, bits):
            axis = as_indices(coordinate)
            self.length = axis.length
            if count:
                self.axes[self.axis_count] = axis.start()
                self.is_wide[self.axis_count] = axis.is_wide
                self.ends[self.axis_count] = end
                end -= count
                self.offsets[self.axis_count] = end
                self.axis_count += 1
        self.base = base
        self.shift = shift
        self.table = table

    cdef void pack(
        self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count, int lowest_bit
    ) noexcept nogil:
        """keys[:count] = key - base, leaving out the axes that lie below `lowest_bit`."""
        cdef Py_ssize_t k
        cdef uint64_t origin = -self.base
        cdef int axis
        for k in range(count):
            keys[k] = origin
        for axis in range(self.axis_count):
            if self.ends[axis] <= lowest_bit:
                break
            if self.is_wide[axis]:
                add_axis(keys, <int64_t*>self.axes[axis] + start, self.offsets[axis], count)
            else:
                add_axis(keys, <int32_t*>self.axes[axis] + start, self.offsets[axis], count)

    cdef int64_t* load_counters(self, Py_ssize_t chunk, int64_t* copy) noexcept nogil:
        if self.table.shape[1] > MAX_PRIVATE_COUNTERS:
            return &self.table[chunk, 0]
        return <int64_t*>memcpy(copy, &self.table[chunk, 0], self.table.shape[1] * sizeof(int64_t))

    cdef void store_counters(self, Py_ssize_t chunk, const int64_t* row) noexcept nogil:
        if self.table.shape[1] <= MAX_PRIVATE_COUNTERS:
            memcpy(&self.table[chunk, 0], row, self.table.shape[1] * sizeof(int64_t))


cdef class Histogram(Digits):
    cdef void work(self, Py_ssize_t chunk) noexcept nogil:
        cdef uint64_t keys[BLOCK]
        cdef int64_t copy[MAX_PRIVATE_COUNTERS]
        cdef int64_t* counts = self.load_counters(chunk, copy)
        cdef Py_ssize_t start = share(self.length, chunk, self.table.shape[0]), count, k
        cdef Py_ssize_t stop = share(self.length, chunk + 1, self.table.shape[0])
        cdef Py_ssize_t steps = 0
        cdef int shift = self.shift
        memset(counts, 0, self.table.shape[1] * sizeof(int64_t))
        while start < stop and not should_stop(self, &steps, BLOCK):
            count = min(<Py_ssize_t>BLOCK, stop - start)
            self.pack(keys, start, count, shift)
            for k in range(count):
                counts[keys[k] >> shift] += 1
            start += count
        self.store_counters(chunk, counts)


def histogram(counts, coords, bits, base, shift):
    """counts[c, d] = how many entries of chunk c have digit d

    Axis a takes bits[a] bits of the key, 64 at most in all. There is at least one entry, `base`
    is a multiple of 2**shift, and every digit has a column in `counts`.
    """
    Histogram(coords, bits, base, shift, counts).run(len(counts))


def prefix_sum(int64_t[::1] starts, int64_t[:, ::1] counts):
    """starts[p] = where part p begins, and counts[c, p] becomes where chunk c's share of it does"""
    cdef Py_ssize_t part, chunk
    cdef int64_t total = 0, size
    with nogil:
        for part in range(counts.shape[1]):
            starts[part] = total
            for chunk in range(counts.shape[0]):
                size = counts[chunk, part]
                counts[chunk, part] = total
                total += size
        starts[counts.shape[1]] = total


cdef class Partition(Digits):
    cdef Rows keys, items
    cdef ConstRows values
    cdef const int32_t[::1] routes
    cdef bint has_values, has_routes
    cdef uint64_t mask

    cdef void work(self, Py_ssize_t chunk) noexcept nogil:
        if self.keys.shape[2] == 4:
            partition_by_size(<uint32_t*>NULL, self, chunk)
        else:
            partition_by_size(<uint64_t*>NULL, self, chunk)


cdef void partition_by_size(key_t* tag, Partition job, Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t size = job.items.shape[2]
    if size == 1:
        partition_chunk(tag, <uint8_t*>NULL, job, chunk)
    elif size == 2:
        partition_chunk(tag, <uint16_t*>NULL, job, chunk)
    elif size == 4:
        partition_chunk(tag, <uint32_t*>NULL, job, chunk)
    elif size == 8:
        partition_chunk(tag, <uint64_t*>NULL, job, chunk)
    else:
        partition_chunk(tag, <complex128*>NULL, job, chunk)


cdef void partition_chunk(
    key_t* _key, item_t* _item, Partition job, Py_ssize_t chunk
) noexcept nogil:
    cdef uint64_t keys[BLOCK]
    cdef item_t positions[BLOCK]
    cdef int32_t parts[BLOCK]
    cdef const item_t* items = positions
    cdef key_t* out_keys = <key_t*>&job.keys[0, 0, 0]
    cdef item_t* out_items = <item_t*>&job.items[0, 0, 0]
    cdef Py_ssize_t start = share(job.length, chunk, job.table.shape[0]), count, k, slot
    cdef Py_ssize_t stop = share(job.length, chunk + 1, job.table.shape[0]), steps = 0
    cdef int64_t copy[MAX_PRIVATE_COUNTERS]
    cdef int64_t* cursors = job.load_counters(chunk, copy)
    cdef key_t mask = <key_t>job.mask
    cdef int shift = job.shift, part, repeats
    while start < stop and not should_stop(job, &steps, BLOCK):
        count = min(<Py_ssize_t>BLOCK, stop - start)
        job.pack(keys, start, count, 0)
        for k in range(count):
            parts[k] = <int32_t>(keys[k] >> shift)
        if job.has_routes:
            for k in range(count):
                parts[k] = job.routes[parts[k]]
        if job.has_values:
            items = <const item_t*>&job.values[0, start, 0]
        elif item_t is uint32_t or item_t is uint64_t:
            for k in range(count):
                positions[k] = <item_t>(start + k)
        repeats = 0
        for k in range(min(count, 64) - 1):
            repeats += parts[k] == parts[k + 1]
        k = 0
        while k < count:
            part = parts[k]
            slot = cursors[part]
            # The hardware prefetcher cannot follow hundreds of streams of writes.
            prefetch(<char*>(out_keys + slot) + 64)
            prefetch(<char*>(out_items + slot) + 64)
            while True:
                out_keys[slot] = <key_t>keys[k] & mask
                memcpy(out_items + slot, items + k, sizeof(item_t))
                slot += 1
                k += 1
                # Where parts come in runs, the cursor stays in a register for the whole run.
                if repeats < 48 or k == count or parts[k] != part:
                    break
            cursors[part] = slot
        start += count


def partition(keys, items, cursors, coords, bits, base, shift, values, routes=None):
    """Write each entry's key and item at its part's cursor, keeping the entries' order.

    The item is the entry's row of the contiguous `values` (1, 2, 4, 8 or 16 bytes), or without
    them its position. The part is the digit, and the key keeps the bits below it. With `routes`
    the part is routes[digit], and the key stays whole.
    """
    cdef Partition job = Partition(coords, bits, base, shift, cursors)
    job.keys = as_rows(keys)
    job.items = as_rows(items)
    job.has_values = values is not None
    if job.has_values:
        job.values = as_rows(values)
    job.has_routes = routes is not None
    job.routes = routes
    job.mask = low_bits(64 if job.has_routes else shift)
    job.run(len(cursors))


cdef inline int bit_length(uint64_t x) noexcept nogil:
    return 64 - leading_zeros(x) if x else 0


cdef inline void copy_run(
    key_t* to_keys, item_t* to_items, const key_t* keys, const item_t* items, Py_ssize_t count
) noexcept nogil:
    memcpy(to_keys, keys, count * sizeof(key_t))
    memcpy(to_items, items, count * sizeof(item_t))


cdef inline void rank_sort(
    word_t* _word,
    key_t* to_keys,
    item_t* to_items,
    const key_t* keys,
    const item_t* items,
    int count,
    int floor,
    int bits,
) noexcept nogil:
    cdef word_t words[MAX_RANK_SORT + 16]
    cdef word_t ranks[MAX_RANK_SORT + 16]
    cdef key_t mask = <key_t>low_bits(bits)
    cdef int k
    # The position in the low bits makes the words distinct and the order stable.
    for k in range(count):
        words[k] = <word_t>((keys[k] >> floor) & mask) << POSITION_BITS | k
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
    """Sort by the `bits` bits above `floor`, leaving the result in place or in the spare arrays."""
    if count > MAX_RANK_SORT or bits + POSITION_BITS > 63:
        radix_pass(job, keys, items, spare_keys, spare_items, count, floor, into_spare)
        return
    if bits + POSITION_BITS < 32:
        rank_sort(<int32_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    else:
        rank_sort(<int64_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    if not into_spare:
        copy_run(keys, items, spare_keys, spare_items, count)


cdef void radix_pass(
    Job job,
    key_t* keys,
    item_t* items,
    key_t* spare_keys,
    item_t* spare_items,
    Py_ssize_t count,
    int floor,
    bint into_spare,
) noexcept nogil:
    cdef Py_ssize_t cursors[1 << RADIX_BITS]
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
    if bits > min(bit_length(count) + 1, <int>RADIX_BITS):
        digit = min(max(bit_length(count) - 4, 3), <int>RADIX_BITS, bits)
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


cdef class SortBuckets(Job):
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


cdef void sort_by_size(key_t* tag, SortBuckets job, Py_ssize_t task) noexcept nogil:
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


cdef void sort_task(key_t* _key, item_t* _item, SortBuckets job, Py_ssize_t task) noexcept nogil:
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
    """Sort keys[starts[b]:starts[b + 1]] and their items by the bits from `floor` to `ceiling`.

    Sets sizes[0, t] to how many keys task t sorted, and sizes[1, t] to the distinct ones.
    """
    cdef SortBuckets job = SortBuckets.__new__(SortBuckets)
    job.keys = as_rows(keys)
    job.items = as_rows(items)
    job.starts = as_indices(starts)
    job.sizes = sizes
    job.floor = floor
    job.bits = ceiling - floor
    job.run(job.sizes.shape[1])
    if job.out_of_memory:
        raise MemoryError(f"not enough memory to sort {len(keys)} entries")


cdef void extract(
    index_t* index, const uint64_t* keys, int offset, uint64_t mask, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        index[k] = <index_t>((keys[k] >> offset) & mask)


cdef struct Cursor:
    Py_ssize_t entry
    Py_ssize_t row


cdef class Unpack(Job):
    cdef ConstRows keys
    cdef Indices starts, indptr, runs
    cdef const int64_t[::1] firsts
    cdef void* axes[64]
    cdef bint is_wide[64]
    cdef int offsets[64]
    cdef uint64_t masks[64]
    cdef int axis_count, shift, row_offset
    cdef uint64_t base

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.keys.shape[2] == 4:
            unpack_task(<uint32_t*>NULL, self, task)
        else:
            unpack_task(<uint64_t*>NULL, self, task)

    cdef Py_ssize_t row_from(self, Py_ssize_t bucket) noexcept nogil:
        """The first row whose smallest possible key lies in this bucket or a later one."""
        if bucket == 0 or not self.indptr.given:
            return 0
        if bucket == self.starts.length - 1:
            return self.indptr.length
        cdef uint64_t key = self.base + (<uint64_t>bucket << self.shift)
        return min(<Py_ssize_t>((key - 1) >> self.row_offset) + 1, self.indptr.length)

    cdef void write(
        self, Cursor* at, const uint64_t* keys, const uint64_t* positions, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t k, entry = at.entry, row = at.row
        cdef int axis, row_offset = self.row_offset
        if not count:
            return
        for axis in range(self.axis_count):
            if self.is_wide[axis]:
                extract(
                    <int64_t*>self.axes[axis] + entry, keys,
                    self.offsets[axis], self.masks[axis], count,
                )
            else:
                extract(
                    <int32_t*>self.axes[axis] + entry, keys,
                    self.offsets[axis], self.masks[axis], count,
                )
        if self.runs.is_wide:
            extract(&self.runs.wide[entry], positions, 0, low_bits(64), count)
        elif self.runs.given:
            extract(&self.runs.narrow[entry], positions, 0, low_bits(64), count)
        if self.indptr.given:
            for k in range(count):
                while row <= <Py_ssize_t>(keys[k] >> row_offset):
                    self.indptr.put(row, entry + k)
                    row += 1
        at.entry, at.row = entry + count, row


cdef void unpack_task(key_t* _key, Unpack job, Py_ssize_t task) noexcept nogil:
    cdef uint64_t full_keys[UNPACK_BLOCK]
    cdef uint64_t positions[UNPACK_BLOCK]
    cdef Py_ssize_t tasks = job.firsts.shape[0] - 1
    cdef Py_ssize_t first = job.starts.first_row(task, tasks)
    cdef Py_ssize_t last = job.starts.first_row(task + 1, tasks)
    cdef Py_ssize_t count = 0, bucket, start, stop, end, k
    cdef const key_t* keys = <const key_t*>&job.keys[0, 0, 0]
    cdef key_t previous
    cdef uint64_t origin
    cdef Cursor at = Cursor(job.firsts[task], job.row_from(first))
    for bucket in range(first, last):
        start, stop = job.starts.at(bucket), job.starts.at(bucket + 1)
        origin = job.base + (<uint64_t>bucket << job.shift)
        previous = ~keys[start] if start < stop else 0
        while start < stop:
            end = min(stop, start + UNPACK_BLOCK - count)
            if job.runs.given:
                for k in range(start, end):
                    full_keys[count] = origin + keys[k]
                    positions[count] = k
                    count += keys[k] != previous
                    previous = keys[k]
            else:
                for k in range(end - start):
                    full_keys[count + k] = origin + keys[start + k]
                count += end - start
            start = end
            if 2 * count >= UNPACK_BLOCK:
                job.write(&at, full_keys, positions, count)
                count = 0
    job.write(&at, full_keys, positions, count)
    for k in range(at.row, job.row_from(last)):
        job.indptr.put(k, at.entry)


def unpack_keys(coords, indptr, runs, keys, starts, firsts, bits, uint64_t base, int shift):
    """Fill `coords` from keys that `partition` made and `sort_buckets` sorted.

    With `indptr`, the first axis goes there and coords[0] is None. With `runs`, equal keys are
    written once and runs[j] is where the j-th distinct key begins. Task t writes from firsts[t].
    An axis of no bits is left alone.
    """
    cdef Unpack job = Unpack.__new__(Unpack)
    cdef Indices axis
    cdef int offset = sum(bits)
    job.row_offset = offset - bits[0]
    for coordinate, count in zip(coords, bits):
        offset -= count
        if count and coordinate is not None:
            axis = as_indices(coordinate)
            job.axes[job.axis_count] = axis.start()
            job.is_wide[job.axis_count] = axis.is_wide
            job.offsets[job.axis_count] = offset
            job.masks[job.axis_count] = low_bits(count)
            job.axis_count += 1
    job.indptr = as_indices(indptr)
    job.runs = as_indices(runs)
    job.keys = as_rows(keys)
    job.starts = as_indices(starts)
    job.firsts = firsts
    job.base = base
    job.shift = shift
    job.run(len(firsts) - 1)
