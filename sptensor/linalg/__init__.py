"""The solvers of `scipy.sparse.linalg`, for sptensor's arrays.

`cg`, `bicgstab`, `gmres` and `norm` are sptensor's own. Every other public name of SciPy's module
is here too, with SciPy's signature and docstring, and needs SciPy. Its iterative methods run on
sptensor's products, and its factorisations get a copy of the matrix.
"""

from importlib import import_module as _import_module
from typing import Any as _Any

from sptensor._api.norm import norm  # noqa: F401
from sptensor._arguments.extras import require as _require
from sptensor.linalg._gmres import gmres  # noqa: F401
from sptensor.linalg._recurrences import bicgstab, cg  # noqa: F401


def _names() -> list[str]:
    return list(_require("scipy.sparse.linalg", "scipy").__all__)


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return _names()
    if name.startswith("_") or name not in _names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _import_module("sptensor.linalg._borrowed").adapted(name))


def __dir__() -> list[str]:
    return sorted({"__all__", *globals(), *_names()})
