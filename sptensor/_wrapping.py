"""Between the arrays that users hold and the storage that operations work on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand, as_operand

if TYPE_CHECKING:
    from sptensor._base import sparray

A = TypeVar("A", bound="sparray")

CLASSES: dict[str, type[sparray]] = {}


class Holder:
    """The state of an array, apart from `sparray` so that its methods can recognise one."""

    __slots__ = ("__weakref__", "_storage")

    _storage: Any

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


def operand(function: str, what: str, value: Any) -> Operand:
    return as_operand(function, what, unwrap(value))


def product(result: Operand) -> Any:
    """Return a product as users get it: a sparse array, a dense one or a NumPy scalar."""
    if isinstance(result, np.ndarray):
        return result if result.ndim else result[()]
    return wrap(result)
