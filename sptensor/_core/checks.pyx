# These functions are public, and `inspect` finds their signatures only with this directive.
# cython: binding=True
"""Checks on arguments. `sptensor.checks` exports them."""

import math
import operator

import numpy as np

from sptensor._core.dtypes import dtype_by_name


cdef class Arg:
    """A value together with how error messages refer to it.

    Parameters
    ----------
    value : object
        The argument: usually an array from NumPy, sptensor, PyTorch or CuPy.
    name : str
        The parameter's name.
    position : int
        Its place in the call, from 1. A method's own array has position 0.
    """

    cdef readonly object value
    cdef readonly str name
    cdef readonly Py_ssize_t position

    def __init__(self, value, name, Py_ssize_t position):
        self.value = value
        self.name = name if type(name) is str else str.__str__(name)
        self.position = position

    def __str__(self):
        return f"argument #{self.position} '{self.name}'" if self.position else f"'{self.name}'"

    def __repr__(self):
        return str(self)


cdef object attribute(function, Arg arg, str name):
    try:
        return getattr(arg.value, name)
    except AttributeError:
        got = "None" if arg.value is None else type(arg.value).__name__
        raise TypeError(f"{function}: expected {arg} to be an array, but got {got}") from None


cdef tuple shape_of(function, Arg arg):
    return tuple(attribute(function, arg, "shape"))


cdef object rank_of(function, Arg arg):
    return len(shape_of(function, arg))


cdef object count_of(function, Arg arg):
    return math.prod(shape_of(function, arg))


cdef object normalize_dtype(dtype):
    """A NumPy dtype where there is one, so that PyTorch's and NumPy's compare equal."""
    try:
        dtype = np.dtype(dtype)
    except TypeError:
        name = str(dtype).removeprefix("torch.")
        return dtype_by_name(name) or (np.dtype(name) if name in np.sctypeDict else dtype)
    return dtype if dtype.isnative else dtype.newbyteorder()


cdef object dtype_of(function, Arg arg):
    return normalize_dtype(attribute(function, arg, "dtype"))


cpdef str device_name(device):
    """Return "cpu" or "cuda:N" for a string, a GPU's number or another library's device."""
    if hasattr(device, "platform"):
        device = device.id if device.platform == "gpu" else device.platform
    device = getattr(device, "id", device)
    if isinstance(device, (int, np.integer)):
        return f"cuda:{device}"
    name = str(device)
    return "cuda:0" if name == "cuda" else name


cdef str device_of(function, Arg arg):
    attribute(function, arg, "shape")
    return device_name(getattr(arg.value, "device", "cpu"))


cdef str describe_device(str device):
    return "the CPU" if device == "cpu" else device


cdef str pluralize(count, str noun):
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


cdef list without_none(tuple args):
    return [arg for arg in args if arg is not None and (<Arg?>arg).value is not None]


ctypedef object (*Property)(object, Arg)


cdef tuple first_mismatch(function, tuple args, Property measure):
    cdef list present = without_none(args)
    if present:
        expected = measure(function, present[0])
        for arg in present[1:]:
            got = measure(function, arg)
            if got != expected:
                return present[0], expected, arg, got
    return None


cdef int check_same(function, tuple args, Property measure, str noun, error) except -1:
    mismatch = first_mismatch(function, args, measure)
    if mismatch is not None:
        first, expected, arg, got = mismatch
        raise error(
            f"{function}: expected {arg} to have the same {noun} as {first}, "
            f"which is {expected}, but got {got}"
        )
    return 0


def check_defined(function, Arg arg not None):
    """Raise TypeError if the value is None."""
    if arg.value is None:
        raise TypeError(f"{function}: expected {arg} to be given, but got None")


def check_dim(function, Arg arg not None, ndim):
    """Raise ValueError unless the array has `ndim` dimensions."""
    shape = shape_of(function, arg)
    if len(shape) != ndim:
        raise ValueError(
            f"{function}: expected {arg} to have {pluralize(ndim, 'dimension')}, "
            f"but got {len(shape)} (shape {shape})"
        )


def check_dim_range(function, Arg arg not None, start, stop):
    """Raise ValueError unless ``start <= ndim < stop``."""
    shape = shape_of(function, arg)
    if not start <= len(shape) < stop:
        raise ValueError(
            f"{function}: expected {arg} to have {start} to {stop - 1} dimensions, "
            f"but got {len(shape)} (shape {shape})"
        )


def check_same_dim(function, *args):
    """Raise ValueError unless the arrays have one number of dimensions. None is skipped."""
    check_same(function, args, rank_of, "number of dimensions", ValueError)


def check_size(function, Arg arg not None, shape_or_axis, size=None):
    """Raise ValueError unless the array has a shape, or a size along one axis.

    Call it as ``check_size(function, arg, shape)`` or ``check_size(function, arg, axis, size)``.
    """
    shape = shape_of(function, arg)
    if size is None:
        if shape != tuple(shape_or_axis):
            raise ValueError(
                f"{function}: expected {arg} to have shape {tuple(shape_or_axis)}, but got {shape}"
            )
        return
    axis = operator.index(shape_or_axis)
    if not -len(shape) <= axis < len(shape) or shape[axis % len(shape)] != size:
        raise ValueError(
            f"{function}: expected {arg} to have size {size} along axis {axis}, "
            f"but got shape {shape}"
        )


def check_same_size(function, *args):
    """Raise ValueError unless the arrays have one shape. None is skipped."""
    check_same(function, args, <Property>shape_of, "shape", ValueError)


def check_numel(function, Arg arg not None, count):
    """Raise ValueError unless the array has `count` elements, stored or not."""
    got = count_of(function, arg)
    if got != count:
        raise ValueError(
            f"{function}: expected {arg} to have {pluralize(count, 'element')}, but got {got}"
        )


def check_same_numel(function, *args):
    """Raise ValueError unless the arrays have one number of elements. None is skipped."""
    check_same(function, args, count_of, "number of elements", ValueError)


def is_contiguous(shape, strides):
    """Return whether these strides, counted in elements, lay a shape out in C order.

    Axes of length 1 do not count, and an empty array is contiguous.
    """
    if len(shape) != len(strides):
        raise ValueError(
            f"is_contiguous: expected argument #2 'strides' to have {len(shape)} entries, "
            f"as argument #1 'shape' has, but got {len(strides)}"
        )
    if 0 in shape:
        return True
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides)):
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


def check_contiguous(function, *args):
    """Raise ValueError unless each dense array is C-contiguous. None is skipped."""
    for arg in without_none(args):
        shape = shape_of(function, arg)
        value = arg.value
        if hasattr(value, "stride"):
            strides = tuple(value.stride())
        elif hasattr(value, "strides"):
            strides = tuple([
                step / value.itemsize if step % value.itemsize else step // value.itemsize
                for step in value.strides
            ])
        else:
            raise TypeError(
                f"{function}: expected {arg} to be a dense array, but got {type(value).__name__}"
            )
        if not is_contiguous(shape, strides):
            raise ValueError(
                f"{function}: expected {arg} to be contiguous, "
                f"but got shape {shape} with strides {strides}, in elements"
            )


def check_dtype(function, Arg arg not None, *dtypes):
    """Raise TypeError unless the array has one of the dtypes, given singly or in a sequence.

    Byte order does not count.
    """
    if len(dtypes) == 1 and isinstance(dtypes[0], (tuple, list, set, frozenset)):
        dtypes = tuple(dtypes[0])
    got = dtype_of(function, arg)
    allowed = [normalize_dtype(dtype) for dtype in dtypes]
    if got not in allowed:
        names = " or ".join([str(dtype) for dtype in allowed])
        raise TypeError(f"{function}: expected {arg} to have dtype {names}, but got {got}")


def check_same_dtype(function, *args):
    """Raise TypeError unless the arrays have one dtype. None is skipped."""
    check_same(function, args, dtype_of, "dtype", TypeError)


def check_device(function, Arg arg not None, device):
    """Raise ValueError unless the array is on `device`. Plain "cuda" stands for any GPU."""
    got = device_of(function, arg)
    if device == "cuda" and got.startswith("cuda"):
        return
    if got != device_name(device):
        expected = "cuda" if device == "cuda" else describe_device(device_name(device))
        raise ValueError(
            f"{function}: expected {arg} to be on {expected}, but it is on {describe_device(got)}"
        )


def check_same_device(function, *args):
    """Raise ValueError unless the arrays are on one device. None is skipped."""
    mismatch = first_mismatch(function, args, <Property>device_of)
    if mismatch is not None:
        first, expected, arg, got = mismatch
        raise ValueError(
            f"{function}: expected all arrays to be on one device, "
            f"but {first} is on {describe_device(expected)} and {arg} is on {describe_device(got)}"
        )


def data_ptr(array):
    """Return the address of an array's first element or first stored value, or 0 for None."""
    if isinstance(array, Arg):
        array = array.value
    if array is None:
        return 0
    if hasattr(array, "data_ptr"):
        return array.data_ptr()
    for name in ("__array_interface__", "__cuda_array_interface__"):
        if hasattr(array, name):
            return getattr(array, name)["data"][0]
    if hasattr(array, "nnz"):
        return data_ptr(array.data)
    raise TypeError(
        f"data_ptr: expected argument #1 'array' to be an array, but got {type(array).__name__}"
    )
