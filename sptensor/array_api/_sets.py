"""Distinct values, membership and binary search. One copy of the fill stands for all of them."""

from typing import Any, NamedTuple

import numpy as np

from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.groups import run_labels
from sptensor._ops.reduce.ordering import blocks, distinct, search
from sptensor._typing import Array as Dense
from sptensor.array_api._array import Array, convert, new, with_fill
from sptensor.array_api._broadcast import apply
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._fills import without_fill
from sptensor.array_api._manipulation import ravel, reshape


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _with_one_fill(function: str, vector: Array) -> tuple[Dense, Dense, int | None]:
    """List the entries, with the first unstored element among them, as (values, positions).

    Also return that element's position, or None if every element is stored.
    """
    entries = vector._entries(function)
    values, positions = entries.data, entries.coords[0].astype(np.int64)
    if len(values) == vector.size:
        return values, positions, None
    gap = int(np.count_nonzero(positions == np.arange(len(positions))))
    return np.insert(values, gap, vector._fill), np.insert(positions, gap, gap), gap


def _values_in_use(x: Array) -> Dense:
    """Return the stored values, and the fill if some element has it."""
    entries = x._compact
    has_fill = x.nnz < x.size
    return np.concatenate([entries.data, np.full(int(has_fill), x._fill)])


def _unique(function: str, x: Any, equal_nan: bool = False) -> UniqueAllResult:
    x = convert(function, x)
    vector = ravel(x)
    if x._fill != x._fill and not equal_nan:
        vector = with_fill(function, vector, x.dtype.type(0))  # Every NaN is a value of its own.
    values, positions, gap = _with_one_fill(function, vector)
    found, runs, order = distinct(values, equal_nan)
    counts, labels, numbers = np.diff(runs), run_labels(runs), np.empty(len(values), np.int64)
    for part in blocks(len(values)):
        numbers[order[part]] = labels[part]
    fill = np.int64(0)
    if gap is not None:
        fill, numbers = numbers[gap], np.delete(numbers, gap)
        counts[fill] += vector.size - len(values)
    inverse = reshape(new(vector._entries(function).with_data(numbers), fill), x.shape)
    firsts = take(positions, take(order, runs[:-1]))
    elements, indices, sizes = (convert(function, a) for a in (found, firsts, counts))
    return UniqueAllResult(elements, indices, inverse, sizes)


@standard(np.unique_all, returns="namedtuple of Array")
def unique_all(x: Any, /) -> UniqueAllResult:
    """Return the distinct values, their first positions, each element's number, and the counts.

    >>> xp.unique_all(x).indices.toarray()
    array([0, 5, 1, 3])
    """
    return _unique("unique_all", x)


@standard(np.unique_counts, returns="namedtuple of Array")
def unique_counts(x: Any, /) -> UniqueCountsResult:
    """Return the distinct values, and how often each occurs.

    >>> xp.unique_counts(x).counts.toarray()
    array([3, 1, 1, 1])
    """
    found = _unique("unique_counts", x)
    return UniqueCountsResult(found.values, found.counts)


@standard(np.unique_inverse, returns="namedtuple of Array")
def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """Return the distinct values, and the position of each element among them.

    >>> xp.unique_inverse(10 * x).inverse_indices.toarray()
    array([[0, 2, 0],
           [3, 0, 1]])
    """
    found = _unique("unique_inverse", x)
    return UniqueInverseResult(found.values, found.inverse_indices)


@standard(np.unique_values)
def unique_values(x: Any, /) -> Array:
    """Return the distinct values. Each NaN counts as one of its own, unlike in `numpy.unique`.

    >>> xp.unique_values(x).toarray()
    array([0, 1, 2, 3])
    """
    x = convert("unique_values", x)
    if x._fill != x._fill or x.nnz != len(x._stored.data):
        return _unique("unique_values", x).values
    return unique(x, equal_nan=False)


@handles(np.unique)
def unique(
    x: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    wanted = True, return_index, return_inverse, return_counts
    if any(wanted[1:]) or (x._fill != x._fill and not equal_nan):
        found = [a for a, flag in zip(_unique("unique", x, equal_nan), wanted, strict=True) if flag]
        return tuple(found) if len(found) > 1 else found[0]
    # The values alone need no positions: 2.1x for 300,000 entries.
    return convert("unique", distinct(_values_in_use(x), equal_nan)[0])


@standard()
def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Array:
    """Return whether each element of `x1` is among those of `x2`.

    >>> xp.isin(x, [0, 1])
    <Array: shape=(2, 3), dtype=bool, nnz=3, fill_value=True>
    """
    x1, known = convert("isin", x1), _values_in_use(convert("isin", x2))
    if x1.dtype.kind in "iu" and known.dtype.kind in "iu":  # Promoting these could round them.
        limits = np.iinfo(x1.dtype)
        known = known[(known >= limits.min) & (known <= limits.max)].astype(x1.dtype)
    known = distinct(known)[0]

    def formula(values: Dense) -> Dense:
        if not len(known):
            return np.full(values.shape, invert)
        return (known.take(search(known, values), mode="clip") == values) != invert

    return apply("isin", formula, x1)


@handles(np.isin)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    """`assume_unique` and `kind` only choose among NumPy's algorithms."""
    return isin(element, test_elements, invert=invert)


@standard(np.searchsorted)
def searchsorted(x1: Any, x2: Any, /, side: Any = "left", sorter: Any = None) -> Array:
    """Return where each element of `x2` belongs in the sorted vector `x1`.

    >>> xp.searchsorted(xp.asarray([0, 0, 2]), x).toarray()
    array([[0, 2, 0],
           [3, 0, 2]])
    """
    x1 = convert("searchsorted", x1)
    if x1.ndim != 1:
        raise ValueError(f"searchsorted: 'x1' must be a vector, but has shape {x1.shape}")
    x1 = x1 if sorter is None else x1[sorter]
    pruned = new(without_fill(x1._entries("searchsorted"), x1._fill, signed=False), x1._fill)
    values, positions, _ = _with_one_fill("searchsorted", pruned)
    positions = np.append(positions, [x1.size])
    return apply("searchsorted", lambda wanted: positions[search(values, wanted, side)], x2)
