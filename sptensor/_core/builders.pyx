"""Containers that change an element at a time: a hash table, and a vector or lists for each row.

A position is an int64 for each axis. Keys and values are converted before a container is touched,
since converting them may run users' code.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from sptensor._core.buffers cimport (
    Indices, as_indices, as_indptr, bytes_of, bytes_to_fill, require
)
from sptensor._core.dtypes cimport Code, code_of
from sptensor._core.scalars cimport load_from, store_to

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* element, cnp.dtype dtype, void* base)

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)

cdef object INTEGER = np.integer, NUMBER = (np.number, int, float, complex)

cdef enum:
    EMPTY = -1
    DELETED = -2

cdef struct Element:
    double parts[2]  # Room for any dtype.

cdef struct Entry:
    int64_t column
    Element value


cdef inline int poll(Py_ssize_t step) except -1:
    """Let Ctrl-C in now and then. A signal's handler may run any code."""
    return PyErr_CheckSignals() if step & 0xfff == 0xfff else 0


cdef class Builder:
    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef vector[int64_t] sizes
    cdef Py_ssize_t ndim, itemsize
    cdef Code code

    def __init__(self, tuple shape, dtype):
        self.shape, self.sizes, self.ndim = shape, shape, len(shape)
        self.dtype, self.itemsize, self.code = dtype, dtype.itemsize, code_of(dtype)

    cdef bint read(self, const int64_t* position, void* element) except -1:
        """Copy the entry at `position`, and return whether there is one."""
        raise NotImplementedError

    cdef int write(self, const int64_t* position, const void* element) except -1:
        """Store an entry, or remove it if `element` is NULL."""
        raise NotImplementedError

    cdef int assign(self, const int64_t* position, const void* element) except -1:
        return self.write(position, element if load_from(element, self.code) else NULL)

    cdef bint parse(self, key, int64_t* position) except -1:
        """Whether `key` is an integer for each axis, within its bounds."""
        cdef tuple keys = key if type(key) is tuple else (key,)
        cdef Py_ssize_t axis
        if len(keys) != self.ndim:
            return False
        for axis in range(self.ndim):
            index = keys[axis]
            if type(index) is not int and not isinstance(index, INTEGER):
                return False
            try:
                position[axis] = index
            except (OverflowError, TypeError):
                return False
            if position[axis] < 0:
                position[axis] += self.sizes[axis]
            if not 0 <= position[axis] < self.sizes[axis]:
                return False
        return True

    cdef const int64_t* checked(self, positions) except NULL:
        """Return the start of an array with a row for each position, which must be in bounds."""
        cdef Py_ssize_t count = len(positions), k, axis
        cdef const int64_t* at = <int64_t*>bytes_of(positions, Code.INT64, count * self.ndim)
        for k in range(count):
            for axis in range(self.ndim):
                if not 0 <= at[k * self.ndim + axis] < self.sizes[axis]:
                    require(False, "positions within the shape")
        return at

    def take(self, positions):
        """Return the element at each row of `positions`."""
        values = np.zeros(len(positions), self.dtype)
        cdef const int64_t* at = self.checked(positions)
        cdef char* out = bytes_to_fill(values)
        cdef Py_ssize_t k
        with cython.critical_section(self):
            for k in range(len(positions)):
                poll(k)
                self.read(at + k * self.ndim, out + k * self.itemsize)
        return values

    def put(self, positions, values, bint keeps_zeros=False, removed=None, bint is_new=False):
        """Remove the entries at `removed`, and then assign the values in turn.

        Ctrl-C may stop this half way only if the container `is_new`, so that nobody sees it.
        """
        cdef const int64_t* gone = self.checked(positions[:0] if removed is None else removed)
        cdef const int64_t* at = self.checked(positions)
        cdef const char* given = bytes_of(values, self.code, len(positions))
        cdef Py_ssize_t k
        with cython.critical_section(self):
            for k in reversed(range(0 if removed is None else len(removed))):
                poll(k * is_new)
                self.write(gone + k * self.ndim, NULL)
            for k in range(len(positions)):
                poll(k * is_new)
                if keeps_zeros:
                    self.write(at + k * self.ndim, given + k * self.itemsize)
                else:
                    self.assign(at + k * self.ndim, given + k * self.itemsize)


@cython.binding(True)
def get_item(array, key):
    """`__getitem__`, compiled for one element. The array's `_select` handles any other key."""
    cdef Builder builder = array._layout
    cdef vector[int64_t] position = vector[int64_t](builder.ndim)
    cdef Element element
    if not builder.parse(key, position.data()):
        return array._select(key)
    memset(&element, 0, sizeof(Element))
    with cython.critical_section(builder):
        builder.read(position.data(), &element)
    return PyArray_Scalar(&element, builder.dtype, NULL)


@cython.binding(True)
def set_item(array, key, value):
    """`__setitem__`, compiled for one element. The array's `_assign` handles the rest."""
    cdef Builder builder = array._layout
    cdef vector[int64_t] position = vector[int64_t](builder.ndim)
    cdef Element element
    is_number = isinstance(value, float) or isinstance(value, NUMBER)
    if not is_number or not builder.parse(key, position.data()):
        array._assign(key, value)
        return
    store_to(&element, builder.code, "__setitem__", "argument #2 'value'", value, builder.dtype)
    with cython.critical_section(builder):
        builder.assign(position.data(), &element)


cdef class HashTable(Builder):
    """Entries in the order of their insertion, found by open addressing with linear probing."""

    cdef vector[int64_t] keys
    cdef vector[char] values, is_live
    # Each holds an entry's number, EMPTY or DELETED. Their count is a power of two.
    cdef vector[int64_t] slots
    cdef Py_ssize_t used_slots
    cdef readonly Py_ssize_t nnz

    def __init__(self, tuple shape, dtype, Py_ssize_t room=0):
        """Make an empty table that takes `room` entries without a rehash."""
        super().__init__(shape, dtype)
        cdef Py_ssize_t count = 8
        while count <= 2 * room:
            count *= 2
        self.keys.reserve(room * self.ndim)
        self.values.reserve(room * self.itemsize)
        self.slots.reserve(count)
        while <Py_ssize_t>self.slots.size() < count:
            self.slots.resize(min(<Py_ssize_t>self.slots.size() + 2**20, count), EMPTY)
            PyErr_CheckSignals()

    @property
    def nbytes(self):
        return 8 * (self.keys.size() + self.slots.size()) + self.values.size() + self.is_live.size()

    cdef int64_t* slot_for(self, const int64_t* position) noexcept:
        """Return the slot of the entry at `position`, or else a free one for it."""
        cdef uint64_t mixed = 0, mask = self.slots.size() - 1
        cdef int64_t* free = NULL
        cdef int64_t* slot
        cdef Py_ssize_t axis
        for axis in range(self.ndim + 1):  # The last round mixes in the last index's high bits.
            mixed = (mixed ^ (position[axis] if axis < self.ndim else 0)) * 0x9E3779B97F4A7C15ULL
            mixed ^= mixed >> 32
        while True:
            slot = &self.slots[mixed & mask]
            mixed += 1
            if slot[0] >= 0:
                for axis in range(self.ndim):
                    if self.keys[slot[0] * self.ndim + axis] != position[axis]:
                        break
                else:
                    return slot
            elif free == NULL:
                free = slot
            if slot[0] == EMPTY:
                return free

    cdef void move(self, Py_ssize_t entry, const int64_t* key, const void* element) noexcept:
        cdef Py_ssize_t axis
        for axis in range(self.ndim):
            self.keys[entry * self.ndim + axis] = key[axis]
        memcpy(&self.values[entry * self.itemsize], element, self.itemsize)
        self.is_live[entry] = True

    cdef int resize(self, Py_ssize_t entries) except -1:
        self.keys.resize(entries * self.ndim)
        self.values.resize(entries * self.itemsize)
        self.is_live.resize(entries)
        return 0

    cdef int rehash(self) except -1:
        """Close the gaps that deleted entries left, and make the slots at most a third full."""
        cdef Py_ssize_t count = 8, kept = 0, entry
        while count < 3 * (self.nnz + 1):
            count *= 2
        self.slots.reserve(count)
        self.slots.assign(count, EMPTY)
        for entry in range(<Py_ssize_t>self.is_live.size()):
            if self.is_live[entry]:
                if kept < entry:
                    self.move(
                        kept,
                        self.keys.data() + entry * self.ndim,
                        &self.values[entry * self.itemsize],
                    )
                self.slot_for(self.keys.data() + kept * self.ndim)[0] = kept
                kept += 1
        self.used_slots = kept
        return self.resize(kept)

    cdef bint read(self, const int64_t* position, void* element) except -1:
        cdef int64_t entry = self.slot_for(position)[0]
        if entry >= 0:
            memcpy(element, &self.values[entry * self.itemsize], self.itemsize)
        return entry >= 0

    cdef int write(self, const int64_t* position, const void* element) except -1:
        cdef int64_t* slot = self.slot_for(position)
        cdef Py_ssize_t end = self.is_live.size()
        if element == NULL:
            if slot[0] >= 0:
                self.is_live[slot[0]], slot[0] = False, DELETED
                self.nnz -= 1
                while end and not self.is_live[end - 1]:
                    end -= 1
                self.resize(end)
            return 0
        if slot[0] < 0:
            if 2 * max(self.used_slots, end) >= <Py_ssize_t>self.slots.size():
                self.rehash()
                slot, end = self.slot_for(position), self.nnz
            self.resize(end + 1)
            self.used_slots += slot[0] == EMPTY
            self.nnz += 1
            slot[0] = end
        self.move(slot[0], position, element)
        return 0

    def find(self, key):
        """Return the stored value at a position with no negative index, or None."""
        cdef vector[int64_t] position = vector[int64_t](self.ndim)
        cdef Element element
        if not self.parse(key, position.data()):
            return None
        if (key if type(key) is tuple else (key,)) != tuple(position):
            return None
        with cython.critical_section(self):
            if not self.read(position.data(), &element):
                return None
        return PyArray_Scalar(&element, self.dtype, NULL)

    def entries(self, last=None):
        """Return the positions and the values of all entries, or of the `last` few."""
        cdef Py_ssize_t room = self.nnz if last is None else last, left = room, entry, axis
        positions, values = np.empty((room, self.ndim), np.int64), np.empty(room, self.dtype)
        cdef int64_t* keys = <int64_t*>bytes_to_fill(positions)
        cdef char* out = bytes_to_fill(values)
        with cython.critical_section(self):
            entry = self.is_live.size()
            while left and entry:
                entry -= 1
                if self.is_live[entry]:
                    left -= 1
                    for axis in range(self.ndim):
                        keys[left * self.ndim + axis] = self.keys[entry * self.ndim + axis]
                    memcpy(
                        out + left * self.itemsize,
                        &self.values[entry * self.itemsize],
                        self.itemsize,
                    )
        return positions[left:], values[left:]


cdef class SortedRows(Builder):
    """A vector of entries for each row, in the order of their columns."""

    cdef vector[vector[Entry]] rows
    cdef readonly Py_ssize_t nnz

    def __init__(self, tuple shape, data, indices, indptr):
        """Copy canonical CSR."""
        super().__init__(shape, data.dtype)
        require(self.ndim == 2, "the shape of a matrix")
        cdef Indices columns = as_indices(indices)
        cdef Indices pointers = as_indptr(indptr, columns.length, shape[0])
        cdef const char* values = bytes_of(data, self.code, columns.length)
        cdef Py_ssize_t row, start, stop, k
        cdef Entry entry = Entry(0, Element([0, 0]))
        self.nnz = columns.length
        self.rows.reserve(shape[0])
        for row in range(shape[0]):
            poll(row)
            start, stop = pointers.at(row), pointers.at(row + 1)
            self.rows.resize(row + 1)
            self.rows[row].reserve(stop - start)
            for k in range(start, stop):
                poll(k)
                entry.column = columns.at(k)
                memcpy(&entry.value, values + k * self.itemsize, self.itemsize)
                self.rows[row].push_back(entry)

    @property
    def nbytes(self):
        return self.rows.size() * sizeof(vector[Entry]) + self.nnz * sizeof(Entry)

    cdef bint search(self, const int64_t* position, size_t* at) noexcept:
        """Find where in its row an entry belongs, and return whether it is there."""
        cdef vector[Entry]* row = &self.rows[position[0]]
        cdef size_t low = 0, high = row.size(), middle
        while low < high:
            middle = (low + high) // 2
            if row[0][middle].column < position[1]:
                low = middle + 1
            else:
                high = middle
        at[0] = low
        return low < row.size() and row[0][low].column == position[1]

    cdef bint read(self, const int64_t* position, void* element) except -1:
        cdef size_t at
        if not self.search(position, &at):
            return False
        memcpy(element, &self.rows[position[0]][at].value, self.itemsize)
        return True

    cdef int write(self, const int64_t* position, const void* element) except -1:
        cdef vector[Entry]* row = &self.rows[position[0]]
        cdef size_t at
        cdef bint found = self.search(position, &at)
        if element != NULL:
            if not found:
                row.insert(row.begin() + at, Entry(position[1], Element([0, 0])))
                self.nnz += 1
            memcpy(&row[0][at].value, element, self.itemsize)
        elif found:
            row.erase(row.begin() + at)
            self.nnz -= 1
        return 0

    def flatten(self, numbers):
        """Return (data, indices, indptr) for the rows with these numbers."""
        cdef Indices rows = as_indices(numbers)
        cdef vector[int64_t] indices, indptr = vector[int64_t](1)
        cdef vector[char] elements
        cdef Py_ssize_t count = 0, total = 0, k
        cdef Entry entry
        with cython.critical_section(self):
            for k in range(rows.length):
                require(0 <= rows.at(k) < <Py_ssize_t>self.rows.size(), "rows within the shape")
                total += self.rows[rows.at(k)].size()
            indices.reserve(total)
            elements.reserve(total * self.itemsize)
            indptr.reserve(rows.length + 1)
            for k in range(rows.length):
                PyErr_CheckSignals()  # A handler may change the rows, so each is measured again.
                indptr.push_back(count + self.rows[rows.at(k)].size())
                indices.resize(indptr.back())
                elements.resize(indptr.back() * self.itemsize)
                for entry in self.rows[rows.at(k)]:
                    indices[count] = entry.column
                    memcpy(&elements[count * self.itemsize], &entry.value, self.itemsize)
                    count += 1
        return csr_from(elements, indices, indptr, self.dtype)


@cython.boundscheck(True)  # Users may edit the lists, even while they are being read.
cdef class RowLists(Builder):
    """Row i has the Python numbers data[i] in the ascending columns rows[i]."""

    cdef public object rows, data

    def __init__(self, tuple shape, data, indices, indptr):
        """Make the lists from canonical CSR."""
        super().__init__(shape, data.dtype)
        self.rows, self.data = np.empty(shape[0], object), np.empty(shape[0], object)
        cdef object[::1] all_columns = self.rows, all_values = self.data
        require(self.ndim == 2, "the shape of a matrix")
        cdef Indices columns = as_indices(indices)
        cdef Indices pointers = as_indptr(indptr, columns.length, shape[0])
        cdef const char* values = bytes_of(data, self.code, columns.length)
        cdef Py_ssize_t row, start, stop, k
        for row in range(shape[0]):
            start, stop = pointers.at(row), pointers.at(row + 1)
            row_columns = untracked([None] * (stop - start))
            row_values = untracked([None] * (stop - start))
            poll(row)
            for k in range(start, stop):
                poll(k)
                row_columns[k - start] = columns.at(k)
                row_values[k - start] = load_from(values + k * self.itemsize, self.code)
            all_columns[row], all_values[row] = row_columns, row_values

    cdef tuple lists_of(self, row):
        columns, values = self.rows[row], self.data[row]
        if type(columns) is not list or type(values) is not list or len(columns) != len(values):
            raise ValueError(f"lil_array: rows[{row}] and data[{row}] must be lists of one length")
        return columns, values

    cdef Py_ssize_t search(self, list columns, int64_t column) except -1:
        cdef Py_ssize_t low = 0, high = len(columns), middle
        while low < high:
            middle = (low + high) // 2
            if <int64_t>columns[middle] < column:
                low = middle + 1
            else:
                high = middle
        return low

    cdef bint read(self, const int64_t* position, void* element) except -1:
        cdef list columns, values
        columns, values = self.lists_of(position[0])
        cdef Py_ssize_t k = self.search(columns, position[1])
        if k == len(columns) or <int64_t>columns[k] != position[1]:
            return False
        store_to(element, self.code, "lil_array", "'data'", values[k], self.dtype)
        return True

    cdef int write(self, const int64_t* position, const void* element) except -1:
        cdef list columns, values
        value = None if element == NULL else load_from(element, self.code)
        columns, values = self.lists_of(position[0])
        cdef Py_ssize_t k = self.search(columns, position[1])
        if k == len(columns) or <int64_t>columns[k] != position[1]:
            if value is not None:
                columns.insert(k, position[1])
                values.insert(k, value)
        elif value is None:
            del columns[k], values[k]
        else:
            values[k] = value
        return 0

    def flatten(self, numbers):
        """The same as for `SortedRows`, but the indices are not checked."""
        cdef Indices rows = as_indices(numbers)
        cdef vector[int64_t] indices, indptr = vector[int64_t](1)
        cdef vector[char] elements
        cdef Element element
        cdef char* first = <char*>&element
        cdef list columns, values
        cdef Py_ssize_t at, k
        with cython.critical_section(self):
            for at in range(rows.length):
                poll(at)
                row = rows.at(at)
                columns, values = self.lists_of(row)
                for k in range(len(columns)):
                    poll(indices.size())
                    indices.push_back(as_column(columns[k], row))
                    store_to(&element, self.code, "lil_array", "'data'", values[k], self.dtype)
                    elements.insert(elements.end(), first, first + self.itemsize)
                indptr.push_back(indices.size())
        return csr_from(elements, indices, indptr, self.dtype)


cdef list untracked(list numbers):
    """Hide a list from the cycle collector, whose passes would cost more than making it."""
    PyObject_GC_UnTrack(<void*>numbers)
    return numbers


cdef int64_t as_column(column, row) except? -1:
    if (type(column) is int or isinstance(column, INTEGER)) and 0 <= column <= 0x7fffffffffffffff:
        return column
    raise ValueError(f"lil_array: rows[{row}] holds {column!r}, which is not a column's index")


cdef object array_from(const void* items, Py_ssize_t count, dtype):
    PyErr_CheckSignals()
    array = np.empty(count, dtype)
    if count:
        memcpy(bytes_to_fill(array), items, array.nbytes)
    return array


cdef tuple csr_from(vector[char]& data, vector[int64_t]& indices, vector[int64_t]& indptr, dtype):
    return (
        array_from(data.data(), indices.size(), dtype),
        array_from(indices.data(), indices.size(), np.int64),
        array_from(indptr.data(), indptr.size(), np.int64),
    )
