"""Forward and back substitution with a sparse triangular matrix."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.values import as_values
from sptensor._arrays.gate import borrow, cpu_storage
from sptensor._backend.cpu.arrays import copy_array
from sptensor._core.direct.triangular import substitute
from sptensor._core.dtypes import accumulator
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed
from sptensor._ops.products.duplicates import as_if_merged
from sptensor._structure.coalesce import coalesce
from sptensor._typing import Array
from sptensor.linalg._operands import inexact

_NAME = "spsolve_triangular"


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solve ``A @ x = b`` for a triangular matrix.

    CSR and CSC are read as they are stored, even with unsorted or duplicate entries. Threads share
    the columns of a wide `b`.

    Parameters
    ----------
    A : sparse array or array_like
        A square triangular matrix. Other formats than CSR and CSC are converted.
    b : array_like
        A vector, or a matrix whose columns are right-hand sides.
    lower : bool, default True
        Whether `A` is lower or upper triangular.
    overwrite_A, overwrite_b : bool, default False
        Accepted as in SciPy. Neither operand is ever changed.
    unit_diagonal : bool, default False
        Take the diagonal to hold ones, whatever is stored there.

    Returns
    -------
    numpy.ndarray
        The solution, with the shape of `b`. Its dtype is floating or complex, and holds both
        operands.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the diagonal has a zero, or the other triangle has a nonzero. SciPy does not check the
        second, and its result then solves neither the triangle nor the whole matrix.

    Examples
    --------
    >>> from sptensor.linalg import spsolve_triangular
    >>> a = csr_array([[2.0, 0.0], [1.0, 4.0]])
    >>> spsolve_triangular(a, [2.0, 9.0])
    array([1., 2.])
    >>> spsolve_triangular(a.T, [[4.0, 2.0], [8.0, 0.0]], lower=False)
    array([[1., 1.],
           [2., 0.]])
    """
    matrix, b = borrow(_NAME, "'A'", A), as_values(_NAME, "'b'", b)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{_NAME}: 'A' has shape {matrix.shape}, but must be a square matrix")
    if b.ndim not in (1, 2) or len(b) != matrix.shape[0]:
        raise ValueError(
            f"{_NAME}: 'b' has shape {b.shape}, but must be a vector or matrix of "
            f"{matrix.shape[0]} rows"
        )
    # As in SciPy, integers become float64 only where they are divided.
    stored = accumulator(matrix.dtype) if unit_diagonal else inexact(matrix.dtype)
    dtype = np.result_type(stored, np.float32, accumulator(b.dtype))
    with relabel_errors(_NAME):
        matrix = (matrix if matrix.format == "csc" else matrix.tocsr()).astype(dtype, copy=False)
    return as_if_merged(_solve, cpu_storage(_NAME, matrix), b, bool(lower), bool(unit_diagonal))


def _solve(a: Compressed, b: Array, is_lower: bool, has_unit_diagonal: bool) -> Array:
    x = copy_array(b) if b.dtype == a.data.dtype else b.astype(a.data.dtype, order="C")
    columns, is_csr = x[:, None] if x.ndim == 1 else x, a.format == "csr"
    parts = a.data, a.indices, a.indptr
    row, stray = substitute(columns, *parts, is_csr, is_lower, has_unit_diagonal)
    if row >= 0:
        raise LinAlgError(f"{_NAME}: 'A' is singular, with a zero on the diagonal in row {row}")
    if stray < 0:
        return x
    if a.order != CANONICAL:  # Duplicates in the other triangle may cancel.
        return _solve(coalesce(a), b, is_lower, has_unit_diagonal)
    place = int(np.searchsorted(a.indptr, stray, "right")) - 1, int(a.indices[stray])
    raise LinAlgError(
        f"{_NAME}: 'A' holds {a.data[stray]} at {place if is_csr else place[::-1]}, but must be "
        f"{'lower' if is_lower else 'upper'} triangular"
    )
