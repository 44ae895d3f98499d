"""Products over a semiring: sharing the rows among threads. include/semiring.h computes them."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport Indices, as_indices, bytes_of
from sptensor._core.elements cimport complex128
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job


cdef extern from "semiring.h" namespace "sptensor" nogil:
    enum Semiring:
        PLUS_TIMES

    enum Step:
        COUNT_ROWS
        EMIT_ROWS
        SPREAD_ROWS
        TIMES_DENSE

    cppclass Csr:
        char* data
        IndexArray indices, indptr
        Py_ssize_t entries

    cppclass Algebra:
        Csr left, right, mask, result
        char* dense
        char* out
        const char* identity
        const char* threshold
        Py_ssize_t columns, topk
        int spare_bits
        bool complements, drops_zeros, is_upper

    cppclass Accumulator:
        pass

    cppclass Batch:
        vector[char] values
        vector[int32_t] indices

    bool run_rows[T](
        const T* tag, Semiring semiring, Step step, const Algebra& p, Accumulator& own,
        Batch& batch, Py_ssize_t first, Py_ssize_t last,
    )
    void spread_in_double(const Algebra& p, Py_ssize_t first, Py_ssize_t last)


NAMES = ("plus_times", "min_plus", "max_plus", "max_times", "max_min")


cdef int point_at(Csr& matrix, data, indices, indptr) except -1:
    if data is not None:
        matrix.data, matrix.entries = bytes_of(data), len(data)
        matrix.indices = as_index_array(indices)
    matrix.indptr = as_index_array(indptr)
    return 0


@cython.final
cdef class Work(Job):
    """A product whose matrices are each (data, indices, indptr). The right one may be dense.

    The values are float32, float64, int64, uint64 or complex128. `identity` is an array that holds
    that of the semiring's addition. Threads take pieces of rows, between the `cuts`, in turn.
    """

    cdef Algebra product
    cdef list arrays  # These own the memory behind the pointers.
    cdef Semiring semiring
    cdef Step step
    cdef dtypes.Code code
    cdef Indices cuts
    cdef vector[Accumulator] accumulators
    cdef vector[Batch] batches
    cdef atomic[Py_ssize_t] taken
    cdef Py_ssize_t itemsize
    cdef bint widens, collects, lacks_memory

    def __init__(
        self, str semiring, identity, left, right, columns, cuts, threads, int spare_bits=0
    ):
        self.arrays = [identity, left, right]
        self.semiring = <Semiring><int>NAMES.index(semiring)
        self.code, self.itemsize = dtypes.code_of(left[0].dtype), left[0].itemsize
        self.product.identity, self.widens = bytes_of(identity), identity.dtype != left[0].dtype
        self.product.columns, self.product.spare_bits = columns, spare_bits
        point_at(self.product.left, left[0], left[1], left[2])
        if isinstance(right, tuple):
            point_at(self.product.right, right[0], right[1], right[2])
        else:
            self.product.dense = bytes_of(right)
        self.cuts = as_indices(cuts)
        self.accumulators.resize(threads)
        self.batches.resize(len(cuts))

    def restrict(self, mask, bint complements, threshold, Py_ssize_t topk, bint drops_zeros):
        """`mask` is a matrix and `threshold` an array of one element, or None. `topk` may be 0."""
        self.arrays += [mask, threshold]
        if mask is not None:
            point_at(self.product.mask, mask[0], mask[1], mask[2])
        if threshold is not None:
            self.product.threshold = bytes_of(threshold)
        self.product.complements, self.product.topk = complements, topk
        self.product.drops_zeros = drops_zeros

    def fill_dense(self, out, bint is_upper=False):
        """Write the product, or its upper triangle. Only plus_times may widen float32 to `out`."""
        self.product.out, self.product.is_upper = bytes_of(out), is_upper
        self.run_step(SPREAD_ROWS if self.product.dense == NULL else TIMES_DENSE)

    def count(self, lengths, bint computes):
        """Write row i's number of entries to lengths[i + 1].

        If it `computes`, the rows are filtered, and kept for `fill`. Otherwise only a complemented
        mask may apply.
        """
        point_at(self.product.result, None, None, lengths)
        self.run_step(EMIT_ROWS if computes else COUNT_ROWS)
        self.collects = computes

    def fill(self, data, indices, indptr):
        """Fill the result, given its `indptr`. The indices are int32."""
        point_at(self.product.result, data, indices, indptr)
        self.run_step(EMIT_ROWS)

    cdef int run_step(self, Step step) except -1:
        self.step = step
        self.taken.store(0)
        self.run(self.accumulators.size())
        if self.lacks_memory:
            raise MemoryError("matmul: no room for the result")
        return 0

    cdef void work(self, Py_ssize_t thread) noexcept nogil:
        cdef Py_ssize_t piece = self.taken.fetch_add(1)
        while piece < self.cuts.length - 1 and not self.is_cancelled():
            if self.collects:
                self.collect(self.batches[piece], self.product.result.indptr[self.cuts.at(piece)])
            elif not self.compute(self.accumulators[thread], piece):
                self.lacks_memory = True
                self.taken.store(self.cuts.length)
            piece = self.taken.fetch_add(1)

    cdef void collect(self, Batch& batch, Py_ssize_t start) noexcept nogil:
        cdef Csr result = self.product.result
        cdef Py_ssize_t count = batch.indices.size()
        if count:
            memcpy(result.data + start * self.itemsize, batch.values.data(), batch.values.size())
            memcpy(<int32_t*>result.indices.start + start, batch.indices.data(), 4 * count)
        batch.values.clear()
        batch.values.shrink_to_fit()

    cdef bint compute(self, Accumulator& own, Py_ssize_t piece) noexcept nogil:
        cdef Py_ssize_t first = self.cuts.at(piece), last = self.cuts.at(piece + 1)
        cdef Batch* batch = &self.batches[piece]
        cdef Algebra* p = &self.product
        cdef Semiring ring = self.semiring
        if self.widens:
            spread_in_double(p[0], first, last)
            return True
        if self.code == dtypes.FLOAT32:
            return run_rows(<float*>NULL, ring, self.step, p[0], own, batch[0], first, last)
        if self.code == dtypes.FLOAT64:
            return run_rows(<double*>NULL, ring, self.step, p[0], own, batch[0], first, last)
        if self.code == dtypes.INT64:
            return run_rows(<int64_t*>NULL, ring, self.step, p[0], own, batch[0], first, last)
        if self.code == dtypes.UINT64:
            return run_rows(<uint64_t*>NULL, ring, self.step, p[0], own, batch[0], first, last)
        return run_rows(<complex128*>NULL, ring, self.step, p[0], own, batch[0], first, last)
