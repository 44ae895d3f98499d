"""What the three array classes share."""

from __future__ import annotations

from collections.abc import Sequence
from types import GenericAlias
from typing import Any, Self

from sptensor._arrays.conversion import Conversion
from sptensor._arrays.display import Display
from sptensor._arrays.elementwise import Elementwise
from sptensor._arrays.holder import CLASSES, unwrap
from sptensor._arrays.indexing import Indexing
from sptensor._arrays.operators import Operators
from sptensor._arrays.pickling import Pickling
from sptensor._arrays.products import Products
from sptensor._arrays.protocols import Protocols
from sptensor._arrays.reductions import Reductions
from sptensor._arrays.shaping import Shaping
from sptensor._core.kernels.indices import CANONICAL
from sptensor._ops.construct import parse, validate
from sptensor._structure import coalesce, filters
from sptensor._typing import Array


class _Format:
    """A class's format, which an instance's own attribute must not hide."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, array: object, owner: type) -> str:
        return self.name

    def __set__(self, array: object, value: object) -> None:
        raise AttributeError("'format' cannot be set; call asformat()")


class sparray(
    Conversion,
    Display,
    Elementwise,
    Indexing,
    Operators,
    Pickling,
    Products,
    Protocols,
    Reductions,
    Shaping,
):
    """The base class of `coo_array`, `csr_array` and `csc_array`."""

    __module__ = "sptensor"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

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
        self._storage = parse.build(function, self.format, unwrap(arg1), shape, dtype, copy, device)
        if maxprint is not None:
            self.maxprint = maxprint

    __class_getitem__: Any = classmethod(GenericAlias)

    @property
    def data(self) -> Array:
        """The stored values. They can be written to, or replaced by as many others."""
        return self._storage.data.view()

    @data.setter
    def data(self, value: Any) -> None:
        self._storage = validate.with_values(f"{type(self).__name__}.data", self._storage, value)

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

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: the array has no axes")
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"bool: the truth of an array of shape {self.shape} is ambiguous")
        return bool(self.item())

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at one position, in the order they were given."""
        self._storage = coalesce.coalesce(self._storage)

    def coalesce(self) -> Self:
        """Return a copy on which `sum_duplicates` has been called."""
        storage = self._storage
        return self._with(coalesce.coalesce(storage).unshared(storage))

    def eliminate_zeros(self) -> None:
        """Drop the entries whose stored value, or whole dense tail, is zero."""
        self._storage = filters.drop_zeros(self._storage)
