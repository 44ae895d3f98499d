"""The array class: stored entries and a fill value. Its operations live in the other modules."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sptensor._arguments.messages import dense_advice
from sptensor._arguments.values import as_values, optional_dtype, unbroadcast
from sptensor._arrays.holder import unwrap, wrap
from sptensor._backend.cpu.arrays import copy_array, take
from sptensor._backend.cpu.groups import group_coordinates
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, require_cpu, to_coordinates
from sptensor._ops.construct import foreign, frames, parse
from sptensor._ops.shape.reshape import with_axis
from sptensor._structure import union
from sptensor._structure.broadcast import broadcast_to, can_broadcast
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.empty import empty_storage
from sptensor._tuning.operations import MAX_DEFERRED_STEPS
from sptensor._typing import AnyStorage, DType, Shape
from sptensor._typing import Array as Dense
from sptensor.array_api import _fills
from sptensor.array_api._declare import HANDLERS, document_properties
from sptensor.array_api._zeros import Coords, SignedZeros, from_signs, to_signs

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# Called, once, when the first Array is made.
ON_FIRST_USE: list[Callable[[], None]] = []


@document_properties
class Array(NDArrayOperatorsMixin):
    """A sparse array whose unstored elements all have one value, the fill value.

    Every operation gives NumPy's answer on the dense equivalent, as an `Array`. NumPy's
    operators, ufuncs and functions apply, as do the methods of an ndarray that repeat them.

    Parameters
    ----------
    x : array_like or sparse array
        A dense array, or a sparse one of sptensor, SciPy, PyTorch or pydata/sparse.
    fill_value : scalar, optional
        For a dense `x` or an `Array`, the value to leave out. For another sparse array, the value
        of its unstored elements. By default that of `x`, or 0.
    dtype : dtype, optional
        The dtype, by default that of `x`.

    Examples
    --------
    >>> import sptensor.array_api as xp
    >>> x = xp.Array([1.0, np.nan, 3.0], fill_value=np.nan)
    >>> x + 1
    <Array: shape=(3,), dtype=float64, nnz=2, fill_value=nan>
    >>> float(np.nanmean(x))
    2.0
    """

    __module__ = "sptensor.array_api"
    __slots__ = ("__weakref__", "_fill", "_shape", "_sorting", "_stored", "_zeros")
    __array_priority__ = 12.0  # Dask picks the chunk type with the highest.
    __hash__ = None  # type: ignore[assignment]

    # Scalar entries without duplicates, which broadcast to `_shape`: an axis of size 1 here stands
    # for any size there. An array with no axes has no entries, and its element is the fill.
    _stored: Coordinates
    # `_stored` is sorted, unless it shares the values of a caller's unsorted array. Then this holds
    # the sorted coordinates, and the permutation that sorts the values.
    _sorting: tuple[list[Dense], Dense] | None
    _shape: Shape
    _fill: Any
    # Set if the unstored zeros differ in sign, which they do only along axes of `_stored`.
    _zeros: SignedZeros | None

    def __init__(self, x: Any, fill_value: Any = None, dtype: Any = None) -> None:
        self._assign(convert("Array", x, fill_value, optional_dtype("Array", dtype), copy=None))

    def _assign(self, other: Array) -> None:
        self._stored, self._sorting = other._stored, other._sorting
        self._shape, self._fill, self._zeros = other._shape, other._fill, other._zeros

    @property
    def _unstored(self) -> SignedZeros:
        """The unstored elements, whether or not their signs differ."""
        return self._zeros or SignedZeros.from_table(self._fill)

    @property
    def _compact(self) -> Coordinates:
        """The entries in canonical order, not yet broadcast to the shape."""
        stored = self._stored
        if self._sorting is None:
            return stored
        coords, order = self._sorting
        return Coordinates(take(stored.data, order), coords, stored.shape, CANONICAL)

    def _entries(self, function: str) -> Coordinates:
        """Return the entries in canonical order, broadcast to the shape."""
        return coalesce(to_coordinates(broadcast_to(function, self._compact, self._shape)))

    def _exposed(self) -> Any:
        """Return the entries as a `coo_array`, whose values are this array's own."""
        if self._stored.shape != self._shape:
            self._assign(new(self._entries("Array"), self._fill, zeros=self._zeros))
        return wrap(self._stored)

    @property
    def shape(self) -> Shape:
        """The size of each axis.

        >>> x.shape
        (1, 3)
        """
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> x.ndim
        2
        """
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not.

        >>> x.size
        3
        """
        return math.prod(self._shape)

    @property
    def dtype(self) -> DType:
        """The dtype of the elements.

        >>> x.dtype
        dtype('int64')
        """
        return self._stored.data.dtype

    @property
    def device(self) -> str:
        """The device, which is always "cpu".

        >>> x.device
        'cpu'
        """
        return "cpu"

    @property
    def fill_value(self) -> Any:
        """The value of every unstored element. An array with no axes stores nothing.

        >>> x.fill_value
        np.int64(1)
        """
        return self._fill

    @property
    def nnz(self) -> int:
        """The number of stored entries. Some may equal the fill value.

        >>> x.nnz
        1
        """
        return len(self._stored.data) * self.size // max(math.prod(self._stored.shape), 1)

    @property
    def nbytes(self) -> int:
        """The number of bytes in the values and the coordinates.

        >>> x.nbytes
        16
        """
        return wrap(self._stored).nbytes

    @property
    def coords(self) -> tuple[Dense, ...]:
        """For each axis, the read-only index of each stored entry. No position is repeated.

        >>> x.coords[1]
        array([2], dtype=int32)
        """
        return tuple(self._exposed().coords)

    @property
    def data(self) -> Dense:
        """The value of each stored entry.

        >>> x.data
        array([5])
        """
        return self._exposed().data

    @property
    def T(self) -> Array:
        """The array with its axes reversed.

        >>> x.T.shape
        (3, 1)
        """
        return HANDLERS[np.transpose](self)

    @property
    def mT(self) -> Array:
        """The array with its last two axes exchanged.

        >>> x.mT.shape
        (3, 1)
        """
        return HANDLERS[np.matrix_transpose](self)

    @property
    def real(self) -> Array:
        """The real parts.

        >>> x.real.toarray()
        array([[1, 1, 5]])
        """
        return HANDLERS[np.real](self)

    @property
    def imag(self) -> Array:
        """The imaginary parts.

        >>> x.imag.toarray()
        array([[0, 0, 0]])
        """
        return HANDLERS[np.imag](self)

    def toarray(self) -> Dense:
        """Return the dense equivalent.

        Returns
        -------
        ndarray
            A new array with every element.

        Examples
        --------
        >>> import sptensor.array_api as xp
        >>> xp.asarray(st.coo_array([0, 2]), fill_value=7).toarray()
        array([7, 2])
        """
        entries = self._stored if self._stored.shape == self._shape else self._entries("toarray")
        return _fills.filled(
            "toarray", entries, self._zeros.to_table() if self._zeros else self._fill
        )

    todense = to_numpy = toarray  # The names that pydata/sparse and xarray use.

    def to_pydata(self) -> Any:
        """Return a copy for pydata/sparse.

        Returns
        -------
        sparse.COO
            The same entries and fill value.

        Examples
        --------
        >>> import sparse
        >>> import sptensor.array_api as xp
        >>> xp.asarray([1, 2], fill_value=1).to_pydata().fill_value
        np.int64(1)
        """
        sparse, entries = import_module("sparse"), self._entries("to_pydata")
        coords = np.array(entries.coords, np.intp).reshape(self.ndim, len(entries.data))
        options = {"has_duplicates": False, "sorted": True, "fill_value": self._fill}
        return sparse.COO(coords, entries.data.copy(), self._shape, **options)

    def to_device(self, device: object, /, *, stream: object = None) -> Self:
        """Return the array itself, since the only device is the CPU.

        Parameters
        ----------
        device : str
            Must be "cpu".
        stream : None
            Must be None.

        Returns
        -------
        Array
            This array.

        Examples
        --------
        >>> import sptensor.array_api as xp
        >>> xp.ones(3).to_device("cpu").device
        'cpu'
        """
        check_device("to_device", device)
        if stream is not None:
            raise ValueError("to_device: 'stream' must be None on the CPU")
        return self

    def item(self) -> Any:
        """Return the only element.

        Returns
        -------
        bool, int, float or complex
            The element as a Python number.

        Examples
        --------
        >>> import sptensor.array_api as xp
        >>> xp.sum(xp.ones((10**6, 10**6))).item()
        1000000000000.0
        """
        return self._only("item", ValueError).item()

    def _only(self, function: str, error: type[Exception] = TypeError) -> Any:
        if self.size != 1:
            raise error(f"{function}: the array must have one element, but has shape {self._shape}")
        return self._stored.data[0] if len(self._stored.data) else self._fill

    def __bool__(self) -> bool:
        return bool(self._only("bool", ValueError))

    def __int__(self) -> int:
        return int(self._only("int").item())

    def __float__(self) -> float:
        return float(self._only("float").item())

    def __complex__(self) -> complex:
        return complex(self._only("complex").item())

    def __index__(self) -> int:
        if self._shape:
            raise TypeError(f"an array of shape {self._shape} is not an integer")
        return operator.index(self._fill)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len: the array has no axes")
        return self._shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(HANDLERS[np.any](self == value))

    def __getitem__(self, key: Any, /) -> Array:
        return HANDLERS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        self._assign(HANDLERS[operator.setitem](self, key, value))

    def __imatmul__(self, other: Any, /) -> Self:
        return self.__array_ufunc__(np.matmul, "__call__", self, other, out=(self,))

    def __repr__(self) -> str:
        described = f"shape={self._shape}, dtype={self.dtype}, nnz={self.nnz}"
        return f"<Array: {described}, fill_value={self._fill!s}>"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (wrap(self._entries("pickle")), self._fill.item()), self.__getstate__()

    def __getstate__(self) -> dict[str, Dense] | None:
        """Return the signs of the unstored zeros, for pickles and files. Empty ones mean lost."""
        if self._zeros is None:
            return None
        if not self._zeros.fit_table(self.nnz):
            return {"signs": np.empty(0, np.uint8)}
        return {"signs": to_signs(self._zeros.to_table())}

    def __setstate__(self, state: dict[str, Dense]) -> None:
        signs = state["signs"]
        if signs.dtype != np.uint8 or kind(self.dtype) not in "fc" or self.size < 2:
            raise ValueError(f"Array: 'signs' of {signs.dtype} do not belong to {self}")
        if not signs.size:
            self._zeros = SignedZeros.lost(self._fill, self._shape)
        elif signs.ndim == self.ndim and can_broadcast(signs.shape, self._shape):
            self._zeros = SignedZeros.from_table(from_signs(signs, self._fill))
        else:
            raise ValueError(f"Array: 'signs' has shape {signs.shape}, and the array {self._shape}")

    def __copy__(self) -> Array:
        return HANDLERS[np.copy](self)

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Dense:
        if self._shape and self.size:
            advice = dense_advice(self._shape, self.dtype)
            raise TypeError(f"a sparse array does not become dense by itself; {advice}")
        return np.asarray(self.toarray(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return HANDLERS[np.ufunc](ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return HANDLERS[np.ndarray.__array_function__](function, types, args, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *VERSIONS):
            raise ValueError(f"'api_version' is {api_version!r}, but must be one of {VERSIONS}")
        return sys.modules["sptensor.array_api"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False:
            raise BufferError("DLPack holds only dense arrays, so a sparse one must be copied")
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return self.toarray().__dlpack__(**{k: v for k, v in options.items() if v is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()


def check_device(function: str, device: object) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f"{function}: 'device' is {device!r}, but an Array is always on the 'cpu'")


def new(
    entries: AnyStorage, fill: Any, shape: Shape | None = None, zeros: SignedZeros | None = None
) -> Array:
    """Return an array of trusted entries, broadcast to `shape`. The fill has their dtype."""
    stored = coalesce(sparsify_tail(to_coordinates(entries), len(entries.shape)))
    shape = stored.shape if shape is None else shape
    if len(stored.data) and (not stored.shape or 0 in shape):
        return constant(stored.data[0] if not stored.shape else fill, shape)
    if zeros and math.prod(shape) == 1:
        fill = zeros.to_table().flat[0]
    if zeros:
        zeros = _fitted(zeros, fill, shape, len(stored.data)) if math.prod(shape) > 1 else None
    if not len(stored.data) and stored.shape != shape:
        stored = to_coordinates(empty_storage("", "coo", shape, stored.data.dtype))
    for _ in range(len(shape) - len(stored.shape)):
        stored = to_coordinates(with_axis("", stored, 0))
    while ON_FIRST_USE:
        ON_FIRST_USE.pop()()
    array = object.__new__(Array)
    array._stored, array._sorting, array._shape, array._fill = stored, None, shape, fill
    array._zeros = zeros
    return array


def _fitted(zeros: SignedZeros, fill: Any, shape: Shape, nnz: int) -> SignedZeros:
    """Give the zeros as many axes as the array, and keep their function from nesting too deep."""
    if len(zeros.shape) < len(shape):
        zeros = zeros.rearranged((1,) * (len(shape) - len(zeros.shape)) + zeros.shape, list)
    if zeros.depth <= MAX_DEFERRED_STEPS:
        return zeros
    return (
        SignedZeros.from_table(zeros.to_table())
        if zeros.fit_table(nnz)
        else SignedZeros.lost(fill, zeros.shape)
    )


def unshared(x: Array, entries: AnyStorage, shape: Shape, zeros: SignedZeros | None) -> Array:
    """As `new` with the fill of `x`, and with a copy of the values if they are still its own."""
    result = new(entries, x._fill, shape, zeros)
    if np.may_share_memory(result._stored.data, x._stored.data):
        result._stored = result._stored.with_data(copy_array(result._stored.data))
    return result


def rearranged(
    x: Array, entries: AnyStorage, shape: Shape, source: Callable[[Coords], Coords]
) -> Array:
    """Return the array whose element at `coords` is that of `x` at ``source(coords)``."""
    return unshared(x, entries, shape, x._zeros and x._zeros.rearranged(shape, source))


def constant(fill: Any, shape: Shape = ()) -> Array:
    """Return an array that stores nothing. `fill` is a NumPy scalar."""
    return new(empty_storage("", "coo", shape, fill.dtype), fill)


def from_dense(dense: Any, fill: Any = None) -> Array:
    """Return the array that leaves out `fill`, by default the commonest value."""
    if not dense.ndim:
        return constant(dense[()])
    distinct = unbroadcast(dense)
    fill = _fills.commonest(distinct) if fill is None else fill
    return new(_fills.entries_of_dense(distinct, fill), fill, dense.shape)


def with_fill(function: str, x: Array, fill: Any) -> Array:
    """Return the same elements with another fill. Those that had the old one become entries."""
    if not x.size:
        return constant(fill, x.shape)
    own = np.array([x._fill])
    if not _fills.differs(own, fill, signed=False)[0]:  # Equal, but maybe for the sign of zero.
        if x._zeros is None and not _fills.differs(own, fill)[0]:
            return new(x._compact, fill, x.shape)
        if x.size > 1:
            return new(x._compact, fill, x.shape, x._unstored)
    return storing_all_but(function, x, fill)


def storing_all_but(function: str, x: Array, fill: Any) -> Array:
    """Store every element whose bits are not those of `fill`. With no axes, `x` gets one."""
    shape, entries = x.shape or (1,), x._compact
    missing = _fills.entries_of_dense(np.atleast_1d(x._unstored.to_table()), fill)
    if not len(entries.data):
        return new(missing, fill, shape)
    if len(entries.data) < math.prod(entries.shape):
        missing = coalesce(to_coordinates(broadcast_to(function, missing, entries.shape)))
        entries = union.overlay(missing, entries)
    return new(_fills.without_fill(entries, fill), fill, shape)


def is_sparse(x: object) -> bool:
    return isinstance(unwrap(x), AnyStorage) or foreign.is_sparse(x) or frames.has_sparse_columns(x)


def convert(
    function: str, x: Any, fill_value: Any = None, dtype: DType | None = None, copy: Any = False
) -> Array:
    """Return `x` as an Array: itself, if nothing has to change.

    `copy` is as in `asarray`. By default the values are borrowed, for the length of one call.
    """
    if isinstance(x, Array):
        if dtype is not None or copy:
            x = HANDLERS[np.astype](x, x.dtype if dtype is None else dtype, copy=bool(copy))
        if fill_value is None:
            return x
        fill = _fills.as_fill(function, fill_value, x.dtype)
        return with_fill(function, x, fill) if x.ndim else x
    if not is_sparse(x):
        dense = as_values(function, "the array", x, dtype)
        fill_value = 0 if fill_value is None else fill_value
        return from_dense(dense, _fills.as_fill(function, fill_value, dense.dtype))
    storage, own_fill = _entries_and_fill(function, x, copy)
    array = _sharing(to_coordinates(require_cpu(function, storage)), own_fill)
    if dtype is not None:
        array = HANDLERS[np.astype](array, dtype, copy=False)
    if fill_value is not None and (array.ndim or not len(storage.data)):
        array._fill = _fills.as_fill(function, fill_value, array.dtype)
    return array


def _entries_and_fill(function: str, x: Any, copy: bool | None) -> tuple[AnyStorage, Any]:
    # Other libraries move their values when they tidy, so those are shared only on request.
    if foreign.is_sparse(x) and hasattr(x, "fill_value") and x.ndim:  # From pydata/sparse.
        parts = foreign.stored_parts(x)
        storage = parse.from_foreign(function, parts, None, copy is not False or None)
        return storage, storage.data.dtype.type(x.fill_value)
    if copy is False:
        storage = parse.borrow(function, "the array", unwrap(x))
    else:
        storage = parse.from_array(function, "the array", unwrap(x), None, copy)
    return storage, storage.data.dtype.type(0)


def _sharing(entries: Coordinates, fill: Any) -> Array:
    """As `new`, but unsorted entries without duplicates stay in place, and share their values."""
    entries = sparsify_tail(entries, len(entries.shape))
    if not entries.shape or entries.order == CANONICAL:
        return new(entries, fill)
    coords, runs, order = group_coordinates(entries.coords, entries.shape)
    if order is None or len(runs) <= len(entries.data):
        return new(entries, fill)
    array = constant(fill, entries.shape)
    array._stored, array._sorting = entries, (coords, order)
    return array


def to_dense(function: str, x: Any) -> Dense:
    return convert(function, x).toarray() if is_sparse(x) else as_values(function, "the array", x)
