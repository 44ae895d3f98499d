"""Which indices lie in a strided range, and at which positions.

This is Granlund and Montgomery's exact division. Multiplying by the modular inverse of the step's
odd part and rotating out its factors of two divides the multiples of the step exactly, and sends
every other number past the end of the range.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, Indices, as_indices, bytes_to_fill, check_length, indices_to_fill,
)
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport scan_ns

ctypedef fused word_t:
    uint32_t
    uint64_t


cdef inline word_t quotient(word_t index, word_t start, word_t inverse, int twos) noexcept nogil:
    cdef word_t scaled = (index - start) * inverse
    return scaled >> twos | scaled << (-twos & (8 * sizeof(word_t) - 1))


cdef class Work(Job):
    cdef Indices index, positions
    cdef uint8_t* mask
    cdef uint64_t start, inverse, length
    cdef int twos
    cdef Py_ssize_t tasks
    cdef bint narrows

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = share(self.index.length, task, self.tasks)
        cdef Py_ssize_t count = share(self.index.length, task + 1, self.tasks) - first
        if count and self.index.is_wide:
            convert(self, <uint64_t*>&self.index.wide[first], first, count)
        elif count:
            convert(self, <uint32_t*>&self.index.narrow[first], first, count)


cdef void convert(Work job, const word_t* index, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef word_t start = job.start, inverse = job.inverse, length = job.length
    cdef int twos = job.twos
    cdef Py_ssize_t k
    cdef uint8_t* mask
    cdef int32_t* narrow
    cdef int64_t* wide
    if not job.positions.given:
        mask = job.mask + first
        if job.narrows:
            for k in range(count):
                mask[k] &= quotient(index[k], start, inverse, twos) < length
        else:
            for k in range(count):
                mask[k] = quotient(index[k], start, inverse, twos) < length
    elif job.positions.is_wide:
        wide = &job.positions.wide[first]
        for k in range(count):
            wide[k] = <int64_t>quotient(index[k], start, inverse, twos)
    else:
        narrow = &job.positions.narrow[first]
        for k in range(count):
            narrow[k] = <int32_t>quotient(index[k], start, inverse, twos)


cdef Work job_for(index, positions, span):
    cdef Work job = Work.__new__(Work)
    cdef int64_t step = span.step if len(span) > 1 else 1
    job.index = as_indices(index)
    job.positions = indices_to_fill(positions, ANY if positions is None else job.index.length)
    job.start = span.start if span else 0
    job.length = len(span)
    while not step & 1:
        step >>= 1
        job.twos += 1
    # Each of Newton's steps doubles the correct bits, of which there are three to begin with.
    job.inverse = <uint64_t>step
    for _ in range(5):
        job.inverse *= 2 - <uint64_t>step * job.inverse
    job.tasks = task_count(scan_ns(job.index.length))
    return job


def mark_in_range(mask, index, span, bint narrows):
    """mask[k] = index[k] in span, or with `narrows`, mask[k] &= index[k] in span

    The `range` lies within an axis that the index's dtype is wide enough for.
    """
    cdef Work job = job_for(index, None, span)
    job.mask = <uint8_t*>bytes_to_fill(mask, dtypes.BOOL, job.index.length)
    job.narrows = narrows
    job.run(job.tasks)


def positions_in_range(positions, index, span):
    """positions[k] = span.index(index[k]), for indices that are all in the range"""
    cdef Work job = job_for(index, positions, span)
    check_length(job.positions.length, job.index.length)
    job.run(job.tasks)
