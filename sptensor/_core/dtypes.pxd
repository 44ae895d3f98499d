cdef enum Code:
    BOOL
    UINT8
    UINT16
    UINT32
    UINT64
    INT8
    INT16
    INT32
    INT64
    FLOAT16
    BFLOAT16
    FLOAT32
    FLOAT64
    COMPLEX64
    COMPLEX128
    COMPLEX32

cdef Code code_of(dtype) except *


cdef inline Code without_sign(Code code) noexcept:
    """The code whose sums and products have the same bits."""
    return <Code>(code - INT8 + UINT8) if INT8 <= code <= INT64 else code


cdef inline Code code_for_addition(Code code) noexcept:
    """The code whose sums have the same bits: complex rows add as real rows twice as wide."""
    if code == COMPLEX32:
        return FLOAT16
    if code == COMPLEX64:
        return FLOAT32
    return FLOAT64 if code == COMPLEX128 else without_sign(code)
