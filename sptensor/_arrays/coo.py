"""The coordinate format."""

from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._arrays.gate import on_cpu
from sptensor._core.checks import Arg
from sptensor._core.storage import Coordinates
from sptensor._ops.construct import validate
from sptensor._typing import Array


class coo_array(sparray):
    """A sparse array of any rank that stores the coordinates of each entry.

    Parameters
    ----------
    arg1
        A dense array, a sparse array, a shape, or ``(data, coords)``. `coords` is a tuple of
        index arrays or one array of shape ``(ndim, nnz)``. If `data` has shape ``(nnz, *tail)``,
        the array ends in those dense axes. Duplicate positions mean the sum of their values.
        Indices may be floats if they are exactly whole.
    shape : tuple of int, optional
        By default, the smallest that holds the coordinates.
    dtype : dtype, optional
        The given values are cast to it before any are added.
    copy : bool, optional
        None shares the values and copies the indices. It copies the values of CSR or CSC input
        that is not canonical too, since SciPy reorders those when it only reads them. True shares
        nothing. False shares both where it can, and the caller must then leave the indices alone.
    device : str or int, optional
        "cpu", "cuda", "cuda:1" or a GPU's number. By default, where the inputs are.
    maxprint : int, optional
        How many entries `str` shows.

    Examples
    --------
    >>> a = coo_array(([1, 2, 4], ([0, 1, 1], [2, 0, 0])), shape=(2, 3))
    >>> a.toarray()
    array([[0, 0, 1],
           [6, 0, 0]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "coo"
    _storage: Coordinates

    @property
    def coords(self) -> tuple[Array, ...]:
        """A read-only index array for each sparse axis. New ones are validated."""
        return tuple(map(self._storage.backend.readonly_view, self._storage.coords))

    @coords.setter
    def coords(self, coords: Any) -> None:
        function = "coo_array.coords"
        own = on_cpu(function, self)
        data, given = Arg(own.data, "data", 0), Arg(coords, "coords", 0)
        self._storage = validate.coordinates(function, data, given, own.shape)

    @property
    def row(self) -> Array:
        """The indices along the second-to-last sparse axis: zeros, if there is only one."""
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
        """The indices along the last sparse axis."""
        if not self.sparse_ndim:
            raise AttributeError("an array with no sparse axes has neither 'row' nor 'col'")
        return self.coords[-1]

    @col.setter
    def col(self, index: Any) -> None:
        self.coords = (*self.coords[:-1], index)
