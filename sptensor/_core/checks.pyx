# These functions are public, and `inspect` finds their signatures only with this directive.
# cython: binding=True
"""Checks on arguments. `sptensor.checks` exports them."""

import math
import operator

import numpy as np

from sptensor._core.dtypes import dtype_by_name


cdef class Arg:
    """A value together with how error messages refer to it.

    The three parameters are also its read-only attributes.

    Parameters
    ----------
    value : object
        The argument: usually an array from NumPy, sptensor, PyTorch or CuPy. A check that needs
        an array raises TypeError for anything else, a list included.
    name : str
        The parameter's name.
    position : int
        Its place in the call, from 1. A method's own array has position 0.

    Examples
    --------
    >>> print(Arg(np.zeros(3), "index", 2))
    argument #2 'index'
    >>> print(Arg(np.zeros(3), "self", 0))
    'self'
    """

    cdef readonly object value
    cdef readonly str name
    cdef readonly Py_ssize_t position

    def __init__(self, value, name, Py_ssize_t position):
        self.value = value
        # Cython's `str` refuses subclasses, such as np.str_ and StrEnum.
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
    """Return NumPy's dtype in native byte order if it has one, so that PyTorch's compare equal."""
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
    if hasattr(device, "platform"):  # JAX.
        device = device.id if device.platform == "gpu" else device.platform
    device = getattr(device, "id", device)  # CuPy.
    if isinstance(device, (int, np.integer)):
        return f"cuda:{device}"
    name = str(device)
    return "cuda:0" if name == "cuda" else name


cdef str device_of(function, Arg arg):
    attribute(function, arg, "shape")  # This raises unless it is an array.
    return device_name(getattr(arg.value, "device", "cpu"))


cdef str describe_device(str device):
    return "the CPU" if device == "cpu" else device


cdef str pluralize(count, str noun):
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


cdef list without_none(tuple args):
    return [arg for arg in args if arg is not None and (<Arg?>arg).value is not None]


ctypedef object (*Property)(object, Arg)


cdef tuple first_mismatch(function, tuple args, Property measure):
    """Return (first argument, its property, first that differs, its property), or None."""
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
    """Check that an argument is not None.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The argument to check, of any type.

    Raises
    ------
    TypeError
        If its value is None.

    Examples
    --------
    >>> check_defined("f", Arg(None, "x", 1))
    Traceback (most recent call last):
    TypeError: f: expected argument #1 'x' to be given, but got None
    """
    if arg.value is None:
        raise TypeError(f"{function}: expected {arg} to be given, but got None")


def check_dim(function, Arg arg not None, ndim):
    """Check that an array has a given number of dimensions.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    ndim : int
        The required number of dimensions.

    Raises
    ------
    ValueError
        If the array has another number.

    See Also
    --------
    check_dim_range : Allow several numbers of dimensions.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_dim("f", x, 2)
    >>> check_dim("f", x, 1)
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to have 1 dimension, but got 2 (shape (2, 3))
    """
    shape = shape_of(function, arg)
    if len(shape) != ndim:
        raise ValueError(
            f"{function}: expected {arg} to have {pluralize(ndim, 'dimension')}, "
            f"but got {len(shape)} (shape {shape})"
        )


def check_dim_range(function, Arg arg not None, start, stop):
    """Check that an array's number of dimensions lies in a half-open range.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    start : int
        The fewest dimensions allowed.
    stop : int
        One more than the most dimensions allowed.

    Raises
    ------
    ValueError
        Unless ``start <= ndim < stop``.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_dim_range("f", x, 1, 3)
    >>> check_dim_range("f", x, 3, 5)
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to have 3 to 4 dimensions, but got 2 (shape (2, 3))
    """
    shape = shape_of(function, arg)
    if not start <= len(shape) < stop:
        raise ValueError(
            f"{function}: expected {arg} to have {start} to {stop - 1} dimensions, "
            f"but got {len(shape)} (shape {shape})"
        )


def check_same_dim(function, *args):
    """Check that arrays have the same number of dimensions.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to compare with the first of them. None is skipped, and so is an `Arg` whose
        value is None.

    Raises
    ------
    ValueError
        If the numbers differ.

    Examples
    --------
    >>> x, y = Arg(np.zeros(2), "x", 1), Arg(np.zeros((2, 3)), "y", 2)
    >>> check_same_dim("f", x, y)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: f: expected argument #2 'y' to have the same number of dimensions as ...
    """
    check_same(function, args, rank_of, "number of dimensions", ValueError)


def check_size(function, Arg arg not None, shape_or_axis, size=None):
    """Check an array's shape, or its size along one axis.

    Call it as ``check_size(function, arg, shape)`` or ``check_size(function, arg, axis, size)``.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    shape_or_axis : sequence of int, or int
        The required shape or, if `size` is given, the axis to check. A negative axis counts from
        the end.
    size : int, optional
        The required size along that axis.

    Raises
    ------
    ValueError
        If the shape or the size differs, or the array has no such axis.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_size("f", x, (2, 3))
    >>> check_size("f", x, -1, 4)
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to have size 4 along axis -1, but got shape (2, 3)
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
    """Check that arrays have the same shape.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to compare with the first of them. None is skipped, and so is an `Arg` whose
        value is None.

    Raises
    ------
    ValueError
        If the shapes differ, even if they would broadcast.

    Examples
    --------
    >>> x, y = Arg(np.zeros(2), "x", 1), Arg(np.zeros(3), "y", 2)
    >>> check_same_size("f", x, None, x)
    >>> check_same_size("f", x, y)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: f: expected argument #2 'y' to have the same shape as argument #1 'x', ...
    """
    check_same(function, args, <Property>shape_of, "shape", ValueError)


def check_numel(function, Arg arg not None, count):
    """Check that an array has a given number of elements.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    count : int
        The required product of the shape. For a sparse array that counts unstored elements too.

    Raises
    ------
    ValueError
        If the array has another number.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_numel("f", x, 6)
    >>> check_numel("f", x, 5)
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to have 5 elements, but got 6
    """
    got = count_of(function, arg)
    if got != count:
        raise ValueError(
            f"{function}: expected {arg} to have {pluralize(count, 'element')}, but got {got}"
        )


def check_same_numel(function, *args):
    """Check that arrays have the same number of elements, stored or not.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to compare with the first of them. None is skipped, and so is an `Arg` whose
        value is None.

    Raises
    ------
    ValueError
        If the products of their shapes differ.

    See Also
    --------
    check_same_size : Require the same shape.

    Examples
    --------
    >>> check_same_numel("f", Arg(np.zeros(6), "x", 1), Arg(np.zeros((2, 3)), "y", 2))
    """
    check_same(function, args, count_of, "number of elements", ValueError)


def is_contiguous(shape, strides):
    """Return whether strides lay out a shape in C order, without gaps.

    Axes of length 1 do not count, and an empty array is contiguous.

    Parameters
    ----------
    shape : sequence of int
        The length of each axis.
    strides : sequence of int
        The step along each axis, counted in elements as in PyTorch, and not in bytes as in NumPy.

    Returns
    -------
    bool
        Whether the layout is C-contiguous.

    Raises
    ------
    ValueError
        If `shape` and `strides` differ in length.

    Examples
    --------
    >>> is_contiguous((2, 3), (3, 1)), is_contiguous((2, 3), (1, 2))
    (True, False)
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
    """Check that dense arrays are C-contiguous.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to check. None is skipped, and so is an `Arg` whose value is None.

    Raises
    ------
    ValueError
        If an array is not C-contiguous.
    TypeError
        If a value is not a dense array.

    See Also
    --------
    is_contiguous : The test that this applies.

    Examples
    --------
    >>> check_contiguous("f", Arg(np.zeros((2, 3)), "x", 1))
    >>> check_contiguous("f", Arg(np.zeros((2, 3)).T, "x", 1))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to be contiguous, but got shape (3, 2) with ...
    """
    for arg in without_none(args):
        shape = shape_of(function, arg)
        value = arg.value
        if hasattr(value, "stride"):  # PyTorch counts elements, and NumPy and CuPy count bytes.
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
    """Check that an array has one of the given dtypes.

    Byte order does not count, and a PyTorch dtype equals the NumPy dtype of the same name.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    *dtypes : dtype
        The dtypes allowed, given one by one or as a single sequence.

    Raises
    ------
    TypeError
        If the array has none of them.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_dtype("f", x, "float32", "float64")
    >>> check_dtype("f", x, [np.int32, np.int64])
    Traceback (most recent call last):
    TypeError: f: expected argument #1 'x' to have dtype int32 or int64, but got float64
    """
    if len(dtypes) == 1 and isinstance(dtypes[0], (tuple, list, set, frozenset)):
        dtypes = tuple(dtypes[0])
    got = dtype_of(function, arg)
    allowed = [normalize_dtype(dtype) for dtype in dtypes]
    if got not in allowed:
        names = " or ".join([str(dtype) for dtype in allowed])
        raise TypeError(f"{function}: expected {arg} to have dtype {names}, but got {got}")


def check_same_dtype(function, *args):
    """Check that arrays have the same dtype.

    Byte order does not count, and a PyTorch dtype equals the NumPy dtype of the same name.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to compare with the first of them. None is skipped, and so is an `Arg` whose
        value is None.

    Raises
    ------
    TypeError
        If the dtypes differ.

    Examples
    --------
    >>> x, y = Arg(np.zeros(2), "x", 1), Arg(np.zeros(2, "int8"), "y", 2)
    >>> check_same_dtype("f", x, y)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    TypeError: f: expected argument #2 'y' to have the same dtype as argument #1 'x', ...
    """
    check_same(function, args, dtype_of, "dtype", TypeError)


def check_device(function, Arg arg not None, device):
    """Check that an array is on a given device.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    arg : Arg
        The array to check.
    device : str, int or device object
        "cpu", "cuda:N", the number of a GPU, or another library's device. Plain "cuda" stands for
        any GPU.

    Raises
    ------
    ValueError
        If the array is elsewhere.

    Examples
    --------
    >>> x = Arg(np.zeros((2, 3)), "x", 1)
    >>> check_device("f", x, "cpu")
    >>> check_device("f", x, "cuda")
    Traceback (most recent call last):
    ValueError: f: expected argument #1 'x' to be on cuda, but it is on the CPU
    """
    got = device_of(function, arg)
    if device == "cuda" and got.startswith("cuda"):
        return
    if got != device_name(device):
        expected = "cuda" if device == "cuda" else describe_device(device_name(device))
        raise ValueError(
            f"{function}: expected {arg} to be on {expected}, but it is on {describe_device(got)}"
        )


def check_same_device(function, *args):
    """Check that arrays are on the same device.

    Parameters
    ----------
    function : str
        The name of your function, which starts the error message.
    *args : Arg or None
        The arrays to compare with the first of them. None is skipped, and so is an `Arg` whose
        value is None.

    Raises
    ------
    ValueError
        If the devices differ. The message names two arrays and where each is.

    Examples
    --------
    >>> check_same_device("f", Arg(np.zeros(2), "x", 1), Arg(np.ones(3), "y", 2), None)
    """
    mismatch = first_mismatch(function, args, <Property>device_of)
    if mismatch is not None:
        first, expected, arg, got = mismatch
        raise ValueError(
            f"{function}: expected all arrays to be on one device, "
            f"but {first} is on {describe_device(expected)} and {arg} is on {describe_device(got)}"
        )


def data_ptr(array):
    """Return the address of an array's first element, to pass to compiled code.

    Parameters
    ----------
    array : array, Arg or None
        A dense array from NumPy, PyTorch or CuPy, a sparse array from sptensor or SciPy, or an
        `Arg` that holds one. You must keep it alive while the address is in use.

    Returns
    -------
    int
        The address, on the array's device. For a sparse array it is that of the first stored
        value, and for None it is 0.

    Raises
    ------
    TypeError
        If `array` is not an array.

    Examples
    --------
    >>> x = np.zeros(4)
    >>> data_ptr(x[1:]) - data_ptr(x), data_ptr(None)
    (8, 0)
    """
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
