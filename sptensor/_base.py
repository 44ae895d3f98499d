"""What the three array classes share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from sptensor._core import scalars
from sptensor._core.order import CANONICAL
from sptensor._methods import conversion, products
from sptensor._ops import adopt, canonical, elements, formats, forms, matmul
from sptensor._ops.shapes import as_axis
from sptensor._ops.subscripts import as_position
from sptensor._typing import Array, DType, Number, Shape
from sptensor._wrapping import CLASSES, Holder, operand, product, unwrap, wrap


class sparray(Holder):
    """The base class of `coo_array`, `csr_array` and `csc_array`."""

    __module__ = "sptensor"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    format: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "format"):
            CLASSES.setdefault(cls.format, cls)

    def __init__(
        self,
        arg1: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        copy: bool | None = None,
        *,
        device: object = None,
    ) -> None:
        function = type(self).__name__
        if not hasattr(self, "format"):
            raise TypeError(f"{function}: make a coo_array, csr_array or csc_array instead")
        self._storage = forms.build(function, self.format, unwrap(arg1), shape, dtype, copy, device)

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
    def T(self) -> sparray:
        """The array with its axes reversed."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: the array has no axes")
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"bool: the truth of an array of shape {self.shape} is ambiguous")
        return bool(self.item())

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("==: sparse arrays have no element-wise comparison; see array_equal")

    def __repr__(self) -> str:
        tail = f", dense_ndim={self.dense_ndim}" if self.dense_ndim else ""
        return (
            f"<{type(self).__name__}: shape={self.shape}{tail}, dtype={self.dtype}, "
            f"nnz={self.nnz}, device={self.device}>"
        )

    def __str__(self) -> str:
        entries, shown = formats.to_coordinates(self._storage), 10
        lines = [repr(self)]
        for k in range(min(self.nnz, shown)):
            value = np.array2string(entries.data[k, ...], threshold=8).replace("\n", "")
            lines.append(f"  {tuple(int(index[k]) for index in entries.coords)}  {value}")
        if self.nnz > shown:
            lines.append(f"  ... and {self.nnz - shown} more")
        return "\n".join(lines)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is never made dense unasked; call toarray()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if all(axes in ((-1,), (-2, -1)) for axes in options.get("axes", ())):
            options.pop("axes", None)  # `dense @= sparse` spells out the default.
        if ufunc is np.matmul and method == "__call__" and options.keys() <= {"out"}:
            a, b = (operand("matmul", f"argument #{k}", x) for k, x in enumerate(inputs, 1))
            (out,) = options.get("out", (None,))
            result = matmul.matmul("matmul", a, b, out)
            return product(result) if out is None else out
        raise TypeError(f"np.{ufunc.__name__} does not take a sparse array; call toarray() first")

    def __getitem__(self, key: Any) -> Any:
        storage = self._storage
        return elements.read(storage, as_position("__getitem__", key, storage.shape))[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        storage = self._storage
        position = as_position("__setitem__", key, storage.shape)
        element = scalars.store("__setitem__", "argument #2 'value'", value, storage.data.dtype)
        self._storage = elements.write(storage, position, element)

    def item(self, *position: Any) -> Number:
        """Return one element as a Python bool, int, float or complex.

        As in NumPy, it is named by an integer for each axis, by one offset into the flattened
        array, or by nothing if there is only one element.
        """
        storage, shape = self._storage, self.shape
        key = position[0] if len(position) == 1 and isinstance(position[0], tuple) else position
        if not key and self.size != 1:
            raise ValueError(f"item: give a position, since the array has shape {shape}")
        if len(key) <= 1 and len(key) != len(shape):
            (offset,) = as_position("item", key or 0, (self.size,))
            key = tuple(offset // math.prod(shape[i + 1 :]) % n for i, n in enumerate(shape))
        elif len(key) < len(shape):
            raise IndexError(f"item: got {len(key)} indices for an array of shape {shape}")
        return scalars.load(elements.read(storage, as_position("item", key, shape)))

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at one position, in the order they were given."""
        self._storage = canonical.coalesce(self._storage)

    def coalesce(self) -> Self:
        """Return a copy on which `sum_duplicates` has been called."""
        storage = self._storage
        return self._with(canonical.coalesce(storage).apart_from(storage))

    def eliminate_zeros(self) -> None:
        """Drop the entries whose stored value, or whole dense tail, is zero."""
        self._storage = canonical.without_zeros(self._storage)

    def transpose(self, axes: Sequence[int] | None = None, copy: bool = False) -> sparray:
        """Return the array with its axes permuted, or by default reversed.

        CSR becomes CSC and the other way round. An axis of the dense tail that would come before
        a sparse axis becomes sparse.
        """
        ndim, what = self.ndim, "argument #1 'axes'"
        if axes is None:
            order = tuple(range(ndim - 1, -1, -1))
        elif not np.iterable(axes):
            raise TypeError(f"transpose: {what} must be a sequence of axes, not {axes!r}")
        else:
            order = tuple(as_axis("transpose", f"an axis in {what}", a, ndim) for a in axes)
            if sorted(order) != list(range(ndim)):
                raise ValueError(f"transpose: {what} is {axes}, not an order of {ndim} axes")
        result = formats.transpose(self._storage, order)
        return wrap(result.apart_from(self._storage) if copy else result)

    copy = conversion.copy
    astype = conversion.astype
    to_device = conversion.to_device
    asformat = conversion.asformat
    tocoo = conversion.tocoo
    tocsr = conversion.tocsr
    tocsc = conversion.tocsc
    toarray = conversion.toarray
    __reduce__ = conversion.__reduce__
    check_format = conversion.check_format

    __matmul__ = products.__matmul__
    __rmatmul__ = products.__rmatmul__
    dot = products.dot
    tensordot = products.tensordot
    matvec = products.matvec
    rmatvec = products.rmatvec
    matmat = products.matvec
    rmatmat = products.rmatvec
