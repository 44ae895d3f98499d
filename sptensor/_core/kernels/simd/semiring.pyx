"""Products over a semiring: sharing the rows among threads. semiring.h and scores.h do them."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, FLOATING_DTYPES, Indices, as_indptr, bytes_of, bytes_to_fill, check_indptr, check_length,
    code_in, index_bytes, require,
)
from sptensor._core.elements cimport complex128
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job


cdef extern from "scores.h" namespace "sptensor" nogil:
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
        Py_ssize_t inner, columns, topk
        int spare_bits
        bool complements, drops_zeros, is_upper, is_transposed
        atomic[bool] overflows
        bool (*is_cancelled)(void* job) noexcept nogil
        void* job

    cppclass Accumulator:
        pass

    cppclass Batch:
        vector[char] values
        vector[int32_t] indices

    bool run_rows[T](
        const T* tag, Semiring semiring, Step step, const Algebra& p, Accumulator& own,
        Batch& batch, Py_ssize_t first, Py_ssize_t last,
    )
    bool filter_scores[T](
        const T* tag, const Algebra& p, Batch& batch, Py_ssize_t first, Py_ssize_t last
    )
    void spread_in_double(const Algebra& p, Py_ssize_t first, Py_ssize_t last)


NAMES = ("plus_times", "min_plus", "max_plus", "max_times", "max_min")


cdef int DTYPES = (
    FLOATING_DTYPES | 1 << <int>dtypes.INT64 | 1 << <int>dtypes.UINT64 | 1 << <int>dtypes.COMPLEX128
)


cdef Py_ssize_t point_at(Csr& matrix, parts, int code, Py_ssize_t rows, bint is_narrow) except -1:
    """Return the number of rows. A matrix that `is_narrow` must have int32 indices."""
    data, indices, indptr = parts
    matrix.data, matrix.entries = bytes_of(data, code, len(indices)), len(indices)
    bytes_of(indices, dtypes.INT32 if is_narrow else ANY, matrix.entries)
    matrix.indices, matrix.indptr = as_index_array(indices), as_index_array(indptr)
    return check_indptr(indptr, matrix.entries, rows)


cdef bool is_cancelled(void* job) noexcept nogil:
    return (<Job>job).is_cancelled()


@cython.final
cdef class Work(Job):
    """A product of shape (rows, inner, columns), whose matrices are each (data, indices, indptr).

    The right one may be dense. For a filtered plus_times of floats both may be, and the right one
    in Fortran order. The values are float32, float64, int64, uint64 or complex128. `identity` is
    an array that holds that of the semiring's addition. Threads take pieces of rows, between the
    `cuts`, in turn.
    """

    cdef Algebra product
    cdef list arrays  # These own the memory behind the pointers.
    cdef Semiring semiring
    cdef Step step
    cdef dtypes.Code code, sum_code
    cdef Indices cuts
    cdef vector[Accumulator] accumulators
    cdef vector[Batch] batches
    cdef atomic[Py_ssize_t] taken
    cdef Py_ssize_t itemsize, rows, entries
    cdef bint widens, scores, collects, lacks_memory

    def __init__(self, str semiring, identity, left, right, shape, cuts, threads, int spare_bits=0):
        cdef Algebra* p = &self.product
        self.arrays = [identity, left, right]
        self.semiring = <Semiring><int>NAMES.index(semiring)
        self.rows, p.inner, p.columns = shape
        self.scores, self.entries = not isinstance(left, tuple), -1
        values = left if self.scores else left[0]
        self.code = code_in(values, FLOATING_DTYPES if self.scores else DTYPES)
        self.sum_code, self.itemsize = code_in(identity, DTYPES), values.itemsize
        self.widens = self.code == dtypes.FLOAT32 and self.sum_code == dtypes.FLOAT64
        p.identity = bytes_of(identity, self.sum_code if self.widens else self.code, 1)
        p.spare_bits, p.is_cancelled, p.job = spare_bits, is_cancelled, <void*>self
        require(0 <= spare_bits < 64 and threads > 0, "some bits and some threads")
        require(
            self.semiring == PLUS_TIMES
            or not (self.scores or self.widens or self.code == dtypes.COMPLEX128),
            "plus_times for these operands",
        )
        if self.scores:
            p.left.data = bytes_of(left, self.code, self.rows * p.inner)
        else:
            point_at(p.left, left, self.code, self.rows, False)
        if isinstance(right, tuple):
            require(not self.scores, "a dense right operand after a dense left one")
            point_at(p.right, right, self.code, p.inner, True)
        else:
            p.is_transposed = self.scores and not right.flags.c_contiguous
            dense = right.T if p.is_transposed else right
            p.dense = bytes_of(dense, self.code, p.inner * p.columns)
        self.cuts = as_indptr(cuts, self.rows)
        check_length(self.cuts.at(self.cuts.length - 1) - self.cuts.at(0), self.rows)
        self.accumulators.resize(threads)
        self.batches.resize(len(cuts))

    def restrict(self, mask, bint complements, threshold, Py_ssize_t topk, bint drops_zeros):
        """`mask` is a matrix and `threshold` an array of one element, or None. `topk` may be 0."""
        self.arrays += [mask, threshold]
        if mask is not None:
            point_at(self.product.mask, mask, ANY, self.rows, True)
        if threshold is not None:
            self.product.threshold = bytes_of(threshold, self.code, 1)
        require(0 <= topk <= self.product.columns, "a topk of at most the columns")
        require(self.code != dtypes.COMPLEX128 or not topk and threshold is None, "values to order")
        self.product.complements, self.product.topk = complements, topk
        self.product.drops_zeros = drops_zeros

    def fill_dense(self, out, bint is_upper=False):
        """Write the product, or its upper triangle. Two sparse operands may widen to float64."""
        cdef bint is_sparse = self.product.dense == NULL
        require(is_sparse or not (self.scores or self.widens), "sparse operands for this result")
        self.product.out = bytes_to_fill(out, self.sum_code, self.rows * self.product.columns)
        self.product.is_upper = is_upper
        self.run_step(SPREAD_ROWS if is_sparse else TIMES_DENSE)

    def count(self, lengths, bint computes):
        """Write row i's number of entries to lengths[i + 1].

        If it `computes`, as it must with a dense operand, the rows are filtered, and kept for
        `fill`. Otherwise only a complemented mask may apply.
        """
        require(computes or self.product.dense == NULL, "sparse operands to count")
        require(not self.widens and self.entries < 0, "a job that has not run, in one dtype")
        require(self.product.columns < 2**31, "under 2**31 columns")
        index_bytes(lengths, self.rows + 1)
        bytes_to_fill(lengths)
        self.product.result.indptr = as_index_array(lengths)
        self.run_step(EMIT_ROWS if computes else COUNT_ROWS)
        self.collects, self.entries = computes, lengths[1:].sum()

    def fill(self, data, indices, indptr):
        """Fill the result that was counted, given its `indptr`. The indices are int32."""
        require(self.entries >= 0, "to count first")
        bytes_to_fill(data)
        bytes_to_fill(indices, ANY, self.entries)
        point_at(self.product.result, (data, indices, indptr), self.code, self.rows, True)
        self.run_step(EMIT_ROWS)

    def overflows(self):
        """Whether an integer term has left its dtype's range, other than towards the identity."""
        return self.product.overflows.load()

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
        if self.scores and self.code == dtypes.FLOAT32:
            return filter_scores(<float*>NULL, p[0], batch[0], first, last)
        if self.scores and self.code == dtypes.FLOAT64:
            return filter_scores(<double*>NULL, p[0], batch[0], first, last)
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
        if self.code == dtypes.COMPLEX128:
            return run_rows(<complex128*>NULL, ring, self.step, p[0], own, batch[0], first, last)
        return False
