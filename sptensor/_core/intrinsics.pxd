# The part of include/intrinsics.h that Cython code calls.

from libc.stdint cimport uint64_t


cdef extern from "intrinsics.h" namespace "sptensor" nogil:
    bint likely "SPTENSOR_LIKELY"(bint condition)
    int leading_zeros(uint64_t x)

    void prefetch(const void* address)
    void prefetch_far(const void* address)
    void prefetch_far_row(const void* row, Py_ssize_t bytes)
    void prefetch_once(const void* address)
    void prefetch_row(const void* row, Py_ssize_t bytes)
    void copy_streaming(void* to, const void* source, size_t bytes)

    T load_relaxed[T](const T* x)
    void store_release[T](T* x, T value)
    bint compare_and_swap[T](T* x, T expected, T value)

    bint runs_x86_64_v3()
    bint runs_x86_64_v4()
