"""The Kronecker product."""

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.allocate import check_fits
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype, to_coordinates
from sptensor._ops.shape.reshape import reshape
from sptensor._structure import empty
from sptensor._structure.coalesce import coalesce, coalesce_before_copying
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.promote import cast_storage, result_dtype
from sptensor._tuning.products import MIN_OUTER_PRODUCT_WIDTH
from sptensor._typing import AnyStorage, Array, DType


def _as_factor(storage: Coordinates, other: Coordinates) -> Coordinates:
    """Merge duplicates if they would be copied often, or if their products could give inf - inf."""
    if storage.known_order != CANONICAL and not np.isfinite(other.data).all():
        return coalesce(storage)
    return coalesce_before_copying(storage, len(other.data))


def kronecker(function: str, first: AnyStorage, second: AnyStorage) -> AnyStorage:
    """Return COO storage with an entry for each pair. As in NumPy, the lower rank is padded."""
    ndim, dtype = max(len(first.shape), len(second.shape)), result_dtype(first, second)
    a, b = (
        sparsify_tail(
            to_coordinates(
                reshape(function, cast_storage(x, dtype), (1,) * (ndim - len(x.shape)) + x.shape)
            ),
            ndim,
        )
        for x in (first, second)
    )
    shape = as_shape(function, "the result's shape", map(int.__mul__, a.shape, b.shape))
    a, b = _as_factor(a, b), _as_factor(b, a)
    count, index_dtype = len(a.data) * len(b.data), coordinate_dtype(shape)
    if not count:
        return empty.empty_storage(function, "coo", shape, dtype)
    check_fits(function, count, dtype.itemsize + ndim * index_dtype.itemsize)

    def outer(ufunc: np.ufunc, x: Array, y: Array, dtype: DType) -> Array:
        out = allocate.empty(function, (count,), dtype)
        pairs = out.reshape(len(x), len(y))
        if len(y) < MIN_OUTER_PRODUCT_WIDTH:
            for k in range(len(y)):
                ufunc(x, y[k], out=pairs[:, k])
        else:
            ufunc(x[:, None], y, out=pairs)
        return out

    coords = [
        outer(
            np.add,
            (i * np.int64(size)).astype(index_dtype),
            j.astype(index_dtype, copy=False),
            index_dtype,
        )
        for i, j, size in zip(a.coords, b.coords, b.shape, strict=True)
    ]
    return Coordinates(outer(np.multiply, a.data, b.data, dtype), coords, shape)
