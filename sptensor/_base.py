"""What the three array classes share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, cast

import numpy as np

from sptensor._core import scalars
from sptensor._core.checks import Arg, check_dtype, check_size
from sptensor._core.order import CANONICAL
from sptensor._ops import adopt, canonical, dense, elements, formats, forms, matmul
from sptensor._ops.devices import require_cpu
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand, as_operand, is_operand, with_dtype
from sptensor._ops.shapes import as_axis
from sptensor._ops.subscripts import as_position
from sptensor._ops.times_dense import try_matrix_times_dense
from sptensor._ops.values import as_dtype, check_writable
from sptensor._typing import Array, DType, Number, Shape

if TYPE_CHECKING:
    from sptensor._compressed import csc_array, csr_array
    from sptensor._coo import coo_array

_CLASSES: dict[str, type[sparray]] = {}


def wrap(storage: AnyStorage) -> sparray:
    """Return an array around trusted storage."""
    array = object.__new__(_CLASSES[storage.format])
    array._storage = storage
    return array


def unwrap(value: Any) -> Any:
    """Return the storage of one of our arrays, and anything else as it is."""
    return value._storage if isinstance(value, sparray) else value


def operand(function: str, what: str, value: Any) -> Operand:
    return as_operand(function, what, unwrap(value))


def product(result: Operand) -> Any:
    """Return a product as users get it: a sparse array, a dense one or a NumPy scalar."""
    if isinstance(result, np.ndarray):
        return result if result.ndim else result[()]
    return wrap(result)


class sparray:
    """The base class of `coo_array`, `csr_array` and `csc_array`."""

    __module__ = "sptensor"
    __slots__ = ("__weakref__", "_storage")
    __hash__ = None  # type: ignore[assignment]

    format: ClassVar[str]
    _storage: Any

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "format"):
            _CLASSES.setdefault(cls.format, cls)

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
        require_cpu(function, device)
        self._storage = forms.build(function, self.format, unwrap(arg1), shape, dtype, copy)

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
        return "cpu"

    @property
    def data(self) -> Array:
        """The stored values. They can be written to, or replaced by as many others."""
        return self._storage.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        function, storage = f"{type(self).__name__}.data", self._storage
        array = adopt.values(function, "'data'", value, None, None)
        check_size(function, Arg(array, "data", 0), storage.data.shape)
        self._storage = storage.with_data(array)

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

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles go through the public constructor, which validates them and outlives any layout.
        storage = self._storage
        indices = tuple(index.view() for index in storage.index_arrays)
        parts = (indices,) if self.format == "coo" else indices
        return type(self), ((storage.data.view(), *parts), storage.shape)

    def __getitem__(self, key: Any) -> Any:
        storage = self._storage
        return elements.read(storage, as_position("__getitem__", key, storage.shape))[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        storage = self._storage
        position = as_position("__setitem__", key, storage.shape)
        element = scalars.store("__setitem__", "argument #2 'value'", value, storage.data.dtype)
        self._storage = elements.write(storage, position, element)

    def __matmul__(self, other: Any) -> Any:
        if (result := try_matrix_times_dense(self._storage, other)) is not None:
            return result
        if not is_operand(unwrap(other)):
            return NotImplemented
        b = operand("matmul", "argument #2 'b'", other)
        return product(matmul.matmul("matmul", self._storage, b))

    def __rmatmul__(self, other: Any) -> Any:
        if not is_operand(unwrap(other)):
            return NotImplemented
        a = operand("matmul", "argument #1 'a'", other)
        return product(matmul.matmul("matmul", a, self._storage))

    def dot(self, other: Any) -> Any:
        """Return the product as np.dot defines it: for matrices and vectors, ``self @ other``."""
        if np.isscalar(other):
            return wrap(matmul.scaled("dot", self._storage, other))
        b = operand("dot", "argument #1 'other'", other)
        return product(matmul.dot("dot", self._storage, b))

    def tensordot(self, other: Any, axes: Any = 2) -> Any:
        """Return ``tensordot(self, other, axes)``."""
        b = operand("tensordot", "argument #1 'other'", other)
        return product(matmul.tensordot("tensordot", self._storage, b, axes))

    def matvec(self, x: Any) -> Any:
        """Return ``self @ x``. With its three kin, it lets SciPy's solvers take the array."""
        if (result := try_matrix_times_dense(self._storage, x)) is not None:
            return result
        b = operand("matvec", "argument #1 'x'", x)
        return product(matmul.matmul("matvec", self._storage, b))

    def rmatvec(self, x: Any) -> Any:
        """Return the conjugate transpose times `x`."""
        b = operand("rmatvec", "argument #1 'x'", x)
        return product(matmul.adjoint_times("rmatvec", self._storage, b))

    matmat = matvec
    rmatmat = rmatvec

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

    def _with(self, storage: AnyStorage) -> Self:
        array = object.__new__(type(self))
        array._storage = storage
        return array

    def copy(self) -> Self:
        """Return an array that shares no memory with this one."""
        return self._with(self._storage.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Self:
        """Return the array with another dtype. Duplicates are merged before the cast."""
        dtype = as_dtype("astype", "argument #1 'dtype'", dtype)
        if dtype == self.dtype:
            return self.copy() if copy else self
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"astype: cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
        result = with_dtype(self._storage, dtype)
        return self._with(result.apart_from(self._storage) if copy else result)

    def to_device(self, device: object) -> Self:
        """Return the array on `device`: itself, if it is there already."""
        require_cpu("to_device", device)
        return self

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

    def check_format(self, full_check: bool = True) -> None:
        """Validate the storage again, and raise ValueError if it is not sound.

        Only changing indices that were shared with ``copy=False`` can make it so. The check is
        always the full one.
        """
        storage = self._storage
        parts, shape = self.__reduce__()[1]
        fresh = forms.build("check_format", self.format, parts, shape, None, False)
        if storage.known_order not in (None, fresh.order):
            raise ValueError("check_format: the indices have changed since the array was made")

    def asformat(self, format: str | None, copy: bool = False) -> sparray:
        """Return the array as "coo", "csr" or "csc". Without `copy`, values may be shared."""
        if format is None or format == self.format:
            return self.copy() if copy else self
        formats.check_format_name("asformat", "argument #1 'format'", format)
        storage = self._storage
        result = formats.convert(f"to{format}", storage, format)
        return wrap(result.apart_from(storage) if copy else result)

    def tocoo(self, copy: bool | None = None) -> coo_array:
        """Return the array in COO format. By default, values are copied unless it is COO."""
        return cast(
            "coo_array", self.asformat("coo", self.format != "coo" if copy is None else copy)
        )

    def tocsr(self, copy: bool = False) -> csr_array:
        """Return the array in CSR format. Coming from COO, duplicates are merged."""
        return cast("csr_array", self.asformat("csr", copy))

    def tocsc(self, copy: bool = False) -> csc_array:
        """Return the array in CSC format. Coming from COO, duplicates are merged."""
        return cast("csc_array", self.asformat("csc", copy))

    def toarray(self, order: str | None = None, out: Array | None = None) -> Array:
        """Return the dense array.

        Parameters
        ----------
        order : {"C", "F"}, optional
            Its memory order. The default is "F" for CSC and "C" otherwise.
        out : ndarray, optional
            An array of the same shape and dtype to overwrite and return.
        """
        storage = self._storage
        if order not in (None, "C", "F", "c", "f"):
            raise ValueError(f"toarray: argument #1 'order' is {order!r}, but must be 'C' or 'F'")
        if out is None:
            return dense.to_dense(storage, order in ("F", "f") if order else self.format == "csc")
        if order is not None:
            raise ValueError("toarray: give argument #1 'order' or argument #2 'out', not both")
        arg = Arg(out, "out", 2)
        check_writable("toarray", arg)
        check_size("toarray", arg, storage.shape)
        check_dtype("toarray", arg, self.dtype)
        dense.overwrite(out, storage)
        return out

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
