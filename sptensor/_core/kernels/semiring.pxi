# Reading the arguments that spgemm.pyx and dense_semiring.pyx share.

from libc.stdint cimport INT32_MAX, int32_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport (
    ANY, FLOATING_DTYPES, bytes_of, bytes_to_fill, check_indptr, code_in, index_bytes, require
)
from sptensor._core.index_array cimport IndexArray, as_index_array
from sptensor._core.runtime.threads cimport Job


cdef extern from "semiring.h" namespace "sptensor" nogil:
    enum Semiring:
        PLUS_TIMES

    cppclass Csr:
        char* data
        IndexArray indices, indptr
        Py_ssize_t entries
        Py_ssize_t length(Py_ssize_t row)

    cppclass Algebra:
        Semiring semiring
        const char* identity
        const char* threshold
        int spare_bits
        Csr mask
        bool complements
        Py_ssize_t topk
        atomic[bool] overflows
        bool has_mask()
        bool keeps_only_mask()

    cppclass Batch:
        vector[int32_t] columns
        void move_to(Csr& result, Py_ssize_t itemsize, Py_ssize_t row, Py_ssize_t at)


SEMIRINGS = ("plus_times", "min_plus", "max_plus", "max_times", "max_min")

cdef int ALGEBRA_DTYPES = (
    FLOATING_DTYPES | 1 << <int>dtypes.INT64 | 1 << <int>dtypes.UINT64 | 1 << <int>dtypes.COMPLEX128
)


cdef bool is_cancelled(void* job) noexcept nogil:
    return (<Job>job).is_cancelled()


cdef Csr as_csr(data, indices, indptr, dtypes.Code code) except *:
    cdef Csr matrix
    matrix.data, matrix.entries = bytes_of(data, code, len(data)), len(data)
    index_bytes(indices, matrix.entries)
    matrix.indices, matrix.indptr = as_index_array(indices), as_index_array(indptr)
    return matrix


cdef Csr as_result(
    data, indices, indptr, dtypes.Code code, bint is_wide, Py_ssize_t rows, Py_ssize_t entries
) except *:
    require(entries >= 0, "the entries to be counted before they are filled")
    bytes_to_fill(data, code, entries)
    bytes_to_fill(indices, dtypes.INT64 if is_wide else dtypes.INT32, entries)
    bytes_to_fill(indptr, code_in(indptr), rows + 1)
    cdef Csr result = as_csr(data, indices, indptr, code)
    require(result.indptr.is_wide or entries <= INT32_MAX, "a wide indptr")
    result.indptr.put(0, 0)
    return result


cdef int read_algebra(Algebra& p, tuple algebra, values, tuple shape) except -1:
    """Read (semiring, identity, spare_bits, mask, complements, threshold, topk).

    `identity`, and `threshold` unless it is None, are arrays of one element of the dtype of
    `values`. `mask` is None or (indices, indptr). `topk` is 0 for no limit.
    """
    cdef dtypes.Code code = code_in(values, ALGEBRA_DTYPES)
    name, identity, p.spare_bits, mask, p.complements, threshold, p.topk = algebra
    p.semiring, p.identity = <Semiring><int>SEMIRINGS.index(name), bytes_of(identity, code, 1)
    if mask is not None:
        bytes_of(mask[0], dtypes.INT32, len(mask[0]))
        check_indptr(mask[1], len(mask[0]), shape[0])
        p.mask.indices, p.mask.indptr = as_index_array(mask[0]), as_index_array(mask[1])
    if threshold is not None:
        p.threshold = bytes_of(threshold, code, 1)
    require(0 <= p.spare_bits < 64, "some bits")
    require(0 <= p.topk <= shape[2], "a topk of at most the columns")
    require(
        code != dtypes.COMPLEX128 or p.semiring == PLUS_TIMES and not p.topk and threshold is None,
        "values that have an order",
    )
    return 0
