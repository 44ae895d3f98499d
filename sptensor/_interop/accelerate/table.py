"""The methods of SciPy's classes that are replaced, and the interceptor for each."""

import functools
import inspect
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy
import scipy.sparse

from sptensor._core import foreign_csr, foreign_lil
from sptensor._core.interceptor import Declined, MethodInterceptor
from sptensor._core.runtime.tier import guarded
from sptensor._interop.accelerate import conversions, elementwise, indexing, products, reductions
from sptensor._interop.accelerate.signatures import Call, Handler, adapt
from sptensor._tuning.accelerate import MIN_ENTRIES_BY_METHOD
from sptensor._tuning.products import MAX_CACHED_VECTOR_BYTES

OLDEST_SCIPY = "1.17.0"

_KINDS = "array", "matrix"
_ALL = tuple(f"{x}_{kind}" for x in ("csr", "csc", "coo") for kind in _KINDS)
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
    ("copy", _ALL, elementwise.copy),
    ("__add__", _ALL, partial(elementwise.arithmetic, np.add)),
    ("__sub__", _ALL, partial(elementwise.arithmetic, np.subtract)),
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
# These compiled handlers take calls of any size, with the arguments as they came.
_ELEMENT_METHODS = {"__getitem__": foreign_lil.get_element, "__setitem__": foreign_lil.set_element}

# The report lists these operators and the public methods, except those that only call another.
_OPERATORS = (
    "init getitem setitem abs neg eq ne lt le gt ge add sub mul truediv matmul pow imul itruediv "
    "rsub rmatmul"
)
_FORWARDERS = {"asformat", "dot", "todense", "get_shape", "getformat", "getmaxprint"}


def _is_scipys(cls: type | None, name: str) -> bool:
    """Whether a method is SciPy's own code. A wrapper may copy its `__module__` and signature."""
    namespace = getattr(getattr(cls, name, None), "__globals__", {})
    return bool(namespace.get("__name__", "").startswith("scipy."))


def _lil_is_known(cls: type) -> bool:
    """Whether SciPy's lists hold what our handlers put there."""
    ours, theirs = cls((1, 4)), cls((1, 4))
    try:
        for column, value in (3, 1), (1, 2.5), (2, 1), (2, 0):
            theirs[0, column] = value
            foreign_lil.set_element((ours, (0, column), value), {})
    except (Declined, AttributeError):
        return False
    return repr(vars(ours)) == repr(vars(theirs))


@functools.cache
def _interceptor(
    cls: type, name: str, handler: Handler | None, original: Any
) -> MethodInterceptor | None:
    if original is None:
        return None
    if isinstance(original, MethodInterceptor):  # Someone saved ours, and has put it back since.
        return original
    call: Call | None
    if handler is None:
        call, needed = None, None
    elif handler in _ELEMENT_METHODS.values():
        call, needed = handler if _lil_is_known(cls) else None, None
    else:
        call, needed = adapt(handler, original, True), MIN_ENTRIES_BY_METHOD.get(name, (0, 0))
    if call is None and handler is not None:
        return None
    if call and cls.__name__ in _CSR and handler in (products.matmul, products.matrix_mul):
        call = foreign_csr.TimesVector(guarded.csr_times_vector, MAX_CACHED_VECTOR_BYTES, call)
    sparse_types = scipy.sparse.sparray, getattr(scipy.sparse, "spmatrix", scipy.sparse.sparray)
    interceptor = MethodInterceptor(cls, name, call, needed, name in _PRODUCTS, sparse_types)
    functools.update_wrapper(interceptor, original)
    return interceptor


def is_too_old() -> bool:
    return bool(np.lib.NumpyVersion(scipy.__version__) < OLDEST_SCIPY)


def interceptors() -> Iterator[tuple[str, MethodInterceptor | None]]:
    """Yield each method's full name, and its interceptor, or None if SciPy's method differs."""
    is_old = is_too_old()
    elements = [(name, ("lil_array", "lil_matrix"), f) for name, f in _ELEMENT_METHODS.items()]
    for name, classes, handler in METHODS + elements:
        for owner in classes:
            cls = getattr(scipy.sparse, owner, None)
            used = {name, "__setitem__"} if handler is foreign_lil.get_element else {name}
            is_known = not is_old and all(_is_scipys(cls, x) for x in used)
            original = getattr(cls, name) if is_known else None
            yield f"{owner}.{name}", _interceptor(cls, name, handler, original)


def counters() -> Iterator[MethodInterceptor | None]:
    """Yield interceptors that only count calls, for the methods of any format that have none."""
    operators = {f"__{name}__" for name in _OPERATORS.split()}
    for format, kind in product(("bsr", "coo", "csc", "csr", "dia", "dok", "lil"), _KINDS):
        cls = getattr(scipy.sparse, f"{format}_{kind}", None)
        for name, original in inspect.getmembers_static(cls, inspect.isfunction):
            is_listed = name in operators or not (name.startswith("_") or name in _FORWARDERS)
            # In the formats that we take, `*` and `**` call a method that has a handler.
            forwards = format[0] == "c" and name in ("__mul__", "__pow__")
            if is_listed and not forwards and _is_scipys(cls, name):
                yield _interceptor(cls, name, None, original)
