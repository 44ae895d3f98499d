"""The element-wise functions. Each changes the fill value as it changes the entries."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sptensor._arguments.values import as_dtype, as_values, is_python_value
from sptensor._backend.cpu.arrays import round_decimals
from sptensor._core.dtypes import kind
from sptensor.array_api._array import Array, check_device, convert, new
from sptensor.array_api._broadcast import apply, apply_ufunc, as_operand
from sptensor.array_api._declare import handles, standard
from sptensor.array_api._fills import parts_of


def from_ufunc(name: str) -> Callable[..., Array]:
    """Return the standard's function of this name, which NumPy has as a ufunc."""
    ufunc = getattr(np, name)

    def unary(x: Any, /) -> Array:
        return apply_ufunc(name, ufunc, x)

    def binary(x1: Any, x2: Any, /) -> Array:
        return apply_ufunc(name, ufunc, x1, x2)

    function: Any = unary if ufunc.nin == 1 else binary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"Apply `numpy.{ufunc.__name__}` to each element.\n\n"
        f">>> xp.{name}(x{', 1' * (ufunc.nin - 1)}).nnz\n3"
    )
    return standard()(function)


@standard()
def expm1(x: Any, /) -> Array:
    """Return exp(x) - 1, accurately also for small `x`.

    >>> xp.expm1(x).nnz
    3
    """

    def formula(values: Any) -> Any:
        # For complex infinities and NaN, NumPy's expm1 departs from the standard, but not its exp.
        return np.where(np.isfinite(values), np.expm1(values), np.exp(values) - 1)

    x = convert("expm1", x)
    return apply("expm1", formula if kind(x.dtype) == "c" else np.expm1, x)


@standard(np.where)
def where(condition: Any, x1: Any, x2: Any, /) -> Array:
    """Take elements from `x1` where the condition holds, and elsewhere from `x2`.

    >>> xp.where(x > 1, x, xp.nan)
    <Array: shape=(2, 3), dtype=float64, nnz=2, fill_value=nan>
    """
    choices = [as_operand("where", x) for x in (x1, x2)]
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in choices))
    # NumPy would wrap a Python number that the other's dtype cannot hold.
    choices = [
        as_values("where", "a number", x, dtype) if is_python_value(x) else x for x in choices
    ]
    return apply("where", np.where, condition, *choices)


@standard(np.clip)
def clip(x: Any, /, min: Any = None, max: Any = None) -> Array:
    """Limit the elements to a range.

    >>> xp.clip(x, 1, 2).toarray()
    array([[1, 2, 1],
           [2, 1, 1]])
    """
    bounds = {end: bound for end, bound in enumerate((min, max)) if bound is not None}

    def formula(values: Any, *limits: Any) -> Any:
        given = dict(zip(bounds, limits, strict=True))
        return np.clip(values, given.get(0), given.get(1)) if given else values.copy()

    return apply("clip", formula, convert("clip", x), *bounds.values())


@standard(np.round, np.around)
def round(x: Any, /, decimals: int = 0) -> Array:
    """Round to the nearest number with so many decimals, and halves to even.

    >>> xp.round(x / 2).toarray()
    array([[0., 1., 0.],
           [2., 0., 0.]])
    """
    return apply("round", partial(round_decimals, decimals=decimals), convert("round", x))


@standard(np.real)
def real(x: Any, /) -> Array:
    """Return the real parts.

    >>> xp.real(x + 1j).toarray()
    array([[0., 2., 0.],
           [3., 0., 1.]])
    """
    return apply("real", lambda values: parts_of(values)[0], convert("real", x))


@standard(np.imag)
def imag(x: Any, /) -> Array:
    """Return the imaginary parts.

    >>> xp.imag(x + 1j)
    <Array: shape=(2, 3), dtype=float64, nnz=3, fill_value=1.0>
    """
    return apply("imag", lambda values: parts_of(values)[1], convert("imag", x))


@standard(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: object = None) -> Array:
    """Cast the elements to a dtype.

    >>> xp.astype(x, xp.bool).toarray()
    array([[False,  True, False],
           [ True, False,  True]])
    """
    check_device("astype", device)
    x, dtype = convert("astype", x), as_dtype("astype", "argument #2 'dtype'", dtype)
    if dtype == x.dtype and not copy:
        return x
    entries = x._compact
    with np.errstate(all="ignore"):
        data, fill = entries.data.astype(dtype), np.array([x._fill]).astype(dtype)[0]
    zeros = x._zeros if kind(dtype) in "fc" else None
    if zeros and dtype != x.dtype:
        zeros = zeros.cast(dtype)
    return new(entries.with_data(data), fill, x.shape, zeros)


@handles(np.copy)
def copied(x: Any, order: str = "K", subok: bool = False) -> Array:
    return astype(x, x.dtype)


def without_nan(function: str, x: Any, replacement: Any) -> Array:
    x = convert(function, x)
    if kind(x.dtype) not in "fc":
        return x
    value = x.dtype.type(replacement)
    return apply(function, lambda values: np.where(np.isnan(values), value, values), x)


def _handle_like_ufunc(function: Any, inputs: int = 1, scalar_options: bool = True) -> None:
    """Stand in for a function of NumPy's that is element-wise in its first `inputs` arguments."""

    @handles(function)
    def handler(*args: Any, **options: Any) -> Array:
        if scalar_options and any(map(np.ndim, (*args[inputs:], *options.values()))):
            raise TypeError(f"{function.__name__}: the further arguments must be scalars")

        def formula(*values: Any) -> Any:
            return function(*map(np.array, values), *args[inputs:], **options)

        return apply(function.__name__, formula, *args[:inputs])


for _name in ("angle", "fix", "i0", "iscomplex", "isneginf", "isposinf", "isreal", "nan_to_num"):
    _handle_like_ufunc(getattr(np, _name))
_handle_like_ufunc(np.sinc)
_handle_like_ufunc(np.digitize, scalar_options=False)
_handle_like_ufunc(np.isclose, inputs=2)
