"""NumPy's `where=` and `initial=` in a reduction. What is masked becomes a neutral value."""

from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.values import as_values
from sptensor._core.dtypes import kind
from sptensor.array_api import _elementwise, _reductions
from sptensor.array_api._array import Array, constant, convert
from sptensor.array_api._declare import HANDLERS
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
    """Call `plain`, a reduction by `ufunc`, with the masked elements replaced by its identity."""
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
    skipping_nan: Any,
    function: str,
    x: Any,
    axis: Any = None,
    *args: Any,
    where: Any = True,
    **options: Any,
) -> Array:
    """Masked elements become NaN, which `skipping_nan`, the NaN-aware form of `plain`, omits."""
    if where is True:
        return plain(x, axis, *args, **options)
    x = convert(function, x)
    mask, x = _as_mask(function, where, x), x if kind(x.dtype) in "fc" else x.astype(float)
    gaps = _elementwise.where(mask, x, x.dtype.type(np.nan))
    result = skipping_nan(gaps, axis, *args, **options)
    if plain is skipping_nan:
        return result
    # The array's own NaN were skipped too, but must reach the result.
    has_nan = _reductions.any(mask & (x != x), axis, keepdims=options.get("keepdims", False))
    return _elementwise.where(has_nan, result.dtype.type(np.nan), result)


# The functions that reduce by each ufunc. The first is also the ufunc's `reduce` method.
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
    function: partial(_moment, HANDLERS[function], HANDLERS[nan_form], function.__name__)
    for plain, nan_form in ((np.mean, np.nanmean), (np.var, np.nanvar), (np.std, np.nanstd))
    for function in (plain, nan_form)
}
