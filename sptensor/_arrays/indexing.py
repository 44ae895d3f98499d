"""Reading and writing elements, selections and diagonals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sptensor._arguments.formats import STORAGE_FORMATS
from sptensor._arguments.messages import SparseEfficiencyWarning, warn
from sptensor._arguments.shapes import as_axes, as_integer
from sptensor._arguments.values import optional_dtype
from sptensor._arrays.gate import cpu_storage, wrap_result, write_to_out
from sptensor._arrays.holder import ArrayBase, unwrap, wrap, wrap_as
from sptensor._backend.cpu.arrays import cast_indices
from sptensor._core import scalars
from sptensor._core.storage import Compressed, index_dtype, require_cpu, to_coordinates
from sptensor._ops.indexing import diagonals, scalar, setitem
from sptensor._ops.indexing.getitem import select, try_take
from sptensor._ops.indexing.parse import as_position, as_subscript
from sptensor._structure import convert
from sptensor._structure.coalesce import coalesce
from sptensor._structure.filters import drop_zeros
from sptensor._tuning.structure import affords_pointers, affords_table
from sptensor._typing import AnyStorage, Array, DType, Number, Shape

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray


def _iter_rows(matrix: Compressed) -> Iterator[sparray]:
    """Yield a copy of each row of a CSR matrix, as a 1-D array."""
    for row in range(matrix.major_size):
        start, stop = matrix.indptr[row : row + 2].tolist()
        indptr = np.array([0, stop - start], index_dtype(stop - start))
        parts = matrix.data[start:stop].copy(), matrix.indices[start:stop].copy(), indptr
        yield wrap(Compressed("csr", *parts, matrix.shape[1:]))


def _diagonal_arguments(
    function: str, storage: AnyStorage, k: Any, *axes: Any
) -> tuple[AnyStorage, int, int, int]:
    """Validate the arguments that name a diagonal, and return (storage, k, axis1, axis2)."""
    require_cpu(function, storage)
    if len(storage.shape) < 2:
        raise ValueError(
            f"{function}: the array must have at least two axes, but the shape is {storage.shape}"
        )
    if axes != (0, 1):
        axes = as_axes(function, "('axis1', 'axis2')", axes, len(storage.shape))
    return storage, as_integer(function, "the offset", k), axes[0], axes[1]


class Indexing(ArrayBase):
    """Subscripts, iteration and diagonals."""

    __slots__ = ()

    @classmethod
    def _from_bands(
        cls, function: str, bands: list[diagonals.Band], shape: Shape, dtype: DType
    ) -> sparray:
        """Return a matrix of this format with each band's values, or one value, on its diagonal."""
        stored = cls.format if cls.format in STORAGE_FORMATS else "coo"
        return wrap_as(
            function, diagonals.banded(function, bands, shape, dtype, stored), cls.format
        )

    def __getitem__(self, key: Any) -> Any:
        storage = cpu_storage("__getitem__", self)
        if (taken := try_take("__getitem__", storage, key)) is not None:
            return wrap(taken)
        keys = key if isinstance(key, tuple) else (key,)
        if (position := as_position("__getitem__", keys, storage.shape)) is not None:
            return scalar.read(storage, position)[0]
        subscript = as_subscript("__getitem__", tuple(map(unwrap, keys)), storage.shape)
        return wrap_result(select("__getitem__", storage, subscript))

    def __setitem__(self, key: Any, value: Any) -> None:
        function, keys = "__setitem__", key if isinstance(key, tuple) else (key,)
        storage = cpu_storage(function, self)
        position = as_position(function, keys, storage.shape)
        assigned = setitem.as_assigned(
            function, "argument #2 'value'", unwrap(value), storage.data.dtype
        )
        if position is not None and isinstance(assigned, np.ndarray) and not assigned.ndim:
            result = scalar.write(storage, position, assigned)
        else:
            subscript = as_subscript(function, tuple(map(unwrap, keys)), storage.shape)
            result = setitem.assign(function, storage, subscript, assigned)
        if self.format != "coo" and len(result.data) > len(storage.data):
            warn(
                f"adding entries to a {self.format}_array copies all of it; to fill an array by "
                "parts, use lil_array or dok_array",
                SparseEfficiencyWarning,
            )
        self._storage = result

    def __iter__(self) -> Iterator[Any]:
        storage = cpu_storage("__iter__", self)
        if not storage.shape:
            raise TypeError("iter: the array has no axes")
        if storage.major_axis == 1 and not affords_pointers(storage.shape[0], len(storage.data)):
            storage = to_coordinates(storage)
        if storage.major_axis is not None:
            return _iter_rows(convert.to_compressed("__iter__", storage, "csr"))
        return map(wrap(coalesce(storage)).__getitem__, range(storage.shape[0]))

    def item(self, *position: Any) -> Number:
        """Return one element as a Python number.

        Parameters
        ----------
        *position : int or tuple of int
            An index for each axis, or one offset into the array flattened in C order, or nothing if
            the array has one element. Negative values count from the end.

        Returns
        -------
        bool, int, float or complex
            The element: zero if nothing is stored there, and the sum of any duplicates.

        Raises
        ------
        IndexError
            If the position is out of bounds, or has the wrong number of indices.
        ValueError
            If no position is given and the array does not have exactly one element.

        Notes
        -----
        ``a[i, j]`` gives the same element as a NumPy scalar. Sorted entries are found by binary
        search. Unsorted ones are scanned: one row of CSR, one column of CSC, or all of COO.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.item(0, 2), a.item(0, 1), a.item(-1)
        (2, 0, 4)
        """
        storage = cpu_storage("item", self)
        shape, size = storage.shape, math.prod(storage.shape)
        key = position[0] if len(position) == 1 and isinstance(position[0], tuple) else position
        if not key and size != 1:
            raise ValueError(f"item: give a position, since the array has shape {shape}")
        is_flat = len(key) <= 1 and len(key) != len(shape)
        index = (
            as_position("item", key or (0,), (size,))
            if is_flat
            else as_position("item", key, shape)
        )
        if index is None:
            raise IndexError(
                f"item: an array of shape {shape} takes {len(shape)} integers, not {key}"
            )
        if is_flat:
            index = tuple(index[0] // math.prod(shape[i + 1 :]) % n for i, n in enumerate(shape))
        return scalars.load(scalar.read(storage, index))

    def nonzero(self) -> tuple[Array, ...]:
        """Return the coordinates of the nonzero elements.

        Returns
        -------
        tuple of ndarray
            A new int64 array for each axis. Each position appears once. Explicit zeros, and
            duplicates that add up to zero, are left out.

        Raises
        ------
        ValueError
            If the array has no axes.

        See Also
        --------
        find : The coordinates together with the values.
        count_nonzero : Only their number.

        Notes
        -----
        As in SciPy, the positions come in the order of `data`. If the array is CSC or has
        duplicates, they come row by row instead.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).nonzero()
        (array([0, 0, 1]), array([0, 2, 2]))
        """
        storage = cpu_storage("nonzero", self)
        if not storage.shape:
            raise ValueError("nonzero: the array has no axes")
        if storage.major_axis == 1:  # SciPy lists these row by row.
            if affords_table(storage.shape[0], len(storage.data)):
                storage = convert.to_compressed("nonzero", storage, "csr")
            else:
                storage = coalesce(to_coordinates(storage))
        merged = coalesce(storage)
        entries = to_coordinates(storage if len(merged.data) == len(storage.data) else merged)
        nonzeros = drop_zeros(convert.sparsify_tail(entries, len(storage.shape)))
        return tuple([cast_indices(x, np.dtype(np.int64), copy=True) for x in nonzeros.coords])

    def diagonal(self, k: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        """Return a diagonal, the elements ``a[i, i + k]``.

        Parameters
        ----------
        k : int, default 0
            The offset from the main diagonal: positive above it, and negative below. A diagonal
            outside the array is empty.
        axis1 : int, default 0
            The axis to take as the rows.
        axis2 : int, default 1
            The axis to take as the columns.

        Returns
        -------
        ndarray or coo_array
            A dense vector for a matrix. With more axes, a `coo_array` in which `axis1` and `axis2`
            are removed and the diagonal is the last axis. It is never a view.

        Raises
        ------
        ValueError
            If the array has fewer than two axes, or `axis1` and `axis2` are the same.

        See Also
        --------
        setdiag, trace, diags_array

        Examples
        --------
        >>> a = csr_array([[1, 2, 0], [0, 0, 4]])
        >>> a.diagonal(), a.diagonal(1)
        (array([1, 0]), array([2, 4]))
        """
        storage = self._storage
        if (found := diagonals.try_small_diagonal(storage, k, axis1, axis2)) is not None:
            return found
        return wrap_result(
            diagonals.diagonal(
                "diagonal", *_diagonal_arguments("diagonal", storage, k, axis1, axis2)
            )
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
        """Return the sum along a diagonal.

        Parameters
        ----------
        offset : int, default 0
            The offset from the main diagonal: positive above it, and negative below.
        axis1 : int, default 0
            The axis to take as the rows.
        axis2 : int, default 1
            The axis to take as the columns.
        dtype : dtype, optional
            The dtype of the result, to which the elements are cast first. The default is as for
            `sum`.
        out : ndarray or sparse array, optional
            An array of the result's shape to overwrite and return. It keeps its dtype and format.
        keepdims : bool, default False
            Keep `axis1` and `axis2` with size 1.

        Returns
        -------
        scalar, ndarray or coo_array
            A NumPy scalar for a matrix, a dense vector for three axes, and a `coo_array` for more.

        Raises
        ------
        ValueError
            If the array has fewer than two axes, or `axis1` and `axis2` are the same.

        See Also
        --------
        diagonal

        Examples
        --------
        >>> a = csr_array([[1, 2, 0], [0, 3, 4]])
        >>> a.trace(), a.trace(1)
        (np.int64(4), np.int64(6))
        """
        storage, is_plain = self._storage, dtype is None and out is None and not keepdims
        if (
            is_plain
            and (found := diagonals.try_small_trace(storage, offset, axis1, axis2)) is not None
        ):
            return found
        storage, k, axis1, axis2 = _diagonal_arguments("trace", storage, offset, axis1, axis2)
        result = diagonals.trace("trace", storage, k, axis1, axis2, optional_dtype("trace", dtype))
        if keepdims:
            shape = [
                1 if axis in (axis1, axis2) else size for axis, size in enumerate(storage.shape)
            ]
            result = unwrap(
                (result if isinstance(result, np.ndarray) else wrap(result)).reshape(shape)
            )
        return write_to_out("trace", result, out)

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Set a diagonal, the elements ``a[..., i, i + k]``, in place.

        Parameters
        ----------
        values : scalar, array_like or sparse array
            A scalar fills the whole diagonal. The last axis of an array runs along the diagonal: if
            it is shorter, the rest of the diagonal is unchanged, and if it is longer, the extra
            values are ignored.
        k : int, default 0
            The offset from the main diagonal: positive above it, and negative below.

        Raises
        ------
        ValueError
            If the array has fewer than two axes, or the diagonal lies outside it.
        OverflowError
            If the dtype cannot hold a given Python number.

        See Also
        --------
        diagonal, diags_array

        Notes
        -----
        Zeros add no entries. CSR, CSC and dense tails keep the entries that become zero, until
        `eliminate_zeros` is called. Adding entries copies the array's storage.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.setdiag(9)
        >>> a.setdiag([7], k=1)
        >>> a.toarray()
        array([[9, 7, 2],
               [0, 9, 4]])
        """
        function = "setdiag"
        storage, k, *_ = _diagonal_arguments(function, self._storage, k, -2, -1)
        length = diagonals.diagonal_length(storage.shape[-2], storage.shape[-1], k)
        if k and not length:
            raise ValueError(
                f"{function}: argument #2 'k' is {k}, but the shape is {storage.shape}"
            )
        assigned = setitem.as_assigned(
            function, "argument #1 'values'", unwrap(values), storage.data.dtype
        )
        if assigned.shape:
            length = min(length, assigned.shape[-1])
            assigned = unwrap(
                (assigned if isinstance(assigned, np.ndarray) else wrap(assigned))[..., :length]
            )
        self._storage = setitem.assign_diagonal(function, storage, k, length, assigned)
