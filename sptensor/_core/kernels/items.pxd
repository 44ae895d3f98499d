# What a sort moves: a packed key, and beside it an item of which only the size matters.

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from sptensor._core.elements cimport complex128

ctypedef fused key_t:
    uint32_t
    uint64_t

ctypedef fused item_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    complex128


cdef inline uint64_t low_bits(int count) noexcept nogil:
    return (<uint64_t>1 << count) - 1 if count < 64 else ~<uint64_t>0
