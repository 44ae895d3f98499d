# cython: boundscheck=True
"""Handlers that read and write one element of SciPy's LIL classes.

`rows[i]` is a sorted list of the columns in row i, and `data[i]` a list of their values. SciPy
stores NumPy scalars of the array's dtype there, and deletes an element that is set to zero.
"""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow

import numpy as np

from sptensor._core.interceptor import ARGUMENTS, MALFORMED, WARNS, Declined

cnp.import_array()


cdef extern from "numpy/arrayscalars.h":
    """
    static PyObject *new_float64(double value) {
        PyObject *scalar = PyArrayScalar_New(Double);
        if (scalar) PyArrayScalar_ASSIGN(scalar, Double, value);
        return scalar;
    }
    """
    object new_float64(double value)


cdef object FLOAT32 = np.float32, FLOAT64 = np.float64, INT32 = np.int32, INT64 = np.int64


cdef Py_ssize_t position(index, Py_ssize_t size) except -1:
    cdef int overflows
    cdef object kind = type(index)
    if kind is not int and kind is not INT64 and kind is not INT32:
        raise Declined(ARGUMENTS)
    cdef long long at = PyLong_AsLongLongAndOverflow(index, &overflows)
    if overflows or not -size <= at < size:
        raise Declined(WARNS)
    return at + size if at < 0 else at


cdef list list_of_row(lists, Py_ssize_t row):
    if not (
        cnp.PyArray_CheckExact(lists)
        and cnp.PyArray_TYPE(lists) == cnp.NPY_OBJECT
        and cnp.PyArray_NDIM(lists) == 1
        and cnp.PyArray_ISWRITEABLE(lists)
        and row < cnp.PyArray_DIM(lists, 0)
    ):
        raise Declined(MALFORMED)
    found = cnp.PyArray_GETITEM(lists, <char*>cnp.PyArray_GETPTR1(lists, row))
    if type(found) is not list:
        raise Declined(MALFORMED)
    return found


cdef as_element(value, given):
    """Return dtype.type(value). A cast that may warn is declined, so that SciPy's line warns."""
    cdef cnp.dtype dtype = given if isinstance(given, cnp.dtype) else None
    if dtype is None or not cnp.PyTypeNum_ISNUMBER(dtype.type_num):
        raise Declined(ARGUMENTS)
    cdef object kind = type(value), target = <object>dtype.typeobj
    cdef bint is_float = kind is float or kind is FLOAT64 or kind is FLOAT32
    if kind is target:
        return value
    if target is FLOAT64 and (kind is float or kind is int):
        return new_float64(value)
    if dtype.kind in b"fc" and dtype.itemsize > 2 and (is_float or kind is int):
        if value == 0 or 1e-37 < abs(value) < 1e38:
            return target(value)
    elif dtype.kind in b"biu" and (kind is int or kind is bool):
        return target(value)
    if kind is complex and dtype.type_num == cnp.NPY_CDOUBLE:
        return target(value)
    raise Declined(WARNS)


cdef struct Place:
    Py_ssize_t row, column


cdef Place locate(a, key) except *:
    if type(key) is not tuple or len(<tuple>key) != 2:
        raise Declined(ARGUMENTS)
    rows, columns = a._shape
    return Place(position((<tuple>key)[0], rows), position((<tuple>key)[1], columns))


cdef Py_ssize_t search(list columns, list values, Py_ssize_t column, bint* is_stored) except -1:
    """The first position in `columns` that does not hold a smaller one."""
    cdef Py_ssize_t low = 0, high = len(columns), middle, found
    if len(values) != high:
        raise Declined(MALFORMED)
    is_stored[0] = False
    while low < high:
        middle = (low + high) // 2
        if type(columns[middle]) is not int:
            raise Declined(MALFORMED)
        found = columns[middle]
        if found < column:
            low = middle + 1
        else:
            high, is_stored[0] = middle, found == column
    return low


def get_element(tuple args, dict options):
    if len(args) != 2 or options:
        raise Declined(ARGUMENTS)
    a = args[0]
    cdef Place place = locate(a, args[1])
    cdef list columns = list_of_row(a.rows, place.row), values = list_of_row(a.data, place.row)
    cdef bint is_stored
    cdef Py_ssize_t at = search(columns, values, place.column, &is_stored)
    return as_element(values[at] if is_stored else 0, a.dtype)


def set_element(tuple args, dict options):
    if len(args) != 3 or options:
        raise Declined(ARGUMENTS)
    a = args[0]
    cdef Place place = locate(a, args[1])
    value = as_element(args[2], a.dtype)
    cdef list columns = list_of_row(a.rows, place.row), values = list_of_row(a.data, place.row)
    cdef bint is_stored, is_zero = not value
    cdef Py_ssize_t at = search(columns, values, place.column, &is_stored)
    if is_stored and is_zero:
        del columns[at], values[at]
    elif is_stored:
        values[at] = value
    elif not is_zero:
        columns.insert(at, place.column)
        values.insert(at, value)
