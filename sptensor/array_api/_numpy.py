"""NumPy's ufuncs and functions on an Array, and the methods of an ndarray that repeat them."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sptensor._arrays.base import sparray
from sptensor._ops.construct import foreign, operands
from sptensor.array_api import _manipulation, _products, _reductions
from sptensor.array_api._array import Array, convert
from sptensor.array_api._broadcast import apply, apply_ufunc
from sptensor.array_api._declare import HANDLERS, handles
from sptensor.array_api._elementwise import astype, where
from sptensor.array_api._indexing import nonzero
from sptensor.array_api._masked import FOLDS

_GENERALIZED: dict[Any, Callable[..., Array]] = {
    np.matmul: _products.matmul,
    np.vecdot: _products.vecdot,
}
_METHODS: dict[tuple[np.ufunc, str], Callable[..., Array]] = {
    **{(ufunc, "reduce"): HANDLERS[functions[0]] for ufunc, functions in FOLDS.items()},
    (np.add, "accumulate"): _reductions.cumulative_sum,
    (np.multiply, "accumulate"): _reductions.cumulative_prod,
}
# NumPy's names for arguments that the standard calls otherwise.
_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape"}
# NumPy's options that are dropped if they have one of these values, which change nothing here.
_IGNORED = {
    "out": (None,),
    "order": ("C", "K", "A", None),
    "subok": (True, False),
    "kind": ("stable", None),
    "overwrite_input": (True, False),
    "casting": ("same_kind", "safe", "unsafe"),
    "where": (True,),
}


def _is_operand(value: Any) -> bool:
    if isinstance(value, Array | sparray):
        return True
    return not foreign.overrides_ufuncs(value) and operands.is_operand(value)


def _write_to_out(function: str, out: Any, result: Array, casting: Any = "same_kind") -> Any:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"{function}: the result is {result.dtype}, but 'out' is {out.dtype}")
    result = _manipulation.broadcast_to(astype(result, out.dtype, copy=False), out.shape)
    out[...] = result if isinstance(out, Array) else result.toarray()
    return out


def _without_ignored(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if value is not np._NoValue
        and not (isinstance(value, str | bool | None) and value in _IGNORED.get(name, ()))
    }


@handles(np.ufunc)
def _call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    name, outs = ufunc.__name__, options.pop("out", (None,) * ufunc.nout)
    if ufunc in (np.equal, np.not_equal) and any(isinstance(x, str | None) for x in inputs):
        # A string or None equals no number, and neither does NaN.
        inputs = [np.nan if isinstance(x, str | None) else x for x in inputs]
    if not all(_is_operand(x) for x in (*inputs, *outs) if x is not None):
        return NotImplemented
    casting = options.get("casting", "same_kind")
    mask = True if method == "reduce" else options.pop("where", True)
    if method == "outer":
        first, second = (convert(name, x) for x in inputs)
        inputs, method = (first[(..., *[None] * second.ndim)], second), "__call__"
    if (ufunc, method) in _METHODS:
        given = {key: value for key, value in options.items() if key == "axis" or value is not None}
        results = [_METHODS[ufunc, method](*inputs, **{"axis": 0} | given)]
    elif method != "__call__" or (ufunc.signature and ufunc not in _GENERALIZED):
        return NotImplemented
    elif ufunc.signature:
        results = [_GENERALIZED[ufunc](*inputs, **options)]
    elif ufunc.nout == 1:
        results = [apply_ufunc(name, ufunc, *inputs, **options)]
    else:
        formulas = [lambda *x, k=k: ufunc(*x, **options)[k] for k in range(ufunc.nout)]
        results = [apply(name, formula, *inputs) for formula in formulas]
    pairs = list(zip(outs, results, strict=True))
    if mask is not True:
        pairs = [(out, x if out is None else where(mask, x, out)) for out, x in pairs]
    written = [_write_to_out(name, out, result, casting) for out, result in pairs]
    return written[0] if len(written) == 1 else tuple(written)


@handles(np.ndarray.__array_function__)
def _call_function(function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    known = Array, np.ndarray, sparray
    if not all(issubclass(own, known) or hasattr(own, "nnz") for own in types):
        return NotImplemented
    if function is np.where and len(args) == 1:
        return nonzero(*args)
    if function not in HANDLERS:
        return NotImplemented
    options = {_RENAMED.get(name, name): value for name, value in _without_ignored(options).items()}
    out = options.pop("out", None)
    return _write_to_out(function.__name__, out, HANDLERS[function](*args, **options))


def _add_method(
    name: str, function: Any, example: str, packs: bool = False, part: str = ""
) -> None:
    """Give Array a method that calls a function of NumPy's.

    With `packs`, the method also takes a tuple as separate arguments, as ``x.reshape(2, 3)`` does.
    `example` holds the arguments for its docstring, and `part` a subscript for their result.
    """

    def method(self: Array, *args: Any, **options: Any) -> Any:
        if packs and (len(args) > 1 or (name == "reshape" and not args)):
            args = (args,)
        if isinstance(function, np.ufunc):
            # A bool array stays bool, as with ndarray.conj.
            return function(self) if self.dtype != bool else astype(self, bool)
        return _call_function(function, (), (self, *args), options)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = inspect.cleandoc(
        f"""Return `numpy.{function.__name__}` of the array.

        Parameters
        ----------
        *args : object
            That function's further arguments.
        **options : object
            Its keywords.

        Returns
        -------
        Array
            Its answer on the dense equivalent.

        Examples
        --------
        >>> import sptensor.array_api as xp
        >>> x = xp.asarray([[0, 2], [3, 1]])
        >>> np.array_equal(x.{name}({example}){part}, x.toarray().{name}({example}){part})
        True
        """
    )
    setattr(Array, name, method)


_EXAMPLE_ARGUMENTS = {
    "all any argmax argmin cumprod cumsum max mean min prod round std sum var": "0",
    "argsort conj conjugate copy diagonal ravel squeeze trace": "",
    "clip repeat swapaxes take": "1, 0",
}
for _names, _arguments in _EXAMPLE_ARGUMENTS.items():
    for _name in _names.split():
        _add_method(_name, getattr(np, _name), _arguments)
_add_method("astype", np.astype, "float")
_add_method("nonzero", np.nonzero, "", part="[0]")
_add_method("dot", np.dot, "[1, 2]")
_add_method("flatten", np.ravel, "")
_add_method("reshape", np.reshape, "4, 1", packs=True)
_add_method("transpose", np.transpose, "1, 0", packs=True)
