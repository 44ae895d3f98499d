"""Converting arguments to operands, and results to the objects that users get."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sptensor._arguments.formats import STORAGE_FORMATS
from sptensor._arguments.values import check_writable
from sptensor._arrays.holder import ArrayBase, unwrap, wrap
from sptensor._backend.devices import all_on_cpu, is_device_array, open_call
from sptensor._core.checks import Arg, check_size
from sptensor._core.storage import Storage, no_kernel, require_cpu
from sptensor._ops.construct import foreign, parse
from sptensor._ops.construct.operands import as_operand, is_operand
from sptensor._ops.products import algebra, matmul
from sptensor._structure import convert
from sptensor._structure.promote import cast_storage
from sptensor._typing import AnyStorage, Operand

if TYPE_CHECKING:
    from sptensor._arrays.base import sparray

PYTHON_NUMBERS = (bool, int, float, complex)


def is_sparse(value: object) -> bool:
    """Whether `value` is a sparse array of ours or of another library."""
    return isinstance(value, ArrayBase) or foreign.is_sparse(value)


def cpu_storage(function: str, array: ArrayBase) -> AnyStorage:
    """Return the storage of an array, for a method that has no GPU kernel."""
    return require_cpu(function, array._storage)


def as_cpu_storage(function: str, what: str, value: Any) -> AnyStorage:
    """Convert a sparse or dense array to CPU storage, whose values a result must not keep."""
    return require_cpu(function, parse.borrow(function, what, unwrap(value)))


def borrow(function: str, what: object, value: Any) -> sparray:
    """As `asarray`, for the length of one call: another library's values are not copied."""
    if isinstance(value, ArrayBase):
        return cast("sparray", value)
    return wrap(parse.borrow(function, what, value))


def write_to_out(function: str, result: Operand, out: Any, casting: Any = "unsafe") -> Any:
    """Write `result` to a sparse or dense `out` and return that, or without `out` wrap it."""
    if out is None:
        return wrap_result(result)
    if not isinstance(out, ArrayBase):
        check_writable(function, Arg(out, "out", 0))
    check_size(function, Arg(out, "out", 0), result.shape)
    dtype = result.dtype if isinstance(result, np.ndarray) else result.data.dtype
    if not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"{function}: the result has dtype {dtype}, but 'out' has {out.dtype}")
    if isinstance(out, ArrayBase):
        if out.device != "cpu":
            raise no_kernel(function)
        storage = cast_storage(parse.from_array(function, "the result", result), out.dtype)
        if out.format in STORAGE_FORMATS:  # The others convert what is assigned.
            storage = convert.convert(function, storage, out.format)
        out._storage = storage
    else:
        out[...] = result if isinstance(result, np.ndarray) else result.backend.to_dense(result)
    return out


def can_be_operand(value: Any) -> bool:
    """Whether `value` is an array of any kind or a number."""
    return isinstance(value, ArrayBase) or is_operand(value)


def is_element_operand(value: Any) -> bool:
    """Whether an element-wise operation should handle `value`, rather than defer to its type."""
    if isinstance(value, (ArrayBase, np.ndarray)) or type(value) in PYTHON_NUMBERS:
        return True
    return (
        is_operand(value)
        and not isinstance(value, (str, bytes))
        and not foreign.overrides_ufuncs(value)
    )


def as_element_operand(
    function: str, value: Any, array: ArrayBase, reads_frames: bool = False
) -> Any:
    """Convert the other operand of `array` to storage, a dense array with axes, or a scalar.

    On a GPU, it must be a scalar or `array` itself.
    """
    if value is array or type(value) in PYTHON_NUMBERS or isinstance(value, np.generic):
        return unwrap(value)
    other = unwrap(value)
    if is_device_array(other) or array.device != "cpu":
        all_on_cpu(function, Arg(array._storage, "self", 0), Arg(other, "other", 1))
    other = as_operand(function, "the other operand", other, None, reads_frames)
    return other[()] if isinstance(other, np.ndarray) and not other.ndim else other


def operand(function: str, what: object, value: Any) -> Operand:
    """Convert one argument of a function that has no GPU kernel to storage or a dense array."""
    return as_operand(function, what, unwrap(value))


def cpu_operands(function: str, *args: Arg) -> list[Operand]:
    """Convert the arguments of a function that has no GPU kernel, and refuse any on a GPU."""
    unwrapped = [Arg(unwrap(arg.value), arg.name, arg.position) for arg in args]
    all_on_cpu(function, *unwrapped)
    return [as_operand(function, arg, arg.value) for arg in unwrapped]


def call_on_device(
    function: str,
    operation: Callable[..., Operand],
    *args: Arg,
    out: Arg | None = None,
    reads_frames: bool = False,
) -> Any:
    """Call ``operation(function, *operands)`` on the operands' device, and wrap the result.

    The arguments have been through `unwrap`. The operation gets storage and the backend's dense
    arrays, and after them any `out`.
    """
    with open_call(function, *args) if out is None else open_call(function, *args, out) as call:
        operands = [as_operand(function, arg, arg.value, call, reads_frames) for arg in args]
        if out is not None:
            operation(function, *operands, call.writable(out))
            return out.value
        result = operation(function, *operands)
        if isinstance(result, Storage):
            for k, given in enumerate(operands):
                if given is not args[k].value and isinstance(given, Storage):  # It was borrowed.
                    result = result.unshared(given)
        return wrap_result(result)


def matrix_product(function: str, a: Any, b: Any, out: Any = None) -> Any:
    """Return a @ b on any device, as users get it."""
    if out is None:
        if isinstance(a, ArrayBase) and (result := a._try_times_dense(function, b)) is not None:
            return result
        if isinstance(b, ArrayBase) and (result := b._try_dense_times(function, a)) is not None:
            return result
    return general_product(function, a, b, out)


def general_product(function: str, a: Any, b: Any, out: Any = None) -> Any:
    """As `matrix_product`, once the formats' direct routes have been tried."""
    args = Arg(unwrap(a), "a", 1), Arg(unwrap(b), "b", 2)
    target = None if out is None else Arg(out, "out", 3)
    product = matmul.matmul if out is None else algebra.matmul_into
    return call_on_device(function, product, *args, out=target, reads_frames=True)


def wrap_result(result: Operand) -> Any:
    """Wrap storage in a sparse array, and turn a 0-D NumPy array into a scalar."""
    if isinstance(result, Storage):
        return wrap(result)
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result
