"""A stable split of entries by the leading bits of their packed coordinates: count, then place."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sptensor._core.buffers cimport ConstRows, Indices, Rows, as_indices, as_rows, index_t
from sptensor._core.elements cimport complex128, prefetch
from sptensor._core.kernels.items cimport item_t, key_t, low_bits
from sptensor._core.threads cimport Job, share, should_stop

cdef enum:
    BLOCK = 512
    # A row of the table that is no longer is worked on in a copy, or threads would share lines.
    PRIVATE = 1024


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

    cdef int64_t* borrow(self, Py_ssize_t chunk, int64_t* copy) noexcept nogil:
        if self.table.shape[1] > PRIVATE:
            return &self.table[chunk, 0]
        return <int64_t*>memcpy(copy, &self.table[chunk, 0], self.table.shape[1] * sizeof(int64_t))

    cdef void give_back(self, Py_ssize_t chunk, const int64_t* row) noexcept nogil:
        if self.table.shape[1] <= PRIVATE:
            memcpy(&self.table[chunk, 0], row, self.table.shape[1] * sizeof(int64_t))


cdef class Count(Digits):
    cdef void work(self, Py_ssize_t chunk) noexcept nogil:
        cdef uint64_t keys[BLOCK]
        cdef int64_t copy[PRIVATE]
        cdef int64_t* counts = self.borrow(chunk, copy)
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
        self.give_back(chunk, counts)


def count(counts, coords, bits, base, shift):
    """counts[c, d] = how many entries of chunk c have digit d

    Axis a takes bits[a] bits of the key, 64 at most in all. There is at least one entry, `base`
    is a multiple of 2**shift, and every digit has a column in `counts`.
    """
    Count(coords, bits, base, shift, counts).run(len(counts))


def accumulate(int64_t[::1] starts, int64_t[:, ::1] counts):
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


cdef class Place(Digits):
    cdef Rows keys, items
    cdef ConstRows values
    cdef const int32_t[::1] routes
    cdef bint has_values, has_routes
    cdef uint64_t mask

    cdef void work(self, Py_ssize_t chunk) noexcept nogil:
        if self.keys.shape[2] == 4:
            place_by_size(<uint32_t*>NULL, self, chunk)
        else:
            place_by_size(<uint64_t*>NULL, self, chunk)


cdef void place_by_size(key_t* tag, Place job, Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t size = job.items.shape[2]
    if size == 1:
        place_chunk(tag, <uint8_t*>NULL, job, chunk)
    elif size == 2:
        place_chunk(tag, <uint16_t*>NULL, job, chunk)
    elif size == 4:
        place_chunk(tag, <uint32_t*>NULL, job, chunk)
    elif size == 8:
        place_chunk(tag, <uint64_t*>NULL, job, chunk)
    else:
        place_chunk(tag, <complex128*>NULL, job, chunk)


cdef void place_chunk(key_t* _key, item_t* _item, Place job, Py_ssize_t chunk) noexcept nogil:
    cdef uint64_t keys[BLOCK]
    cdef item_t positions[BLOCK]
    cdef int32_t parts[BLOCK]
    cdef const item_t* items = positions
    cdef key_t* out_keys = <key_t*>&job.keys[0, 0, 0]
    cdef item_t* out_items = <item_t*>&job.items[0, 0, 0]
    cdef Py_ssize_t start = share(job.length, chunk, job.table.shape[0]), count, k, slot
    cdef Py_ssize_t stop = share(job.length, chunk + 1, job.table.shape[0]), steps = 0
    cdef int64_t copy[PRIVATE]
    cdef int64_t* cursors = job.borrow(chunk, copy)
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
            # The hardware cannot follow hundreds of streams of writes.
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


def place(keys, items, cursors, coords, bits, base, shift, values, routes=None):
    """Write each entry's key and item at its part's cursor, keeping the entries' order.

    The item is the entry's row of the contiguous `values` (1, 2, 4, 8 or 16 bytes), or without
    them its position. The part is the digit, and the key keeps the bits below it. With `routes`
    the part is routes[digit], and the key stays whole.
    """
    cdef Place job = Place(coords, bits, base, shift, cursors)
    job.keys = as_rows(keys)
    job.items = as_rows(items)
    job.has_values = values is not None
    if job.has_values:
        job.values = as_rows(values)
    job.has_routes = routes is not None
    job.routes = routes
    job.mask = low_bits(64 if job.has_routes else shift)
    job.run(len(cursors))
