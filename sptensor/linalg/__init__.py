"""The solvers of `scipy.sparse.linalg`, for sptensor's arrays.

`cholesky`, `lu`, `Factorization`, `cg`, `bicgstab`, `gmres`, `spsolve_triangular` and `norm` are
sptensor's own. Every other public name of SciPy's module is here too, with SciPy's signature and
docstring, and needs SciPy. Its iterative methods run on sptensor's products.

``spsolve``, ``splu``, ``factorized`` and ``inv`` choose their method as `lu` does. SuperLU itself
answers if the matrix is singular, or with ``diag_pivot_thresh``, ``options`` or
``permc_spec="NATURAL"``. SciPy's factorisations get a copy of the matrix.

That copy has float64 in place of integers, except in ``matrix_power``. `norm` needs SciPy only for
the spectral norm of a matrix with over 64 rows and columns.

**Convergence.** `cg`, `bicgstab`, `gmres`, ``bicg``, ``cgs``, ``qmr``, ``tfqmr``, ``minres``,
``lgmres`` and ``gcrotmk`` return ``x`` and ``info``, which is:

- 0 if ``norm(b - A @ x) <= max(rtol * norm(b), atol)``, computed anew from ``x``, and for a stored
  matrix in double precision;
- positive if ``maxiter`` was reached, or the residual stopped falling;
- -1 if NaN or infinity arose, or ``tfqmr`` broke down;
- -10 to -15 if the method broke down by a division by zero.

The residual of ``x`` is never larger than that of the first guess. If the last iterate is worse
than an earlier one that was checked, ``x`` is the best point on the line between the two. A
``callback`` sees the iterates themselves. The steps do not depend on the scale of ``A``, ``b`` or
``M``.

``lsqr`` and ``lsmr`` work in double precision and at any scale. They give ``istop`` 0, 1 or 2 only
if the true residual passes their tests, and otherwise 7. ``eigs``, ``eigsh``, ``svds`` and
``lobpcg`` scale a matrix that is too small or too large for their default tolerances.

**Input** that would crash SciPy's code, hang it or mislead it raises an error:

- a matrix with NaN or infinity, or a ``v0`` of the wrong length, in those six functions;
- a matrix whose pattern is singular, in ``splu``, ``factorized``, ``inv``, and as the ``M`` that
  ``eigs`` or ``eigsh`` inverts. ``spsolve`` warns and gives NaN, as for any singular matrix;
- a ``fill_factor`` below 1, and SuperLU's options for the caller's own permutations or factors.
"""

from importlib import import_module as _import_module
from typing import Any as _Any

from sptensor._api.norm import norm  # noqa: F401
from sptensor._arguments.extras import require as _require
from sptensor.linalg._direct.factorization import Factorization, cholesky, lu  # noqa: F401
from sptensor.linalg._direct.triangular import spsolve_triangular  # noqa: F401
from sptensor.linalg._gmres import gmres  # noqa: F401
from sptensor.linalg._recurrences import bicgstab, cg  # noqa: F401


def _names() -> list[str]:
    return ["Factorization", "cholesky", "lu", *_require("scipy.sparse.linalg", "scipy").__all__]


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return _names()
    if name.startswith("_") or name not in _names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _import_module("sptensor.linalg._borrowed").adapted(name))


def __dir__() -> list[str]:
    return sorted({"__all__", *globals(), *_names()})
