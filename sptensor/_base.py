"""What the three array classes share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import GenericAlias
from typing import Any, ClassVar, Self

import numpy as np

from sptensor._core.order import CANONICAL
from sptensor._methods import (
    conversion,
    display,
    elementwise,
    exchange,
    indexing,
    pickling,
    products,
    protocols,
    reductions,
    shaping,
)
from sptensor._ops import adopt, canonical, filters, formats, forms
from sptensor._ops.shapes import as_size
from sptensor._typing import Array, DType, Shape
from sptensor._wrapping import CLASSES, Holder, unwrap


class _Format:
    """A class's format, which an instance's own attribute must not hide."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, array: object, owner: type) -> str:
        return self.name

    def __set__(self, array: object, value: object) -> None:
        raise AttributeError("'format' cannot be set; call asformat()")


class sparray(Holder):
    """The base class of `coo_array`, `csr_array` and `csc_array`."""

    __module__ = "sptensor"
    __slots__ = ("__dict__", "_maxprint")
    __hash__ = None  # type: ignore[assignment]

    format: ClassVar[str]
    _maxprint: int

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "format") and CLASSES.setdefault(cls.format, cls) is cls:
            cls.format = _Format(cls.format)  # type: ignore[assignment]

    def __init__(
        self,
        arg1: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        copy: bool | None = None,
        *,
        device: object = None,
        maxprint: int | None = None,
    ) -> None:
        function = type(self).__name__
        if not hasattr(self, "format"):
            raise TypeError(f"{function}: make a coo_array, csr_array or csc_array instead")
        self._storage = forms.build(function, self.format, unwrap(arg1), shape, dtype, copy, device)
        if maxprint is not None:
            self.maxprint = maxprint

    __class_getitem__: Any = classmethod(GenericAlias)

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
    def data(self) -> Array:
        """The stored values. They can be written to, or replaced by as many others."""
        return self._storage.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        self._storage = adopt.with_values(f"{type(self).__name__}.data", self._storage, value)

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are sorted and have no duplicates.

        It is found from the indices. Assigning to it only asserts what is so.
        """
        return self._storage.order == CANONICAL

    @has_canonical_format.setter
    def has_canonical_format(self, claim: bool) -> None:
        if claim and not self.has_canonical_format:
            raise ValueError("has_canonical_format: the indices are not so; call sum_duplicates()")

    @property
    def maxprint(self) -> int:
        """How many entries `str` shows."""
        return getattr(self, "_maxprint", 10)

    @maxprint.setter
    def maxprint(self, count: int) -> None:
        self._maxprint = as_size(type(self).__name__, "'maxprint'", count)

    @property
    def T(self) -> sparray:
        """The array with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> sparray:
        """The array with its last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT: it takes two axes, but the shape is {self.shape}")
        return self.transpose([*range(self.ndim - 2), -1, -2])

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: the array has no axes")
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"bool: the truth of an array of shape {self.shape} is ambiguous")
        return bool(self.item())

    def __repr__(self) -> str:
        tail = f", dense_ndim={self.dense_ndim}" if self.dense_ndim else ""
        return (
            f"<{type(self).__name__}: shape={self.shape}{tail}, dtype={self.dtype}, "
            f"nnz={self.nnz}, device={self.device}>"
        )

    def __str__(self) -> str:
        entries, shown = formats.to_coordinates(self.to_device("cpu")._storage), self.maxprint
        lines = [repr(self)]
        for k in range(min(self.nnz, shown)):
            value = np.array2string(entries.data[k, ...], threshold=8).replace("\n", "")
            lines.append(f"  {tuple(int(index[k]) for index in entries.coords)}  {value}")
        if self.nnz > shown:
            lines.append(f"  ... and {self.nnz - shown} more")
        return "\n".join(lines)

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at one position, in the order they were given."""
        self._storage = canonical.coalesce(self._storage)

    def coalesce(self) -> Self:
        """Return a copy on which `sum_duplicates` has been called."""
        storage = self._storage
        return self._with(canonical.coalesce(storage).apart_from(storage))

    def eliminate_zeros(self) -> None:
        """Drop the entries whose stored value, or whole dense tail, is zero."""
        self._storage = filters.without_zeros(self._storage)

    copy = conversion.copy
    astype = conversion.astype
    to_device = conversion.to_device
    asformat = conversion.asformat
    tocoo = conversion.tocoo
    tocsr = conversion.tocsr
    tocsc = conversion.tocsc
    toarray = conversion.toarray
    todense = conversion.todense
    __getstate__ = pickling.__getstate__
    __reduce__ = pickling.__reduce__
    __reduce_ex__ = pickling.__reduce_ex__
    check_format = conversion.check_format

    to_scipy = exchange.to_scipy
    to_torch = exchange.to_torch
    __array__ = exchange.__array__
    _repr_html_ = display._repr_html_

    __matmul__ = products.__matmul__
    __rmatmul__ = products.__rmatmul__
    dot = products.dot
    tensordot = products.tensordot
    matvec = products.matvec
    rmatvec = products.rmatvec
    matmat = products.matmat
    rmatmat = products.rmatmat

    transpose = shaping.transpose
    reshape = shaping.reshape
    resize = shaping.resize
    squeeze = shaping.squeeze
    ravel = shaping.ravel

    __getitem__ = indexing.__getitem__
    __setitem__ = indexing.__setitem__
    __iter__ = indexing.__iter__
    item = indexing.item
    nonzero = indexing.nonzero
    diagonal = indexing.diagonal
    setdiag = indexing.setdiag
    trace = indexing.trace

    __add__, __radd__ = elementwise.operators(np.add)
    __sub__, __rsub__ = elementwise.operators(np.subtract)
    __mul__, __rmul__ = elementwise.operators(np.multiply)
    __truediv__, __rtruediv__ = elementwise.operators(np.divide)
    __floordiv__, __rfloordiv__ = elementwise.operators(np.floor_divide)
    __mod__, __rmod__ = elementwise.operators(np.remainder)
    __lshift__, __rlshift__ = elementwise.operators(np.left_shift)
    __rshift__, __rrshift__ = elementwise.operators(np.right_shift)
    __and__, __rand__ = elementwise.operators(np.bitwise_and)
    __or__, __ror__ = elementwise.operators(np.bitwise_or)
    __xor__, __rxor__ = elementwise.operators(np.bitwise_xor)
    __pow__, __rpow__ = elementwise.__pow__, elementwise.operator(np.power, reflected=True)
    # As in SciPy, these two make a new array.
    __iadd__, __isub__ = __add__, __sub__
    __imul__, __itruediv__ = elementwise.in_place(np.multiply), elementwise.in_place(np.divide)
    __eq__ = elementwise.equality(np.equal)
    __ne__ = elementwise.equality(np.not_equal)
    __lt__ = elementwise.operator(np.less)
    __le__ = elementwise.operator(np.less_equal)
    __gt__ = elementwise.operator(np.greater)
    __ge__ = elementwise.operator(np.greater_equal)
    multiply = elementwise.named_operator(np.multiply)
    maximum = elementwise.named_operator(np.maximum)
    minimum = elementwise.named_operator(np.minimum)
    power = elementwise.power

    __neg__ = elementwise.__neg__
    __pos__ = elementwise.unary(np.positive)
    __abs__ = elementwise.unary(np.absolute)
    __round__ = elementwise.__round__
    real = property(elementwise.real)
    imag = property(elementwise.imag)
    conj = conjugate = elementwise.conjugate
    __invert__ = elementwise.unary(np.invert)
    arcsin = elementwise.unary(np.arcsin)
    arcsinh = elementwise.unary(np.arcsinh)
    arctan = elementwise.unary(np.arctan)
    arctanh = elementwise.unary(np.arctanh)
    ceil = elementwise.unary(np.ceil)
    deg2rad = elementwise.unary(np.deg2rad)
    expm1 = elementwise.unary(np.expm1)
    floor = elementwise.unary(np.floor)
    log1p = elementwise.unary(np.log1p)
    rad2deg = elementwise.unary(np.rad2deg)
    rint = elementwise.unary(np.rint)
    sign = elementwise.unary(np.sign)
    sin = elementwise.unary(np.sin)
    sinh = elementwise.unary(np.sinh)
    sqrt = elementwise.unary(np.sqrt)
    tan = elementwise.unary(np.tan)
    tanh = elementwise.unary(np.tanh)
    trunc = elementwise.unary(np.trunc)

    sum = reductions.sum
    mean = reductions.mean
    var = reductions.var
    std = reductions.std
    count_nonzero = reductions.count_nonzero
    any = reductions.any_
    all = reductions.all_
    min = reductions.extreme("min", "minimum, in which NaN wins")
    max = reductions.extreme("max", "maximum, in which NaN wins")
    nanmin = reductions.extreme("nanmin", "minimum of what is not NaN")
    nanmax = reductions.extreme("nanmax", "maximum of what is not NaN")
    argmin = reductions.place_of("min")
    argmax = reductions.place_of("max")

    __array_priority__ = 10.1
    __array_ufunc__ = protocols.__array_ufunc__
    __array_function__ = protocols.__array_function__
    __sizeof__ = protocols.__sizeof__
    __dask_tokenize__ = protocols.__dask_tokenize__
    # A slice is never a view. Dask asks this when it rechunks on a cluster.
    base: ClassVar[None] = None
