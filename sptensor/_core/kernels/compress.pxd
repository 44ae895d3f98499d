from libc.stdint cimport uint8_t, uint16_t, uint64_t

cdef enum:
    MAX_SELECTION = 4104
    MAX_WORDS = 514


# A selection vector: the true positions of a short mask, for counting and gathering without
# branches. `before` is the number of them before each 8-byte word of the mask.
cdef struct Selection:
    Py_ssize_t count
    uint16_t positions[MAX_SELECTION + 8]
    uint16_t before[MAX_WORDS]
    uint64_t words[MAX_WORDS]


cdef void read_mask(Selection* selection, const uint8_t* mask, Py_ssize_t length) noexcept nogil
cdef void take_selected(
    char* out, const char* items, Py_ssize_t size, Selection* selection
) noexcept nogil


cdef inline Py_ssize_t sum_bytes(uint64_t word) noexcept nogil:
    return word * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t selected_before(const Selection* selection, Py_ssize_t end) noexcept nogil:
    cdef uint64_t earlier = (<uint64_t>1 << 8 * (end & 7)) - 1
    return selection.before[end >> 3] + sum_bytes(selection.words[end >> 3] & earlier)
