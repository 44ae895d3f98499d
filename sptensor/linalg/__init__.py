"""The solvers of `scipy.sparse.linalg`, for sptensor's arrays.

`cg`, `bicgstab`, `gmres` and `norm` are sptensor's own. Every other public name of SciPy's module
is here too, with SciPy's signature and docstring, and needs SciPy. Its iterative methods run on
sptensor's products, and its factorisations get a copy of the matrix.
"""

from typing import Any as _Any

from sptensor._api.norm import norm  # noqa: F401
from sptensor.linalg import _borrowed
from sptensor.linalg._gmres import gmres  # noqa: F401
from sptensor.linalg._recurrences import bicgstab, cg  # noqa: F401


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return _borrowed.names()
    if name.startswith("_") or name not in _borrowed.names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _borrowed.adapted(name))


def __dir__() -> list[str]:
    return sorted({"__all__", *globals(), *_borrowed.names()})
