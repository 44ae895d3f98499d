"""The list of lists format."""

from __future__ import annotations

import threading
from typing import Any, Self

import numpy as np

from sptensor._arguments.shapes import as_integer
from sptensor._arrays.converted.builder_layouts import Lists, Rows
from sptensor._arrays.converted.builders import _builder_array
from sptensor._ops.indexing.parse import checked_integer
from sptensor._typing import Array

_MOVING = threading.RLock()


class lil_array(_builder_array):
    """A sparse matrix with a sorted list for each row (LIL), for filling by element or row.

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        A shape, a dense array, a sparse array or ``(data, (row, col))``.
    shape : tuple of int, optional
        The numbers of rows and columns, by default those of the input.
    dtype : dtype, optional
        The dtype of the values, by default that of the input, or float64 for a shape.
    copy : bool, optional
        Ignored, since the input is always copied.
    device : str, optional
        Only "cpu".
    maxprint : int, optional
        How many entries `str` shows. The default is 10.

    See Also
    --------
    dok_array : Any number of axes, and constant time for an element.

    Notes
    -----
    A subscript takes time in the length of the rows that it selects. Assigning zero removes an
    entry. Any other operation converts the whole array, so call `tocsr` once it is filled.

    The format is kept by `copy`, `astype`, `T`, arithmetic with a scalar, and selections and
    `reshape` that leave two axes. Any other result has the format that it would have for CSR.

    Examples
    --------
    >>> a = lil_array((2, 3))
    >>> a[0, 2] += 1.5
    >>> a[1, :2] = [2, 3]
    >>> a.tocsr().toarray()
    array([[0. , 0. , 1.5],
           [2. , 3. , 0. ]])
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "lil"
    _layout: Rows | Lists
    _from_storage = staticmethod(Rows.like)

    def _keeps_format(self, operation: str, other: Any) -> bool:
        return operation == "reshape" or super()._keeps_format(operation, other)

    def _lists(self) -> Lists:
        """Move the entries to Python's lists, where they stay, since users may edit those."""
        with _MOVING:
            if isinstance(self._layout, Rows):
                self._layout = self._layout.to_lists("lil_array")
            return self._layout

    def _set_lists(self, name: str, lists: Any) -> None:
        rows = self.shape[0]
        if not isinstance(lists, np.ndarray) or lists.dtype != object or lists.shape != (rows,):
            raise ValueError(
                f"lil_array.{name}: expected an array of {rows} lists, of dtype object"
            )
        setattr(self._lists(), name, lists)

    @property
    def rows(self) -> Array:
        """An object array with a list for each row: the columns of its entries.

        The lists may be edited, together with those of `data`, and must stay in ascending order.
        They are validated whenever the array is converted. The lists are made on first use, and
        subscripts then take about three times as long.

        Examples
        --------
        >>> lil_array([[1, 0, 2], [0, 0, 4]]).rows.tolist()
        [[0, 2], [2]]
        """
        return self._lists().rows

    @rows.setter
    def rows(self, lists: Any) -> None:
        self._set_lists("rows", lists)

    @property
    def data(self) -> Array:
        """An object array with a list for each row: the values of its entries.

        Examples
        --------
        >>> lil_array([[1, 0, 2], [0, 0, 4]]).data.tolist()
        [[1, 2], [4]]
        """
        return self._lists().data

    @data.setter
    def data(self, lists: Any) -> None:
        self._set_lists("data", lists)

    def _row(self, function: str, i: Any) -> int:
        return checked_integer(function, as_integer(function, "argument #1 'i'", i), 0, len(self))

    def getrow(self, i: int) -> Self:
        """Return a copy of one row.

        Parameters
        ----------
        i : int
            The row's index, which may be negative.

        Returns
        -------
        lil_array
            A matrix of one row.

        Examples
        --------
        >>> lil_array([[1, 0], [0, 4]]).getrow(-1).toarray()
        array([[0, 4]])
        """
        return self[[self._row("getrow", i)]]

    def getrowview(self, i: int) -> Self:
        """Return one row as a view, whose subscripts write to this array.

        Parameters
        ----------
        i : int
            The row's index, which may be negative.

        Returns
        -------
        lil_array
            A matrix of one row, which shares its two lists with this array.

        Examples
        --------
        >>> a = lil_array((2, 2))
        >>> a.getrowview(1)[0, 0] = 7
        >>> a.item(1, 0)
        7.0
        """
        row, view = self._row("getrowview", i), lil_array((1, self.shape[1]), dtype=self.dtype)
        view.rows[0], view.data[0] = self.rows[row], self.data[row]
        return self._from_layout(view._layout)
