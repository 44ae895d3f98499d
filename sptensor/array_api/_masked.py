"""NumPy's `where=` and `initial=` in a reduction. What is masked becomes a neutral value."""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.values import as_values
from sptensor._core.dtypes import kind
from sptensor.array_api import _elementwise, _reductions
from sptensor.array_api._array import HANDLERS, Array, constant, convert
from sptensor.array_api._manipulation import broadcast_to


def _as_mask(function: str, where: Any, x: Array) -> Array:
    mask = convert(function, where)
    if mask.dtype != bool:
        raise TypeError(f"{function}: 'where' must be of bools, not {mask.dtype}")
    return broadcast_to(mask, x.shape)


def _as_initial(function: str, value: Any, x: Array) -> Any:
    return as_values(function, "'initial'", value, x.dtype)[()]


def _fold(
    plain: Any,
    function: str,
    ufunc: np.ufunc,
    x: Any,
    *args: Any,
    where: Any = True,
    initial: Any = None,
    **options: Any,
) -> Array:
    x = convert(function, x)
    if where is not True:
        neutral = initial if ufunc.identity is None else ufunc.identity
        if neutral is None:
            raise ValueError(f"{function}: with 'where', 'initial' must be given too")
        x = _elementwise.where(_as_mask(function, where, x), x, _as_initial(function, neutral, x))
    if initial is None:
        return plain(x, *args, **options)
    if ufunc.identity is None and not x.size:
        return constant(
            _as_initial(function, initial, x), _reductions.any(x, *args, **options).shape
        )
    result = plain(x, *args, **options)
    return ufunc(result, _as_initial(function, initial, result))


def _moment(
    plain: Any,
    function: str,
    x: Any,
    axis: Any = None,
    *args: Any,
    where: Any = True,
    **options: Any,
) -> Array:
    """Skip what is masked as if it were NaN, and then let the array's own NaN count."""
    if where is True:
        return plain(x, axis, *args, **options)
    x = convert(function, x)
    mask, x = _as_mask(function, where, x), x if kind(x.dtype) in "fc" else x.astype(float)
    gaps = _elementwise.where(mask, x, x.dtype.type(np.nan))
    if function.startswith("nan"):
        return plain(gaps, axis, *args, **options)
    result = HANDLERS[getattr(np, f"nan{function}")](gaps, axis, *args, **options)
    has_nan = _reductions.any(mask & (x != x), axis, keepdims=options.get("keepdims", False))
    return _elementwise.where(has_nan, result.dtype.type(np.nan), result)


FOLDS: dict[np.ufunc, tuple[Any, ...]] = {
    np.add: (np.sum, np.nansum),
    np.multiply: (np.prod, np.nanprod),
    np.minimum: (np.min, np.amin),
    np.maximum: (np.max, np.amax),
    np.fmin: (np.nanmin,),
    np.fmax: (np.nanmax,),
    np.logical_or: (np.any,),
    np.logical_and: (np.all,),
}
HANDLERS |= {
    function: partial(_fold, HANDLERS[function], function.__name__, ufunc)
    for ufunc, functions in FOLDS.items()
    for function in functions
}
HANDLERS |= {
    function: partial(_moment, HANDLERS[function], function.__name__)
    for function in (np.mean, np.var, np.std, np.nanmean, np.nanvar, np.nanstd)
}
