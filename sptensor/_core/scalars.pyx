"""Checked conversion between Python numbers and array elements."""

from libc.math cimport isinf
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from sptensor._core cimport dtypes
from sptensor._core.buffers cimport bytes_of, bytes_to_fill, code_in
from sptensor._core.dtypes cimport Code, code_of
from sptensor._core.elements cimport bfloat16, float16

import math
import numbers

import numpy as np

from sptensor._core.dtypes import dtype_code

cdef tuple NUMPY_TYPES = (np.generic, np.ndarray)
cdef tuple NUMBERS = (int, float, complex, numbers.Number)  # The last alone is slow to test.


cdef extern from "elements.h" namespace "sptensor":
    float widen(float16 x)
    float widen(bfloat16 x)
    void narrow(float16* out, float x)
    void narrow(bfloat16* out, float x)
    float round_to_odd(double x)


cdef object load_from(const void* element, Code code):
    if code == dtypes.BOOL:
        return (<uint8_t*>element)[0] != 0
    if code == dtypes.UINT8:
        return (<uint8_t*>element)[0]
    if code == dtypes.UINT16:
        return (<uint16_t*>element)[0]
    if code == dtypes.UINT32:
        return (<uint32_t*>element)[0]
    if code == dtypes.UINT64:
        return (<uint64_t*>element)[0]
    if code == dtypes.INT8:
        return (<int8_t*>element)[0]
    if code == dtypes.INT16:
        return (<int16_t*>element)[0]
    if code == dtypes.INT32:
        return (<int32_t*>element)[0]
    if code == dtypes.INT64:
        return (<int64_t*>element)[0]
    if code < dtypes.COMPLEX64:
        return load_part(element, code, 0)
    code = dtypes.code_for_addition(code)
    return complex(load_part(element, code, 0), load_part(element, code, 1))


cdef double load_part(const void* element, Code code, int part) except? -1:
    if code == dtypes.FLOAT16:
        return widen((<float16*>element)[part])
    if code == dtypes.BFLOAT16:
        return widen((<bfloat16*>element)[part])
    if code == dtypes.FLOAT32:
        return (<float*>element)[part]
    if code == dtypes.FLOAT64:
        return (<double*>element)[part]
    raise TypeError("a kernel needs a floating dtype")


cdef bint store_part(void* element, Code code, int part, double value) except -1:
    """Round a number to the dtype, and return whether it is infinite there."""
    if code == dtypes.FLOAT16:
        narrow(<float16*>element + part, round_to_odd(value))
    elif code == dtypes.BFLOAT16:
        narrow(<bfloat16*>element + part, round_to_odd(value))
    elif code == dtypes.FLOAT32:
        (<float*>element)[part] = <float>value
    elif code == dtypes.FLOAT64:
        (<double*>element)[part] = value
    return isinf(load_part(element, code, part)) != 0


cdef int store_real(void* element, Code code, int part, value) except -1:
    if store_part(element, code, part, float(value)) and abs(value) != math.inf:
        raise OverflowError
    return 0


cdef int store_integer(void* element, Code code, value) except -1:
    cdef int size = 1 << (dtypes.without_sign(code) - dtypes.UINT8), spare = 64 - 8 * size
    cdef uint64_t bits
    if code >= dtypes.INT8:
        bits = <int64_t>value
        if <int64_t>(bits << spare) >> spare != <int64_t>bits:
            raise OverflowError
    else:
        bits = <uint64_t>value
        if bits << spare >> spare != bits:
            raise OverflowError
    if size == 1:
        (<uint8_t*>element)[0] = <uint8_t>bits
    elif size == 2:
        (<uint16_t*>element)[0] = <uint16_t>bits
    elif size == 4:
        (<uint32_t*>element)[0] = <uint32_t>bits
    elif size == 8:
        (<uint64_t*>element)[0] = bits
    else:
        raise TypeError("a kernel needs an integer dtype")
    return 0


def load(array):
    """Return the one element of an aligned array as a Python bool, int, float or complex."""
    cdef Code code = code_in(array)
    return load_from(bytes_of(array, code, 1), code)


cdef int store_to(void* element, Code code, str function, what, value, dtype) except -1:
    if isinstance(value, float) and dtypes.FLOAT16 <= code <= dtypes.FLOAT64:
        if not store_part(element, code, 0, value):
            return 0
    if type(value) is not int and type(value) is not float:
        if isinstance(value, NUMPY_TYPES) and value.ndim == 0:
            is_plain = value.dtype.isbuiltin == 1 or dtype_code(value.dtype) is None
            value = value.item() if is_plain else load(np.array(value))
        if not isinstance(value, NUMBERS):
            raise TypeError(f"{function}: {what} must be a number, not {type(value).__name__}")
        if code < dtypes.COMPLEX64 and isinstance(value, (complex, np.complexfloating)):
            raise TypeError(
                f"{function}: {what} holds the complex {value}, which {dtype} cannot hold"
            )
    try:
        if code == dtypes.BOOL:
            (<uint8_t*>element)[0] = value != 0
        elif code <= dtypes.INT64:
            store_integer(element, code, int(value))
        elif code < dtypes.COMPLEX64:
            store_real(element, code, 0, value)
        else:
            store_real(element, dtypes.code_for_addition(code), 0, value.real)
            store_real(element, dtypes.code_for_addition(code), 1, value.imag)
    except (OverflowError, ValueError) as error:
        # Python itself refuses to print an integer of thousands of digits.
        if isinstance(value, int) and value.bit_length() > 256:
            value = f"an integer of {value.bit_length()} bits"
        raise type(error)(f"{function}: {what} holds {value}, which {dtype} cannot hold") from None
    return 0


def store(str function, what, value, dtype):
    """Return `value` as an array of shape () and this dtype. `what` names the argument."""
    result = np.empty((), dtype)
    store_to(bytes_to_fill(result), code_in(result), function, what, value, dtype)
    return result


cdef int store_extremes(str function, what, numbers, dtype) except -1:
    if numbers.size:
        store(function, what, numbers.min(), dtype)
        store(function, what, numbers.max(), dtype)
    return 0


def store_all(str function, what, values, dtype):
    """Return a number or nested lists of numbers as an array, with the checks of `store`."""
    try:
        found = np.asarray(values)
    except ValueError:
        raise ValueError(f"{function}: {what} has rows of different lengths") from None
    cdef bint integer = dtypes.UINT8 <= code_of(dtype) <= dtypes.INT64
    if found.dtype.kind in "biufc" and (
        np.can_cast(found.dtype, dtype)
        or not integer and (found.dtype.kind != "c" or code_of(dtype) >= dtypes.COMPLEX64)
    ):
        if not integer and code_of(dtype) != dtypes.BOOL and found.dtype != dtype:
            for part in (found.real, found.imag) if found.dtype.kind == "c" else (found,):
                store_extremes(function, what, part[np.isfinite(part)], dtype)
        return found.astype(dtype)
    if found.dtype.kind in "iu" and found.size:
        store_extremes(function, what, found, dtype)
        return found.astype(dtype)
    # As objects, since NumPy would pass a list that mixes large integers through float64.
    exact = np.array(values, object)
    stored = [store(function, what, value, dtype) for value in exact.reshape(-1)]
    return np.array(stored, dtype).reshape(exact.shape)
