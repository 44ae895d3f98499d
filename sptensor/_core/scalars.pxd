from sptensor._core.dtypes cimport Code

cdef object load_from(const void* element, Code code)
cdef int store_to(void* element, Code code, str function, what, value, dtype) except -1
