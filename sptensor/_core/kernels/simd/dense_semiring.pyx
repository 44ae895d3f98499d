"""Products over a semiring whose right operand is dense: sharing the rows among threads.

dense_semiring.h multiplies the rows of a sparse left operand, and scores.h those of a dense one.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from sptensor._core.buffers cimport Indices, as_indptr, check_length
from sptensor._core.elements cimport complex128

include "../semiring.pxi"


cdef extern from "scores.h" namespace "sptensor" nogil:
    cppclass DenseProduct:
        Algebra algebra
        Csr left
        char* dense
        char* out
        Py_ssize_t inner, columns
        bool is_transposed
        bool (*is_cancelled)(void* job) noexcept nogil
        void* job

    bool multiply_rows[T](
        const T* tag, const DenseProduct& p, Batch& batch, Py_ssize_t first, Py_ssize_t last
    )
    bool filter_scores[T](
        const T* tag, const DenseProduct& p, Batch& batch, Py_ssize_t first, Py_ssize_t last
    )


@cython.final
cdef class Work(Job):
    """A product of shape (rows, inner, columns), whose left operand is (data, indices, indptr).

    For a filtered plus_times of floats that may be dense too, and the right one in Fortran order.
    `read_algebra` describes `algebra`. Threads take pieces of rows, between the `cuts`, in turn.
    Call `fill_dense`, or else `count` and `fill`.
    """

    cdef DenseProduct product
    cdef Csr result
    cdef tuple arrays  # These own the memory behind the pointers.
    cdef dtypes.Code code
    cdef Indices cuts
    cdef vector[Batch] batches
    cdef vector[Py_ssize_t] starts
    cdef atomic[Py_ssize_t] taken
    cdef Py_ssize_t itemsize, rows, threads, counted
    cdef bint has_dense_left, lacks_memory

    def __init__(self, left, right, tuple shape, tuple algebra, cuts, Py_ssize_t threads):
        cdef DenseProduct* p = &self.product
        self.arrays, self.threads, self.counted = (left, right, algebra, cuts), threads, -1
        self.rows, p.inner, p.columns = shape
        self.has_dense_left = not isinstance(left, tuple)
        values = left if self.has_dense_left else left[0]
        self.code = code_in(values, FLOATING_DTYPES if self.has_dense_left else ALGEBRA_DTYPES)
        self.itemsize, p.is_cancelled, p.job = values.itemsize, is_cancelled, <void*>self
        read_algebra(p.algebra, algebra, values, shape)
        require(threads > 0, "some threads")
        if self.has_dense_left:
            require(p.algebra.semiring == PLUS_TIMES, "plus_times for two dense operands")
            p.left.data = bytes_of(left, self.code, self.rows * p.inner)
            p.is_transposed = not right.flags.c_contiguous
        else:
            p.left = as_csr(left[0], left[1], left[2], self.code)
            check_indptr(left[2], p.left.entries, self.rows)
        p.dense = bytes_of(right.T if p.is_transposed else right, self.code, p.inner * p.columns)
        self.cuts = as_indptr(cuts, self.rows)
        check_length(self.cuts.at(self.cuts.length - 1) - self.cuts.at(0), self.rows)
        self.batches.resize(len(cuts) - 1)

    def fill_dense(self, out):
        require(not self.has_dense_left and self.counted < 0, "a sparse operand, and no count")
        self.product.out = bytes_to_fill(out, self.code, self.rows * self.product.columns)
        self.run_pieces()

    def count(self):
        """Compute and filter the rows, keep them for `fill`, and return their number of entries."""
        require(self.counted < 0 and self.product.out == NULL, "a job that has not run")
        require(self.product.columns <= INT32_MAX, "under 2**31 columns")
        self.run_pieces()
        self.counted = 0
        for k in range(self.batches.size()):
            self.starts.push_back(self.counted)
            self.counted += self.batches[k].columns.size()
        return self.counted

    def fill(self, data, indices, indptr):
        """Fill the result, whose indices are int32. Return its entries."""
        self.result = as_result(data, indices, indptr, self.code, False, self.rows, self.counted)
        self.run_pieces()
        return self.counted

    def overflows(self):
        """Whether an integer term has left its dtype's range, other than towards the identity."""
        return self.product.algebra.overflows.load()

    cdef int run_pieces(self) except -1:
        self.taken.store(0)
        self.run(self.threads)
        if self.lacks_memory:
            raise MemoryError("matmul: no room for the result")
        return 0

    cdef void work(self, Py_ssize_t thread) noexcept nogil:
        cdef size_t k = self.taken.fetch_add(1)
        while k < self.batches.size() and not self.is_cancelled():
            if self.counted >= 0:
                self.batches[k].move_to(self.result, self.itemsize, self.cuts.at(k), self.starts[k])
            elif not self.compute(self.batches[k], self.cuts.at(k), self.cuts.at(k + 1)):
                self.lacks_memory = True
                self.taken.store(self.batches.size())
            k = self.taken.fetch_add(1)

    cdef bint compute(self, Batch& batch, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        if self.has_dense_left and self.code == dtypes.FLOAT32:
            return filter_scores(<float*>NULL, self.product, batch, first, last)
        if self.has_dense_left and self.code == dtypes.FLOAT64:
            return filter_scores(<double*>NULL, self.product, batch, first, last)
        if self.code == dtypes.FLOAT32:
            return multiply_rows(<float*>NULL, self.product, batch, first, last)
        if self.code == dtypes.FLOAT64:
            return multiply_rows(<double*>NULL, self.product, batch, first, last)
        if self.code == dtypes.INT64:
            return multiply_rows(<int64_t*>NULL, self.product, batch, first, last)
        if self.code == dtypes.UINT64:
            return multiply_rows(<uint64_t*>NULL, self.product, batch, first, last)
        if self.code == dtypes.COMPLEX128:
            return multiply_rows(<complex128*>NULL, self.product, batch, first, last)
        return False
