"""Handlers of SciPy's direct solves.

`factorized`, `inv`, `expm`, shift-invert and `solve_ivp` call these functions themselves.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.linalg import LinAlgError
from scipy.sparse import linalg

from sptensor._arguments.messages import warn
from sptensor._arrays.holder import wrap
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.storage import Compressed
from sptensor._interop.accelerate.arrays import (
    WARNS,
    borrow,
    merged_in_place,
    require,
    require_dtype,
    view,
)
from sptensor._interop.accelerate.functions import UNKNOWN_SCIPY
from sptensor._tuning import solves as tuning
from sptensor._tuning.accelerate import NEVER
from sptensor._typing import Array, DType
from sptensor.linalg._accelerated.plain import scipy_splu, superlu_of
from sptensor.linalg._accelerated.reuse import SUITS_SUPERLU, Memory, copied, size_of
from sptensor.linalg._accelerated.superlu import SuperLU, is_finite, solved
from sptensor.linalg._direct import triangular
from sptensor.linalg._direct.matrix import MAX_SIZE
from sptensor.linalg._direct.scipy_calls import dense_blocks

_CSC = scipy.sparse.csc_array, scipy.sparse.csc_matrix
_COMPRESSED = *_CSC, scipy.sparse.csr_array, scipy.sparse.csr_matrix
_NOT_FINITE = "NaN or infinity"
# These options of SuperLU change a solution only by rounding.
_OPTIONS = {
    *("ColPerm", "DiagPivotThresh", "Equil", "IterRefine", "PanelSize", "Relax", "SymmetricMode")
}

_memory = Memory()


def forget() -> None:
    global _memory
    _memory = Memory()  # Calls that are under way write to the old one.


def _screen(a: Any, is_solved_once: bool) -> None:
    """Look early at a matrix that needs no conversion. That halves the cost of declining it."""
    require_entries(a.data.size * tuning.DIRECT_WEIGHT)
    try:
        if a.has_canonical_format:
            _memory.screen(a, is_solved_once)
    except (TypeError, ValueError):
        pass  # Its buffers have an unusual dtype or layout.


def _require_square(a: Any, weight: float) -> None:
    require(scipy.sparse.issparse(a), "a dense matrix")
    require_entries(a.nnz * weight)
    require(type(a).__module__.startswith("scipy.sparse."), "a subclass")
    require(a.shape == (a.shape[0],) * 2, WARNS)
    require(0 < a.shape[0] <= MAX_SIZE and a.nnz < 2**31, WARNS)


def _require_gain(a: Any, columns: int = 1) -> None:
    weight = tuning.DIRECT_WEIGHT * columns
    _require_square(a, weight)
    if a.nnz > tuning.MAX_DENSITY * a.shape[0] ** 2:
        require_entries(a.nnz * weight, NEVER)


def _require_dense(b: Any, size: int) -> Array:
    require(type(b) in (np.ndarray, np.matrix, list, tuple))
    try:
        array = np.asarray(b)
    except (TypeError, ValueError):
        raise Declined(WARNS) from None
    require(0 < array.ndim < 3 and len(array) == size and array.size, WARNS)
    require_dtype(array.dtype)
    return array


def _require_options(is_easy: bool, **options: Any) -> None:
    """Let SuperLU judge its options, on a matrix of one entry."""
    if all(value is None for value in options.values()):
        return
    require(not is_easy, SUITS_SUPERLU)  # What is kept for it has the default options.
    more = options.get("options")
    require(more is None or (type(more) is dict and more.keys() <= _OPTIONS))
    order = (more or {}).get("ColPerm", options["permc_spec"])
    require(str(order).upper() not in ("NATURAL", "0"), "the program's own order")
    try:
        scipy_splu(scipy.sparse.csc_array(([1.0], [0], [0, 1])), **options)
    except Exception:
        raise Declined(WARNS) from None


def _require_no_umfpack() -> None:
    try:
        module = linalg._dsolve.linsolve
        require(not getattr(module.useUmfpack, "u", not module.noScikit), "UMFPACK is in use")
    except AttributeError:
        raise Declined(UNKNOWN_SCIPY) from None


def _merged(a: Any, dtype: DType | None = None) -> Compressed:
    """Merge duplicates in place, as SciPy does. Cast to a dtype that also holds `dtype`."""
    storage, own = view(merged_in_place(a)), np.promote_types(a.dtype, np.float32)
    assert isinstance(storage, Compressed)
    dtype = own if dtype is None else np.promote_types(own, dtype)
    return storage.with_data(storage.data.astype(dtype, copy=False))


def spsolve(A: Any, b: Any, permc_spec: Any, use_umfpack: Any) -> Any:
    if type(A) in _COMPRESSED and type(b) is np.ndarray and np.can_cast(b.dtype, A.dtype):
        _screen(A, is_solved_once=True)
    is_sparse = scipy.sparse.issparse(b)
    has_columns = is_sparse and b.ndim == 2 and b.shape[1] > 1
    _require_gain(A, b.shape[1] if has_columns else 1)
    require(type(use_umfpack) is bool)
    if use_umfpack or has_columns:
        _require_no_umfpack()
    if has_columns:
        _require_options(False, permc_spec=permc_spec)
        return _solve_sparse(A, b)
    b = _require_dense(b.toarray() if is_sparse else b, A.shape[0])
    is_converted = A.format not in ("csr", "csc")
    a = _merged(scipy.sparse.csc_array(A) if is_converted else A, b.dtype)
    _require_options(is_easy := _memory.screen(a, True), permc_spec=permc_spec)
    require(is_easy or is_finite(b), _NOT_FINITE)
    x = solved(_memory.factorise("spsolve", a, is_easy)[0], b, a.data.dtype)
    if is_converted:
        warn("spsolve requires A be CSC or CSR matrix format", scipy.sparse.SparseEfficiencyWarning)
    return x.reshape(-1) if x.shape[1] == 1 else np.asfortranarray(x)


def _solve_sparse(A: Any, b: Any) -> Any:
    require(A.format == b.format == "csc" and b.shape[0] == A.shape[0], WARNS)
    columns = wrap(borrow(b))
    a = _merged(A, b.dtype)
    require(b.dtype == a.data.dtype or b.copy().has_canonical_format, "duplicates")
    solver, _ = _memory.factorise("spsolve", a, is_easy=False)
    blocks = dense_blocks(columns)
    pieces = [scipy.sparse.csc_array(solved(solver, block, a.data.dtype)) for block in blocks]
    result = type(A)(scipy.sparse.hstack(pieces, "csc"))
    result.has_canonical_format = True
    return result


def splu(
    A: Any, permc_spec: Any, diag_pivot_thresh: Any, relax: Any, panel_size: Any, options: Any
) -> Any:
    if type(A) in _CSC:
        _screen(A, is_solved_once=False)
    _require_gain(A)
    settings = {
        "permc_spec": permc_spec,
        "diag_pivot_thresh": diag_pivot_thresh,
        "relax": relax,
        "panel_size": panel_size,
        "options": options.copy() if type(options) is dict else options,
    }
    memory, a = _memory, _merged(A if A.format == "csc" else scipy.sparse.csc_array(A))
    require(size_of(a) != memory.inspected, "the program reads the factors")
    _require_options(is_easy := memory.screen(a, False), **settings)
    solver, copy = memory.factorise("splu", a, is_easy)
    if A.format != "csc":
        warn("splu converted its input to CSC format", scipy.sparse.SparseEfficiencyWarning)
    return SuperLU(solver, a.data.dtype, partial(_own_factors, copy or copied(a), settings))


def _own_factors(a: Compressed, settings: dict[str, Any]) -> Any:
    _memory.inspected = size_of(a)
    return superlu_of(a, **settings)


def spsolve_triangular(
    A: Any, b: Any, lower: Any, overwrite_A: Any, overwrite_b: Any, unit_diagonal: Any
) -> Array:
    _require_square(A, tuning.TRIANGULAR_WEIGHT)
    require(A.format in ("csr", "csc"), WARNS)
    require(all(type(flag) is bool for flag in (lower, overwrite_A, overwrite_b, unit_diagonal)))
    require(type(b) is not np.matrix and not (overwrite_A and unit_diagonal))
    b, a = _require_dense(b, A.shape[0]), borrow(A)
    require(a.data.dtype.kind in "fc", f"dtype {a.data.dtype}")
    try:
        x = triangular.spsolve_triangular(wrap(a), b, lower, unit_diagonal=unit_diagonal)
    except LinAlgError:
        raise Declined("a matrix that is singular, or not triangular") from None
    require(is_finite(x) and is_finite(a.data), _NOT_FINITE)
    return np.require(x, requirements=["F", "O"])
