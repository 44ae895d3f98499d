"""Assertions for tests of code that makes sparse arrays.

Each takes sparse or dense arrays, checks the invariants of sptensor's own, and compares the
elements without making anything dense. Format, order, duplicates and explicit zeros do not count.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._api.conversion import asarray
from sptensor._arrays.base import sparray
from sptensor._core.dtypes import accumulator
from sptensor._core.storage import Coordinates, coordinate_dtype, index_dtype
from sptensor._structure.convert import scalar_entries
from sptensor._structure.union import aligned
from sptensor._typing import Array

__all__ = ["assert_allclose", "assert_equal"]


def assert_equal(actual: Any, desired: Any, *, check_dtype: bool = True) -> None:
    """Assert that two arrays have the same shape, dtype and elements.

    NaN equals NaN. Format, order, duplicates and explicit zeros make no difference, and nothing is
    made dense.

    Parameters
    ----------
    actual : sparse array or array_like
        The array to test, on any device.
    desired : sparse array or array_like
        The expected array. It is not broadcast.
    check_dtype : bool, default: True
        Whether the dtypes must be the same.

    Raises
    ------
    AssertionError
        If the arrays differ, or if one of sptensor's arrays has invalid storage. The message
        counts the elements that differ, and shows the first.

    See Also
    --------
    assert_allclose : Allow for rounding.
    sptensor.array_equal : Return a bool instead.

    Examples
    --------
    >>> assert_equal(csr_array([[0, 1]]), [[0, 1]])
    >>> assert_equal(csr_array([[0, 1]]), [[0, 2]])
    Traceback (most recent call last):
    AssertionError: 1 of 2 elements differ; at (0, 1), 'actual' has 1 and 'desired' has 2
    """
    _compare(actual, desired, check_dtype, lambda x, y: (x == y) | ((x != x) & (y != y)))


def assert_allclose(
    actual: Any,
    desired: Any,
    rtol: float = 1e-7,
    atol: float = 0,
    equal_nan: bool = True,
    *,
    check_dtype: bool = False,
) -> None:
    """Assert that two arrays have the same shape, and elements that agree within a tolerance.

    Each element must satisfy ``abs(actual - desired) <= atol + rtol * abs(desired)``. Format,
    order, duplicates and explicit zeros make no difference, and nothing is made dense.

    Parameters
    ----------
    actual : sparse array or array_like
        The array to test, on any device.
    desired : sparse array or array_like
        The expected array. It is not broadcast.
    rtol : float, default: 1e-7
        The relative tolerance.
    atol : float, default: 0
        The absolute tolerance. Where `desired` is zero, only this one allows a difference.
    equal_nan : bool, default: True
        Whether NaN equals NaN.
    check_dtype : bool, default: False
        Whether the dtypes must be the same.

    Raises
    ------
    AssertionError
        If the arrays differ, or if one of sptensor's arrays has invalid storage. The message
        counts the elements that differ, and shows the first.

    See Also
    --------
    assert_equal : Require exact equality.

    Examples
    --------
    >>> assert_allclose(csr_array([[0, 0.1 + 0.2]]), [[0, 0.3]])
    >>> assert_allclose(csr_array([[1e-12, 1.0]]), [[0, 1]], atol=1e-9)
    """
    _compare(actual, desired, check_dtype, lambda x, y: np.isclose(x, y, rtol, atol, equal_nan))


def _compare(
    actual: Any, desired: Any, check_dtype: bool, agree: Callable[[Array, Array], Array]
) -> None:
    a, b = _validated_entries("'actual'", actual), _validated_entries("'desired'", desired)
    if a.shape != b.shape:
        raise AssertionError(f"'actual' has shape {a.shape}, but 'desired' has {b.shape}")
    if check_dtype and a.data.dtype != b.data.dtype:
        raise AssertionError(f"'actual' has dtype {a.data.dtype}, but 'desired' has {b.data.dtype}")
    a, b = aligned(a, b)
    x, y = (side.data.astype(accumulator(side.data.dtype), copy=False) for side in (a, b))
    mismatches = np.flatnonzero(~agree(x, y))
    if len(mismatches):
        position = tuple(int(index[mismatches[0]]) for index in a.coords)
        raise AssertionError(
            f"{len(mismatches)} of {math.prod(a.shape)} elements differ; at {position}, "
            f"'actual' has {x[mismatches[0]]} and 'desired' has {y[mismatches[0]]}"
        )


def _validated_entries(what: str, value: Any) -> Coordinates:
    array = asarray(value).to_device("cpu")
    if isinstance(value, sparray):
        try:
            value.check_format()
        except ValueError as error:
            raise AssertionError(f"{what} is not sound: {error}") from None
        storage = array._storage
        if isinstance(storage, Coordinates):
            index_dtypes = [coordinate_dtype(storage.sparse_shape)] * len(storage.coords)
        else:
            index_dtypes = [coordinate_dtype([storage.minor_size]), index_dtype(len(storage.data))]
        if [index.dtype for index in storage.index_arrays] != index_dtypes:
            raise AssertionError(
                f"{what} is not sound: its indices do not have the dtypes {index_dtypes}"
            )
    return scalar_entries(array._storage)
