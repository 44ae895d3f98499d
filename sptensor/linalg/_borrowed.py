"""The names that come from `scipy.sparse.linalg`, and the form in which each gets our arrays."""

import inspect
from typing import Any

from scipy.sparse import linalg

from sptensor._api.conversion import asarray
from sptensor._arguments.messages import relabel_errors
from sptensor._arrays.gate import is_sparse
from sptensor._interop.borrow import Call, as_scipy, borrow
from sptensor.linalg._direct.scipy_calls import NAMES as _DIRECT
from sptensor.linalg._direct.scipy_calls import try_direct
from sptensor.linalg._operands import inexact
from sptensor.linalg._operator import Operator, for_iteration
from sptensor.linalg._spectra import solve_spectrum
from sptensor.linalg._superlu import SuperLU, check_options, check_pattern
from sptensor.linalg._verified import solve_least_squares, solve_square

_MODULE = "sptensor.linalg"
_SQUARE = {"bicg", "cgs", "gcrotmk", "lgmres", "minres", "qmr", "tfqmr"}
_SPECTRAL = {"eigs", "eigsh", "lobpcg", "svds"}
# These get their matrices as operators.
_ITERATIVE = {*_SPECTRAL, "funm_multiply_krylov", "onenormest"}
_FACTORISING = {"factorized", "inv", "splu", "spsolve"}
# These warn of any other format, or convert it.
_BY_COLUMNS = {*_FACTORISING, "expm", "spilu"}
# On integers SciPy would let these wrap, or work in single precision. The rest keep the dtype.
_INEXACT = {*_BY_COLUMNS, "expm_multiply"}


def _prepare(call: Call, key: str) -> Any:
    name, value = call.name, call[key]
    if name in _ITERATIVE:
        return for_iteration(name, f"'{key}'", value)
    is_by_columns = name in _BY_COLUMNS or getattr(value, "format", None) == "csc"
    matrix = as_scipy(name, f"'{key}'", value, "csc" if is_by_columns else "csr")
    return matrix.astype(inexact(matrix.dtype), copy=False) if name in _INEXACT else matrix


def _answer(call: Call) -> Any:
    if call.name in _SQUARE:
        return solve_square(call)
    if call.name in ("lsmr", "lsqr"):
        return solve_least_squares(call)
    if call.name == "aslinearoperator" and is_sparse(call["A"]):
        with relabel_errors(call.name):
            return Operator(asarray(call["A"]))
    if call.name in _DIRECT:
        check_options(call)
        if (answer := try_direct(call)) is not None:
            return answer
    call.update({key: _prepare(call, key) for key in call.given if is_sparse(call[key])})
    if call.name in _FACTORISING:
        check_pattern(call)
    if call.name in _SPECTRAL:
        return solve_spectrum(call)
    if call.name == "spbandwidth" and getattr(call["A"], "nnz", None) == 0:
        return 0, 0  # SciPy takes the minimum of nothing.
    check_options(call)
    result = call.run()
    return SuperLU(result) if isinstance(result, linalg.SuperLU) else result


def adapted(name: str) -> Any:
    member = getattr(linalg, name)
    if name == "SuperLU":
        return SuperLU
    if name == "LaplacianNd":
        members = {"tosparse": borrow(_MODULE, member.tosparse, Call.run)}
        return type(name, (member,), {**members, "__doc__": member.__doc__, "__module__": _MODULE})
    return borrow(_MODULE, member, _answer) if inspect.isfunction(member) else member
