"""The handler of subscripts that select rows, columns or both."""

from typing import Any

import numpy as np

from sptensor._arguments.indices import checked_copy
from sptensor._backend.cpu.dense import from_dense
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.kernels.indices import CANONICAL, order_of
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import ARGUMENTS, NO_GAIN, as_scipy, checked, require, view
from sptensor._ops.indexing.getitem import as_slice, from_compressed, take_lines
from sptensor._ops.indexing.parse import as_subscript
from sptensor._structure.lookup import TooManyEntries
from sptensor._tuning import accelerate as tuning
from sptensor._typing import Array

_ALL = slice(None)


def _positions(key: Any, size: int) -> Array | range:
    """Return what a slice, a mask or a vector of integers selects along one axis."""
    try:
        if type(key) is slice:
            require(0 < range(size)[key].step <= size)
            return range(size)[key]
        index = np.asarray(key)
    except (TypeError, ValueError):
        raise Declined(ARGUMENTS) from None
    require(index.ndim == 1 and index.dtype.kind in "biu")
    if index.dtype.kind == "b":
        require(len(index) == size)
        return from_dense(index).coords[0]
    positions = checked_copy(index, size)
    if positions is None:
        raise Declined("an index that is negative or out of range")
    return positions


def _count(key: Any, size: int) -> int:
    """Return about how many positions a key selects, without converting it."""
    if type(key) is slice:
        return len(_positions(key, size))
    if type(key) is list:
        return len(key)
    return int(np.count_nonzero(key) if key.dtype.kind == "b" else key.size)


def _keys(key: Any) -> tuple[Any, Any]:
    """Return a key for each axis, if they select independently."""
    rows, columns = key if type(key) is tuple and len(key) == 2 else (key, _ALL)
    require({type(rows), type(columns)} <= {slice, list, np.ndarray})
    if type(rows) is slice or type(columns) is slice:
        # Beside an array of rows, SciPy may treat a stepped slice as a second index array.
        require(type(rows) is slice or columns.step is None)
        return rows, columns
    require(
        type(rows) is type(columns) is np.ndarray
        and "b" not in rows.dtype.kind + columns.dtype.kind
    )
    require(rows.shape[1:] == (1,) and columns.shape[:-1] in ((), (1,)) and columns.ndim)
    return rows[:, 0], columns.reshape(-1)


def _are_distinct(positions: Array) -> bool:
    if order_of((positions,), len(positions)) == CANONICAL:
        return True
    return bool(order_of((np.sort(positions),), len(positions)) == CANONICAL)


def getitem(a: Any, key: Any) -> Any:
    keys, axis = _keys(key), int(a.format == "csc")
    require(a.ndim == 2 and 0 not in a.shape, "not a matrix")
    expected = a.data.size * _count(keys[axis], a.shape[axis]) / a.shape[axis]
    is_many = tuning.MAX_POINTERS_PER_SELECTED_ENTRY * expected > a.shape[axis]
    takes_lines = type(keys[axis]) is not slice and type(keys[1 - axis]) is slice
    gains_little = takes_lines or a.indices.itemsize == 8
    require_entries(expected * is_many, tuning.TO_TAKE_LINES if gains_little else tuning.TO_SELECT)
    major = _positions(keys[axis], a.shape[axis])
    minor = _positions(keys[1 - axis], a.shape[1 - axis])
    require(len(major) and len(minor), "no entries")
    keeps_major, keeps_minor = (
        isinstance(x, range) and len(x) == a.shape[k] for x, k in ((major, axis), (minor, 1 - axis))
    )
    require(not (keeps_major and keeps_minor), NO_GAIN)
    # SciPy orders the entries of a repeated index by an unstable sort, which we cannot match.
    require(isinstance(minor, range) or _are_distinct(minor), "repeated indices")
    storage = view(a)
    assert isinstance(storage, Compressed)
    try:
        shape = (a.shape[0], len(major)) if axis else (len(major), a.shape[1])
        storage = Compressed(a.format, *take_lines("", storage, storage.data, major), shape)
        if keeps_minor and isinstance(major, range):
            checked(storage, narrow=False)  # SciPy's slices drop an index that is out of range.
        if not keeps_minor:
            own = as_slice(minor) if isinstance(minor, range) else minor
            if len(minor) == 1:  # Our indexing would treat this as an integer, and give COO.
                own = slice(int(minor[0]), int(minor[0]) + 1)
            subscript = as_subscript("", (own, _ALL) if axis else (_ALL, own), shape)
            lines = checked(storage)
            assert isinstance(lines, Compressed)
            storage = from_compressed("", lines, subscript, lines.data)
    except TooManyEntries:
        raise Declined("many repeated indices") from None
    return as_scipy(storage, a)
