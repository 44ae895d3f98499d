"""The methods of SciPy's classes that are replaced, and the interceptor for each."""

import functools
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy
import scipy.sparse

from sptensor._core.interceptor import Declined, Interceptor
from sptensor._interop.accelerate import conversions, elementwise, indexing, products, reductions
from sptensor._interop.accelerate.arrays import ARGUMENTS

Handler = Callable[..., Any]

OLDEST_SCIPY = "1.17.0"

_ALL = tuple(f"{x}_{kind}" for x in ("csr", "csc", "coo") for kind in ("array", "matrix"))
_CSR, _CSC, _COO = _ALL[:2], _ALL[2:4], _ALL[4:]
_MATRICES = _ALL[1::2]

_UFUNCS = (
    "sqrt log1p expm1 sign rint floor ceil trunc sin tan sinh tanh arcsin arctan arcsinh arctanh"
)
_COMPARISONS = {
    "__eq__": np.equal,
    "__ne__": np.not_equal,
    "__lt__": np.less,
    "__le__": np.less_equal,
    "__gt__": np.greater,
    "__ge__": np.greater_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
_PRODUCTS = {"__matmul__", "__rmatmul__", "__mul__", "__rmul__"}

# SciPy builds many other methods from these: `dot`, `todense`, `asformat`, `*` and `**` on arrays.
METHODS: list[tuple[str, tuple[str, ...], Handler]] = [
    ("__matmul__", _ALL, products.matmul),
    ("__rmatmul__", _ALL, products.rmatmul),
    ("__mul__", _MATRICES, products.matrix_mul),
    ("__rmul__", _MATRICES, products.matrix_rmul),
    ("__init__", _ALL, conversions.construct),
    ("tocsr", _CSC + _COO, partial(conversions.to_compressed, "csr")),
    ("tocsc", _CSR + _COO, partial(conversions.to_compressed, "csc")),
    ("tocoo", _CSR + _CSC, conversions.tocoo),
    ("toarray", _ALL, conversions.toarray),
    ("sum_duplicates", _ALL, conversions.sum_duplicates),
    ("sort_indices", _CSR + _CSC, conversions.sort_indices),
    ("eliminate_zeros", _ALL, conversions.eliminate_zeros),
    ("copy", _ALL, elementwise.copy),
    ("__add__", _ALL, partial(elementwise.binary, np.add)),
    ("__sub__", _ALL, partial(elementwise.binary, np.subtract)),
    ("multiply", _ALL, elementwise.multiply),
    ("__truediv__", _ALL, elementwise.divide),
    ("power", _ALL, elementwise.power),
    ("__neg__", _ALL, elementwise.negative),
    ("__abs__", _ALL, partial(elementwise.unary, np.absolute)),
    *[(name, _ALL, partial(elementwise.unary, getattr(np, name))) for name in _UFUNCS.split()],
    *[(name, _ALL, partial(elementwise.compare, ufunc)) for name, ufunc in _COMPARISONS.items()],
    ("sum", _ALL, reductions.total),
    ("mean", _ALL, reductions.mean),
    ("getnnz", _MATRICES, reductions.getnnz),
    ("count_nonzero", _ALL, reductions.count_nonzero),
    *[(op, _ALL, partial(reductions.extreme, op)) for op in ("min", "max", "nanmin", "nanmax")],
    *[(f"arg{op}", _ALL, partial(reductions.arg_extreme, op)) for op in ("min", "max")],
    ("__getitem__", _CSR + _CSC, indexing.getitem),
]


def _parameters(signature: inspect.Signature) -> list[tuple[str, Any]]:
    # Handlers get positional arguments by position, whether or not SciPy allows a keyword.
    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = list(signature.parameters.values())[1:]
    return [(p.name, either if p.kind == p.POSITIONAL_ONLY else p.kind) for p in parameters]


@functools.cache
def _adapt(handler: Handler, original: Handler) -> Handler | None:
    """Return a call of `handler` with SciPy's defaults, or None if their parameters differ."""
    try:
        signature = inspect.signature(original, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    if _parameters(signature) != _parameters(inspect.signature(handler)):
        return None
    kinds = {p.kind for p in signature.parameters.values()}
    count = -1 if inspect.Parameter.KEYWORD_ONLY in kinds else len(signature.parameters)

    def call(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if len(args) == count and not options:
            return handler(*args)
        try:
            bound = signature.bind(*args, **options)
        except TypeError:
            raise Declined(ARGUMENTS) from None
        bound.apply_defaults()
        return handler(*bound.args, **bound.kwargs)

    return call


@functools.cache
def _interceptor(cls: type, name: str, handler: Handler, original: Any) -> Interceptor | None:
    if (call := _adapt(handler, original)) is None:
        return None
    sparse_types = scipy.sparse.sparray, getattr(scipy.sparse, "spmatrix", scipy.sparse.sparray)
    interceptor = Interceptor(cls, name, call, name in _PRODUCTS, sparse_types)
    functools.update_wrapper(interceptor, original)
    return interceptor


def interceptors() -> Iterator[tuple[str, Interceptor | None]]:
    """Yield each method's full name, and its interceptor, or None if SciPy's method differs."""
    is_too_old = np.lib.NumpyVersion(scipy.__version__) < OLDEST_SCIPY
    for name, classes, handler in METHODS:
        for owner in classes:
            cls = getattr(scipy.sparse, owner, None)
            original = None if is_too_old else getattr(cls, name, None)
            yield f"{owner}.{name}", _interceptor(cls, name, handler, original)
