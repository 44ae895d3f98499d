"""The structure of CSR arrays: gathering rows, finding entries, transposing, building from bands.

CSC is the same with the axes swapped, so the major axis stands for rows or columns.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from sptensor._core.buffers cimport Column, Indices, as_indices, bytes_of, columns_of, index_t
from sptensor._core.elements cimport prefetch, prefetch_row
from sptensor._core.runtime.threads cimport Job, share, task_count

from sptensor._core.runtime.pages import empty

cdef enum:
    MOST = 1 << 13
    AHEAD = 12
    SEARCHES = 16


def gather_indptr(new_indptr, indptr, lines):
    """Fill the int64 pointers of these lines laid end to end, and return their entries.

    The count stops at 2**62, which no memory holds.
    """
    cdef Indices pointers = as_indices(indptr), picks = as_indices(lines)
    cdef int64_t[::1] ends = new_indptr
    cdef int64_t total = 0
    cdef Py_ssize_t k, line
    with nogil:
        ends[0] = 0
        for k in range(picks.length):
            line = picks.at(k)
            total = min(total + pointers.at(line + 1) - pointers.at(line), <int64_t>1 << 62)
            ends[k + 1] = total
    return total


@cython.final
cdef class Copy(Job):
    cdef vector[Column] columns
    cdef Indices indptr, new_indptr, lines
    cdef Py_ssize_t tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.new_indptr.first_row(task, self.tasks), usual
        cdef Py_ssize_t last = self.new_indptr.first_row(task + 1, self.tasks)
        cdef Column column
        for column in self.columns:
            usual = (self.new_indptr.at(last) - self.new_indptr.at(first)) * column.size
            if usual <= 8 * (last - first):
                self.copy(column, first, last, 16)
            elif usual <= 44 * (last - first):
                self.copy(column, first, last, 64)
            else:
                self.copy(column, first, last, 128)

    cdef inline void copy(
        self, Column column, Py_ssize_t first, Py_ssize_t last, Py_ssize_t most
    ) noexcept nogil:
        cdef Py_ssize_t size = column.size, k, source, target, length
        cdef Py_ssize_t source_end = self.indptr.at(self.indptr.length - 1) * size - most
        cdef Py_ssize_t target_end = self.new_indptr.at(last) * size - most
        for k in range(first, last):
            if k + AHEAD < last:
                source = self.indptr.at(self.lines.at(k + AHEAD)) * size
                prefetch(column.items + source)
                prefetch(column.items + source + 64)
                if most == 128:
                    # The processor would learn where a long line goes only when it is half done.
                    source = self.indptr.at(self.lines.at(k + 1)) * size
                    length = (self.new_indptr.at(k + 2) - self.new_indptr.at(k + 1)) * size
                    if length > 128:
                        prefetch_row(column.items + source, min(length, 2048))
            source = self.indptr.at(self.lines.at(k)) * size
            target = self.new_indptr.at(k) * size
            length = self.new_indptr.at(k + 1) * size - target
            # Overrunning a short line spares a call; the next lines write over it.
            if length <= most and source <= source_end and target <= target_end:
                memcpy(column.out + target, column.items + source, most)
            else:
                memcpy(column.out + target, column.items + source, length)


def gather_major(outs, arrays, new_indptr, indptr, lines):
    """outs[i][new_indptr[k]:new_indptr[k + 1]] = line lines[k] of arrays[i]"""
    cdef Copy job = Copy.__new__(Copy)
    job.columns = columns_of(outs, arrays)
    job.indptr = as_indices(indptr)
    job.new_indptr = as_indices(new_indptr)
    job.lines = as_indices(lines)
    job.tasks = task_count(0.1 * sum([out.nbytes for out in outs]) + 8 * job.lines.length)
    job.run(job.tasks)


cdef inline void bisect_together(
    const index_t* index, Py_ssize_t* starts, Py_ssize_t* lengths, const int64_t* wanted,
    Py_ssize_t count,
) noexcept nogil:
    """Move each start to the first place with at least what is wanted. Their misses overlap."""
    cdef Py_ssize_t longest = 0, half, k
    cdef Py_ssize_t rests[SEARCHES]
    for k in range(count):
        rests[k] = lengths[k]
        longest = max(longest, lengths[k])
    while longest > 1:
        for k in range(count):
            half = rests[k] >> 1
            if half:
                starts[k] += half & -<Py_ssize_t>(index[starts[k] + half - 1] < wanted[k])
                rests[k] -= half
        longest -= longest >> 1
    for k in range(count):
        if rests[k]:
            starts[k] += index[starts[k]] < wanted[k]


cdef inline void narrow_together(
    const index_t* index, Py_ssize_t* starts, Py_ssize_t* lengths, int64_t* wanted,
    Py_ssize_t count, bint is_last,
) noexcept nogil:
    """Narrow each range to the places that hold what is wanted. The last axis has one at most."""
    cdef Py_ssize_t stops[SEARCHES]
    cdef Py_ssize_t k
    for k in range(count):
        stops[k] = starts[k] + lengths[k] if is_last else starts[k]
    bisect_together(index, starts, lengths, wanted, count)
    for k in range(count):
        if is_last:
            lengths[k] = starts[k] < stops[k] and index[starts[k]] == wanted[k]
        wanted[k] += 1
    if not is_last:
        bisect_together(index, stops, lengths, wanted, count)
        for k in range(count):
            lengths[k] = stops[k] - starts[k]


cdef struct Axis:
    const char* index
    const char* wanted
    bint is_wide, wanted_is_wide


cdef class Find(Job):
    cdef vector[Axis] axes
    cdef Indices found, indptr, lines
    cdef Py_ssize_t entries, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t starts[SEARCHES]
        cdef Py_ssize_t lengths[SEARCHES]
        cdef int64_t wanted[SEARCHES]
        cdef Py_ssize_t first = share(self.found.length, task, self.tasks), count, k
        cdef Py_ssize_t last = share(self.found.length, task + 1, self.tasks)
        cdef size_t number
        cdef Axis axis
        cdef bint is_last
        while first < last:
            count = min(<Py_ssize_t>SEARCHES, last - first)
            for k in range(count):
                starts[k], lengths[k] = 0, self.entries
                if self.indptr.given:
                    starts[k] = self.indptr.at(self.lines.at(first + k))
                    lengths[k] = self.indptr.at(self.lines.at(first + k) + 1) - starts[k]
            for number in range(self.axes.size()):
                axis, is_last = self.axes[number], number + 1 == self.axes.size()
                for k in range(count):
                    if axis.wanted_is_wide:
                        wanted[k] = (<int64_t*>axis.wanted)[first + k]
                    else:
                        wanted[k] = (<int32_t*>axis.wanted)[first + k]
                if axis.is_wide:
                    narrow_together(<int64_t*>axis.index, starts, lengths, wanted, count, is_last)
                else:
                    narrow_together(<int32_t*>axis.index, starts, lengths, wanted, count, is_last)
            for k in range(count):
                self.found.put(first + k, starts[k] if lengths[k] else -1)
            first += count


def find_entries(found, coords, wanted, indptr=None, lines=None):
    """found[k] = the canonical entry at (wanted[0][k], wanted[1][k], ...), or -1

    With `indptr`, it is looked for in line lines[k]. There is at least one axis.
    """
    cdef Find job = Find.__new__(Find)
    for index, keys in zip(coords, wanted):
        job.axes.push_back(
            Axis(bytes_of(index), bytes_of(keys), index.itemsize == 8, keys.itemsize == 8)
        )
    job.found = as_indices(found)
    job.indptr = as_indices(indptr)
    job.lines = as_indices(lines)
    job.entries = len(coords[0])
    job.tasks = task_count(15 * job.found.length * len(coords))
    job.run(job.tasks)


cdef inline void deal(
    char* out, int32_t* lines, int32_t* cursors, const char* data, const int32_t* indices,
    const int32_t* indptr, int32_t count, Py_ssize_t size,
) noexcept:
    cdef int32_t line, k, place
    for line in range(count):
        for k in range(indptr[line], indptr[line + 1]):
            place = cursors[indices[k]]
            cursors[indices[k]] = place + 1
            lines[place] = line
            memcpy(out + place * size, data + k * size, size)


def try_small_transpose(data, indices, indptr, length):
    """Return (data, indices, indptr) by the other axis, which has this `length`, or None.

    The new lines are sorted, and duplicates keep their order.
    """
    if len(data) > MOST or max(len(indptr), length) > 2 * len(data) + 1024:
        return None
    if indices.itemsize != 4 or indptr.itemsize != 4:
        return None
    cdef Py_ssize_t count = len(data), size = data.itemsize, k
    cdef int32_t lines = len(indptr) - 1, start = 0
    new = empty(count, data.dtype), empty(count, indices.dtype), empty(length + 1, indptr.dtype, 1)
    cdef char* out = bytes_of(new[0])
    cdef char* values = bytes_of(data)
    cdef int32_t* minor = <int32_t*>bytes_of(new[1])
    cdef int32_t* cursors = <int32_t*>bytes_of(new[2]) + 1
    cdef int32_t* index = <int32_t*>bytes_of(indices)
    cdef int32_t* pointers = <int32_t*>bytes_of(indptr)
    for k in range(count):
        cursors[index[k]] += 1
    for k in range(<Py_ssize_t>length):
        cursors[k], start = start, start + cursors[k]
    if size == 8:
        deal(out, minor, cursors, values, index, pointers, lines, 8)
    elif size == 4:
        deal(out, minor, cursors, values, index, pointers, lines, 4)
    else:
        deal(out, minor, cursors, values, index, pointers, lines, size)
    return new


# It holds values[(row - top) * step] in column row + offset, for top <= row < bottom.
cdef struct Band:
    const char* values
    Py_ssize_t step, offset, top, bottom


cdef class FromDiagonals(Job):
    cdef vector[Band] bands
    cdef char* data
    cdef Indices indices, indptr
    cdef Py_ssize_t size, tasks

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        if self.size == 8:
            fill(self, task, 8)
        elif self.size == 4:
            fill(self, task, 4)
        else:
            fill(self, task, self.size)


cdef inline void count_up(
    Indices out, Py_ssize_t start, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t step,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef int32_t* narrow
    if out.is_wide:
        for k in range(count):
            out.wide[start + k * stride] = first + k * step
        return
    narrow = &out.narrow[start]
    if stride == 1:
        for k in range(count):
            narrow[k] = <int32_t>first + <int32_t>k * <int32_t>step
    else:
        for k in range(count):
            narrow[k * stride] = <int32_t>(first + k * step)


cdef inline void fill(FromDiagonals job, Py_ssize_t task, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t rows = job.indptr.length - 1, row = share(rows, task, job.tasks)
    cdef Py_ssize_t last = share(rows, task + 1, job.tasks), done = 0, stop, width, slot, k
    cdef Band band
    cdef char* out
    cdef const char* values
    for band in job.bands:
        done += min(max(row, band.top), band.bottom) - band.top
    while row < last:
        # Up to `stop` the rows meet the same bands, and so form a grid that stays in cache.
        stop, width, slot = min(row + 256, last), 0, 0
        for band in job.bands:
            width += band.top <= row < band.bottom
            if row < band.bottom:
                stop = min(stop, band.bottom if band.top <= row else band.top)
        for band in job.bands:
            if band.top <= row < band.bottom:
                count_up(job.indices, done + slot, width, row + band.offset, 1, stop - row)
                out = job.data + (done + slot) * size
                values = band.values + (row - band.top) * band.step
                for k in range(stop - row):
                    memcpy(out + k * width * size, values + k * band.step, size)
                slot += 1
        count_up(job.indptr, row + 1, 1, done + width, width, stop - row)
        done += (stop - row) * width
        row = stop


def from_diagonals(data, indices, indptr, bands):
    """Fill CSR from (offset, length, values or one value), by ascending offset."""
    cdef FromDiagonals job = FromDiagonals.__new__(FromDiagonals)
    job.data = bytes_of(data)
    job.size = data.itemsize
    job.indices = as_indices(indices)
    job.indptr = as_indices(indptr)
    for offset, length, values in bands:
        top, step = max(-offset, 0), job.size if len(values) > 1 else 0
        job.bands.push_back(Band(bytes_of(values), step, offset, top, top + length))
    job.indptr.put(0, 0)
    job.tasks = task_count(job.indices.length + job.indptr.length)
    job.run(job.tasks)
