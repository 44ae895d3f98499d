from libc.stdint cimport uint8_t, uint16_t, uint64_t

cdef enum:
    MOST_MARKS = 4104
    MOST_WORDS = 514


# The marked places of a short mask, ready to be counted and fetched without branches.
cdef struct Marks:
    Py_ssize_t count
    uint16_t places[MOST_MARKS + 8]
    uint16_t before[MOST_WORDS]
    uint64_t words[MOST_WORDS]


cdef void read_marks(Marks* marks, const uint8_t* mask, Py_ssize_t length) noexcept nogil
cdef void fetch_marked(char* out, const char* items, Py_ssize_t size, Marks* marks) noexcept nogil


cdef inline Py_ssize_t ones_in(uint64_t word) noexcept nogil:
    return word * 0x0101010101010101ULL >> 56


cdef inline Py_ssize_t marks_before(const Marks* marks, Py_ssize_t place) noexcept nogil:
    cdef uint64_t earlier = (<uint64_t>1 << 8 * (place & 7)) - 1
    return marks.before[place >> 3] + ones_in(marks.words[place >> 3] & earlier)
