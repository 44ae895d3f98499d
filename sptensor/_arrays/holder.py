"""The state of an array, and wrapping and unwrapping its storage."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sptensor._arguments.formats import STORAGE_FORMATS
from sptensor._arguments.shapes import as_size
from sptensor._ops.products.spmm import try_matrix_times_dense
from sptensor._structure.convert import convert
from sptensor._typing import AnyStorage, Array, DType, Shape

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray

# The class of each format, registered by `sparray.__init_subclass__`.
FORMAT_CLASSES: dict[str, type[sparray]] = {}


class ArrayBase:
    """The base of every mixin: an array's storage, and the properties read from it."""

    __slots__ = ("__dict__", "__weakref__", "_maxprint", "_storage")

    format: ClassVar[str]
    _storage: Any
    _maxprint: int

    @property
    def shape(self) -> Shape:
        """The size of each axis, the dense tail included.

        It cannot be assigned to; use `reshape` or `resize`.

        Examples
        --------
        >>> coo_array((2, 3, 4)).shape
        (2, 3, 4)
        """
        return self._storage.shape

    @property
    def ndim(self) -> int:
        """The number of axes, sparse and dense together.

        Examples
        --------
        >>> coo_array((2, 3, 4)).ndim
        3
        """
        return len(self._storage.shape)

    @property
    def sparse_ndim(self) -> int:
        """The number of leading axes that have indices.

        It equals `ndim` unless the array has a dense tail.

        Examples
        --------
        >>> coo_array((np.ones((2, 8)), ([3, 70],)), shape=(100, 8)).sparse_ndim
        1
        """
        return self.ndim - self.dense_ndim

    @property
    def dense_ndim(self) -> int:
        """The number of trailing axes that each entry stores in full.

        These axes are the *dense tail*. Only a `coo_array` can have one.

        Examples
        --------
        >>> coo_array((np.ones((2, 8, 4)), ([3, 70],)), shape=(100, 8, 4)).dense_ndim
        2
        """
        return self._storage.data.ndim - 1

    @property
    def size(self) -> int:
        """The number of elements, stored or not.

        This is NumPy's meaning, the product of the shape. SciPy's ``size`` is `nnz`.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.size, a.nnz
        (6, 3)
        """
        return math.prod(self.shape)

    @property
    def nnz(self) -> int:
        """The number of stored entries, explicit zeros and duplicates included.

        An entry with a dense tail counts once. `count_nonzero` counts the nonzero elements.

        Examples
        --------
        >>> coo_array(([1, 0, 4], ([0, 1, 0],))).nnz
        3
        """
        return len(self._storage.data)

    @property
    def nbytes(self) -> int:
        """The number of bytes in the values and the index arrays.

        Memory that is shared with another array is counted too.

        Examples
        --------
        >>> csr_array([[1.0, 0.0], [0.0, 2.0]]).nbytes  # 2 values, 2 indices and 3 offsets
        36
        """
        storage = self._storage
        return sum(array.nbytes for array in (storage.data, *storage.index_arrays))

    @property
    def dtype(self) -> DType:
        """The dtype of the values.

        It cannot be assigned to; use `astype`.

        Examples
        --------
        >>> csr_array([[1, 0]], dtype="float32").dtype
        dtype('float32')
        """
        return self._storage.data.dtype

    @property
    def device(self) -> str:
        """The device that holds the array: "cpu", or a GPU such as "cuda:0".

        `to_device` copies the array to another one.

        Examples
        --------
        >>> csr_array([[1, 0]]).device
        'cpu'
        """
        return self._storage.device

    @property
    def maxprint(self) -> int:
        """The number of entries that `str` shows, by default 10.

        It can be assigned to, and applies to this array alone.

        Examples
        --------
        >>> a = csr_array([[1, 0, 2], [0, 0, 4]])
        >>> a.maxprint = 1
        >>> print(a)
        <csr_array: shape=(2, 3), dtype=int64, nnz=3, device=cpu>
          (0, 0)  1
          ... and 2 more
        """
        return getattr(self, "_maxprint", 10)

    @maxprint.setter
    def maxprint(self, count: int) -> None:
        self._maxprint = as_size(type(self).__name__, "'maxprint'", count)

    def _with_storage(self, storage: AnyStorage) -> Self:
        """Return an array of this class around `storage`, without calling `__init__`."""
        array = object.__new__(type(self))
        array._storage = storage
        return array

    # The formats in `converted/` override the methods below.

    def _as_entries(self) -> AnyStorage:
        """Return storage in the array's own order of entries, in whichever format is cheapest."""
        return self._storage

    def _like(self, function: str, storage: AnyStorage) -> sparray:
        """Return the elements of `storage` in this array's format."""
        return wrap_as(function, storage, self.format)

    def _finish(self, operation: str, result: Any, other: Any = None) -> Any:
        """Return the result of an operation with `other` in the format that users get."""
        return result

    def _map_values(self, operation: str, change: Callable[[AnyStorage], AnyStorage]) -> Self:
        """Apply an element-wise operation that maps zero to zero."""
        return self._with_storage(change(self._storage))

    def _try_times_dense(self, function: str, dense: Any) -> Array | None:
        """Return self @ dense if the format has a direct route for it, and otherwise None."""
        # 4.1x for CSR with 500 entries times a vector.
        return try_matrix_times_dense(function, self._storage, dense)

    def _try_dense_times(self, function: str, dense: Any) -> Array | None:
        """The same for dense @ self."""
        return None

    def _own_kernel(self) -> Callable[[Array, Array], Any] | None:
        """Return kernel(out, dense), if the format multiplies without converting to storage."""
        return None


def wrap(storage: AnyStorage) -> sparray:
    """Return an array around `storage`, which is not validated again."""
    array = object.__new__(FORMAT_CLASSES[storage.format])
    array._storage = storage
    return array


def wrap_as(function: str, storage: AnyStorage, format: str | None) -> sparray:
    """Return an array in a format whose name has been checked, or else in that of `storage`."""
    if format is None or format == storage.format:
        return wrap(storage)
    if format in STORAGE_FORMATS:
        return wrap(convert(function, storage, format))
    return FORMAT_CLASSES[format]._wrap(function, storage)  # type: ignore[attr-defined]


def unwrap(value: Any) -> Any:
    """Return the storage of an sptensor array, and any other value unchanged."""
    return value._storage if isinstance(value, ArrayBase) else value
