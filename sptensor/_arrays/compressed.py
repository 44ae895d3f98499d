"""The compressed formats. CSC is CSR with the axes swapped."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sptensor._arguments.shapes import as_shape
from sptensor._arguments.values import as_values, is_python_value
from sptensor._arrays.base import sparray
from sptensor._arrays.docstrings import CONSTRUCTOR_DOC, from_template
from sptensor._arrays.gate import cpu_storage
from sptensor._core.checks import Arg, check_same_dtype
from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.storage import Compressed
from sptensor._ops.construct import validate
from sptensor._structure import coalesce, convert
from sptensor._typing import Array


class _array_with_indptr(sparray):
    """What CSR, CSC and BSR share."""

    __slots__ = ()

    @property
    def has_sorted_indices(self) -> bool:
        """Whether `indices` is in ascending order within each row (for CSC, column).

        Duplicates are allowed. For BSR, these are the rows of blocks. The flag is computed from the
        indices, so assignment cannot change it: assigning True raises ValueError unless they are
        sorted, and assigning False does nothing.

        Examples
        --------
        >>> csr_array(([1, 2], [2, 0], [0, 2])).has_sorted_indices
        False
        """
        return self._order() != UNSORTED

    @has_sorted_indices.setter
    def has_sorted_indices(self, value: bool) -> None:
        if value and not self.has_sorted_indices:
            raise ValueError("has_sorted_indices: the indices are unsorted; call sort_indices()")

    def prune(self) -> None:
        """Do nothing; this method exists for compatibility with SciPy.

        SciPy's trims unused space after the last entry. Here there never is any.

        See Also
        --------
        eliminate_zeros : Drop explicit zeros.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.prune()
        >>> len(a.data) == a.nnz
        True
        """


class _compressed_array(_array_with_indptr):
    """The properties and methods that CSR and CSC share."""

    __slots__ = ()

    _storage: Compressed

    @property
    def indices(self) -> Array:
        """The column of each entry for CSR, or its row for CSC.

        The array is read-only, and int32 unless that axis has more than 2**31 positions. To move
        entries, assign new indices, which are validated and copied. On a GPU the array is a copy,
        and assignment is not supported.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).indices
        array([0, 2, 2], dtype=int32)
        """
        return self._storage.backend.readonly_view(self._storage.indices)

    @indices.setter
    def indices(self, indices: Any) -> None:
        self._set_indices(f"{type(self).__name__}.indices", indices, self.indptr)

    @property
    def indptr(self) -> Array:
        """The offset in `data` at which each row (for CSC, column) starts, followed by `nnz`.

        The array is read-only, and int32 below 2**31 entries. New offsets can be assigned, as for
        `indices`. ``np.diff(a.indptr)`` is the number of entries in each row or column.

        Examples
        --------
        >>> csr_array([[1, 0, 2], [0, 0, 4]]).indptr
        array([0, 2, 3], dtype=int32)
        """
        return self._storage.backend.readonly_view(self._storage.indptr)

    @indptr.setter
    def indptr(self, indptr: Any) -> None:
        self._set_indices(f"{type(self).__name__}.indptr", self.indices, indptr)

    def _set_indices(self, function: str, indices: Any, indptr: Any) -> None:
        data = Arg(cpu_storage(function, self).data, "data", 0)
        parts = data, Arg(indices, "indices", 0), Arg(indptr, "indptr", 0)
        pattern = validate.compressed(function, self.format, *parts, self.shape)
        self._storage = pattern.with_data(data.value)

    def sort_indices(self) -> None:
        """Sort the entries of each row (for CSC, column) by index, in place.

        The sort is stable, and duplicates are kept. The result goes into new buffers, so arrays
        that shared the old ones are not affected. A sorted array is left as it is.

        See Also
        --------
        sorted_indices : Return the result as a copy.
        sum_duplicates : Also add up the duplicates.

        Examples
        --------
        >>> a = csr_array(([1, 2, 3], [2, 0, 2], [0, 3]))
        >>> a.sort_indices()
        >>> a.indices, a.data
        (array([0, 2, 2], dtype=int32), array([2, 1, 3]))
        """
        self._storage = coalesce.sort_indices(self._storage)

    def sorted_indices(self) -> Self:
        """Return a copy with the entries of each row (for CSC, column) sorted by index.

        Returns
        -------
        csr_array or csc_array
            An array of the same format, which shares no memory with this one. Duplicates are kept,
            in their order.

        See Also
        --------
        sort_indices : The same, in place.

        Examples
        --------
        >>> csr_array(([1, 2], [2, 0], [0, 2])).sorted_indices().indices
        array([0, 2], dtype=int32)
        """
        storage = self._storage
        return self._with_storage(coalesce.sort_indices(storage).unshared(storage))

    def set_members(self, data: Any, indices: Any, indptr: Any, shape: Sequence[int]) -> None:
        """Replace the values, the index arrays and the shape together, in place.

        The arguments are validated, and shared or copied, as by the constructor with ``copy=None``.
        After an error the array is unchanged.

        Parameters
        ----------
        data : array_like
            The values, which must have this array's dtype.
        indices : array_like of int
            The column (for CSC, row) of each value.
        indptr : array_like of int
            The offset in `data` at which each row (for CSC, column) starts, followed by
            ``len(data)``.
        shape : tuple of int
            The new shape.

        Raises
        ------
        TypeError
            If `data` has another dtype, or the indices are not integers.
        ValueError
            If an index is out of bounds, or the lengths and the shape do not agree.

        Examples
        --------
        >>> a = csr_array((1, 1))
        >>> a.set_members([5.0, 6.0], [2, 0], [0, 1, 2], (2, 3))
        >>> a.toarray()
        array([[0., 0., 5.],
               [6., 0., 0.]])
        """
        function, what = "set_members", "argument #1 'data'"
        cpu_storage(function, self)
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
        """Take the shape and the sparsity pattern of another array, in place.

        Every stored value becomes zero, ready to be filled through `data`. The format and the dtype
        do not change.

        Parameters
        ----------
        other : sparse array
            The array whose pattern to take, after conversion to this array's format.

        Raises
        ------
        TypeError
            If `other` is not one of sptensor's arrays.
        ValueError
            If this format cannot have as many axes as `other`.

        Examples
        --------
        >>> a = csr_array((1, 1))
        >>> a.resize_as(coo_array([[1, 0, 2], [0, 0, 4]]))
        >>> a.shape, a.data
        ((2, 3), array([0., 0., 0.]))
        """
        if not isinstance(other, sparray):
            raise TypeError(
                f"resize_as: argument #1 'other' must be a sparse array, not {type(other).__name__}"
            )
        cpu_storage("resize_as", self)
        pattern = convert.to_compressed("resize_as", cpu_storage("resize_as", other), self.format)
        self._storage = pattern.with_data(np.zeros(len(pattern.data), self.dtype))


@from_template(CONSTRUCTOR_DOC)
class csr_array(_compressed_array):
    """A sparse vector or matrix in compressed sparse row (CSR) format.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        One of:

        - a dense array, whose nonzero elements are stored;
        - a sparse array of sptensor, SciPy, PyTorch or pydata/sparse;
        - a shape, as a tuple of integers, for an empty array that is float64 by default;
        - ``(data, (row, col))``, whose duplicates are added up;
        - ``(data, indices, indptr)``, where row ``i`` has the values
          ``data[indptr[i]:indptr[i + 1]]`` in the columns given by the same slice of `indices`.
          They may be unsorted or hold duplicates, and are kept as given.
    $template

    Raises
    ------
    TypeError
        If `arg1` has none of these forms, or a dtype is not supported.
    ValueError
        If an index is out of bounds, or the lengths and shapes do not agree.

    See Also
    --------
    csc_array : The same layout, column by column.
    coo_array : Any number of axes.

    Notes
    -----
    This is the fastest format for ``a @ dense`` and for selecting rows. Besides the entries it
    stores one offset for each row, so the number of columns costs nothing. Adding an entry copies
    the array, and warns: build it from coordinates, or fill a `lil_array` or `dok_array`.

    Examples
    --------
    >>> csr_array(([1, 2, 3], [0, 2, 1], [0, 2, 3])).toarray()
    array([[1, 0, 2],
           [0, 3, 0]])
    >>> csr_array(([1, 2, 4], ([0, 1, 1], [2, 0, 0])), shape=(2, 3)).toarray()
    array([[0, 0, 1],
           [6, 0, 0]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "csr"


@from_template(CONSTRUCTOR_DOC)
class csc_array(_compressed_array):
    """A sparse matrix in compressed sparse column (CSC) format.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        One of:

        - a dense matrix, whose nonzero elements are stored;
        - a sparse matrix of sptensor, SciPy, PyTorch or pydata/sparse;
        - a shape, as a pair of integers, for an empty array that is float64 by default;
        - ``(data, (row, col))``, whose duplicates are added up;
        - ``(data, indices, indptr)``, where column ``j`` has the values
          ``data[indptr[j]:indptr[j + 1]]`` in the rows given by the same slice of `indices`. They
          may be unsorted or hold duplicates, and are kept as given.
    $template

    Raises
    ------
    TypeError
        If `arg1` has none of these forms, or a dtype is not supported.
    ValueError
        If an index is out of bounds, or the lengths and shapes do not agree.

    See Also
    --------
    csr_array : The same layout, row by row.
    coo_array : Any number of axes.

    Notes
    -----
    This is the fastest format for selecting columns. Besides the entries it stores one offset for
    each column, so the number of rows costs nothing. Its transpose is a `csr_array` over the same
    memory.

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
