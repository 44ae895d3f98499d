"""NumPy's functions on a `sparray`, for `__array_function__`. An unlisted one is a TypeError."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._api import axes, creation, products, stacking
from sptensor._api.conversion import asarray
from sptensor._api.norm import norm
from sptensor._arguments.messages import dense_advice
from sptensor._arguments.shapes import as_integer, as_shape
from sptensor._arguments.values import as_values, is_python_value, optional_dtype
from sptensor._arrays.base import sparray
from sptensor._arrays.coo import coo_array
from sptensor._arrays.gate import (
    as_element_operand,
    cpu_storage,
    is_element_operand,
    operand,
    wrap_result,
    write_to_out,
)
from sptensor._arrays.holder import wrap
from sptensor._arrays.protocols import NUMPY_FUNCTIONS
from sptensor._arrays.reductions import reduce_axes
from sptensor._core.dtypes import kind
from sptensor._interop import numpy_composites, numpy_statistics
from sptensor._interop.numpy_composites import COMPOSITES, PATTERNED_MODES
from sptensor._ops.construct import validate
from sptensor._ops.elementwise import broadcast
from sptensor._ops.products.einsum.labels import split_arguments
from sptensor._ops.reduce import sums
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import scalar_entries

Function = Callable[..., Any]

_METHODS = ["all", "any", "astype", "count_nonzero", "max", "mean", "min"]
_METHODS += ["nanmax", "nanmin", "nonzero", "ravel", "squeeze", "std", "sum", "trace"]
_METHODS += ["transpose", "var"]


# NumPy's keywords that we may lack, with their defaults. Passing the default is allowed.
_DEFAULTS = {"casting": "same_kind", "device": None, "mode": "raise", "out": None, "where": True}


def _dropping_defaults(function: Function) -> Function:
    def call(*args: Any, **options: Any) -> Any:
        for name in options.keys() & _DEFAULTS:
            if type(options[name]) is type(_DEFAULTS[name]) and options[name] == _DEFAULTS[name]:
                del options[name]
        return function(*args, **options)

    return call


def _method(name: str) -> Function:
    """Implement the NumPy function `name` by the method of the same name."""

    def call(*args: Any, **options: Any) -> Any:
        if len(args) > 2 or not args:  # The methods take only one argument by position.
            options = inspect.signature(getattr(np, name)).bind(*args, **options).arguments
            args = (options.pop(next(iter(options))),)
        if "correction" in options:
            if options.get("ddof", 0) != 0:
                raise ValueError(f"{name}: give 'ddof' or 'correction', not both")
            options["ddof"] = options.pop("correction")
        return getattr(asarray(args[0]), name)(*args[1:], **options)

    return call


def _with_out(function: Function) -> Function:
    """Add NumPy's `out` keyword to `function`."""

    def call(*args: Any, out: Any = None, **options: Any) -> Any:
        result = function(*args, **options)
        if out is None:
            return result
        return write_to_out("out", operand("out", "the result", result), out, "same_kind")

    return call


def _arg_reduction(name: str) -> Function:
    """Wrap `argmin` or `argmax` to give a NumPy integer where it fits, which Dask subscripts."""

    def find(*args: Any, **options: Any) -> Any:
        index = _method(name)(*args, **options)
        return np.int64(index) if type(index) is int and index < 2**63 else index

    return find


def _reshape(
    a: sparray,
    shape: Any = None,
    order: str = "C",
    *,
    newshape: Any = None,
    copy: bool | None = None,
) -> sparray:
    return a.reshape(newshape if shape is None else shape, order=order, copy=copy)


def _pad(
    array: sparray,
    pad_width: Any,
    mode: str = "constant",
    constant_values: Any = 0,
    reflect_type: str = "even",
) -> sparray:
    is_known = mode in ("constant", *PATTERNED_MODES) and reflect_type == "even"
    if not is_known or np.any(constant_values):
        raise TypeError(
            "pad: a sparse array can be padded with zeros, or in the modes 'edge', 'reflect', "
            f"'symmetric' and 'wrap'; {dense_advice(array.shape, array.dtype)}"
        )
    return numpy_composites.pad_axes(
        array.tocoo(copy=True),  # CSR would need a pointer for each new row.
        pad_width,
        mode,
        lambda axis, end, shape: creation.zeros(shape, array.dtype),
    ).tocoo()


def _delete(arr: Any, obj: Any, axis: Any = None) -> sparray:
    array, axis = numpy_composites.with_axis("delete", asarray(arr), axis)
    entries = scalar_entries(cpu_storage("delete", array))
    result = wrap(numpy_composites.delete_slices(entries, axis, obj)[0].unshared(array._storage))
    return result.asformat(array.format if array.format in ("csr", "csc") else None)


def _diag(v: sparray, k: int = 0) -> Any:
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError(f"diag: the array must have one or two axes, but the shape is {v.shape}")
    entries, offset = scalar_entries(v.tocoo(copy=True)._storage), as_integer("diag", "'k'", k)
    shape = as_shape("diag", "the result's shape", (len(v) + abs(offset),) * 2)
    index = entries.coords[0].astype(np.int64)
    return coo_array((entries.data, (index + max(-offset, 0), index + max(offset, 0))), shape)


def _triangle(function: Function) -> Function:
    """Wrap `tril` or `triu`, for which NumPy repeats a vector as the rows of a square matrix."""
    return lambda m, k=0: function(axes.broadcast_to(m, m.shape * 2) if m.ndim == 1 else m, k)


def _zeros_like(
    a: sparray, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> sparray:
    format = a.format if shape is None else "coo"
    sizes = a.shape if shape is None else shape
    return creation.zeros(
        sizes, a.dtype if dtype is None else dtype, format=format, device=a.device
    )


def _full_like(a: sparray, fill_value: Any, *args: Any, **options: Any) -> sparray:
    if np.ndim(fill_value) or fill_value != 0:
        raise TypeError(
            f"full_like: a sparse array is full of 0, not {fill_value!r}; "
            f"{dense_advice(a.shape, a.dtype)}"
        )
    return _zeros_like(a, *args, **options)


def _creation_like(function: Function) -> Function:
    """Wrap a creation function that was given ``like=``. Only an empty result is sparse.

    Dask uses ``like=chunk`` for two purposes. It builds indices, offsets and masks, which must be
    dense: `x[dask_index]` calls `np.cumsum` on one. And its `min` and `max` infer the type of their
    chunks from ``np.array([], like=chunk)``, which must be sparse. `arange` is only for indices.
    """

    def make(*args: Any, **options: Any) -> Any:
        array = function(*args, **options)
        return array if array.size or function is np.arange else asarray(array)

    return make


def _elementwise(function: Function) -> Function:
    """Wrap an element-wise function whose other arguments are scalars. It must map 0 to 0."""
    name = function.__name__

    def apply(a: Any, *args: Any, out: Any = None, **options: Any) -> Any:
        if not isinstance(a, sparray) or any(map(np.ndim, (*args, *options.values()))):
            sparse = next(x for x in (a, *args, *options.values(), out) if isinstance(x, sparray))
            raise TypeError(
                f"{name}: only the first argument may be an array; "
                f"{dense_advice(sparse.shape, sparse.dtype)}"
            )
        if function(np.zeros(1, a.dtype), *args, **options).any():
            raise TypeError(broadcast.fill_message(name, a._storage))
        storage = coalesce(cpu_storage(name, a))
        values = validate.values(
            name, "the result", function(storage.data.copy(), *args, **options), None, None
        )
        return write_to_out(name, storage.with_data(values), out, "same_kind")

    return apply


def _nan_to_num(x: sparray, copy: bool = True, *args: Any, **options: Any) -> sparray:
    if isinstance(x, sparray) and kind(x.dtype) in "fc":
        numbers = list(filter(is_python_value, (*args, *options.values())))
        as_values("nan_to_num", "a replacement", numbers, x.dtype)
    return _elementwise(np.nan_to_num)(x, True, *args, **options, out=None if copy else x)


def _without_nan(function: str, a: sparray, replacement: float) -> sparray:
    if kind(a.dtype) not in "fc":
        return a
    storage, value = coalesce(cpu_storage(function, a)), a.dtype.type(replacement)
    return wrap(storage.with_data(np.where(np.isnan(storage.data), value, storage.data)))


def _nanmean(
    a: sparray, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    wanted = optional_dtype("nanmean", dtype)
    return reduce_axes(
        "nanmean",
        a,
        axis,
        out,
        keepdims,
        lambda x, axes: sums.mean("nanmean", x, axes, wanted, skip_nan=True),
    )


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return condition.nonzero()
    given = condition, *choices
    if len(given) != 3 or not all(map(is_element_operand, given)):
        raise TypeError("where: give a condition and two arrays or numbers")
    first = next(x for x in given if isinstance(x, sparray))
    operands = [as_element_operand("where", x, first) for x in given]
    cpu_storage("where", first)
    return wrap_result(broadcast.where("where", *operands))


def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, sparray):
        return a.dot(b)
    if not np.ndim(a) or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else products.tensordot(a, b, (-1, -2))


def _einsum(*args: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    subscripts, operands = split_arguments("einsum", *args)
    if dtype is not None:
        operands = tuple(
            x.astype(dtype, copy=False)
            if isinstance(x, sparray)
            else as_values("einsum", "an operand", x, optional_dtype("einsum", dtype))
            for x in operands
        )
    result = products.einsum(subscripts, *operands, optimize=optimize)
    return (
        result
        if out is None
        else write_to_out("einsum", operand("einsum", "", result), out, "safe")
    )


NUMPY_FUNCTIONS.update(
    {getattr(np, name): _method(name) for name in _METHODS}
    # NumPy's own implementations of these read only the shape.
    | {
        f: inspect.unwrap(f)
        for f in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
    }
    | {f: _elementwise(f) for f in (np.around, np.round, np.clip)}
    | {f: _creation_like(f) for f in (np.arange, np.array, np.asanyarray, np.asarray)}
    | COMPOSITES
    | numpy_composites.skipping_nan(_without_nan, "sum", "argmin", "argmax")
    | {
        np.amax: _method("max"),
        np.amin: _method("min"),
        np.argmax: _arg_reduction("argmax"),
        np.argmin: _arg_reduction("argmin"),
        np.broadcast_to: lambda array, shape, subok=False: axes.broadcast_to(array, shape),
        np.concatenate: _with_out(stacking.concatenate),
        np.copy: lambda a, order="K", subok=False: a.copy(),
        np.cov: numpy_statistics.cov,
        np.delete: _delete,
        np.diag: _diag,
        np.diagonal: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2),
        np.dot: _with_out(_dot),
        np.einsum: _einsum,
        np.empty_like: _zeros_like,
        np.full_like: _full_like,
        np.imag: lambda val: val.imag,
        np.kron: stacking.kron,
        np.linalg.matmul: np.matmul,
        np.linalg.norm: norm,
        np.matrix_transpose: lambda x: x.mT,
        np.median: numpy_statistics.median,
        np.moveaxis: axes.moveaxis,
        np.nan_to_num: _nan_to_num,
        np.nanmean: _nanmean,
        np.pad: _pad,
        np.prod: numpy_statistics.prod,
        np.quantile: numpy_statistics.quantile,
        np.real: lambda val: val.real,
        np.reshape: _reshape,
        np.stack: _with_out(stacking.stack),
        np.swapaxes: axes.swapaxes,
        np.take: _with_out(numpy_composites.take),
        np.tensordot: products.tensordot,
        np.tril: _triangle(creation.tril),
        np.triu: _triangle(creation.triu),
        np.unique: numpy_statistics.unique,
        np.vstack: stacking.vstack,
        np.where: _where,
        np.zeros_like: _zeros_like,
    }
)
NUMPY_FUNCTIONS.update({f: _dropping_defaults(ours) for f, ours in NUMPY_FUNCTIONS.items()})
NUMPY_FUNCTIONS[np.can_cast] = COMPOSITES[np.can_cast]  # Its `casting` has another default.
