"""The dictionary of keys format."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

import numpy as np

from sptensor._arguments.values import as_values
from sptensor._arrays.converted.builder_layouts import Dictionary
from sptensor._arrays.converted.builders import _builder_array
from sptensor._core.storage import Coordinates
from sptensor._ops.indexing.parse import as_position
from sptensor._typing import Array

_MISSING: Any = object()
_KEYS_AT_ONCE = 1024  # Ctrl-C cannot interrupt their conversion.


def _keys(positions: Array) -> Iterator[Any]:
    """As in SciPy, the keys of a vector are integers, not tuples."""
    for start in range(0, len(positions), _KEYS_AT_ONCE):
        rows = positions[start : start + _KEYS_AT_ONCE].tolist()
        yield from (row[0] for row in rows) if positions.shape[1] == 1 else map(tuple, rows)


class _Entries(Mapping[Any, Any]):
    """A live view of an array's entries."""

    def __init__(self, array: dok_array) -> None:
        self.array = array

    def __len__(self) -> int:
        return self.array.nnz

    def __iter__(self) -> Iterator[Any]:
        return _keys(self.array._layout.entries()[0])

    def __getitem__(self, key: Any) -> Any:
        if (value := self.array._layout.find(key)) is None:
            raise KeyError(key)
        return value


class dok_array(_builder_array):
    """A sparse array of any rank in a hash table, or dictionary of keys (DOK).

    Parameters
    ----------
    arg1 : array_like, sparse array or tuple
        A shape, a dense array, a sparse array or ``(data, coords)``.
    shape : tuple of int, optional
        The size of each axis, by default that of the input.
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
    lil_array : A matrix whose rows are quick to read and write too.

    Notes
    -----
    Reading or writing an element takes constant time, and assigning zero removes an entry. The
    array has the methods of a dict, whose keys are the entries' positions in the order of their
    insertion, and takes ``in`` and ``del``. Any other operation converts the whole array, so call
    `tocsr` or `tocoo` once it is filled.

    A selection takes time in its size or in `nnz`, whichever is less. The format is kept by `copy`,
    `astype`, `T`, arithmetic with a scalar, ``+``, negation, and selections of the same rank. Any
    other result has the format that it would have for CSR.

    Examples
    --------
    >>> a = dok_array((10, 10, 10))
    >>> a[1, 2, 3] += 4
    >>> (1, 2, 3) in a, a.nnz
    (True, 1)
    """

    __module__ = "sptensor"
    __slots__ = ()

    format = "dok"
    _layout: Dictionary
    _from_storage = staticmethod(Dictionary.like)

    def _keeps_format(self, operation: str, other: Any) -> bool:
        return operation in ("add", "negative") or super()._keeps_format(operation, other)

    def _as_entries(self) -> Coordinates:
        return self._layout.to_coordinates()

    @property
    def data(self) -> Array:
        """Not available in this format; `values` gives the stored values.

        Examples
        --------
        >>> hasattr(dok_array((2, 2)), "data")
        False
        """
        raise AttributeError("a dok_array has no 'data'; call values() or tocoo()")

    @data.setter
    def data(self, value: Any) -> None:
        raise AttributeError("a dok_array has no 'data'; call update()")

    def __contains__(self, key: object) -> bool:
        return self._layout.find(key) is not None

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def _position(self, function: str, key: Any) -> tuple[int, ...]:
        position = as_position(function, key if isinstance(key, tuple) else (key,), self.shape)
        if position is None:
            raise IndexError(f"{function}: a key is {self.ndim} integers, but got {key!r}")
        return position

    def _store(self, function: str, entries: Mapping[Any, Any]) -> None:
        positions = np.array([self._position(function, key) for key in entries], np.int64)
        values = as_values(function, "a value", list(entries.values()), self.dtype)
        if values.ndim != 1:
            raise TypeError(f"{function}: each value must be a number")
        self._layout.put(positions, values, keeps_zeros=True)

    def keys(self) -> KeysView[Any]:
        """Return a view of the entries' positions.

        Returns
        -------
        KeysView
            Tuples of integers, or for a vector the integers themselves.

        Examples
        --------
        >>> list(dok_array([[0, 5], [6, 0]]).keys())
        [(0, 1), (1, 0)]
        """
        return _Entries(self).keys()

    def values(self) -> ValuesView[Any]:
        """Return a view of the stored values.

        Returns
        -------
        ValuesView
            NumPy scalars, in the order of `keys`.

        Examples
        --------
        >>> list(dok_array([0, 5, 6]).values())
        [np.int64(5), np.int64(6)]
        """
        return _Entries(self).values()

    def items(self) -> ItemsView[Any, Any]:
        """Return a view of the entries.

        Returns
        -------
        ItemsView
            Pairs of a key and its value.

        Examples
        --------
        >>> dict(dok_array([[0, 5]]).items())
        {(0, 1): np.int64(5)}
        """
        return _Entries(self).items()

    def get(self, key: Any, default: Any = 0.0) -> Any:
        """Return the value that is stored at a position, or else a default.

        Parameters
        ----------
        key : int or tuple of int
            A position inside the array. Negative indices count from the end.
        default : object, default 0.0
            The result if there is no entry.

        Returns
        -------
        scalar or object
            The stored value or the default.

        Examples
        --------
        >>> dok_array([[0, 5]]).get((0, 0), "nothing")
        'nothing'
        """
        if (value := self._layout.find(key)) is None:
            value = self._layout.find(self._position("get", key))
        return default if value is None else value

    def setdefault(self, key: Any, default: Any = 0) -> Any:
        """Store a value at a position unless it has an entry, and return what is stored.

        Parameters
        ----------
        key : int or tuple of int
            A position inside the array.
        default : scalar, default 0
            The value to store, even if it is zero.

        Returns
        -------
        scalar
            The element at that position.

        Examples
        --------
        >>> dok_array([[0, 5]]).setdefault((0, 0), 7)
        np.int64(7)
        """
        if self._position("setdefault", key) not in self:
            self._store("setdefault", {key: default})
        return self[key]

    def update(self, val: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        """Store entries from a mapping or from pairs. After an error, none has been stored.

        Parameters
        ----------
        val : mapping or iterable of (key, value)
            Positions inside the array, and their values. Zeros are stored too.

        Examples
        --------
        >>> a = dok_array((1, 3))
        >>> a.update({(0, 2): 4})
        >>> a.toarray()
        array([[0., 0., 4.]])
        """
        self._store("update", dict(val))

    def pop(self, key: Any, default: Any = _MISSING, /) -> Any:
        """Remove an entry and return its value.

        Parameters
        ----------
        key : int or tuple of int
            The entry's position.
        default : object, optional
            The result if there is no entry. Without it, that is a KeyError.

        Returns
        -------
        scalar or object
            The stored value or the default.

        Examples
        --------
        >>> a = dok_array([[0, 5]])
        >>> a.pop((0, 1)), a.nnz
        (np.int64(5), 0)
        """
        if (value := self._layout.find(key)) is not None:
            self[key] = 0
            return value
        if default is _MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        """Remove the entry that was inserted last, and return it.

        Returns
        -------
        tuple
            Its key and its value. With no entries, this is a KeyError.

        Examples
        --------
        >>> dok_array([[4, 5]]).popitem()
        ((0, 1), np.int64(5))
        """
        for key in _keys(self._layout.entries(last=1)[0]):
            return key, self.pop(key)
        raise KeyError("popitem: the array has no entries")

    def clear(self) -> None:
        """Remove all entries.

        Examples
        --------
        >>> a = dok_array([[4, 5]])
        >>> a.clear()
        >>> a.nnz
        0
        """
        self._layout = Dictionary(self.shape, self.dtype)

    @classmethod
    def fromkeys(cls, iterable: Iterable[Any], value: Any = 1, /) -> Self:
        """Return an array with one value at each of the given positions.

        Parameters
        ----------
        iterable : iterable of int or of tuple of int
            At least one position. The shape is the smallest that holds them all.
        value : scalar, default 1
            The value, which also gives the dtype.

        Returns
        -------
        dok_array
            The new array.

        Examples
        --------
        >>> dok_array.fromkeys([(0, 1), (1, 0)], 2.5).toarray()
        array([[0. , 2.5],
               [2.5, 0. ]])
        """
        keys = list(dict.fromkeys(iterable))
        if not keys:
            raise ValueError("fromkeys: argument #1 must hold at least one position")
        coords = tuple(zip(*keys, strict=True)) if isinstance(keys[0], tuple) else (keys,)
        return cls((np.full(len(keys), value), coords))
