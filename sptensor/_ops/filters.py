"""Keeping some of the entries, in their order."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from sptensor import _gpu
from sptensor._core import pages, threads
from sptensor._core.order import CANONICAL
from sptensor._core.sieve import Sieve
from sptensor._core.storage import Compressed, Coordinates, index_dtype
from sptensor._ops.canonical import S, true_positions
from sptensor._ops.ufuncs import is_nonzero
from sptensor._ops.values import as_rows, take
from sptensor._typing import Array


def sift(
    arrays: Sequence[Array], mask: Array, indptr: Array | None = None
) -> tuple[Sequence[Array], Array | None]:
    """Return array[mask] of each plain array, and `indptr` for those. If that is all, `arrays`."""
    if not isinstance(mask, np.ndarray):
        positions = true_positions(mask)
        if len(positions) == len(mask):
            return arrays, indptr
        pointers = None if indptr is None else _gpu.indices.count_below(positions, indptr)
        return [take(array, positions) for array in arrays], pointers
    sieve = Sieve(mask, threads.task_count(0.6 * len(mask)))
    count = sieve.total
    if count == len(mask):
        return arrays, indptr
    outs = [pages.empty((count, *array.shape[1:]), array.dtype) for array in arrays]
    new_indptr = None if indptr is None else pages.empty(len(indptr), index_dtype(count))
    sieve.fill(outs, arrays, new_indptr, indptr)
    return outs, new_indptr


def keep(storage: S, mask: Array) -> S:
    """Return the entries for which `mask` is true: the same object, if that is all of them."""
    order = CANONICAL if storage.known_order == CANONICAL else None
    if isinstance(storage, Coordinates):
        (data, *coords), _ = sift((storage.data, *storage.coords), mask)
        if data is storage.data:
            return storage
        return cast(S, Coordinates(data, coords, storage.shape, order))
    (data, indices), indptr = sift((storage.data, storage.indices), mask, storage.indptr)
    if data is storage.data or indptr is None:
        return storage
    return cast(S, Compressed(storage.format, data, indices, indptr, storage.shape, order))


def without_zeros(storage: S) -> S:
    """Drop the entries whose value, or whole dense tail, is zero."""
    if storage.on_gpu:
        return keep(storage, _gpu.arrays.nonzero_rows(storage.data))
    mask = is_nonzero(storage.data)
    return keep(storage, np.asarray(as_rows(mask).any(axis=1)) if mask.ndim > 1 else mask)
