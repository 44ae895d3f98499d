"""The names that come from `scipy.sparse.linalg`, and the form in which each gets our arrays."""

import functools
import inspect
from types import ModuleType
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._arrays.base import sparray
from sptensor._core.dtypes import accumulator
from sptensor._interop.borrow import as_ours, as_scipy, borrow
from sptensor.linalg._operands import for_products

_MODULE = "sptensor.linalg"
# These only multiply by their matrices.
_ITERATIVE = {
    *("aslinearoperator", "bicg", "cgs", "eigs", "eigsh", "funm_multiply_krylov", "gcrotmk"),
    *("lgmres", "lobpcg", "lsmr", "lsqr", "minres", "onenormest", "qmr", "svds", "tfqmr"),
}
# These warn of any other format, or convert it.
_BY_COLUMNS = {"eigs", "eigsh", "expm", "factorized", "inv", "spilu", "splu", "spsolve"}


def _scipy() -> ModuleType:
    return require("scipy.sparse.linalg", "scipy")


def names() -> list[str]:
    return list(_scipy().__all__)


def _as_operator(array: sparray) -> Any:
    """Return a LinearOperator that converts the matrix once for each dtype that it meets."""
    own = accumulator(array.dtype)

    @functools.cache
    def matrix(dtype: Any, is_adjoint: bool) -> sparray:
        if is_adjoint:
            return matrix(dtype, False).conj(copy=False).T
        return for_products(array, np.result_type(own, dtype))

    def times(x: Any) -> Any:
        return matrix(x.dtype, False) @ np.asarray(x)

    def adjoint_times(x: Any) -> Any:
        return matrix(x.dtype, True) @ np.asarray(x)

    return _scipy().LinearOperator(array.shape, times, adjoint_times, times, own, adjoint_times)


def _prepare(function: str, name: str, array: sparray, arguments: dict[str, Any]) -> Any:
    is_factorised = function in ("eigs", "eigsh") and (
        name == "M" or (name == "A" and arguments.get("sigma") is not None)
    )
    if function in _ITERATIVE and not is_factorised and array.ndim == 2:
        return _as_operator(array)
    return as_scipy(array, "csc" if function in _BY_COLUMNS or array.format == "csc" else "csr")


class SuperLU:
    """The LU factorisation that `splu` and `spilu` return.

    It has the attributes of SciPy's ``SuperLU`` and its method ``solve``, but ``L`` and ``U`` are
    sptensor's arrays.

    Parameters
    ----------
    factors : scipy.sparse.linalg.SuperLU
        SciPy's factorisation.

    Examples
    --------
    >>> from sptensor.linalg import splu
    >>> factors = splu(csr_array([[2.0, 1.0], [0.0, 4.0]]))
    >>> factors.solve(np.array([3.0, 4.0])), factors.U.format
    (array([1., 1.]), 'csc')
    """

    __module__ = _MODULE

    def __init__(self, factors: Any) -> None:
        self._factors = factors

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, as_ours(getattr(self._factors, name)))

    def __dir__(self) -> list[str]:
        return dir(self._factors)


def _finish(result: Any) -> Any:
    return SuperLU(result) if isinstance(result, _scipy().SuperLU) else as_ours(result)


def adapted(name: str) -> Any:
    member, prepare = getattr(_scipy(), name), functools.partial(_prepare, name)
    if name == "SuperLU":
        return SuperLU
    if name == "LaplacianNd":
        members = {"tosparse": borrow(_MODULE, member.tosparse, prepare, as_ours)}
        return type(name, (member,), {**members, "__doc__": member.__doc__, "__module__": _MODULE})
    return borrow(_MODULE, member, prepare, _finish) if inspect.isfunction(member) else member
