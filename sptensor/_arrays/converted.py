"""The base class of the formats that are converted to CSR for most operations."""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.messages import relabel_errors
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import FORMAT_CLASSES, ArrayBase, unwrap, wrap
from sptensor._core.checks import device_name
from sptensor._core.storage import to_coordinates
from sptensor._ops.construct import parse
from sptensor._ops.layouts.protocol import Layout
from sptensor._typing import AnyStorage, DType, Shape

# Whether an operation keeps the array's format, given the array and the other operand.
Rule = Callable[[sparray, Any], bool]

# The methods that go through `_operate`, under the name of their ufunc if they have just one.
_OPERATIONS = {
    "add": "__add__ __radd__ __iadd__",
    "subtract": "__sub__ __rsub__ __isub__",
    "multiply": "__mul__ __rmul__ multiply",
    "divide": "__truediv__",
    "power": "__pow__ power",
    "matmul": "__matmul__ __rmatmul__ dot matvec matmat",
    "negative": "__neg__",
    "unary": "__abs__ __invert__ __pos__ __round__ arcsin arcsinh arctan arctanh ceil conj "
    "conjugate deg2rad expm1 floor imag log1p rad2deg real rint sign sin sinh sqrt tan tanh trunc",
    "cast": "astype coalesce",
    "transpose": "T transpose",
    "reshape": "reshape",
    "sum": "sum",
}


def always(array: sparray, other: Any) -> bool:
    return True


def with_scalar(array: sparray, other: Any) -> bool:
    return np.isscalar(other) or (isinstance(other, np.ndarray) and not other.ndim)


def check_cpu(function: str, format: str, device: object) -> None:
    if device is not None and device_name(device) != "cpu":
        raise ValueError(
            f"{function}: the device is {device!r}, but the {format} format is only for 'cpu'; "
            "coo, csr and csc also work on a GPU"
        )


class _converted_array(sparray):
    """An array that holds a layout, and makes storage whenever an inherited method asks for it."""

    __slots__ = ()

    # As in SciPy, the results of these operations are converted back.
    _KEEPS: ClassVar[Mapping[str, Rule]] = {
        **dict.fromkeys(["add", "subtract", "multiply", "divide", "matmul"], with_scalar),
        **dict.fromkeys(["cast", "transpose"], always),
    }
    # The slot that other arrays use for their storage.
    _layout: Any = vars(ArrayBase)["_storage"]
    # Makes the layout from the function's name and storage.
    _from_storage: ClassVar[Any]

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
        self._layout = self._from_storage(function, self._parse(arg1, shape, dtype, device))
        if maxprint is not None:
            self.maxprint = maxprint

    def _parse(self, source: Any, shape: Any, dtype: Any, device: object) -> AnyStorage:
        """Return storage for the forms of argument that all formats take."""
        function = type(self).__name__
        check_cpu(function, self.format, device)
        source = source._as_entries() if isinstance(source, sparray) else source
        format = getattr(source, "format", None)
        format = format if format in formats.STORAGE_FORMATS else "coo"
        storage = parse.build(function, format, source, shape, dtype, None, device)
        check_cpu(function, self.format, storage.device)
        return storage

    @property
    def _storage(self) -> Any:
        return self._layout.to_storage(type(self).__name__)

    @_storage.setter
    def _storage(self, storage: AnyStorage) -> None:
        self._layout = self._layout.like(type(self).__name__, storage)

    @classmethod
    def _from_layout(cls, layout: Layout) -> Self:
        array = object.__new__(cls)
        array._layout = layout
        return array

    @classmethod
    def _wrap(cls, function: str, storage: AnyStorage) -> Self:
        check_cpu(function, cls.format, storage.device)
        return cls._from_layout(cls._from_storage(function, storage))

    def _with_storage(self, storage: AnyStorage) -> Any:
        return wrap(storage)

    def _operate(self, operation: str, name: str, *args: Any, **options: Any) -> Any:
        """Run the inherited method or property `name`."""
        member = getattr(sparray, name)
        result = getattr(member, "fget", member)(self, *args, **options)
        return self._kept(operation, result, args[0] if args else options.get("other"))

    def _kept(self, operation: str, result: Any, other: Any) -> Any:
        """Return the result in this array's format, if the operation keeps that."""
        is_alike = isinstance(result, sparray) and result is not self and result.ndim == self.ndim
        if is_alike and operation in self._KEEPS and self._KEEPS[operation](self, other):
            return self._from_layout(self._layout.like(operation, result._storage))
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = super().__array_ufunc__(ufunc, method, *inputs, **options)
        if method != "__call__" or "out" in options:
            return result
        name = ufunc.__name__
        operation = "unary" if ufunc.nin == 1 and name not in _OPERATIONS else name
        return self._kept(operation, result, inputs[-1] if inputs[0] is self else inputs[0])

    def _in_place(self, name: str, other: Any) -> Any:
        scaled = wrap(self._storage)
        if getattr(scaled, name)(other) is NotImplemented:
            return NotImplemented
        self._storage = scaled._storage
        return self

    def __imul__(self, other: Any) -> Any:
        return self._in_place("__imul__", other)

    def __itruediv__(self, other: Any) -> Any:
        return self._in_place("__itruediv__", other)

    def _parts(self) -> Any:
        """Return the constructor's first argument for an equal array."""
        return wrap(self._as_entries())

    def __reduce__(self) -> tuple[Any, ...]:
        base, state = FORMAT_CLASSES[self.format], self.__getstate__()
        if type(self) is base:
            return base, (self._parts(), self.shape), state
        # A subclass's __init__ may take anything, so call the base class's instead.
        return copyreg._reconstructor, (type(self), base, base(self)), state  # type: ignore[attr-defined]

    # What follows inherits its docstrings.

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def dense_ndim(self) -> int:
        return 0

    @property
    def nnz(self) -> int:
        return self._layout.nnz

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def device(self) -> str:
        return "cpu"

    def copy(self) -> Self:
        return self._from_layout(self._layout.copy())

    def resize(self, *shape: Any) -> None:
        entries = wrap(to_coordinates(self._as_entries()))
        entries.resize(*shape)
        with relabel_errors("resize"):
            self._storage = entries._storage

    def to_device(self, device: object) -> Self:
        check_cpu("to_device", self.format, device)
        return self

    def check_format(self, full_check: bool = True) -> None:
        with relabel_errors("check_format"):
            FORMAT_CLASSES[self.format](self._parts(), self.shape)

    def to_scipy(self, copy: bool | None = None) -> Any:
        result = wrap(unwrap(self)).to_scipy()
        return result.asformat(self.format) if self.ndim <= 2 else result

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherit_docstrings(cls)


def inherit_docstrings(cls: type) -> None:
    for name, member in vars(cls).items():
        if callable(getattr(member, "fget", member)) and not member.__doc__:
            member.__doc__ = getattr(getattr(sparray, name, None), "__doc__", None)


def _through_operate(operation: str, name: str) -> Any:
    inherited = getattr(sparray, name)

    @functools.wraps(getattr(inherited, "fget", inherited))
    def method(self: _converted_array, *args: Any, **options: Any) -> Any:
        return self._operate(operation, name, *args, **options)

    return property(method) if isinstance(inherited, property) else method


inherit_docstrings(_converted_array)
for _operation, _names in _OPERATIONS.items():
    for _name in _names.split():
        setattr(_converted_array, _name, _through_operate(_operation, _name))
