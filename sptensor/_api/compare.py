"""Comparing whole arrays."""

from typing import Any

from sptensor._arrays.holder import unwrap
from sptensor._backend import devices
from sptensor._core.checks import Arg
from sptensor._ops.construct import parse
from sptensor._ops.elementwise import compare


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
    devices.all_on_cpu("array_equal", *args)
    first, second = (parse.borrow("array_equal", arg, arg.value) for arg in args)
    return compare.equal(first, second, equal_nan)
