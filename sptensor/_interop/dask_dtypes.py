"""Giving the chunks of Dask's element-wise results the dtype that it declares.

Dask predicts that dtype on NumPy arrays, and has no hook to ask the chunks. Ours follow SciPy,
where ``x + 0.0`` keeps an integer dtype and float32 ``x / 2`` is float64. Every element-wise
operation passes through `dask.array.core.blockwise`, so this module wraps that.
"""

import operator
from functools import partial, wraps
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._typing import DType

_SUMS = operator.add, operator.sub, np.add, np.subtract
_OPERATORS = [getattr(operator, name) for name in operator.__all__]


def _in_dtype(function: Any, declared: DType, *operands: Any, **options: Any) -> Any:
    if any(function is own for own in _SUMS):  # In 0.0 - x, the negation must not wrap first.
        operands = tuple(
            x.astype(declared, copy=False) if isinstance(x, sparray) else x for x in operands
        )
    result = function(*operands, **options)
    return result.astype(declared, copy=False) if hasattr(result, "astype") else result


def wrap_blockwise(core: Any) -> None:
    blockwise = core.blockwise

    @wraps(blockwise)
    def in_declared_dtype(function: Any, out_ind: Any, *args: Any, **options: Any) -> Any:
        dtype = options.get("dtype")
        if dtype is not None and any(
            isinstance(getattr(x, "_meta", x), sparray) for x in args[::2]
        ):
            if "enforce_dtype_function" in options:
                inner = options["enforce_dtype_function"]
                options["enforce_dtype_function"] = partial(_in_dtype, inner, dtype)
            elif isinstance(function, np.ufunc) or any(function is own for own in _OPERATORS):
                function = partial(_in_dtype, function, dtype)
        return blockwise(function, out_ind, *args, **options)

    core.blockwise = in_declared_dtype
