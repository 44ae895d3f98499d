"""Sorting and searching dense values as NumPy does, but so that Ctrl-C can interrupt it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.groups import group_coordinates
from sptensor._core.dtypes import accumulator, kind
from sptensor._tuning.operations import UNINTERRUPTED_BLOCK_SIZE
from sptensor._typing import Array

_DIGIT_BITS = 32


def blocks(count: int) -> Iterator[slice]:
    """Divide a vector into parts for which one slow call of NumPy's is still brief."""
    for start in range(0, count, UNINTERRUPTED_BLOCK_SIZE):
        yield slice(start, min(start + UNINTERRUPTED_BLOCK_SIZE, count))


def _digits(values: Array) -> list[Array]:
    """Return keys below 2**32 whose lexicographic order is the values' order, with NaN last."""
    category = kind(values.dtype)
    if category in "fc":
        values = values.astype(accumulator(values.dtype), copy=False)
    if category == "c":
        nans = 2 * np.isnan(values.real).astype(np.int64) + np.isnan(values.imag)
        return [nans, *_digits(values.real), *_digits(values.imag)]
    if category == "f":
        values = values + 0  # -0.0 becomes 0.0.
        values[np.isnan(values)] = np.nan  # Every NaN gets the same bits.
        values = values.view(f"i{values.itemsize}")
        flips = np.right_shift(values, 8 * values.itemsize - 1)
        values ^= np.bitwise_and(flips, np.iinfo(values.dtype).max, out=flips)
    offset = 0 if category in "bu" else 1 << _DIGIT_BITS - 1
    if values.itemsize < 8:
        return [np.add(values, offset, dtype=np.int64)]
    # Python looks for signals after a call, but not after an operator.
    high = np.right_shift(values, _DIGIT_BITS)
    low = np.bitwise_and(values, (1 << _DIGIT_BITS) - 1)
    high += offset
    return [high.view(np.int64), low.view(np.int64)]


def argsort(values: Array, lines: Array | None = None, line_count: int = 1) -> Array:
    """Return the stable order of a vector, or of each line if `lines` has that of each value."""
    keys = _digits(values)
    sizes = [1 << _DIGIT_BITS] * len(keys)
    if lines is not None:
        keys, sizes = [lines.astype(np.int64, copy=False), *keys], [line_count, *sizes]
    order = group_coordinates(keys, sizes)[2]
    return np.arange(len(values)) if order is None else order


def search(table: Array, wanted: Any, side: Any = "left") -> Array:
    """As `np.searchsorted`, with at least one axis in the result."""
    dtype = accumulator(np.result_type(table, wanted))  # ml_dtypes 0.5 misplaces NaN.
    table, flat = table.astype(dtype, copy=False), np.ravel(wanted).astype(dtype, copy=False)
    found = np.empty(len(flat), np.intp)
    # Sorted keys miss the cache less: for 1 M of them, 2x in a table of 100,000 and 4.6x in 2 M.
    order = argsort(flat) if min(len(table), len(flat)) > UNINTERRUPTED_BLOCK_SIZE else None
    for part in blocks(len(flat)):
        own = part if order is None else order[part]
        found[own] = table.searchsorted(flat[own], side)
    return found.reshape(np.shape(wanted) or -1)


def distinct(values: Array, equal_nan: bool = True) -> tuple[Array, Array, Array]:
    """Group a contiguous vector by value, as (distinct values, runs, order) like `Groups`."""
    order = argsort(values)
    values, starts_run = take(values, order), np.ones(len(values) + 1, bool)
    with np.errstate(invalid="ignore"):
        starts_run[1:-1] = values[1:] != values[:-1]
        if equal_nan:
            starts_run[1:-1] &= values[:-1] == values[:-1]
    runs = np.flatnonzero(starts_run)
    return take(values, runs[:-1]), runs, order
