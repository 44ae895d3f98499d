"""The graph algorithms of `scipy.sparse.csgraph`, for sptensor's arrays.

Every public name of SciPy's module is here, with SciPy's signature and docstring. A function gives
SciPy a copy of the graph in CSR format, in which duplicates are summed and explicit zeros stay
edges, and its sparse results are sptensor's arrays. This module needs SciPy.
"""

import inspect as _inspect
from typing import Any as _Any

from sptensor._arguments.extras import require as _require
from sptensor._arguments.shapes import is_integer as _is_integer
from sptensor._interop import borrow as _borrow

_scipy = _require("scipy.sparse.csgraph", "scipy")
__all__ = list(_scipy.__all__)


def _prepare(name: str, graph: _Any, arguments: dict[str, _Any]) -> _Any:
    # Some of SciPy's searches only print their IndexError, and return nonsense.
    start = arguments.get("i_start")
    if _is_integer(start) and graph.ndim == 2 and not 0 <= start < len(graph):  # type: ignore[operator]
        raise IndexError(f"csgraph: 'i_start' is {start}, but the graph has {len(graph)} nodes")
    return _borrow.as_scipy(graph)


def _finish(result: _Any) -> _Any:
    if hasattr(result, "flow"):
        result.flow = _borrow.as_ours(result.flow)
    return _borrow.as_ours(result)


def _adapted(member: _Any) -> _Any:
    if _inspect.isclass(member):
        return member
    return _borrow.borrow(__name__, member, _prepare, _finish)


globals().update({name: _adapted(getattr(_scipy, name)) for name in __all__})
