"""What every array holds, and the step between an array and its storage."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sptensor._arguments.shapes import as_size
from sptensor._typing import AnyStorage, DType, Shape

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray


CLASSES: dict[str, type[sparray]] = {}


class Holder:
    """An array's state and the properties read from it. Each family of methods builds on this."""

    __slots__ = ("__dict__", "__weakref__", "_maxprint", "_storage")

    format: ClassVar[str]
    _storage: Any
    _maxprint: int

    @property
    def shape(self) -> Shape:
        """The size of each axis, the dense tail included."""
        return self._storage.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._storage.shape)

    @property
    def sparse_ndim(self) -> int:
        """The number of leading axes that have indices."""
        return self.ndim - self.dense_ndim

    @property
    def dense_ndim(self) -> int:
        """The number of trailing axes that each entry stores in full."""
        return self._storage.data.ndim - 1

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self._storage.shape)

    @property
    def nnz(self) -> int:
        """The number of stored entries, explicit zeros and duplicates included."""
        return len(self._storage.data)

    @property
    def nbytes(self) -> int:
        """The bytes that the values and indices take."""
        storage = self._storage
        return sum(array.nbytes for array in (storage.data, *storage.index_arrays))

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._storage.data.dtype

    @property
    def device(self) -> str:
        """Where the array lives."""
        return self._storage.device

    @property
    def maxprint(self) -> int:
        """How many entries `str` shows."""
        return getattr(self, "_maxprint", 10)

    @maxprint.setter
    def maxprint(self, count: int) -> None:
        self._maxprint = as_size(type(self).__name__, "'maxprint'", count)

    def _with(self, storage: AnyStorage) -> Self:
        array = object.__new__(type(self))
        array._storage = storage
        return array


def wrap(storage: AnyStorage) -> sparray:
    """Return an array around trusted storage."""
    array = object.__new__(CLASSES[storage.format])
    array._storage = storage
    return array


def unwrap(value: Any) -> Any:
    """Return the storage of one of our arrays, and anything else as it is."""
    return value._storage if isinstance(value, Holder) else value
