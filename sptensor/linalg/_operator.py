"""One of our matrices as a LinearOperator. Importing this needs SciPy."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from sptensor._arrays.base import sparray
from sptensor._arrays.gate import is_sparse
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.dtypes import accumulator
from sptensor._core.runtime import pages
from sptensor._typing import DType
from sptensor.linalg._operands import applying, as_operator, for_products, inexact
from sptensor.linalg._scaling import Apply


class _TakesSparse(LinearOperator):  # type: ignore[misc]
    """A LinearOperator that accepts our arrays, which SciPy's methods would try to densify."""

    def dot(self, x: Any) -> Any:
        return self._matmat(x) if is_sparse(x) else _wrapped(super().dot(x))

    def matmat(self, X: Any) -> Any:
        return self._matmat(X) if is_sparse(X) else super().matmat(X)

    def rmatmat(self, X: Any) -> Any:
        return self._rmatmat(X) if is_sparse(X) else super().rmatmat(X)

    def __matmul__(self, x: Any) -> Any:
        return self._matmat(x) if is_sparse(x) else _wrapped(super().__matmul__(x))

    def __rmatmul__(self, x: Any) -> Any:
        return self.T._matmat(x.T).T if is_sparse(x) else super().__rmatmul__(x)

    def __rmul__(self, x: Any) -> Any:
        return _wrapped(super().__rmul__(x))

    def __truediv__(self, x: Any) -> Any:
        return _wrapped(super().__truediv__(x))

    def __add__(self, x: Any) -> Any:
        return _wrapped(super().__add__(x))

    def __neg__(self) -> Any:
        return _wrapped(super().__neg__())


class _Composite(_TakesSparse):
    """Wraps a multiple, sum or product of operators, so that it accepts our arrays too."""

    def __init__(self, inner: Any) -> None:
        super().__init__(inner.dtype, inner.shape)
        self.inner, self.args = inner, inner.args

    def _matvec(self, x: Any) -> Any:
        return self.inner._matvec(x)

    def _rmatvec(self, x: Any) -> Any:
        return self.inner._rmatvec(x)

    def _matmat(self, x: Any) -> Any:
        return self.inner._matmat(x)

    def _rmatmat(self, x: Any) -> Any:
        return self.inner._rmatmat(x)

    def _adjoint(self) -> Any:
        return _wrapped(self.inner.H)

    def _transpose(self) -> Any:
        return _wrapped(self.inner.T)


def _wrapped(result: Any) -> Any:
    is_scipys = isinstance(result, LinearOperator) and not isinstance(result, _TakesSparse)
    return _Composite(result) if is_scipys and hasattr(result, "args") else result


class Operator(_TakesSparse):
    """What `aslinearoperator` returns. It keeps only `A`, so that it follows changes to that."""

    def __init__(self, A: sparray) -> None:
        if A.ndim != 2:
            raise ValueError(f"aslinearoperator: 'A' has shape {A.shape}, but must be a matrix")
        super().__init__(accumulator(A.dtype), A.shape)
        self.A = A

    def __reduce__(self) -> tuple[Any, ...]:
        from sptensor import linalg

        return linalg.aslinearoperator, (self.A,)

    def _matmat(self, x: Any) -> Any:
        return self.A.astype(self.dtype, copy=False) @ x

    def _rmatmat(self, x: Any) -> Any:
        return (self.A.T.astype(self.dtype, copy=False) @ x.conj()).conj()

    _matvec, _rmatvec = _matmat, _rmatmat

    def _adjoint(self) -> "Operator":
        return Operator(self.A.conj(copy=False).T)

    def _transpose(self) -> "Operator":
        return Operator(self.A.T)


class _Converted(LinearOperator):  # type: ignore[misc]
    """An operator for one call of a solver, which converts the matrix once for each dtype."""

    def __init__(self, function: str, array: sparray) -> None:
        super().__init__(inexact(array.dtype), array.shape)
        self.function, self.array = function, array
        self.known: dict[tuple[DType, bool], sparray] = {}
        self.products: dict[tuple[DType, bool], Apply] = {}

    def _matrix(self, dtype: DType, is_adjoint: bool) -> sparray:
        if (dtype, is_adjoint) not in self.known:
            self.known[dtype, is_adjoint] = (
                self._matrix(dtype, False).conj(copy=False).T
                if is_adjoint
                else for_products(self.function, self.array, np.result_type(self.dtype, dtype))
            )
        return self.known[dtype, is_adjoint]

    def _times_vector(self, x: Any, is_adjoint: bool) -> Any:
        """Vectors come by the hundred, and so repay a CSR copy of CSC: 1.2x for `svds`."""
        matrix, key = self._matrix(x.dtype, is_adjoint), (x.dtype, is_adjoint)
        if key not in self.products:
            self.products[key] = applying(self.function, "the matrix", matrix, matrix.dtype)
        out = pages.empty(matrix.shape[0], matrix.dtype)
        self.products[key](out, as_contiguous(np.asarray(x, matrix.dtype).reshape(-1)))
        return out

    def _matvec(self, x: Any) -> Any:
        return self._times_vector(x, False)

    def _rmatvec(self, x: Any) -> Any:
        return self._times_vector(x, True)

    def _matmat(self, x: Any) -> Any:
        return self._matrix(x.dtype, False) @ np.asarray(x)

    def _rmatmat(self, x: Any) -> Any:
        return self._matrix(x.dtype, True) @ np.asarray(x)


def stored(operator: Any) -> sparray | None:
    """Return the sparse matrix that `for_iteration` has wrapped, if any, in the solver's dtype."""
    return operator._matrix(operator.dtype, False) if isinstance(operator, _Converted) else None


def for_iteration(function: str, what: str, value: Any) -> Any:
    """Return any kind of matrix as a LinearOperator, which must not outlive the call."""
    matrix = as_operator(function, what, value)
    if len(matrix.shape) != 2:
        raise ValueError(f"{function}: {what} has shape {matrix.shape}, but must be a matrix")
    return _Converted(function, matrix) if isinstance(matrix, sparray) else aslinearoperator(matrix)
