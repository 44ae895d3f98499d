"""Reading and writing elements, selections and diagonals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._arguments.shapes import as_axes, as_integer
from sptensor._arguments.values import optional_dtype
from sptensor._arrays.gate import on_cpu, wrap_result, write_to_out
from sptensor._arrays.holder import Holder, unwrap, wrap
from sptensor._core import scalars
from sptensor._core.storage import Compressed, index_dtype, to_coordinates
from sptensor._ops.indexing import diagonals, scalar, setitem
from sptensor._ops.indexing.getitem import select, try_block
from sptensor._ops.indexing.parse import as_position, as_subscript
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce
from sptensor._structure.filters import drop_zeros
from sptensor._structure.lookup import affords_table
from sptensor._typing import AnyStorage, Array, Number

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray


def _rows(matrix: Compressed) -> Iterator[sparray]:
    for line in range(matrix.major_size):
        start, stop = matrix.indptr[line : line + 2].tolist()
        indptr = np.array([0, stop - start], index_dtype(stop - start))
        parts = matrix.data[start:stop].copy(), matrix.indices[start:stop].copy(), indptr
        yield wrap(Compressed("csr", *parts, matrix.shape[1:]))


def _diagonal_of(
    function: str, array: Holder, k: Any, *axes: Any
) -> tuple[AnyStorage, int, int, int]:
    storage = on_cpu(function, array)
    if len(storage.shape) < 2:
        raise ValueError(f"{function}: it takes two axes, but the shape is {storage.shape}")
    if axes != (0, 1):
        axes = as_axes(function, "('axis1', 'axis2')", axes, len(storage.shape))
    return storage, as_integer(function, "the offset", k), axes[0], axes[1]


class Indexing(Holder):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        storage = on_cpu("__getitem__", self)
        if (block := try_block(storage, key)) is not None:
            return wrap(block)
        keys = key if isinstance(key, tuple) else (key,)
        if (position := as_position("__getitem__", keys, storage.shape)) is not None:
            return scalar.read(storage, position)[0]
        subscript = as_subscript("__getitem__", tuple(map(unwrap, keys)), storage.shape)
        return wrap_result(select("__getitem__", storage, subscript))

    def __setitem__(self, key: Any, value: Any) -> None:
        function, keys = "__setitem__", key if isinstance(key, tuple) else (key,)
        storage = on_cpu(function, self)
        position = as_position(function, keys, storage.shape)
        given = setitem.as_assigned(
            function, "argument #2 'value'", unwrap(value), storage.data.dtype
        )
        if position is not None and isinstance(given, np.ndarray) and not given.ndim:
            self._storage = scalar.write(storage, position, given)
        else:
            subscript = as_subscript(function, tuple(map(unwrap, keys)), storage.shape)
            self._storage = setitem.assign(function, storage, subscript, given)

    def __iter__(self) -> Iterator[Any]:
        storage = on_cpu("__iter__", self)
        if not storage.shape:
            raise TypeError("iter: the array has no axes")
        if storage.format == "csc" and not convert.affords_pointers(
            self.shape[0], len(storage.data)
        ):
            storage = to_coordinates(storage)
        if storage.format != "coo" and len(storage.shape) == 2:
            return _rows(convert.to_compressed("__iter__", storage, "csr"))
        return map(wrap(coalesce(storage)).__getitem__, range(storage.shape[0]))

    def item(self, *position: Any) -> Number:
        """Return one element as a Python bool, int, float or complex.

        As in NumPy, it is named by an integer for each axis, by one offset into the flattened
        array, or by nothing if there is only one element.
        """
        storage, shape = on_cpu("item", self), self.shape
        key = position[0] if len(position) == 1 and isinstance(position[0], tuple) else position
        if not key and self.size != 1:
            raise ValueError(f"item: give a position, since the array has shape {shape}")
        flat = len(key) <= 1 and len(key) != len(shape)
        found = (
            as_position("item", key or (0,), (self.size,))
            if flat
            else as_position("item", key, shape)
        )
        if found is None:
            raise IndexError(
                f"item: an array of shape {shape} takes {len(shape)} integers, not {key}"
            )
        if flat:
            found = tuple(found[0] // math.prod(shape[i + 1 :]) % n for i, n in enumerate(shape))
        return scalars.load(scalar.read(storage, found))

    def nonzero(self) -> tuple[Array, ...]:
        """Return an int64 index array for each axis, of the elements that are not zero.

        As in SciPy, they come in the order of `data`, unless the array has duplicates or is CSC:
        then they come row by row.
        """
        storage = on_cpu("nonzero", self)
        if not storage.shape:
            raise ValueError("nonzero: the array has no axes")
        if storage.format == "csc" and affords_table(storage.shape[0], len(storage.data)):
            storage = convert.to_compressed("nonzero", storage, "csr")
        elif storage.format == "csc":
            storage = coalesce(to_coordinates(storage))
        merged = coalesce(storage)
        entries = to_coordinates(storage if len(merged.data) == len(storage.data) else merged)
        found = drop_zeros(convert.sparsify_tail(entries, len(storage.shape)))
        return tuple(index.astype(np.int64) for index in found.coords)

    def diagonal(self, k: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """Return the elements ``a[i, i + k]``: dense for a matrix, and otherwise sparse.

        As in NumPy, `axis1` and `axis2` go, and the diagonal becomes the last axis.
        """
        return wrap_result(
            diagonals.diagonal("diagonal", *_diagonal_of("diagonal", self, k, axis1, axis2))
        )

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: Any = None,
        out: Any = None,
        *,
        keepdims: bool = False,
    ) -> Any:
        """Return the sum along `diagonal`. The other parameters are as for `sum`."""
        storage, k, first, second = _diagonal_of("trace", self, offset, axis1, axis2)
        result = diagonals.trace("trace", storage, k, first, second, optional_dtype("trace", dtype))
        if keepdims:
            shape = [
                1 if axis in (first, second) else size for axis, size in enumerate(storage.shape)
            ]
            result = unwrap(
                (result if isinstance(result, np.ndarray) else wrap(result)).reshape(shape)
            )
        return write_to_out("trace", result, out)

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Set the elements ``a[..., i, i + k]`` to a number, or as many as `values` reaches."""
        function = "setdiag"
        storage, k, *_ = _diagonal_of(function, self, k, -2, -1)
        length = diagonals.diagonal_length(storage.shape[-2], storage.shape[-1], k)
        if k and not length:
            raise ValueError(
                f"{function}: argument #2 'k' is {k}, but the shape is {storage.shape}"
            )
        given = setitem.as_assigned(function, "argument #1 'values'", unwrap(values), self.dtype)
        if given.shape:
            length = min(length, given.shape[-1])
            given = unwrap((given if isinstance(given, np.ndarray) else wrap(given))[..., :length])
        self._storage = setitem.assign_diagonal(function, storage, k, length, given)
