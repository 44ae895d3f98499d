"""Filtering entries by a mask (stream compaction), which keeps their order."""

from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._typing import Array, S


def filter_entries(storage: S, mask: Array) -> S:
    """Return the entries for which `mask` is true: the same object, if that is all of them."""
    order = CANONICAL if storage.known_order == CANONICAL else None
    compress = storage.backend.compress
    if isinstance(storage, Coordinates):
        (data, *coords), _ = compress((storage.data, *storage.coords), mask)
        if data is storage.data:
            return storage
        return storage.with_arrays(data, coords, storage.shape, order)
    (data, indices), indptr = compress((storage.data, storage.indices), mask, storage.indptr)
    if data is storage.data or indptr is None:
        return storage
    return storage.with_arrays(data, (indices, indptr), storage.shape, order)


def drop_zeros(storage: S) -> S:
    """Drop the entries whose value, or whole dense tail, is zero."""
    return filter_entries(storage, storage.backend.nonzero_rows(storage.data))
