"""NumPy's ufuncs on dense values, on every core."""

from functools import cache
from typing import Any

import numpy as np

from sptensor._core import loops, pages
from sptensor._core.dtypes import DTYPES
from sptensor._ops.values import is_plain, take
from sptensor._typing import Array, DType

_WORTH_THREADS = 1 << 15


@cache
def loop_of(ufunc: np.ufunc, *dtypes: DType) -> loops.Loop | None:
    """Return the loop that NumPy would cast these inputs for, if kernels can call it."""
    if getattr(np, ufunc.__name__, None) is not ufunc or ufunc.nout != 1:
        return None
    try:
        resolved = ufunc.resolve_dtypes((*dtypes, None))
    except TypeError:
        return None
    return loops.loop_for(ufunc, resolved) if all(x in DTYPES for x in resolved) else None


def evaluate(ufunc: np.ufunc, *inputs: Any, picks: Array | None = None) -> Array:
    """Return ufunc(*inputs), for scalars and arrays of one shape that has an axis.

    With `picks`, the second input is a vector to take those from.
    """
    first = inputs[0] if getattr(inputs[0], "ndim", 0) else inputs[1]
    if first.size >= _WORTH_THREADS and (ready := _ready(ufunc, first, inputs)) is not None:
        loop, arrays = ready
        out = pages.empty(first.shape, loop.dtypes[-1])
        # If there is anything to warn of, NumPy does the work again, as `np.errstate` says.
        if loops.apply(loop, out, arrays, picks):
            return out
    if picks is not None:
        return ufunc(inputs[0], take(inputs[1], picks))
    return ufunc(*inputs)


def _ready(
    ufunc: np.ufunc, first: Array, inputs: tuple[Any, ...]
) -> tuple[loops.Loop, list[Array]] | None:
    try:
        with np.errstate(over="raise"):
            arrays = [
                x if isinstance(x, np.ndarray) else np.asarray(x, np.result_type(first, x))
                for x in inputs
            ]
    except (ArithmeticError, TypeError):
        return None
    loop = loop_of(ufunc, *(x.dtype for x in arrays))
    if loop is None or not all(map(is_plain, arrays)):
        return None
    return loop, [_cast(x, dtype) for x, dtype in zip(arrays, loop.dtypes, strict=False)]


def _cast(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    out = pages.empty(array.shape, dtype)
    out[...] = array
    return out


def is_nonzero(values: Array) -> Array:
    """Return a mask whose bytes are 0 or 1, even if those of a bool array are not."""
    bits = values.view(np.uint8) if values.dtype.kind == "b" else values
    return evaluate(np.not_equal, bits, 0)
