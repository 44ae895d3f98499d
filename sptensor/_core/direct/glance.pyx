"""Quick looks at a square CSR or CSC matrix, whose indices need not have been checked."""

cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sptensor._core.buffers cimport INEXACT_DTYPES, Indices, as_indices, bytes_of, code_in, require
from sptensor._core.dtypes cimport Code

cdef enum:
    SAMPLED_LINES = 32
    SAMPLED_PER_LINE = 32


def checksum(array):
    """Hash a contiguous array's bytes, four times as fast as `zlib.crc32`."""
    cdef const char* start = bytes_of(array)
    cdef uint64_t size = array.nbytes, total = 0, word, k
    memcpy(&total, start + size // 8 * 8, size % 8)
    for k in range(size // 8):
        memcpy(&word, start + 8 * k, 8)
        word = (word ^ word >> 32 ^ k) * 0x9E3779B97F4A7C15ULL
        total += word ^ word >> 32
    return total


@cython.final
cdef class Glance:
    """Estimates from a few lines of a matrix with sorted indices.

    `singles`, `hollow` and `dominant` are the shares of lines with one entry, with a zero on the
    diagonal, and with a diagonal entry about as large as all the rest. `border` is how many of a
    line's entries lie in dense lines. Of the other entries, `unmatched` is the share with no mirror
    image, and `reach` the greatest distance from the diagonal.
    """

    cdef Indices indices, indptr
    cdef object data
    cdef const void* values
    cdef bint is_single, is_complex
    cdef Py_ssize_t size
    cdef readonly double singles, hollow, dominant, border, unmatched
    cdef readonly Py_ssize_t reach

    def __cinit__(self, data, indices, indptr):
        cdef Code code = code_in(data, INEXACT_DTYPES)
        self.indices, self.indptr = as_indices(indices), as_indices(indptr)
        self.data, self.values = data, bytes_of(data, code, self.indices.length)
        self.is_single = code == Code.FLOAT32 or code == Code.COMPLEX64
        self.is_complex = code == Code.COMPLEX64 or code == Code.COMPLEX128
        self.size = self.indptr.length - 1
        require(self.size > 0, "at least one line")
        cdef Py_ssize_t sample, entries = 0
        for sample in range(1, SAMPLED_LINES + 1):
            # The golden ratio gives no regular step that might match a grid's.
            entries += self.add_line(<Py_ssize_t>(sample * 0.6180339887 % 1 * self.size))
        self.unmatched /= max(entries, 1)

    cdef Py_ssize_t start(self, Py_ssize_t line) noexcept:
        return max(0, min(self.indptr.at(line), self.indices.length))

    cdef double part(self, Py_ssize_t k, bint is_imaginary) noexcept:
        if self.is_complex:
            k = 2 * k + is_imaginary
        elif is_imaginary:
            return 0
        return (<const float*>self.values)[k] if self.is_single else (<const double*>self.values)[k]

    cdef double modulus(self, Py_ssize_t k) noexcept:
        return fabs(self.part(k, False)) + fabs(self.part(k, True))

    cdef Py_ssize_t find(self, Py_ssize_t line, Py_ssize_t index) noexcept:
        cdef Py_ssize_t stop = self.start(line + 1)
        cdef Py_ssize_t k = self.indices.first_at_least(index, self.start(line), stop)
        return k if k < stop and self.indices.at(k) == index else -1

    cdef Py_ssize_t add_line(self, Py_ssize_t i) noexcept:
        """Add a line to the estimates, and return how many entries it has outside the border."""
        cdef Py_ssize_t first = self.start(i), stop = self.start(i + 1), entries = 0, j
        cdef Py_ssize_t k = self.find(i, i)
        cdef double diagonal = 0 if k < 0 else self.modulus(k), total = 0
        cdef double share = 1.0 / <double>SAMPLED_LINES
        for k in range(first, min(stop, first + <Py_ssize_t>SAMPLED_PER_LINE)):
            j = self.indices.at(k)
            if not 0 <= j < self.size:
                continue
            total += self.modulus(k)
            if self.start(j + 1) - self.start(j) > self.size // 4:
                self.border += share
            else:
                entries += 1
                self.unmatched += self.find(j, i) < 0
                self.reach = max(self.reach, i - j, j - i)
        self.singles += share * (stop - first == 1)
        self.hollow += share * (diagonal == 0)
        self.dominant += share * (2.01 * diagonal > total)
        return entries

    def sums_to_zero(self):
        """Whether every line does, within rounding. It stops at the first that does not."""
        cdef double epsilon = FLT_EPSILON if self.is_single else DBL_EPSILON, real, imag, total
        cdef Py_ssize_t i, k, stop = 0
        for i in range(self.size):
            real = imag = total = 0
            k, stop = stop, max(stop, self.start(i + 1))
            for k in range(k, stop):
                real += self.part(k, False)
                imag += self.part(k, True)
                total += self.modulus(k)
            if not fabs(real) + fabs(imag) <= 8 * epsilon * total:
                return False
        return True
