"""Filtering entries by a mask (stream compaction), which keeps their order."""

from sptensor._core.kernels.indices import CANONICAL
from sptensor._structure.indices import index_parts, with_parts
from sptensor._typing import Array, S


def filter_entries(storage: S, mask: Array) -> S:
    """Return the entries for which `mask` is true: the same object, if that is all of them."""
    listed, indptr = index_parts(storage)
    arrays, indptr = storage.backend.compress((storage.data, *listed), mask, indptr)
    if arrays[0] is storage.data:
        return storage
    order = CANONICAL if storage.known_order == CANONICAL else None
    return with_parts(storage, arrays[0], arrays[1:], indptr, order)


def drop_zeros(storage: S) -> S:
    """Drop the entries whose value, or whole dense tail, is zero."""
    return filter_entries(storage, storage.backend.nonzero_rows(storage.data))
