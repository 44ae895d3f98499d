"""Comparing whole arrays."""

from typing import Any

import numpy as np

from sptensor._arguments.messages import relabel_errors
from sptensor._arrays.gate import PYTHON_NUMBERS
from sptensor._arrays.holder import unwrap
from sptensor._backend import devices
from sptensor._core.checks import Arg
from sptensor._core.dtypes import accumulator
from sptensor._ops.construct import parse
from sptensor._ops.construct.foreign import is_array_api
from sptensor._ops.elementwise.compare import all_pairs
from sptensor._structure.broadcast import common_shape
from sptensor._structure.filters import drop_zeros
from sptensor._typing import AnyStorage, Array, Shape


def _operands(function: str, *args: Arg) -> tuple[list[AnyStorage], list[Any], list[Shape]]:
    """Return the storage of each array, its fill value, and the shape that it broadcasts to."""
    for arg in args:
        if is_array_api(arg.value):
            with relabel_errors(function):
                arrays = [arg.value.__array_namespace__().asarray(x.value) for x in args]
            return (
                [x._compact for x in arrays],
                [x._fill for x in arrays],
                [x.shape for x in arrays],
            )
    devices.all_on_cpu(function, *args)
    storages = [parse.borrow(function, arg, arg.value) for arg in args]
    return storages, [x.data.dtype.type(0) for x in storages], [x.shape for x in storages]


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Return whether two arrays have the same shape and elements.

    Format, dtype, the order of entries, duplicates and explicit zeros make no difference, and
    nothing is made dense.

    Parameters
    ----------
    a1, a2 : sparse array or array_like
        The arrays to compare, on the CPU. They are not broadcast.
    equal_nan : bool, default: False
        Whether NaN equals NaN.

    Returns
    -------
    bool
        Whether the dense equivalents are equal.

    See Also
    --------
    sptensor.testing.assert_equal : Raise an error that shows the first difference.

    Examples
    --------
    >>> array_equal(coo_array(([1, 1], ([0, 0],)), shape=(2,)), [2.0, 0.0])
    True
    >>> a = coo_array([np.nan, 0])
    >>> array_equal(a, a), array_equal(a, a, equal_nan=True)
    (False, True)
    """
    args = Arg(unwrap(a1), "a1", 1), Arg(unwrap(a2), "a2", 2)
    storages, fills, shapes = _operands("array_equal", *args)
    # Without explicit zeros, no merge is needed: 5x for 1 M entries.
    storages = [x if fill else drop_zeros(x) for x, fill in zip(storages, fills, strict=True)]

    def is_equal(x: Array, y: Array) -> Array:
        return (x == y) | ((x != x) & (y != y)) if equal_nan else x == y

    return shapes[0] == shapes[1] and all_pairs("array_equal", is_equal, storages, fills)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """As `np.allclose`. The half types are compared in single precision."""
    if np.ndim(rtol) or np.ndim(atol):
        raise TypeError("allclose: 'rtol' and 'atol' must be scalars")
    storages, fills, shapes = _operands("allclose", Arg(unwrap(a), "a", 1), Arg(unwrap(b), "b", 2))
    common_shape("allclose", *shapes)
    # As in NumPy, a Python number is rounded to the precision of a float array.
    dtypes = [accumulator(fill.dtype) for fill in fills]
    for k, given in enumerate((a, b)):
        if type(given) in PYTHON_NUMBERS and dtypes[1 - k].kind in "fc":
            dtypes[k] = np.result_type(dtypes[1 - k], given)

    @np.errstate(over="ignore", under="ignore")
    def is_close(*pair: Array) -> Array:
        x, y = (v.astype(dtype, copy=False) for v, dtype in zip(pair, dtypes, strict=True))
        return np.isclose(x, y, rtol, atol, equal_nan)

    return all_pairs("allclose", is_close, storages, fills)
