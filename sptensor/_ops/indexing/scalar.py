"""Reading and writing one element."""

from typing import Any

import numpy as np

from sptensor._backend.cpu.entries import sum_runs
from sptensor._core.kernels.indices import CANONICAL, UNSORTED
from sptensor._core.storage import index_dtype
from sptensor._structure.indices import index_parts, split_major, with_parts
from sptensor._typing import AnyStorage, Array

Position = tuple[int, ...]


def _find(storage: AnyStorage, position: Position) -> tuple[Array, int]:
    """Return the entries at `position`, and where a new one would keep the order."""
    (listed, indptr), (major, rest) = index_parts(storage), split_major(storage, position)
    start, stop = (0, len(storage.data)) if indptr is None else indptr[major : major + 2].tolist()
    searches = zip(listed, rest, strict=False)
    if storage.order == UNSORTED:
        matches = np.logical_and.reduce([index[start:stop] == at for index, at in searches])
        return start + np.flatnonzero(matches), stop
    for index, at in searches:
        # A key of another dtype would make NumPy convert the whole array.
        part, key = index[start:stop], index.dtype.type(at)
        stop = start + int(part.searchsorted(key, "right"))
        start += int(part.searchsorted(key))
    return np.arange(start, stop), stop


def _values_at(storage: AnyStorage, position: Position) -> Array:
    """View each entry's value at the part of `position` that lies in the dense tail."""
    tail: Any = position[len(storage.sparse_shape) :]
    return storage.data[:, *tail] if tail else storage.data


def read(storage: AnyStorage, position: Position) -> Array:
    """Return the element as an array of length 1."""
    entries, _ = _find(storage, position)
    if not len(entries):
        return np.zeros(1, storage.data.dtype)
    values = _values_at(storage, position)[entries]
    return values if len(values) == 1 else sum_runs(values, np.array([0, len(values)]), None)


def write(storage: AnyStorage, position: Position, value: Array) -> AnyStorage:
    """Return storage in which the element is `value`: the same object, if the entry exists."""
    entries, insert_at = _find(storage, position)
    if len(entries):
        if not storage.data.flags.writeable:
            storage = storage.with_data(storage.data.copy())
        values = _values_at(storage, position)
        values[entries[1:]] = 0
        values[entries[0]] = value
        return storage
    if not value.astype(bool):
        return storage

    entry = np.zeros((1, *storage.data.shape[1:]), value.dtype)
    entry[(0, *position[len(storage.sparse_shape) :])] = value
    data = _inserted(storage.data, insert_at, entry)
    order = CANONICAL if storage.order == CANONICAL else None
    (listed, indptr), (major, rest) = index_parts(storage), split_major(storage, position)
    indices = [
        _inserted(index, insert_at, np.array([at], index.dtype))
        for index, at in zip(listed, rest, strict=False)
    ]
    if indptr is not None:
        indptr = indptr.astype(index_dtype(len(data)))
        indptr[major + 1 :] += 1
    return with_parts(storage, data, indices, indptr, order)


def _inserted(array: Array, insert_at: int, entry: Array) -> Array:
    return np.concatenate([array[:insert_at], entry, array[insert_at:]])
