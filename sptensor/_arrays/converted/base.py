"""The base class of the formats that are converted to CSR for most operations."""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from sptensor._arguments import formats
from sptensor._arguments.messages import relabel_errors
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import FORMAT_CLASSES, ArrayBase, unwrap, wrap
from sptensor._core.checks import device_name
from sptensor._core.storage import to_coordinates
from sptensor._ops.construct import parse
from sptensor._typing import AnyStorage, Array, DType, Shape

ARITHMETIC = ("add", "subtract", "multiply", "divide", "matmul")


class Layout(Protocol):
    """The contents of an array in one of these formats."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def nnz(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def copy(self) -> Layout: ...
    def to_storage(self, function: str) -> AnyStorage:
        """Return storage with values of its own: CSR, unless only COO can hold the shape."""

    def like(self, function: str, storage: AnyStorage) -> Layout:
        """Return the elements of `storage` in a layout of this kind."""


def is_scalar(value: Any) -> bool:
    return np.isscalar(value) or (isinstance(value, np.ndarray) and not value.ndim)


def check_cpu(function: str, format: str, device: object) -> None:
    if device is not None and device_name(device) != "cpu":
        raise ValueError(
            f"{function}: the device is {device!r}, but the {format} format is only for 'cpu'; "
            "coo, csr and csc also work on a GPU"
        )


class _converted_array(sparray):
    """An array that holds a layout. Reading `_storage` converts it, and assigning converts back.

    Every inherited method therefore works, and converts once, since it reads `_storage` once.
    """

    __slots__ = ()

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

    def _like(self, function: str, storage: AnyStorage) -> Self:
        return self._from_layout(self._layout.like(function, storage))

    def _keeps_format(self, operation: str, other: Any) -> bool:
        """Whether the result of an operation is converted back, which follows SciPy.

        `operation` is the name of a ufunc of two operands, "negative", "unary" for any other ufunc,
        "cast", "transpose" or "reshape".
        """
        return operation in ("cast", "transpose") or (operation in ARITHMETIC and is_scalar(other))

    def _finish(self, operation: str, result: Any, other: Any = None) -> Any:
        if not isinstance(result, sparray) or result.format == self.format:
            return result
        keeps = result.ndim == self.ndim and self._keeps_format(operation, other)
        return self._like(operation, result._storage) if keeps else result

    def _map_values(self, operation: str, change: Callable[[AnyStorage], AnyStorage]) -> Self:
        return self._finish(operation, super()._map_values(operation, change))

    def _try_times_dense(self, function: str, dense: Any) -> Array | None:
        return None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = super().__array_ufunc__(ufunc, method, *inputs, **options)
        if method != "__call__" or "out" in options:
            return result
        operation = "unary" if ufunc.nin == 1 and ufunc is not np.negative else ufunc.__name__
        return self._finish(operation, result, inputs[-1] if inputs[0] is self else inputs[0])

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


inherit_docstrings(_converted_array)
