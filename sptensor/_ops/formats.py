"""Conversion among COO, CSR and CSC, and permuting axes."""

from typing import TypeAlias

import numpy as np

from sptensor import _gpu
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._ops import adopt
from sptensor._ops.allocate import zeros_like
from sptensor._ops.canonical import coalesce, line_of_each, sorted_values, try_flip
from sptensor._ops.cautions import reported_as
from sptensor._ops.sort import compress_rows, sort_entries
from sptensor._ops.transfer import moved
from sptensor._ops.values import copy_of, plain, with_type

AnyStorage: TypeAlias = Coordinates | Compressed
FORMATS = ("coo", "csr", "csc")
_OTHER = {"csr": "csc", "csc": "csr"}
_AFFORDABLE_POINTERS = 1 << 24


def check_format_name(function: str, what: object, format: object) -> None:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"{function}: {what} is {format!r}, but must be 'coo', 'csr' or 'csc'")


def affords_pointers(lines: int, entries: int) -> bool:
    """Whether a pointer for each of `lines` rows or columns costs little, beside the entries."""
    return lines <= max(16 * entries, _AFFORDABLE_POINTERS)


def convert(function: str, storage: AnyStorage, format: str) -> AnyStorage:
    if format == "coo":
        return to_coordinates(storage)
    return to_compressed(function, storage, format)


def to_coordinates(storage: AnyStorage) -> Coordinates:
    """Return COO storage with the same entries in the same order, sharing the values."""
    if isinstance(storage, Coordinates):
        return storage
    indices = with_type(storage.indices, coordinate_dtype(storage.shape))
    if len(storage.shape) == 1:
        return Coordinates(storage.data, [indices], storage.shape, storage.known_order)
    lines = line_of_each(storage, storage.shape)
    if storage.format == "csc":
        return Coordinates(
            storage.data, [indices, lines], storage.shape, None, storage.known_order == CANONICAL
        )
    return Coordinates(storage.data, [lines, indices], storage.shape, storage.known_order)


def to_compressed(function: str, storage: AnyStorage, format: str) -> Compressed:
    """Return `storage` if it has this format, and otherwise storage with values of its own.

    As in SciPy, coming from COO merges duplicates, and going between CSR and CSC keeps them.
    """
    if isinstance(storage, Compressed) and storage.format == format:
        return storage
    if isinstance(storage, Compressed) and (flipped := try_flip(storage)) is not None:
        return flipped
    with reported_as(function):
        return _compressed(function, storage, format)


def _compressed(function: str, storage: AnyStorage, format: str) -> Compressed:
    shape = storage.shape
    adopt.check_compressible(function, format, shape)
    flat = widen_sparse(to_coordinates(storage), len(shape))
    if not len(flat.data):
        nothing = adopt.empty_compressed(function, format, shape, flat.data.dtype)
        return moved(function, nothing, storage.gpu)
    if len(shape) == 1:
        coords = [zeros_like(flat.coords[0]), flat.coords[0]]
        flat = Coordinates(flat.data, coords, (1, *shape), flat.known_order)
    elif format == "csc":
        flat = Coordinates(flat.data, flat.coords[::-1], shape[::-1])

    from_coo = isinstance(storage, Coordinates)
    if from_coo and flat.order == CANONICAL:
        indices = with_type(flat.coords[1], coordinate_dtype(flat.shape[1:]))
        indptr = compress_rows(flat.coords[0], flat.shape[0])
        return Compressed(format, copy_of(flat.data), indices, indptr, shape, CANONICAL)
    was_canonical = isinstance(storage, Coordinates) and (
        storage.permuted or storage.known_order == CANONICAL
    )
    entries = sort_entries(
        flat.coords,
        flat.shape,
        flat.data,
        distinct=from_coo,
        compress=True,
        last_is_sorted=was_canonical or not from_coo,
    )
    assert entries.indptr is not None
    order = CANONICAL if from_coo or storage.known_order == CANONICAL else None
    data = sorted_values(entries, flat.data)
    return Compressed(format, data, entries.coords[0], entries.indptr, shape, order)


def widen_sparse(storage: Coordinates, sparse_ndim: int) -> Coordinates:
    """Make the first axes of the dense tail sparse, with an entry for each of their elements."""
    extra = sparse_ndim - len(storage.coords)
    if extra <= 0:
        return storage
    block = storage.data.shape[: extra + 1]
    dtype = coordinate_dtype(storage.shape[:sparse_ndim])
    if storage.on_gpu:
        coords = _gpu.dense.widened_coords(storage, block, dtype)
    else:
        axes = [index.reshape(-1, *[1] * extra) for index in storage.coords]
        axes += np.indices(block[1:], dtype, sparse=True)
        coords = [np.broadcast_to(index, block).astype(dtype, "C").ravel() for index in axes]
    data = storage.data.reshape(len(coords[0]), *storage.shape[sparse_ndim:])
    order = CANONICAL if storage.known_order == CANONICAL else None
    return Coordinates(data, coords, storage.shape, order)


def scalar_entries(storage: AnyStorage) -> Coordinates:
    """Return canonical COO storage with no dense tail."""
    return coalesce(widen_sparse(to_coordinates(storage), len(storage.shape)))


def transpose(storage: AnyStorage, axes: tuple[int, ...]) -> AnyStorage:
    """Permute the axes. Dense axes that would come before a sparse one become sparse."""
    if axes == tuple(range(len(axes))):
        return storage
    shape = tuple(storage.shape[axis] for axis in axes)
    if isinstance(storage, Compressed):
        parts = storage.data, storage.indices, storage.indptr
        return Compressed(_OTHER[storage.format], *parts, shape, storage.known_order)
    sparse = len(storage.coords)
    while sparse and max(axes[:sparse]) >= sparse:
        sparse += 1
    storage = widen_sparse(storage, sparse)
    data = plain(storage.data.transpose(0, *(axis - sparse + 1 for axis in axes[sparse:])))
    coords = [storage.coords[axis] for axis in axes[:sparse]]
    return Coordinates(
        data, coords, shape, None, storage.permuted or storage.known_order == CANONICAL
    )
