"""A stable most-significant-digit radix sort of coordinates that are packed into integer keys.

`histogram`, `prefix_sum` and `partition` split the entries into buckets by their leading bits.
`sort_buckets` finishes each bucket, and `unpack_keys` turns the keys back into index arrays.
"""

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, INDEX_DTYPES, ConstRows, Indices, Rows, as_indptr, as_rows, bytes_of, bytes_to_fill,
    check_length, code_in, index_bytes, index_t, indices_to_fill, require,
)
from sptensor._core.dtypes cimport Code
from sptensor._core.elements cimport complex128
from sptensor._core.intrinsics cimport leading_zeros, prefetch
from sptensor._core.kernels.compress cimport Selection, read_mask, take_selected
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
    MIN_DIGIT_BITS = 3
    # Nested passes take different bits of a key, which bounds their depth and their counters.
    MAX_DEPTH = 64 // MIN_DIGIT_BITS + 1
    MAX_COUNTERS = (64 // RADIX_BITS + 1) << RADIX_BITS
    KEY_DTYPES = INDEX_DTYPES | 1 << <int>Code.UINT32 | 1 << <int>Code.UINT64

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


cdef int key_bits(coords, bits, int shift) except -1:
    cdef Py_ssize_t total = 0
    cdef uint8_t count
    check_length(len(coords), len(bits))
    for count in bits:
        total += count
    require(total <= 64 and 0 <= shift <= 64, "keys of 64 bits at most")
    return total


cdef object as_keys(keys, Py_ssize_t count):
    bytes_of(keys, code_in(keys, KEY_DTYPES))
    return as_rows(keys, ANY, count, 1, 1)


cdef Rows as_items(items, Py_ssize_t count):
    bytes_of(items)
    cdef Rows rows = as_rows(items, ANY, count, ANY, 1)
    require(rows.shape[2] in (1, 2, 4, 8, 16), "items of 1, 2, 4, 8 or 16 bytes")
    return rows


cdef void add_axis(
    uint64_t* keys, const key_t* index, int offset, Py_ssize_t count, bint is_first, uint64_t base
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        keys[k] = (-base if is_first else keys[k]) + (<uint64_t>index[k] << offset)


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
    cdef bint failed

    cdef int prepare(self, coords, bits, uint64_t base, int shift, table) except -1:
        cdef int end = key_bits(coords, bits, shift), count
        cdef void* start
        self.length = len(coords[0])
        for index, count in zip(coords, bits):
            start = index_bytes(index, self.length)
            if count:
                self.axes[self.axis_count] = start
                self.is_wide[self.axis_count] = index.itemsize == 8
                self.ends[self.axis_count] = end
                end -= count
                self.offsets[self.axis_count] = end
                self.axis_count += 1
        self.base = base
        self.shift = shift
        bytes_to_fill(table, dtypes.INT64)
        self.table = table
        require(self.table.shape[0] and self.table.shape[1], "a table that is not empty")
        return 0

    cdef void pack(
        self, uint64_t* keys, Py_ssize_t start, Py_ssize_t count, int lowest_bit
    ) noexcept nogil:
        """keys[:count] = key - base, leaving out later axes that lie below `lowest_bit`."""
        cdef uint64_t base = self.base
        cdef int axis, offset
        if not self.axis_count:
            memset(keys, 0, count * sizeof(uint64_t))
        for axis in range(self.axis_count):
            offset = self.offsets[axis]
            if axis and self.ends[axis] <= lowest_bit:
                break
            if self.is_wide[axis]:
                add_axis(keys, <uint64_t*>self.axes[axis] + start, offset, count, not axis, base)
            else:
                add_axis(keys, <uint32_t*>self.axes[axis] + start, offset, count, not axis, base)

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
        cdef uint64_t columns = self.table.shape[1], digit
        cdef int shift = self.shift
        memset(counts, 0, self.table.shape[1] * sizeof(int64_t))
        while start < stop and not should_stop(self, &steps, BLOCK):
            count = min(<Py_ssize_t>BLOCK, stop - start)
            self.pack(keys, start, count, shift)
            for k in range(count):
                digit = keys[k] >> shift
                if digit >= columns:
                    self.failed = True
                    return
                counts[digit] += 1
            start += count
        self.store_counters(chunk, counts)


def histogram(counts, coords, bits, base, shift):
    """counts[c, d] = how many entries of chunk c have digit d

    Axis a takes bits[a] bits of the key, 64 at most in all. There is at least one entry, `base`
    is a multiple of 2**shift, and every digit has a column in `counts`.
    """
    cdef Histogram job = Histogram.__new__(Histogram)
    job.prepare(coords, bits, base, shift, counts)
    job.run(job.table.shape[0])
    require(not job.failed, "a counter for each digit")


def prefix_sum(starts, counts):
    """starts[b] = where bucket b begins, and counts[c, b] becomes where chunk c's share does

    Returns the range of the buckets in use, as (start, stop).
    """
    bytes_to_fill(counts, dtypes.INT64)
    bytes_to_fill(starts, dtypes.INT64, counts.shape[1] + 1)
    return accumulate(starts, counts)


cdef tuple accumulate(int64_t[::1] starts, int64_t[:, ::1] counts):
    cdef Py_ssize_t parts = counts.shape[1], part, chunk, first = 0, last = parts
    cdef int64_t size
    with nogil:
        # Going along the rows vectorises, and reads a large table in order.
        memset(&starts[0], 0, (parts + 1) * sizeof(int64_t))
        for chunk in range(counts.shape[0]):
            for part in range(parts):
                size = counts[chunk, part]
                counts[chunk, part] = starts[part + 1]
                starts[part + 1] += size
        for part in range(parts):
            starts[part + 1] += starts[part]
        for chunk in range(counts.shape[0]):
            for part in range(parts):
                counts[chunk, part] += starts[part]
        while first < last and not starts[first + 1]:
            first += 1
        while first < last and starts[last - 1] == starts[last]:
            last -= 1
    return first, last


cdef class Partition(Digits):
    cdef Rows keys, items
    cdef ConstRows values
    cdef bint has_values
    cdef uint64_t mask

    cdef void work(self, Py_ssize_t chunk) noexcept nogil:
        if self.keys.shape[2] == 4:
            partition_by_size(<uint32_t*>NULL, self, chunk)
        elif self.keys.shape[2] == 8:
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
    elif size == 16:
        partition_chunk(tag, <complex128*>NULL, job, chunk)


cdef inline void copy_run(
    key_t* to_keys, item_t* to_items, const key_t* keys, const item_t* items, Py_ssize_t count
) noexcept nogil:
    memcpy(to_keys, keys, count * sizeof(key_t))
    memcpy(to_items, items, count * sizeof(item_t))


cdef inline bint place_entries(
    key_t* to_keys, item_t* to_items, size_t room, int64_t* cursors,
    const key_t* keys, const item_t* items, const int32_t* parts, Py_ssize_t count,
) noexcept nogil:
    """Return False if a cursor leaves the `room`."""
    cdef Py_ssize_t k, slot
    for k in range(count):
        slot = cursors[parts[k]]
        if <size_t>slot >= room:
            return False
        cursors[parts[k]] = slot + 1
        # The hardware prefetcher cannot follow hundreds of streams of writes. This gains 1.3x on
        # the whole sort of 2 M random entries.
        prefetch(<char*>(to_keys + slot) + 64)
        prefetch(<char*>(to_items + slot) + 64)
        to_keys[slot] = keys[k]
        memcpy(to_items + slot, items + k, sizeof(item_t))
    return True


cdef void partition_chunk(
    key_t* _key, item_t* _item, Partition job, Py_ssize_t chunk
) noexcept nogil:
    cdef uint64_t keys[BLOCK]
    cdef key_t kept[BLOCK]
    cdef item_t positions[BLOCK]
    cdef int32_t parts[BLOCK]
    cdef const item_t* items = positions
    cdef key_t* out_keys = <key_t*>&job.keys[0, 0, 0]
    cdef item_t* out_items = <item_t*>&job.items[0, 0, 0]
    cdef Py_ssize_t start = share(job.length, chunk, job.table.shape[0]), count, k
    cdef Py_ssize_t stop = share(job.length, chunk + 1, job.table.shape[0]), steps = 0
    cdef int64_t copy[MAX_PRIVATE_COUNTERS]
    cdef int64_t* cursors = job.load_counters(chunk, copy)
    cdef key_t mask = <key_t>job.mask
    cdef int shift = job.shift
    cdef uint32_t largest = 0
    while start < stop and not should_stop(job, &steps, BLOCK):
        count = min(<Py_ssize_t>BLOCK, stop - start)
        job.pack(keys, start, count, 0)
        for k in range(count):
            parts[k] = <int32_t>(keys[k] >> shift)
            kept[k] = <key_t>keys[k] & mask
            largest = max(largest, <uint32_t>parts[k])
        if largest >= job.table.shape[1]:
            job.failed = True
            return
        if job.has_values:
            items = <const item_t*>&job.values[0, start, 0]
        elif item_t is uint32_t or item_t is uint64_t:
            for k in range(count):
                positions[k] = <item_t>(start + k)
        if not place_entries(
            out_keys, out_items, job.length, cursors, &kept[0], items, parts, count
        ):
            job.failed = True
            return
        start += count


def partition(keys, items, cursors, coords, bits, base, shift, values):
    """Write each entry's key and item at its bucket's cursor, keeping the entries' order.

    The item is the entry's row of the contiguous `values` (1, 2, 4, 8 or 16 bytes), or without
    them its position. The bucket is the digit, and the key keeps the bits below it.
    """
    cdef Partition job = Partition.__new__(Partition)
    job.prepare(coords, bits, base, shift, cursors)
    job.keys = as_keys(keys, job.length)
    job.items = as_items(items, job.length)
    job.has_values = values is not None
    if job.has_values:
        bytes_of(values, code_in(items), items.size)
        job.values = as_rows(values, ANY, job.length)
    else:
        index_bytes(items)
    require(shift <= 8 * job.keys.shape[2], "keys that hold the bits below the digit")
    job.mask = low_bits(shift)
    # The last chunk's cursors are ahead of the first's by the entries of the chunks before it.
    cdef Py_ssize_t chunks = job.table.shape[0], part
    cdef uint64_t ahead = 0
    for part in range(job.table.shape[1] if chunks > 1 else 0):
        ahead += <uint64_t>job.table[chunks - 1, part] - <uint64_t>job.table[0, part]
    require(ahead == <uint64_t>share(job.length, chunks - 1, chunks), "cursors for each chunk")
    job.run(chunks)
    require(not job.failed, "a cursor within the keys for each digit")


cdef inline int bit_length(uint64_t x) noexcept nogil:
    return 64 - leading_zeros(x) if x else 0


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


cdef inline bint is_short(Py_ssize_t count, int bits) noexcept nogil:
    return count <= MAX_RANK_SORT and bits + POSITION_BITS <= 63


cdef inline void sort_short_run(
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
    if bits + POSITION_BITS < 32:
        rank_sort(<int32_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    else:
        rank_sort(<int64_t*>NULL, spare_keys, spare_items, keys, items, count, floor, bits)
    if not into_spare:
        copy_run(keys, items, spare_keys, spare_items, count)


# A run from `start` on that has been split by a digit. Its parts end at next[0] up to end[-1],
# counted from `start`, and have `bits` bits still to sort.
cdef struct Split:
    Py_ssize_t start
    Py_ssize_t* next
    Py_ssize_t* end
    int bits


cdef bint radix_pass(
    Job job,
    key_t* keys,
    item_t* items,
    key_t* spare_keys,
    item_t* spare_items,
    Py_ssize_t count,
    int floor,
    bint into_spare,
    Split* split,
) noexcept nogil:
    """Finish the run, or return True if long parts are left in the spare arrays, as in `split`."""
    cdef Py_ssize_t cursors[1 << RADIX_BITS]
    cdef Py_ssize_t k, slot, start = 0, size
    cdef key_t varying = 0, mask, key
    if count > POLL_STEPS // 64 and job.is_cancelled():
        return False
    for k in range(count):
        varying |= keys[k] ^ keys[0]
    cdef int bits = bit_length(varying >> floor)
    if not bits:
        if into_spare:
            copy_run(spare_keys, spare_items, keys, items, count)
        return False

    # Finish in one pass if that takes few enough counters, or else leave runs of about 16.
    cdef int digit = bits, count_bits = bit_length(count)
    if bits > min(count_bits + 1, <int>RADIX_BITS):
        digit = min(max(count_bits - 4, <int>MIN_DIGIT_BITS), <int>RADIX_BITS, bits)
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
            return False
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
        return False
    cdef bint has_long_parts = False
    start, bits = 0, bits - digit
    for k in range(1 << digit):
        size = cursors[k] - start
        if not is_short(size, bits):
            has_long_parts = True
        elif size:
            sort_short_run(
                spare_keys + start, spare_items + start, keys + start, items + start,
                size, floor, bits, not into_spare,
            )
        start += size
    if has_long_parts:
        memcpy(split.next, cursors, sizeof(Py_ssize_t) << digit)
        split.end, split.bits = split.next + (1 << digit), bits
    return has_long_parts


cdef void sort_long_run(
    Job job,
    key_t* keys,
    item_t* items,
    key_t* spare_keys,
    item_t* spare_items,
    Py_ssize_t* counters,
    Py_ssize_t count,
    int floor,
) noexcept nogil:
    """Sort in place by the bits above `floor`. Recursion would need a large stack."""
    cdef Split splits[MAX_DEPTH + 1]
    cdef Split* split = splits
    cdef Py_ssize_t start = 0
    split.start, split.next = 0, counters
    cdef int depth = radix_pass(
        job, keys, items, spare_keys, spare_items, count, floor, False, split
    )
    while depth:
        split = &splits[depth - 1]
        if split.next == split.end:
            keys, spare_keys, items, spare_items = spare_keys, keys, spare_items, items
            depth -= 1
            continue
        count = split.start + split.next[0] - start
        split.next += 1
        splits[depth].start, splits[depth].next = start, split.end
        if count and not is_short(count, split.bits) and radix_pass(
            job, spare_keys + start, spare_items + start, keys + start, items + start,
            count, floor, depth & 1, &splits[depth],
        ):
            # The two pairs of arrays swap names, so that the parts are again in the spare ones.
            keys, spare_keys, items, spare_items = spare_keys, keys, spare_items, items
            depth += 1
        else:
            start += count


cdef class SortBuckets(Job):
    cdef Rows keys, items
    cdef Indices starts
    cdef int64_t[::1] firsts
    cdef int floor, bits
    cdef bint distinct, out_of_memory

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.keys.shape[2] == 4:
            sort_by_size(<uint32_t*>NULL, self, task)
        elif self.keys.shape[2] == 8:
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
    elif size == 16:
        sort_task(tag, <complex128*>NULL, job, task)


cdef void sort_task(key_t* _key, item_t* _item, SortBuckets job, Py_ssize_t task) noexcept nogil:
    cdef Py_ssize_t first = job.starts.first_row(task, job.firsts.shape[0] - 1)
    cdef Py_ssize_t last = job.starts.first_row(task + 1, job.firsts.shape[0] - 1)
    cdef Py_ssize_t largest = 1, repeats = 0, bucket, start, count, k
    cdef key_t* keys
    cdef item_t* items
    # Sized by this task's buckets, so that all threads together hold no more than the input.
    for bucket in range(first, last):
        largest = max(largest, job.starts.at(bucket + 1) - job.starts.at(bucket))
    cdef key_t* spare_keys = <key_t*>PyMem_RawMalloc(largest * sizeof(key_t))
    cdef item_t* spare_items = <item_t*>PyMem_RawMalloc(largest * sizeof(item_t))
    cdef Py_ssize_t* counters = <Py_ssize_t*>PyMem_RawMalloc(MAX_COUNTERS * sizeof(Py_ssize_t))
    if spare_keys == NULL or spare_items == NULL or counters == NULL:
        job.out_of_memory = True
        last = first
    for bucket in range(first, last):
        start = job.starts.at(bucket)
        count = job.starts.at(bucket + 1) - start
        if not count:
            continue
        keys = <key_t*>&job.keys[0, start, 0]
        items = <item_t*>&job.items[0, start, 0]
        if count > 1 and job.bits > 0:
            if is_short(count, job.bits):
                sort_short_run(
                    keys, items, spare_keys, spare_items, count, job.floor, job.bits, False
                )
            else:
                sort_long_run(job, keys, items, spare_keys, spare_items, counters, count, job.floor)
        for k in range(1, count if job.distinct else 0):
            repeats += keys[k] == keys[k - 1]
    job.firsts[task + 1] = job.starts.at(last) - job.starts.at(first) - repeats
    PyMem_RawFree(spare_keys)
    PyMem_RawFree(spare_items)
    PyMem_RawFree(counters)


def sort_buckets(keys, items, starts, firsts, int floor, int ceiling, bint distinct):
    """Sort keys[starts[b]:starts[b + 1]] and their items by the bits from `floor` to `ceiling`.

    Sets firsts[t] to how many keys the tasks before t sorted, or with `distinct` how many different
    ones.
    """
    cdef SortBuckets job = SortBuckets.__new__(SortBuckets)
    cdef Py_ssize_t tasks = len(firsts) - 1, task
    bytes_to_fill(firsts, dtypes.INT64)
    require(tasks > 0, "at least one task")
    require(0 <= floor < 64 and ceiling <= 64, "keys of 64 bits at most")
    job.keys = as_keys(keys, ANY)
    job.items = as_items(items, job.keys.shape[1])
    job.starts = as_indptr(starts, job.keys.shape[1])
    check_length(job.starts.at(job.starts.length - 1), job.keys.shape[1])
    job.firsts = firsts
    job.distinct = distinct
    job.floor = floor
    job.bits = ceiling - floor
    job.run(tasks)
    if job.out_of_memory:
        raise MemoryError(f"not enough memory to sort {len(keys)} entries")
    job.firsts[0] = 0
    for task in range(tasks):
        job.firsts[task + 1] += job.firsts[task]


cdef void extract(
    index_t* index, const uint64_t* keys, int offset, uint64_t mask, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        index[k] = <index_t>((keys[k] >> offset) & mask)


cdef void offset_positions(index_t* out, Selection* selection, Py_ssize_t offset) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(selection.count):
        out[k] = <index_t>offset + selection.positions[k]


cdef struct Cursor:
    # The next of the sorted keys, of the result's entries and of its rows.
    Py_ssize_t key, entry, row
    Py_ssize_t end  # Of this task's entries.
    uint64_t previous


cdef Py_ssize_t point_at_rows(
    index_t* indptr, Cursor at, const uint64_t* keys, int offset, Py_ssize_t count
) noexcept nogil:
    """Fill `indptr` up to the row of the last key, with no branch on the rows' lengths."""
    cdef Py_ssize_t stop = (keys[count - 1] >> offset) + 1, k
    cdef index_t start = <index_t>at.entry
    if stop <= at.row:
        return at.row
    memset(indptr + at.row, 0, (stop - at.row) * sizeof(index_t))
    while count and <Py_ssize_t>(keys[count - 1] >> offset) + 1 == stop:
        count -= 1
    for k in range(count):
        # The bound matters only if the keys are not sorted.
        indptr[min((keys[k] >> offset) + 1, <uint64_t>stop - 1)] = <index_t>(start + k + 1)
    for k in range(at.row, stop):
        indptr[k] = start = max(start, indptr[k])
    return stop


@cython.final
cdef class Unpack(Job):
    cdef ConstRows keys
    cdef Indices starts, indptr, runs
    cdef const int64_t[::1] firsts
    cdef const uint64_t[::1] origins
    cdef void* axes[64]
    cdef bint is_wide[64]
    cdef int offsets[64]
    cdef uint64_t masks[64]
    cdef int axis_count, shift, row_offset
    cdef uint64_t base, rows
    cdef bint has_origins, failed

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.keys.shape[2] == 4:
            unpack_task(<uint32_t*>NULL, self, task)
        elif self.keys.shape[2] == 8:
            unpack_task(<uint64_t*>NULL, self, task)

    cdef inline uint64_t origin(self, Py_ssize_t bucket) noexcept nogil:
        if self.has_origins:
            return self.origins[bucket]
        return self.base + (<uint64_t>bucket << self.shift)

    cdef Py_ssize_t row_from(self, Py_ssize_t bucket) noexcept nogil:
        """The first row whose smallest possible key lies in this bucket or a later one."""
        if bucket == 0 or not self.indptr.given:
            return 0
        if bucket == self.starts.length - 1:
            return self.indptr.length
        cdef uint64_t key = self.origin(bucket)
        return min(((key - 1) >> self.row_offset) + 1, <uint64_t>self.indptr.length)

    cdef inline bint has_room(self, Cursor* at, Py_ssize_t count) noexcept nogil:
        if count > at.end - at.entry:
            self.failed = True
        return not self.failed

    cdef void write_distinct(
        self, Cursor* at, const uint64_t* keys, Py_ssize_t count
    ) noexcept nogil:
        cdef uint64_t distinct[UNPACK_BLOCK]
        cdef uint8_t mask[UNPACK_BLOCK]
        cdef Selection selection
        cdef Py_ssize_t k
        mask[0] = keys[0] != at.previous
        for k in range(1, count):
            mask[k] = keys[k] != keys[k - 1]
        read_mask(&selection, mask, count)
        if not self.has_room(at, selection.count):
            return
        if selection.count < count:
            take_selected(<char*>&distinct[0], <const char*>keys, 8, &selection)
        if self.runs.is_wide:
            offset_positions(&self.runs.wide[0] + at.entry, &selection, at.key)
        else:
            offset_positions(&self.runs.narrow[0] + at.entry, &selection, at.key)
        at.key, at.previous = at.key + count, keys[count - 1]
        self.write(at, keys if selection.count == count else &distinct[0], selection.count)

    cdef void write(self, Cursor* at, const uint64_t* keys, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t entry = at.entry
        cdef int axis
        if not (count and self.has_room(at, count)):
            return
        if self.indptr.given and keys[count - 1] >> self.row_offset >= self.rows:
            self.failed = True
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
        if self.indptr.is_wide:
            at.row = point_at_rows(&self.indptr.wide[0], at[0], keys, self.row_offset, count)
        elif self.indptr.given:
            at.row = point_at_rows(&self.indptr.narrow[0], at[0], keys, self.row_offset, count)
        at.entry += count


cdef void unpack_task(key_t* _key, Unpack job, Py_ssize_t task) noexcept nogil:
    cdef uint64_t block[UNPACK_BLOCK]
    cdef Py_ssize_t tasks = job.firsts.shape[0] - 1
    cdef Py_ssize_t first = job.starts.first_row(task, tasks)
    cdef Py_ssize_t last = job.starts.first_row(task + 1, tasks)
    cdef Py_ssize_t begin = job.starts.at(first), end = job.starts.at(last), start = begin
    cdef Py_ssize_t count = 0, bucket, stop, size, k
    cdef const key_t* keys = <const key_t*>&job.keys[0, 0, 0]
    cdef uint64_t origin
    cdef Cursor at = Cursor(begin, job.firsts[task], job.row_from(first), job.firsts[task + 1], 0)
    for bucket in range(first, last):
        stop, origin = job.starts.at(bucket + 1), job.origin(bucket)
        while start < stop:
            size = min(stop - start, UNPACK_BLOCK - count)
            for k in range(size):
                block[count + k] = origin + keys[start + k]
            start, count = start + size, count + size
            if count < UNPACK_BLOCK and start < end:
                continue
            if at.key == begin:
                at.previous = ~block[0]
            if job.runs.given:
                job.write_distinct(&at, block, count)
            else:
                job.write(&at, block, count)
            count = 0
    if at.entry != at.end:
        job.failed = True
    for k in range(at.row, job.row_from(last)):
        job.indptr.put(k, at.entry)


def unpack_keys(
    coords, indptr, runs, keys, starts, firsts, bits, uint64_t base, int shift, origins
):
    """Fill `coords` from keys that `partition` made and `sort_buckets` sorted.

    With `indptr`, the first axis goes there and coords[0] is None. With `runs`, equal keys are
    written once and runs[j] is where the j-th distinct key begins. Task t writes from firsts[t].
    An axis of no bits is left alone. Bucket b's keys count from origins[b], or without `origins`
    from base + (b << shift).
    """
    cdef Unpack job = Unpack.__new__(Unpack)
    cdef int offset = key_bits(coords, bits, shift)
    cdef void* start
    bytes_of(firsts, dtypes.INT64)
    require(len(firsts) > 1, "at least one task")
    job.firsts = firsts
    cdef Py_ssize_t tasks = len(firsts) - 1, total = job.firsts[tasks], task
    check_length(job.firsts[0], 0)
    for task in range(tasks):
        require(job.firsts[task] <= job.firsts[task + 1], "tasks in ascending order")
    job.row_offset = offset - bits[0]
    for index, count in zip(coords, bits):
        offset -= count
        if index is None:
            continue
        start = bytes_to_fill(index, code_in(index, INDEX_DTYPES), total)
        if count:
            job.axes[job.axis_count] = start
            job.is_wide[job.axis_count] = index.itemsize == 8
            job.offsets[job.axis_count] = offset
            job.masks[job.axis_count] = low_bits(count)
            job.axis_count += 1
    job.indptr = indices_to_fill(indptr)
    job.rows = max(job.indptr.length - 1, 0)
    job.runs = indices_to_fill(runs, 0 if runs is None else total + 1)
    job.keys = as_keys(keys, total if runs is None else ANY)
    job.starts = as_indptr(starts, job.keys.shape[1])
    check_length(job.starts.at(job.starts.length - 1), job.keys.shape[1])
    if origins is not None:
        bytes_of(origins, dtypes.UINT64, job.starts.length - 1)
    job.has_origins = origins is not None
    job.origins = origins
    job.base = base
    job.shift = shift
    job.run(tasks)
    require(not job.failed, "the entries that each task counted, and a row for each key")
