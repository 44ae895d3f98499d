"""Arguments that several families of methods take."""

from typing import Any

import numpy as np

from sptensor._core.checks import Arg, check_size
from sptensor._ops import dense, formats, forms
from sptensor._ops.devices import cpu_only
from sptensor._ops.formats import AnyStorage
from sptensor._ops.operands import Operand, with_dtype
from sptensor._ops.shapes import as_axis
from sptensor._ops.values import as_dtype, check_writable
from sptensor._typing import DType
from sptensor._wrapping import Holder, product, unwrap


def on_cpu(function: str, array: Holder) -> AnyStorage:
    storage = array._storage
    if storage.on_gpu:
        cpu_only(function, storage)
    return storage


def as_storage(function: str, what: str, value: Any) -> AnyStorage:
    """Take a sparse or dense array that is on the CPU."""
    storage = forms.from_array(function, what, unwrap(value))
    cpu_only(function, storage)
    return storage


def as_axes(function: str, what: str, axis: Any, ndim: int) -> tuple[int, ...]:
    """Take an axis, several, or None for all."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int or not np.iterable(axis):
        return (as_axis(function, what, axis, ndim),)
    axes = tuple([as_axis(function, what, one, ndim) for one in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{function}: {what} is {axis}, which repeats an axis")
    return axes


def optional_dtype(function: str, dtype: Any) -> DType | None:
    return None if dtype is None else as_dtype(function, "'dtype'", dtype)


def optional_format(function: str, format: str | None) -> str | None:
    if format is not None:
        formats.check_format_name(function, "'format'", format)
    return format


def delivered(function: str, result: Operand, out: Any, casting: Any = "unsafe") -> Any:
    """Return a result as users get it, or put it in `out`, which may be sparse or dense."""
    if out is None:
        return product(result)
    if not isinstance(out, Holder):
        check_writable(function, Arg(out, "out", 0))
    check_size(function, Arg(out, "out", 0), result.shape)
    dtype = result.dtype if isinstance(result, np.ndarray) else result.data.dtype
    if not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"{function}: the result has dtype {dtype}, but 'out' has {out.dtype}")
    if isinstance(out, Holder):
        own = on_cpu(function, out)
        merged = with_dtype(forms.from_array(function, "the result", result), own.data.dtype)
        out._storage = formats.convert(function, merged, own.format)
    else:
        out[...] = result if isinstance(result, np.ndarray) else dense.to_dense(result)
    return out
