"""Element-wise work on a GPU, by CuPy's ufuncs, in the dtypes that NumPy would choose."""

from typing import Any

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np

from sptensor._backend.cuda import arrays, indices
from sptensor._backend.cuda.arrays import GpuArray, cast_dense, ndarray, on_its_device
from sptensor._core.dtypes import kind
from sptensor._core.storage import no_kernel
from sptensor._typing import DType

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def _loop_dtype(ufunc: np.ufunc, dtype: DType) -> DType:
    """Return the dtype in which CuPy must compute, to give NumPy's answer for `dtype`."""
    if ufunc.__name__.startswith("logical_"):  # It has no such loops for complex numbers.
        return np.dtype(bool)
    # Its single precision flushes subnormals to zero, and it lacks some loops for bfloat16.
    if dtype.type.__name__ in ("bfloat16", "float32", "complex64") and ufunc is not np.nextafter:
        return np.promote_types(dtype, np.float64)
    return dtype


def _is_beyond(number: object, dtype: DType) -> bool:
    if type(number) is not int or kind(dtype) not in "iu":
        return False
    return not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def evaluate(ufunc: np.ufunc, *operands: Any, out: GpuArray = None) -> Any:
    cupy_ufunc = getattr(cupy, ufunc.__name__, None)
    if cupy_ufunc is None or ufunc.signature:
        raise no_kernel(ufunc.__name__)
    # The type of a Python number, in place of a dtype, makes it weak in promotion.
    given = [np.dtype(bool) if type(x) is bool else getattr(x, "dtype", type(x)) for x in operands]
    dtypes = ufunc.resolve_dtypes((*given, *[None if out is None else out.dtype] * ufunc.nout))
    if ufunc is np.nextafter and dtypes[0].type.__name__ == "bfloat16":
        raise no_kernel("nextafter of bfloat16")
    array = next(x for x in operands if isinstance(x, ndarray))
    with array.device:
        if ufunc in _COMPARISONS and any(map(_is_beyond, operands, dtypes)):
            # Every number of the dtype compares alike with one that it cannot hold.
            answer = ufunc(*(array.dtype.type(0) if x is array else x for x in operands))
            filled = arrays.broadcast_to(arrays.upload(np.array(answer)), array.shape)
            results = [arrays.copy_array(filled)]
        else:
            results = _call(ufunc, cupy_ufunc, operands, dtypes)
        if out is None:
            return results[0] if ufunc.nout == 1 else tuple(results)
        out[...] = cast_dense(results[0], out.dtype)
        return out


def _call(
    ufunc: np.ufunc, cupy_ufunc: Any, operands: tuple[Any, ...], dtypes: tuple[DType, ...]
) -> list[GpuArray]:
    inputs = []
    for x, dtype in zip(operands, dtypes, strict=False):
        if isinstance(x, ndarray):
            inputs.append(cast_dense(cast_dense(x, dtype), _loop_dtype(ufunc, dtype)))
        else:
            inputs.append(np.array(x, dtype).astype(_loop_dtype(ufunc, dtype))[()])
    results = cupy_ufunc(*inputs)
    return [*map(cast_dense, results if ufunc.nout > 1 else [results], dtypes[ufunc.nin :])]


@on_its_device
def round_decimals(array: GpuArray, decimals: int) -> GpuArray:
    if array.dtype.type.__name__ != "bfloat16":
        return array.round(decimals)
    # CuPy has no loop for this. NumPy takes these steps, each rounded to the dtype.
    scale = array.dtype.type(10.0 ** abs(decimals))
    there, back = (np.multiply, np.divide)[:: 1 if decimals >= 0 else -1]
    return evaluate(back, evaluate(np.rint, evaluate(there, array, scale)), scale)


def any_exceeds(values: GpuArray, limit: float) -> bool:
    large = evaluate(np.greater, evaluate(np.absolute, values), np.float64(limit))
    return len(indices.true_positions(arrays.as_contiguous(large).reshape(-1))) > 0
