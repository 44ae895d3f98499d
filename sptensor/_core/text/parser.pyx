"""Parallel parsing in two passes: count the entries in each piece of text, then parse them."""

cimport cython
from libc.stdint cimport uint64_t, uint8_t
from libcpp.vector cimport vector

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport INDEX_DTYPES, check_dtype
from sptensor._core.text.columns cimport Column
from sptensor._core.runtime.threads cimport Job, share, task_count
from sptensor._core.tuning cimport parse_ns

import numpy as np

from sptensor._core.dtypes import kind


cdef extern from "parse.h" namespace "sptensor" nogil:
    const int C_PADDING "sptensor::PADDING"
    const int C_MAX_AXES "sptensor::MAX_AXES"

    enum Fault:
        NO_FAULT
    enum Notation:
        ABSENT, INTEGER, REAL, PAIR, JOINED
    enum Precision:
        AS_DOUBLE, AS_FLOAT, AS_FLOAT16, AS_BFLOAT16, AS_BOOLEAN

    struct Integer:
        uint64_t magnitude
        bint negative

    struct LineCounts:
        Py_ssize_t lines, entries

    struct Table:
        int rank
        bint wide
        uint64_t base
        uint64_t* sizes
        char** indices
        Notation notation
        Precision precision
        bint keep_integers
        uint64_t max_negative, max_positive
        int item_size
        char* values

    struct Outcome:
        Fault fault
        int field
        const char* token

    bint ends_line(char c)
    Py_ssize_t whole_lines(const char* text, Py_ssize_t size, Py_ssize_t longest)
    const char* next_line(const char* at, const char* end)
    LineCounts count_lines(const char* at, const char* end)
    Fault convert_integer(const char* first, const char* last, Integer& whole)
    Outcome parse(const Table& table, const char* at, const char* end, size_t row, size_t stop)


PADDING = C_PADDING
MAX_AXES = C_MAX_AXES

# In the order of `Fault`.
cdef tuple FAULTS = (
    None, "too few", "too many", "not a number", "not whole", "out of range", "rounded"
)
cdef dict PRECISIONS = {
    "float64": AS_DOUBLE,
    "complex128": AS_DOUBLE,
    "float32": AS_FLOAT,
    "complex64": AS_FLOAT,
    "float16": AS_FLOAT16,
    "complex32": AS_FLOAT16,
    "bfloat16": AS_BFLOAT16,
    "bool": AS_BOOLEAN,
}


def whole_number(bytes token):
    """Return the integer of up to 64 bits that a token spells, in any way, or None."""
    cdef const char* first = token
    cdef Integer whole
    whole.magnitude, whole.negative = 0, False
    if convert_integer(first, first + len(token), whole) != NO_FAULT:
        return None
    return -int(whole.magnitude) if whole.negative else whole.magnitude


def size_of_lines(const uint8_t[::1] text not None, Py_ssize_t longest):
    """Return how much of `text` is whole lines, up to the first of more than `longest` bytes."""
    return whole_lines(<const char*>&text[0], text.shape[0], longest) if text.shape[0] else 0


cdef struct Piece:
    const char* start
    const char* end
    LineCounts counts
    Py_ssize_t first_row
    Outcome outcome


cdef int describe_values(Table* table, dtype, int tokens) except -1:
    letter = kind(dtype)
    table.item_size = dtype.itemsize
    if tokens == 0 and dtype == np.float64:
        table.notation = ABSENT
    elif tokens == 1 and letter in "iu":
        limits = np.iinfo(dtype)
        table.notation = INTEGER
        table.max_negative, table.max_positive = -limits.min, limits.max
    elif tokens == 1 or (tokens == 2 and letter == "c"):
        table.notation = REAL if letter != "c" else PAIR if tokens == 2 else JOINED
        table.precision = PRECISIONS[dtype.name]
    else:
        raise ValueError(f"{tokens} tokens do not make a {dtype}")
    return 0


@cython.final
cdef class Block(Job):
    """Whole lines: the first `size` bytes of `text`, which has PADDING more."""

    cdef const uint8_t[::1] text
    cdef vector[Piece] pieces
    cdef Table table
    cdef bint counted
    cdef readonly Py_ssize_t lines, entries

    def __init__(self, const uint8_t[::1] text not None, Py_ssize_t size):
        if not 0 < size <= text.shape[0] - C_PADDING or not ends_line(text[size - 1]):
            raise ValueError("a block must be whole lines, and padded")
        self.text = text
        cdef const char* start = <const char*>&text[0]
        cdef const char* at = start
        cdef Py_ssize_t tasks = min(task_count(parse_ns(size)), size), task
        cdef Piece* piece
        self.pieces.resize(tasks)
        for task in range(tasks):
            piece = &self.pieces[task]
            piece.start = at
            if at < start + share(size, task + 1, tasks):
                at = next_line(start + share(size, task + 1, tasks) - 1, start + size)
            piece.end = at
        self.run(tasks)
        self.counted = True
        for task in range(tasks):
            piece = &self.pieces[task]
            piece.first_row = self.entries
            self.lines += piece.counts.lines
            self.entries += piece.counts.entries

    cdef void work(self, Py_ssize_t task) noexcept nogil:
        cdef Piece* piece = &self.pieces[task]
        cdef Py_ssize_t stop = piece.first_row + piece.counts.entries
        if self.counted:
            piece.outcome = parse(self.table, piece.start, piece.end, piece.first_row, stop)
        else:
            piece.counts = count_lines(piece.start, piece.end)

    cdef char* last_rows(self, Column column) except NULL:
        if column.length < self.entries:
            raise ValueError("the column is too short for the block")
        return column.start + (column.length - self.entries) * column.item_size

    def parse(self, list coords, sizes, base, Column values not None, tokens, keep_integers):
        """Fill the last rows of the columns. Each value takes `tokens` tokens.

        Return None, or the first fault as (cause, token's place in its line, offset in the text).
        With `keep_integers`, an integer that a double would round is a fault.
        """
        cdef Table* table = &self.table
        cdef const char* start = <const char*>&self.text[0]
        if len(coords) > C_MAX_AXES or len({column.dtype for column in coords}) > 1:
            raise ValueError("the index columns are too many or of mixed widths")
        table.rank, table.base, table.keep_integers = len(coords), base, keep_integers
        for axis, column in enumerate(coords):
            table.wide = check_dtype(column.dtype, INDEX_DTYPES) == dtypes.INT64
            table.sizes[axis] = sizes[axis]
            table.indices[axis] = self.last_rows(column)
        describe_values(table, values.dtype, tokens)
        table.values = self.last_rows(values)
        self.run(self.pieces.size())
        for piece in self.pieces:
            if piece.outcome.fault != NO_FAULT:
                cause = FAULTS[<int>piece.outcome.fault]
                return cause, piece.outcome.field, piece.outcome.token - start
        return None
