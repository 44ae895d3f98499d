"""Cropping or padding an array to another shape."""

import math

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.shapes import as_shape
from sptensor._backend.cpu import allocate
from sptensor._core.storage import coordinate_dtype, to_coordinates
from sptensor._ops.indexing import getitem
from sptensor._ops.indexing.parse import as_subscript
from sptensor._ops.shape.reshape import reshape
from sptensor._structure import convert, empty
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.indices import index_parts, split_major
from sptensor._tuning.operations import MAX_PADDED_VALUES, MAX_PADDING_GROWTH
from sptensor._typing import AnyStorage, Array, Shape


def resize(function: str, storage: AnyStorage, shape: Shape) -> AnyStorage:
    """Drop the entries outside `shape`. If the rank changes, keep flat offsets, as SciPy does."""
    formats.check_compressible(function, storage.format, shape)
    if 0 in shape or 0 in storage.shape:
        return empty.empty_storage(function, storage.format, shape, storage.data.dtype)
    if len(shape) != len(storage.shape):
        flat = resize(function, _flattened(function, storage), (math.prod(shape),))
        return convert.convert(function, reshape(function, flat, shape), storage.format)
    if any(map(int.__lt__, shape, storage.shape)):
        subscript = as_subscript(function, tuple(map(slice, shape)), storage.shape)
        cropped = getitem.select(function, storage, subscript)
        assert not isinstance(cropped, np.ndarray)
        storage = cropped
    data, sparse = storage.data, len(storage.sparse_shape)
    # A dense axis that would be nearly all padding becomes sparse.
    while len(data) * math.prod(shape[sparse:]) > max(
        MAX_PADDING_GROWTH * data.size, MAX_PADDED_VALUES
    ):
        sparse += 1
        storage = sparsify_tail(storage, sparse)
        data = storage.data
    if shape[sparse:] != data.shape[1:]:
        data = np.zeros((len(data), *shape[sparse:]), data.dtype)
        data[tuple(map(slice, storage.data.shape))] = storage.data
    (listed, indptr), (major, sizes) = index_parts(storage), split_major(storage, shape[:sparse])
    arrays = [index.astype(coordinate_dtype(sizes), copy=False) for index in listed]
    if indptr is not None:
        arrays.append(_padded(function, indptr, major + 1))
    return storage.with_arrays(data, arrays, shape, storage.known_order)


def _padded(function: str, indptr: Array, length: int) -> Array:
    if length <= len(indptr):
        return indptr
    padded = allocate.empty(function, (length,), indptr.dtype)
    padded[: len(indptr)], padded[len(indptr) :] = indptr, indptr[-1]
    return padded


def _flattened(function: str, storage: AnyStorage) -> AnyStorage:
    shape = as_shape(function, "the flattened shape", math.prod(storage.shape))
    return to_coordinates(reshape(function, storage, shape))
