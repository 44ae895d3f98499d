"""The compressed formats. CSC is CSR with the axes swapped."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._arguments.values import as_values, is_python_value
from sptensor._arrays.base import sparray
from sptensor._arrays.gate import on_cpu
from sptensor._core.checks import Arg, check_same_dtype
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.storage import Compressed
from sptensor._ops.construct import validate
from sptensor._structure import coalesce, convert
from sptensor._typing import Array


class _compressed_array(sparray):
    __slots__ = ()

    _storage: Compressed

    @property
    def indices(self) -> Array:
        """The read-only column (for CSC, row) of each entry."""
        return self._storage.backend.readonly_view(self._storage.indices)

    @indices.setter
    def indices(self, indices: Any) -> None:
        self._replace(f"{type(self).__name__}.indices", indices, self.indptr)

    @property
    def indptr(self) -> Array:
        """The read-only offsets at which each row (for CSC, column) starts, and the last ends."""
        return self._storage.backend.readonly_view(self._storage.indptr)

    @indptr.setter
    def indptr(self, indptr: Any) -> None:
        self._replace(f"{type(self).__name__}.indptr", self.indices, indptr)

    def _replace(self, function: str, indices: Any, indptr: Any) -> None:
        data = Arg(on_cpu(function, self).data, "data", 0)
        parts = data, Arg(indices, "indices", 0), Arg(indptr, "indptr", 0)
        pattern = validate.compressed(function, self.format, *parts, self.shape)
        self._storage = pattern.with_data(data.value)

    @property
    def has_sorted_indices(self) -> bool:
        """Whether `indices` ascend within each row (for CSC, column).

        It is found from the indices. Assigning to it only asserts what is so.
        """
        return self._storage.order != UNSORTED

    @has_sorted_indices.setter
    def has_sorted_indices(self, claim: bool) -> None:
        if claim and not self.has_sorted_indices:
            raise ValueError("has_sorted_indices: the indices are not so; call sort_indices()")

    def sort_indices(self) -> None:
        """Sort the entries of each row (for CSC, column). Duplicates stay, in their order."""
        self._storage = coalesce.sort_indices(self._storage)

    def sorted_indices(self) -> Self:
        """Return a copy on which `sort_indices` has been called."""
        storage = self._storage
        return self._with(coalesce.sort_indices(storage).unshared(storage))

    def prune(self) -> None:
        """Do nothing. In SciPy it drops room past the last entry, which these arrays never show."""

    def set_members(self, data: Any, indices: Any, indptr: Any, shape: Sequence[int]) -> None:
        """Replace the storage, validated as by the constructor. The dtype cannot change.

        They are shared or copied as with ``copy=None``. A refused call changes nothing.
        """
        function, what = "set_members", "argument #1 'data'"
        on_cpu(function, self)
        array = as_values(function, what, data)
        if not array.size and is_python_value(data):
            array = array.astype(self.dtype)
        values = Arg(array, "data", 1)
        check_same_dtype(function, Arg(self, "self", 0), values)
        self._storage = validate.compressed(
            function,
            self.format,
            values,
            Arg(indices, "indices", 2),
            Arg(indptr, "indptr", 3),
            as_shape(function, "argument #4 'shape'", shape),
        )

    def resize_as(self, other: sparray) -> None:
        """Take the shape and pattern of `other`, with zeros of this array's dtype as values."""
        if not isinstance(other, sparray):
            raise TypeError(
                f"resize_as: argument #1 'other' must be a sparse array, not {type(other).__name__}"
            )
        on_cpu("resize_as", self)
        pattern = convert.to_compressed("resize_as", on_cpu("resize_as", other), self.format)
        self._storage = pattern.with_data(np.zeros(len(pattern.data), self.dtype))


class csr_array(_compressed_array):
    """A sparse array of 1 or 2 dimensions, stored row by row.

    Parameters
    ----------
    arg1
        A dense array, a sparse array, a shape, ``(data, coords)`` or ``(data, indices, indptr)``.
        In the last, row `i` holds ``data[indptr[i]:indptr[i + 1]]`` in the columns that the same
        slice of `indices` gives.
    shape, dtype, copy, device, maxprint
        As for `coo_array`.

    Examples
    --------
    >>> csr_array(([1, 2, 3], [0, 2, 1], [0, 2, 3])).toarray()
    array([[1, 0, 2],
           [0, 3, 0]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "csr"


class csc_array(_compressed_array):
    """A sparse matrix, stored column by column.

    Parameters
    ----------
    arg1
        As for `csr_array`, with rows and columns swapped in ``(data, indices, indptr)``.
    shape, dtype, copy, device, maxprint
        As for `coo_array`.

    Examples
    --------
    >>> csc_array(([1, 2, 3], [0, 2, 1], [0, 2, 3])).toarray()
    array([[1, 0],
           [0, 3],
           [2, 0]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "csc"
