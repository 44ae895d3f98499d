"""The coordinate format."""

from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.docstrings import CONSTRUCTOR_DOC, from_template
from sptensor._arrays.gate import cpu_storage
from sptensor._core.checks import Arg
from sptensor._core.storage import Coordinates
from sptensor._ops.construct import validate
from sptensor._typing import Array


@from_template(CONSTRUCTOR_DOC)
class coo_array(sparray):
    """A sparse array of any rank that stores the coordinates of each entry.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        One of:

        - a dense array, whose nonzero elements are stored;
        - a sparse array of sptensor, SciPy, PyTorch or pydata/sparse;
        - a shape, as a tuple of integers, for an empty array that is float64 by default;
        - ``(data, coords)``, where `coords` is a tuple of index arrays or one array of shape
          ``(sparse_ndim, nnz)``. Indices may be floats if they are exactly whole.
    $template

    Raises
    ------
    TypeError
        If `arg1` has none of these forms, or a dtype is not supported.
    ValueError
        If an index is out of bounds, or the lengths and shapes do not agree.

    See Also
    --------
    csr_array, csc_array : Compressed formats, which are faster in products.
    sparse_tensor : The same class, with PyTorch's order of arguments.

    Notes
    -----
    Entries are kept in the order given. Duplicates stay until `sum_duplicates` is called, and mean
    the sum of their values.

    If `data` has shape ``(nnz, *tail)``, the array ends in those axes, its *dense tail*, and each
    entry holds a whole block of that shape.

    Memory depends on the entries alone, so the product of the shape may exceed 2**63.

    Examples
    --------
    >>> a = coo_array(([1, 2, 4], ([0, 1, 1], [2, 0, 0])), shape=(2, 3))
    >>> a.toarray()
    array([[0, 0, 1],
           [6, 0, 0]])

    Two of 100 rows, each stored in full:

    >>> coo_array((np.ones((2, 8)), ([3, 70],)), shape=(100, 8))
    <coo_array: shape=(100, 8), dense_ndim=1, dtype=float64, nnz=2, device=cpu>
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "coo"
    _storage: Coordinates

    @property
    def coords(self) -> tuple[Array, ...]:
        """The coordinates of the entries: a tuple of one index array for each sparse axis.

        The arrays are read-only, and int32 unless an axis has more than 2**31 positions. To move
        entries, assign new coordinates, which are validated and copied. On a GPU the arrays are
        copies, and assignment is not supported.

        Examples
        --------
        >>> a = coo_array([[1, 0, 2], [0, 0, 4]])
        >>> a.coords
        (array([0, 0, 1], dtype=int32), array([0, 2, 2], dtype=int32))
        """
        return tuple(map(self._storage.backend.readonly_view, self._storage.coords))

    @coords.setter
    def coords(self, coords: Any) -> None:
        function = "coo_array.coords"
        storage = cpu_storage(function, self)
        data, new_coords = Arg(storage.data, "data", 0), Arg(coords, "coords", 0)
        self._storage = validate.coordinates(function, data, new_coords, storage.shape)

    @property
    def row(self) -> Array:
        """The index of each entry along the second-to-last sparse axis.

        This is ``coords[-2]``, and is read-only and assignable in the same way. With only one
        sparse axis, it is all zeros and cannot be assigned to.

        Examples
        --------
        >>> a = coo_array([[1, 0, 2], [0, 0, 4]])
        >>> a.row
        array([0, 0, 1], dtype=int32)
        >>> a.row = 1 - a.row
        >>> a.toarray()
        array([[0, 0, 4],
               [1, 0, 2]])
        """
        if self.sparse_ndim > 1:
            return self.coords[-2]
        backend, count = self._storage.backend, len(self.col)
        zeros = np.zeros(count, self._storage.coords[0].dtype)
        zeros.flags.writeable = False
        return backend.readonly_view(backend.to_device_of(zeros, self._storage.data))

    @row.setter
    def row(self, index: Any) -> None:
        if self.sparse_ndim < 2:
            raise ValueError("coo_array.row: the array has fewer than two sparse axes")
        self.coords = (*self.coords[:-2], index, self.col)

    @property
    def col(self) -> Array:
        """The index of each entry along the last sparse axis.

        This is ``coords[-1]``, and is read-only and assignable in the same way.

        Examples
        --------
        >>> coo_array([[1, 0, 2], [0, 0, 4]]).col
        array([0, 2, 2], dtype=int32)
        """
        if not self.sparse_ndim:
            raise AttributeError("an array with no sparse axes has neither 'row' nor 'col'")
        return self.coords[-1]

    @col.setter
    def col(self, index: Any) -> None:
        self.coords = (*self.coords[:-1], index)
