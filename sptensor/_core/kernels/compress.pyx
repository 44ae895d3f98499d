"""The filter: keeping the entries that a mask marks. A mask's bytes are 0 or 1."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Column, Indices, as_indices, bytes_of, columns_of
from sptensor._core.runtime.threads cimport Job, share

cdef enum:
    BLOCK = 4096

# For each byte, the numbers of its set bits.
cdef uint16_t BITS_OF[256][8]


cdef void tabulate() noexcept:
    cdef int byte, bit, found
    for byte in range(256):
        found = 0
        for bit in range(8):
            BITS_OF[byte][found] = bit
            found += byte >> bit & 1


tabulate()


cdef inline void read_word(Marks* marks, Py_ssize_t k, uint64_t word) noexcept nogil:
    cdef uint64_t places[2]
    memcpy(places, BITS_OF[word * 0x0102040810204080ULL >> 56], 16)
    places[0] += k * 0x0008000800080008ULL
    places[1] += k * 0x0008000800080008ULL
    memcpy(&marks.places[marks.before[k]], places, 16)
    marks.words[k] = word


cdef void read_marks(Marks* marks, const uint8_t* mask, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t whole = length >> 3, count = 0, k
    cdef uint64_t word
    for k in range(whole):
        memcpy(&word, mask + 8 * k, 8)
        marks.before[k] = count
        read_word(marks, k, word)
        count += ones_in(word)
    word = 0
    memcpy(&word, mask + 8 * whole, length & 7)
    marks.before[whole] = count
    read_word(marks, whole, word)
    marks.count = count + ones_in(word)


cdef inline void fetch(char* out, const char* items, Py_ssize_t size, Marks* marks) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(marks.count):
        memcpy(out + k * size, items + marks.places[k] * size, size)


cdef void fetch_marked(char* out, const char* items, Py_ssize_t size, Marks* marks) noexcept nogil:
    if marks.count and marks.places[marks.count - 1] == marks.count - 1:
        memcpy(out, items, marks.count * size)
    elif size == 1:
        fetch(out, items, 1, marks)
    elif size == 2:
        fetch(out, items, 2, marks)
    elif size == 4:
        fetch(out, items, 4, marks)
    elif size == 8:
        fetch(out, items, 8, marks)
    elif size == 16:
        fetch(out, items, 16, marks)
    else:
        fetch(out, items, size, marks)


cdef class Compressor(Job):
    """Counts the marks of a mask into `total`, after which `fill` copies the marked entries."""

    cdef object array
    cdef const uint8_t* mask
    cdef vector[int64_t] firsts
    cdef vector[Column] columns
    cdef Indices indptr, new_indptr
    cdef Py_ssize_t length, tasks
    cdef bint counted
    cdef readonly Py_ssize_t total

    def __init__(self, mask, Py_ssize_t tasks):
        cdef Py_ssize_t task
        self.array = mask
        self.mask = <uint8_t*>bytes_of(mask)
        self.length = len(mask)
        self.tasks = tasks
        self.firsts.resize(tasks + 1)
        self.run(tasks)
        for task in range(tasks):
            self.firsts[task + 1] += self.firsts[task]
        self.total = self.firsts[tasks]
        self.counted = True

    def fill(self, outs, arrays, new_indptr=None, indptr=None):
        """outs[i][:] = arrays[i][mask], and new_indptr[i] = the marks before indptr[i]"""
        self.columns = columns_of(outs, arrays)
        self.indptr = as_indices(indptr)
        self.new_indptr = as_indices(new_indptr)
        self.run(self.tasks)

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t start = share(self.length, task, self.tasks)
        cdef Py_ssize_t stop = share(self.length, task + 1, self.tasks)
        if self.counted:
            self.copy(start, stop, self.firsts[task], task == self.tasks - 1)
        else:
            self.firsts[task + 1] = count_marks(self.mask + start, stop - start)

    cdef void copy(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t done, bint is_last
    ) noexcept nogil:
        cdef Marks marks
        cdef Column column
        cdef Py_ssize_t lines = self.indptr.length, end
        cdef Py_ssize_t line = self.indptr.first_at_least(start, 0, lines)
        while start < stop:
            end = min(start + BLOCK, stop)
            read_marks(&marks, self.mask + start, end - start)
            for column in self.columns:
                fetch_marked(
                    column.out + done * column.size, column.items + start * column.size,
                    column.size, &marks,
                )
            while line < lines and self.indptr.at(line) < end:
                self.new_indptr.put(line, done + marks_before(&marks, self.indptr.at(line) - start))
                line += 1
            done += marks.count
            start = end
        while is_last and line < lines:
            self.new_indptr.put(line, done)
            line += 1


cdef Py_ssize_t count_marks(const uint8_t* mask, Py_ssize_t length) noexcept nogil:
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
