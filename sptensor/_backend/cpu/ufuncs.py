"""NumPy's ufuncs on dense values, on all threads."""

from functools import cache
from typing import Any

import numpy as np

from sptensor._arguments.values import is_contiguous
from sptensor._core.dtypes import dtype_code
from sptensor._core.runtime import numpy_loops, pages
from sptensor._tuning.backend import MIN_PARALLEL_REDUCE_SIZE, MIN_PARALLEL_UFUNC_SIZE
from sptensor._typing import Array, DType


@cache
def ufunc_loop(ufunc: np.ufunc, *dtypes: DType) -> numpy_loops.Loop | None:
    """Return the loop that NumPy would cast these inputs for, if kernels can call it."""
    if getattr(np, ufunc.__name__, None) is not ufunc or ufunc.nout != 1:
        return None
    try:
        resolved = ufunc.resolve_dtypes((*dtypes, None))
    except TypeError:
        return None
    return numpy_loops.find_loop(ufunc, resolved) if None not in map(dtype_code, resolved) else None


def evaluate(
    ufunc: np.ufunc,
    *inputs: Any,
    index: Array | None = None,
    runs: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Return ufunc(*inputs), for scalars and arrays of one shape with at least one axis.

    The second input may instead be a contiguous vector `y`. With `index` it stands for y[index],
    and with the pointers `runs` for np.repeat(y, np.diff(runs)). `out` is contiguous, and either is
    an input or overlaps no input.
    """
    first = inputs[0] if getattr(inputs[0], "ndim", 0) else inputs[1]
    if (
        first.size >= MIN_PARALLEL_UFUNC_SIZE
        and (prepared := _prepare_loop(ufunc, first, inputs)) is not None
    ):
        loop, arrays = prepared
        if out is None or out.dtype == loop.dtypes[-1]:
            out = pages.empty(first.shape, loop.dtypes[-1]) if out is None else out
            numpy_loops.apply(loop, out, arrays, index, runs)
            return out
    if index is not None:
        inputs = first, inputs[1].take(index)
    elif runs is not None:
        inputs = first, inputs[1].repeat(runs[1:] - runs[:-1])
    return ufunc(*inputs) if out is None else ufunc(*inputs, out=out)


def reduce_all(ufunc: np.ufunc, values: Array) -> Any:
    """Reduce a contiguous, nonempty array with a ufunc such as np.minimum or np.maximum."""
    if values.size >= MIN_PARALLEL_REDUCE_SIZE and (
        loop := ufunc_loop(ufunc, values.dtype, values.dtype)
    ):
        values = numpy_loops.reduce_blocks(loop, values)
    if values.dtype.isbuiltin == 1:
        return ufunc.reduce(values, None)
    with np.errstate(invalid="ignore"):  # ml_dtypes warns of NaN, where NumPy does not.
        return ufunc.reduce(values, None)


def _prepare_loop(
    ufunc: np.ufunc, first: Array, inputs: tuple[Any, ...]
) -> tuple[numpy_loops.Loop, list[Array]] | None:
    """Return the inner loop and the inputs cast for it, or None if NumPy must make the call."""
    try:
        with np.errstate(over="raise"):
            arrays = [
                x if isinstance(x, np.ndarray) else np.asarray(x, np.result_type(first, x))
                for x in inputs
            ]
    except (ArithmeticError, TypeError):
        return None
    loop = ufunc_loop(ufunc, *(x.dtype for x in arrays))
    if loop is None or not all(
        is_contiguous(x) or (x.ndim == 1 and x.flags.aligned) for x in arrays
    ):
        return None
    return loop, [
        x.astype(dtype, copy=False) for x, dtype in zip(arrays, loop.dtypes, strict=False)
    ]


def is_nonzero(values: Array) -> Array:
    """Return a mask whose bytes are 0 or 1, even if those of a bool array are not."""
    bits = values.view(np.uint8) if values.dtype.kind == "b" else values
    return evaluate(np.not_equal, bits, 0)


def any_exceeds(values: Array, limit: float) -> bool:
    """Whether any magnitude is above `limit`. NaN is ignored."""
    return float(reduce_all(np.fmax, values)) > limit or float(reduce_all(np.fmin, values)) < -limit


def copy_strided(values: Array) -> Array:
    """Return a contiguous copy of a strided view of numbers."""
    return evaluate(np.positive, values)
