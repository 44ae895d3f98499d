"""Between the arrays that users hold and the storage that operations work on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from sptensor import _gpu
from sptensor._core.checks import Arg
from sptensor._ops import foreign, matmul
from sptensor._ops.devices import all_on_cpu, gpu_call, on_any_gpu
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand, as_operand

if TYPE_CHECKING:
    from sptensor._base import sparray

A = TypeVar("A", bound="sparray")

# The name and position of each operand.
Names = tuple[tuple[str, int], tuple[str, int]]
_A_AND_B: Names = (("a", 1), ("b", 2))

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


def operand(function: str, what: object, value: Any) -> Operand:
    return as_operand(function, what, unwrap(value))


def cpu_operands(function: str, *args: Arg) -> list[Operand]:
    """Return the operands of something that has no GPU kernel."""
    if on_any_gpu(*[unwrap(arg.value) for arg in args]):
        all_on_cpu(function, *map(unwrapped, args))
    return [operand(function, arg, arg.value) for arg in args]


def unwrapped(arg: Arg) -> Arg:
    return Arg(unwrap(arg.value), arg.name, arg.position)


def _adopted(function: str, arg: Arg) -> Arg:
    """Make storage of another library's sparse array, which DLPack cannot carry."""
    if not foreign.is_sparse(arg.value):
        return arg
    return Arg(as_operand(function, arg, arg.value), arg.name, arg.position)


def matrix_product(function: str, a: Any, b: Any, out: Any = None, names: Names = _A_AND_B) -> Any:
    """Return a @ b on any device, as users get it."""
    a, b = unwrap(a), unwrap(b)
    if on_any_gpu(a, b, out):
        sides = (_adopted(function, Arg(x, *name)) for x, name in zip((a, b), names, strict=True))
        args = *sides, Arg(out, "out", 3)
        with gpu_call(function, *args) as call:
            return _gpu.products.matmul(call, *args)
    first = as_operand(function, Arg(a, *names[0]), a)
    result = matmul.matmul(function, first, as_operand(function, Arg(b, *names[1]), b), out)
    return product(result) if out is None else out


def product(result: Operand) -> Any:
    """Return a product as users get it: a sparse array, a dense one or a NumPy scalar."""
    if isinstance(result, np.ndarray):
        return result if result.ndim else result[()]
    return wrap(result)
