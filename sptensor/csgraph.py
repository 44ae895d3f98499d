"""The graph algorithms of `scipy.sparse.csgraph`, for sptensor's arrays.

Every public name of SciPy's module is here, with SciPy's signature and docstring. A function checks
its arguments, and works on a copy of the graph in CSR format. There duplicates are summed, and
explicit zeros stay edges unless they are False or padding. Sparse results are sptensor's arrays.
This module needs SciPy.
"""

import inspect as _inspect
from importlib import import_module as _import_module
from typing import Any as _Any

from sptensor._arguments.extras import require as _require
from sptensor._interop.borrow import borrow as _borrow

_scipy = _require("scipy.sparse.csgraph", "scipy")
_graphs = _import_module("sptensor._interop.graphs")
__all__ = list(_scipy.__all__)


def _adapted(member: _Any) -> _Any:
    return member if _inspect.isclass(member) else _borrow(__name__, member, _graphs.answer)


globals().update({name: _adapted(getattr(_scipy, name)) for name in __all__})
