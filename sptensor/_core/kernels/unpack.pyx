"""From sorted buckets of keys back to coordinates or row pointers."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sptensor._core.buffers cimport ConstRows, Indices, as_indices, as_rows, index_t
from sptensor._core.kernels.items cimport key_t, low_bits
from sptensor._core.threads cimport Job

cdef enum:
    BLOCK = 1024


cdef void extract(
    index_t* index, const uint64_t* keys, int offset, uint64_t mask, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        index[k] = <index_t>((keys[k] >> offset) & mask)


cdef struct Cursor:
    Py_ssize_t entry
    Py_ssize_t row


cdef class Work(Job):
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
        self, Cursor* at, const uint64_t* keys, const uint64_t* places, Py_ssize_t count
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
            extract(&self.runs.wide[entry], places, 0, low_bits(64), count)
        elif self.runs.given:
            extract(&self.runs.narrow[entry], places, 0, low_bits(64), count)
        if self.indptr.given:
            for k in range(count):
                while row <= <Py_ssize_t>(keys[k] >> row_offset):
                    self.indptr.put(row, entry + k)
                    row += 1
        at.entry, at.row = entry + count, row


cdef void unpack_task(key_t* _key, Work job, Py_ssize_t task) noexcept nogil:
    cdef uint64_t whole[BLOCK]
    cdef uint64_t places[BLOCK]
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
            end = min(stop, start + BLOCK - count)
            if job.runs.given:
                for k in range(start, end):
                    whole[count] = origin + keys[k]
                    places[count] = k
                    count += keys[k] != previous
                    previous = keys[k]
            else:
                for k in range(end - start):
                    whole[count + k] = origin + keys[start + k]
                count += end - start
            start = end
            if 2 * count >= BLOCK:
                job.write(&at, whole, places, count)
                count = 0
    job.write(&at, whole, places, count)
    for k in range(at.row, job.row_from(last)):
        job.indptr.put(k, at.entry)


def unpack(coords, indptr, runs, keys, starts, firsts, bits, uint64_t base, int shift):
    """Fill `coords` from keys that `partition.place` made and `sort.sort_buckets` sorted.

    With `indptr`, the first axis goes there and coords[0] is None. With `runs`, equal keys are
    written once and runs[j] is where the j-th distinct key begins. Task t writes from firsts[t].
    An axis of no bits is left alone.
    """
    cdef Work job = Work.__new__(Work)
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
