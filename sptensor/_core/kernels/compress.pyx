"""Stream compaction, as in np.compress: keep the entries where a mask of 0 and 1 bytes is true."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core.buffers cimport (
    Column, Indices, as_indices, as_indptr, bytes_of, code_in, columns_of, indices_to_fill, require,
    take_items,
)
from sptensor._core cimport dtypes
from sptensor._core.dtypes cimport Code
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport copy_ns

cdef enum:
    BLOCK = 4096

# For each byte, the positions of its set bits.
cdef uint16_t BITS_OF[256][8]


cdef void tabulate() noexcept:
    cdef int byte, bit, found
    for byte in range(256):
        found = 0
        for bit in range(8):
            BITS_OF[byte][found] = bit
            found += byte >> bit & 1


tabulate()


cdef inline void read_word(Selection* selection, Py_ssize_t k, uint64_t word) noexcept nogil:
    cdef uint64_t positions[2]
    memcpy(positions, BITS_OF[word * 0x0102040810204080ULL >> 56], 16)
    positions[0] += k * 0x0008000800080008ULL
    positions[1] += k * 0x0008000800080008ULL
    memcpy(&selection.positions[selection.before[k]], positions, 16)
    selection.words[k] = word


cdef void read_mask(Selection* selection, const uint8_t* mask, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t whole = length >> 3, count = 0, k
    cdef uint64_t word
    for k in range(whole):
        memcpy(&word, mask + 8 * k, 8)
        selection.before[k] = count
        read_word(selection, k, word)
        count += sum_bytes(word)
    word = 0
    memcpy(&word, mask + 8 * whole, length & 7)
    selection.before[whole] = count
    read_word(selection, whole, word)
    selection.count = count + sum_bytes(word)


cdef void take_selected(
    char* out, const char* items, Py_ssize_t size, Selection* selection
) noexcept nogil:
    if selection.count and selection.positions[selection.count - 1] == selection.count - 1:
        memcpy(out, items, selection.count * size)
    else:
        take_items(out, items, &selection.positions[0], selection.count, size)


cdef class Compressor(Job):
    """Counts the true elements of a mask into `total`. `fill` then copies those entries."""

    cdef object array
    cdef const uint8_t* mask
    cdef vector[int64_t] offsets
    cdef vector[Column] columns
    cdef Indices indptr, new_indptr, positions
    cdef Py_ssize_t length, tasks
    cdef bint counted
    cdef readonly Py_ssize_t total

    def __init__(self, mask, Py_ssize_t tasks):
        cdef Py_ssize_t task
        self.array = mask
        self.length = len(mask)
        self.mask = <uint8_t*>bytes_of(mask, dtypes.BOOL, self.length)
        require(tasks > 0 and not self.tasks, "at least one task, and a job that is new")
        self.tasks = tasks
        self.offsets.resize(tasks + 1)
        self.run(tasks)
        for task in range(tasks):
            self.offsets[task + 1] += self.offsets[task]
        self.total = self.offsets[tasks]
        self.counted = True

    def fill(self, outs, arrays, new_indptr=None, indptr=None):
        """outs[i][:] = arrays[i][mask], and new_indptr[i] = mask[:indptr[i]].sum()"""
        self.columns = columns_of(outs, arrays, self.total, self.length)
        self.indptr = as_indices(None) if indptr is None else as_indptr(indptr, self.length)
        self.new_indptr = indices_to_fill(new_indptr, self.indptr.length)
        self.run(self.tasks)

    def fill_positions(self, positions):
        """positions[:] = np.flatnonzero(mask)"""
        self.positions = indices_to_fill(positions, self.total)
        self.fill((), ())

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.length, task, self.tasks)
        cdef Py_ssize_t stop = share(self.length, task + 1, self.tasks)
        if self.counted:
            self.copy(start, stop, self.offsets[task], task == self.tasks - 1)
        else:
            self.offsets[task + 1] = count_true(self.mask + start, stop - start)

    cdef void copy(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t done, bint is_last
    ) noexcept nogil:
        cdef Selection selection
        cdef Column column
        cdef Py_ssize_t pointers = self.indptr.length, end, kept, k
        cdef Py_ssize_t row = self.indptr.first_at_least(start, 0, pointers)
        while start < stop:
            end = min(start + BLOCK, stop)
            read_mask(&selection, self.mask + start, end - start)
            for column in self.columns:
                take_selected(
                    column.out + done * column.size, column.items + start * column.size,
                    column.size, &selection,
                )
            if self.positions is not None:
                for k in range(selection.count):
                    self.positions.put(done + k, start + selection.positions[k])
            while row < pointers and self.indptr.at(row) < end:
                kept = selected_before(&selection, self.indptr.at(row) - start)
                self.new_indptr.put(row, done + kept)
                row += 1
            done += selection.count
            start = end
        while is_last and row < pointers:
            self.new_indptr.put(row, done)
            row += 1


cdef Py_ssize_t count_true(const uint8_t* mask, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t count = 0, start = 0, k
    cdef uint8_t some
    while start + 128 <= length:
        some = 0
        for k in range(128):
            some += mask[start + k]
        count += some
        start += 128
    for k in range(start, length):
        count += mask[k]
    return count


cdef inline Py_ssize_t count_masked(
    const char* values, Py_ssize_t length, const uint32_t* mask, Py_ssize_t size
) noexcept nogil:
    """Count the items with a bit under `mask`. SSE2 compares words of 32 bits, but not of 64."""
    cdef uint32_t count = 0, bits, word
    cdef Py_ssize_t k, j
    for k in range(length):
        bits = 0
        for j in range((size + 3) // 4):
            word = 0
            memcpy(&word, values + k * size + 4 * j, min(size, 4))
            bits |= word & mask[j]
        count += bits != 0
    return count


cdef class CountNonzero(Job):
    cdef const char* values
    cdef uint32_t mask[4]
    cdef Py_ssize_t length, size, tasks
    cdef atomic[Py_ssize_t] total

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.length, task, self.tasks), count = 0
        cdef Py_ssize_t length = share(self.length, task + 1, self.tasks) - start
        cdef const char* values = self.values + start * self.size
        if self.size == 1:
            count = count_masked(values, length, self.mask, 1)
        elif self.size == 2:
            count = count_masked(values, length, self.mask, 2)
        elif self.size == 4:
            count = count_masked(values, length, self.mask, 4)
        elif self.size == 8:
            count = count_masked(values, length, self.mask, 8)
        elif self.size == 16:
            count = count_masked(values, length, self.mask, 16)
        self.total.fetch_add(count)


def count_nonzero(values):
    """np.count_nonzero of a contiguous array. A float is zero if all bits but its sign are."""
    cdef CountNonzero job = CountNonzero.__new__(CountNonzero)
    cdef Code code = code_in(values)
    cdef Py_ssize_t size = values.itemsize, part
    job.values, job.length, job.size = bytes_of(values), values.size, size
    memset(job.mask, 0xff, sizeof(job.mask))
    if code >= dtypes.FLOAT16:
        part = size // 2 if code >= dtypes.COMPLEX64 else size
        (<uint8_t*>job.mask)[part - 1] = (<uint8_t*>job.mask)[size - 1] = 0x7f
    job.total.store(0)
    job.tasks = task_count(copy_ns(job.length * size))
    job.run(job.tasks)
    return job.total.load()
