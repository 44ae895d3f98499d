"""Sorting entries and merging duplicates."""

from typing import cast

import numpy as np

from sptensor._core.kernels.indices import CANONICAL, SORTED, UNSORTED
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._tuning.structure import (
    MAX_ENTRIES_TO_TRANSPOSE_TWICE,
    MAX_UNCOALESCED_COPIES,
    MAX_UNCOALESCED_RESULT_SIZE,
)
from sptensor._typing import Array, S


def _sort_compressed(storage: Compressed, distinct: bool) -> Compressed:
    backend = storage.backend
    # Transposing twice sorts the indices, and is the faster way for a small matrix.
    is_small = len(storage.data) <= MAX_ENTRIES_TO_TRANSPOSE_TWICE
    transposed = backend.try_transpose(storage) if is_small else None
    if (restored := transposed and backend.try_transpose(transposed)) and (
        not distinct or restored.order == CANONICAL
    ):
        return restored
    sizes = storage.major_size, storage.minor_size
    major = backend.expand_indptr(storage.indptr, len(storage.data), coordinate_dtype(sizes[:1]))
    coords = major, storage.indices
    entries = backend.sort_entries(
        coords, sizes, storage.data, duplicates="sum" if distinct else "keep", compress=True
    )
    assert entries.indptr is not None
    data, order = entries.values, CANONICAL if distinct else None
    return Compressed(storage.format, data, entries.coords[0], entries.indptr, storage.shape, order)


def sort_indices(storage: Compressed) -> Compressed:
    return _sort_compressed(storage, distinct=False) if storage.order == UNSORTED else storage


def coalesce(storage: S) -> S:
    """Return sorted storage with no duplicates: the same object if it is already canonical."""
    if storage.order == CANONICAL:
        return storage
    if isinstance(storage, Compressed):
        return cast(S, _sort_compressed(storage, distinct=True))
    backend = storage.backend
    coords: list[Array] = []
    if not storage.coords:
        count = len(storage.data)
        single_run = backend.to_device_of(np.array([0, count], index_dtype(count)), storage.data)
        data = backend.sum_runs(storage.data, single_run, None)
    elif storage.order == SORTED:  # Skipping the sort gains 2x for 2 M entries.
        coords, runs = backend.distinct_positions(storage.coords)
        data = backend.sum_runs(storage.data, runs, None)
    else:
        entries = backend.sort_entries(
            storage.coords,
            storage.sparse_shape,
            storage.data,
            duplicates="keep" if storage.permuted else "sum",
            last_is_sorted=storage.permuted,
        )
        coords, data = entries.coords, entries.values
    return cast(S, Coordinates(data, coords, storage.shape, CANONICAL))


def coalesce_before_copying(storage: S, copies: int) -> S:
    """Merge any duplicates, if that is cheap compared with making `copies` copies of each entry."""
    if (
        copies <= MAX_UNCOALESCED_COPIES
        or copies * storage.data.size <= MAX_UNCOALESCED_RESULT_SIZE
    ):
        return storage
    merged = coalesce(storage)
    return merged if len(merged.data) < len(storage.data) else storage
