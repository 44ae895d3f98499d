"""Cropping or padding an array to another shape."""

import math

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.shapes import as_shape
from sptensor._backend.cpu import allocate
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, to_coordinates
from sptensor._ops.indexing import getitem
from sptensor._ops.indexing.parse import as_subscript
from sptensor._ops.shape.reshape import reshape
from sptensor._structure import convert, empty
from sptensor._structure.convert import sparsify_tail
from sptensor._tuning.operations import MAX_PADDED_VALUES, MAX_PADDING_GROWTH
from sptensor._typing import AnyStorage, Shape


def resize(function: str, storage: AnyStorage, shape: Shape) -> AnyStorage:
    """Drop the entries outside `shape`. If the rank changes, keep flat offsets, as SciPy does."""
    if storage.format != "coo":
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
    data, order = storage.data, storage.known_order
    if isinstance(storage, Compressed):
        indptr = storage.indptr
        if (major := formats.major_size(storage.format, shape)) > storage.major_size:
            indptr = allocate.empty(function, (major + 1,), indptr.dtype)
            indptr[: storage.major_size] = storage.indptr[:-1]
            indptr[storage.major_size :] = len(data)
        dtype = coordinate_dtype([shape[storage.minor_axis]])
        indices = storage.indices.astype(dtype, copy=False)
        return Compressed(storage.format, data, indices, indptr, shape, order)
    sparse = len(storage.coords)
    # A dense axis that would be nearly all padding becomes sparse.
    while len(data) * math.prod(shape[sparse:]) > max(
        MAX_PADDING_GROWTH * data.size, MAX_PADDED_VALUES
    ):
        sparse += 1
        storage = sparsify_tail(storage, sparse)
        data, order = storage.data, storage.known_order
    if shape[sparse:] != data.shape[1:]:
        data = np.zeros((len(data), *shape[sparse:]), data.dtype)
        data[tuple(map(slice, storage.data.shape))] = storage.data
    dtype = coordinate_dtype(shape[:sparse])
    return Coordinates(data, [x.astype(dtype, copy=False) for x in storage.coords], shape, order)


def _flattened(function: str, storage: AnyStorage) -> AnyStorage:
    shape = as_shape(function, "the flattened shape", math.prod(storage.shape))
    return to_coordinates(reshape(function, storage, shape))
