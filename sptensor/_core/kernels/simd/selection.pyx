"""Top-k and order statistics of segments. Values are float32, float64, int64 or uint64."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    FLOATING_DTYPES, Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, check_length, code_in,
    require,
)
from sptensor._core.runtime.threads cimport Job, task_count
from sptensor._core.tuning cimport selection_ns


cdef extern from "selection.h" namespace "sptensor" nogil:
    void keys_of[T](int64_t* keys, const T* values, Py_ssize_t count, int64_t flip)
    void top_positions(
        ptrdiff_t* positions, int64_t* scratch, const int64_t* keys, Py_ssize_t count,
        Py_ssize_t wanted, const int32_t* index,
    )
    void order_statistics[T](
        int64_t* ranks, Py_ssize_t wanted, int64_t* keys, const T* values, Py_ssize_t count,
        Py_ssize_t zeros,
    )


ctypedef fused ordered:
    float
    double
    int64_t
    uint64_t

cdef int DTYPES = FLOATING_DTYPES | 1 << <int>dtypes.INT64 | 1 << <int>dtypes.UINT64


cdef class Work(Job):
    cdef int64_t* out
    cdef const char* values
    # For top-k, `sizes` points to each segment's results, and otherwise holds its length.
    cdef Indices runs, sizes
    cdef Py_ssize_t ranks, tasks
    cdef int64_t flip
    cdef dtypes.Code code
    cdef bint lacks_memory

    def __cinit__(self, out, values, runs):
        self.code = code_in(values, DTYPES)
        self.out = <int64_t*>bytes_to_fill(out, dtypes.INT64)
        self.values, self.runs = bytes_of(values), as_indptr(runs, values.size)
        self.tasks = task_count(selection_ns(len(values), len(runs)))

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t first = self.runs.first_row(task, self.tasks), longest = 1, row
        cdef Py_ssize_t last = self.runs.first_row(task + 1, self.tasks)
        for row in range(first, last):
            longest = max(longest, self.runs.at(row + 1) - self.runs.at(row))
        cdef int64_t* scratch = <int64_t*>malloc((1 if self.ranks else 3) * 8 * (longest + 1))
        if scratch == NULL:
            self.lacks_memory = True
            return
        for row in range(first, last):
            if self.code == dtypes.FLOAT32:
                select_in(<float*>self.values, self, row, scratch)
            elif self.code == dtypes.FLOAT64:
                select_in(<double*>self.values, self, row, scratch)
            elif self.code == dtypes.INT64:
                select_in(<int64_t*>self.values, self, row, scratch)
            elif self.code == dtypes.UINT64:
                select_in(<uint64_t*>self.values, self, row, scratch)
        free(scratch)

    cdef int finish(self) except -1:
        self.run(self.tasks)
        if self.lacks_memory:
            raise MemoryError("no room to order the entries of a line")
        return 0


cdef inline void select_in(ordered* values, Work job, Py_ssize_t row, int64_t* keys) noexcept nogil:
    cdef Py_ssize_t start = job.runs.at(row), count = job.runs.at(row + 1) - start, wanted, k
    cdef ptrdiff_t* positions = <ptrdiff_t*>(keys + 2 * count + 1)
    if job.ranks:
        order_statistics(
            job.out + row * job.ranks, job.ranks, keys, values + start, count,
            job.sizes.at(row) - count,
        )
        return
    wanted = job.sizes.at(row + 1) - job.sizes.at(row)
    if 0 < wanted < count:
        keys_of(keys, values + start, count, job.flip)
        top_positions(positions, keys + count, keys, count, wanted, NULL)
    for k in range(wanted):
        job.out[job.sizes.at(row) + k] = start + (positions[k] if wanted < count else k)


def top(positions, pointers, values, runs, bint largest):
    """Fill segment i's part of the int64 `positions` with those of its extreme values, ascending.

    The part is from pointers[i] to pointers[i + 1], and is no longer than the segment. O(n).
    """
    cdef Work job = Work(positions, values, runs)
    job.sizes = as_indptr(pointers, positions.size, job.runs.length - 1)
    job.flip = 0 if largest else -1
    job.finish()


def ranked(ranks, lengths, values, runs):
    """Replace each int64 ranks[i, j] by the key of that order statistic of segment i.

    The segment counts as padded with zeros to lengths[i]. selection.h defines the keys.
    """
    cdef Work job = Work(ranks, values, runs)
    require(ranks.ndim == 2 and ranks.shape[1] > 0, "a matrix of ranks")
    check_length(len(ranks), job.runs.length - 1)
    job.sizes = as_indices(lengths, len(ranks))
    job.ranks = ranks.shape[1]
    job.finish()
