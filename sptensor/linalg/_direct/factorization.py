"""`cholesky`, `lu` and the `Factorization` that they return."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.linalg import LinAlgError

from sptensor._arguments.messages import relabel_errors
from sptensor._arguments.values import as_values
from sptensor._arrays.gate import as_cpu_storage
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.dtypes import accumulator
from sptensor._core.runtime.pages import seal
from sptensor._typing import Array, DType
from sptensor.linalg._direct.matrix import MAX_SIZE, Matrix
from sptensor.linalg._direct.methods import Solver, factorise, is_stable, lost_pivot
from sptensor.linalg._direct.plan import Plan, analyse
from sptensor.linalg._direct.supernodal import Supernodal


class Factorization:
    """The factors of a square matrix, as `cholesky` and `lu` return them.

    It never changes, so threads may share it. It cannot be pickled. As a linear operator it is the
    inverse of the matrix, so it serves as ``M=`` in the iterative solvers and as ``OPinv=`` in
    ``eigs`` and ``eigsh``.

    As in SuperLU, ``(L @ U)[perm_r][:, perm_c]`` is the matrix, and `L` has ones on its diagonal.
    After `cholesky` the two permutations are equal, and ``L * sqrt(U.diagonal())`` is the Cholesky
    factor.

    Examples
    --------
    >>> from sptensor.linalg import lu
    >>> f = lu(csr_array([[0.0, 2.0], [4.0, 1.0]]))
    >>> f.solve([2.0, 5.0])
    array([1., 1.])
    >>> (f.L @ f.U)[f.perm_r][:, f.perm_c].toarray()
    array([[0., 2.],
           [4., 1.]])
    """

    __module__ = "sptensor.linalg"

    _solver: Solver
    _dtype: DType
    _pattern: tuple[Array, Array]
    _ordering: Any
    _is_cholesky: bool

    def __init__(self) -> None:
        raise TypeError("Factorization: call cholesky or lu to make one")

    def __repr__(self) -> str:
        return f"<Factorization of shape {self.shape} and dtype {self.dtype}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Factorization cannot be pickled: pickle the matrix instead")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix.

        Examples
        --------
        >>> st.linalg.lu(eye_array(3)).shape
        (3, 3)
        """
        return self._solver.factors.shape

    @property
    def dtype(self) -> DType:
        """The dtype of the factors.

        Examples
        --------
        >>> st.linalg.lu(eye_array(3, dtype=int)).dtype
        dtype('float64')
        """
        return self._dtype

    @property
    def nnz(self) -> int:
        """The entries of `L` and `U` together, with the zeros that dense blocks store.

        The factors of a symmetric or Hermitian matrix hold only half of them in memory.

        Examples
        --------
        >>> st.linalg.cholesky(eye_array(1)).nnz
        2
        """
        return self._solver.factors.nnz

    @property
    def L(self) -> Any:
        """A new `csc_array` of the lower triangular factor, which has a unit diagonal.

        Examples
        --------
        >>> st.linalg.cholesky([[4, 2], [2, 3]], ordering="natural").L.toarray()
        array([[1. , 0. ],
               [0.5, 1. ]])
        """
        return self._solver.factors.L

    @property
    def U(self) -> Any:
        """A new `csc_array` of the upper triangular factor.

        Examples
        --------
        >>> st.linalg.cholesky([[4, 2], [2, 3]], ordering="natural").U.toarray()
        array([[4., 2.],
               [0., 2.]])
        """
        return self._solver.factors.U

    @property
    def perm_r(self) -> Array:
        """The place of each row of the matrix in ``L @ U``.

        Examples
        --------
        >>> st.linalg.lu([[0, 2], [4, 0]], ordering="natural").perm_r
        array([1, 0], dtype=int32)
        """
        return self._permutations[0]

    @property
    def perm_c(self) -> Array:
        """The place of each column of the matrix in ``L @ U``.

        Examples
        --------
        >>> st.linalg.lu([[0, 2], [4, 0]], ordering="natural").perm_c
        array([0, 1], dtype=int32)
        """
        return self._permutations[1]

    @cached_property
    def _permutations(self) -> tuple[Array, Array]:
        return seal(self._solver.factors.perm_r), seal(self._solver.factors.perm_c)

    def solve(self, b: Any, trans: str = "N") -> Array:
        """Solve ``a @ x = b``.

        Unless the matrix is Hermitian and definite, or was factorised with partial pivoting, `x` is
        refined until its backward error is at the rounding level of the factors' dtype.

        Parameters
        ----------
        b : array_like
            A vector, or a matrix whose columns are right-hand sides. Many columns at once are
            several times faster than each in turn.
        trans : {"N", "T", "H"}, default "N"
            Solve with the matrix, its transpose or its conjugate transpose.

        Returns
        -------
        numpy.ndarray
            The solution, with the shape of `b` and a dtype that holds both operands.

        Examples
        --------
        >>> f = st.linalg.lu([[2.0, 1.0], [0.0, 4.0]])
        >>> f.solve([3.0, 4.0]), f.solve([2.0, 5.0], trans="T")
        (array([1., 1.]), array([1., 1.]))
        """
        if not isinstance(trans, str) or trans not in ("N", "T", "H"):
            raise ValueError(f"solve: 'trans' is {trans!r}, but must be 'N', 'T' or 'H'")
        b, size, dtype = as_values("solve", "'b'", b), self.shape[0], self._dtype
        if b.ndim not in (1, 2) or len(b) != size:
            raise ValueError(
                f"solve: 'b' has shape {b.shape}, but must be a vector or matrix of {size} rows"
            )
        result = np.promote_types(dtype, accumulator(b.dtype))
        if not b.size:
            return np.empty(b.shape, result)
        columns, unit = b.reshape(size, -1), None
        if result.kind == "c" and dtype.kind == "f":  # Each part is a right-hand side.
            columns = as_contiguous(columns).astype(result, copy=False).view(np.finfo(result).dtype)
        if np.finfo(result).bits > np.finfo(dtype).bits:  # It may be beyond the factors' range.
            unit = np.ldexp(0.5, np.frexp(abs(columns).max(axis=0))[1].clip(-1000), dtype=float)
            columns = columns / unit
        columns = as_contiguous(columns).astype(dtype, copy=False)
        if trans == "H" and dtype.kind == "c":
            x = self._solver.solve(columns.conj(), True).conj()
        else:
            x = self._solver.solve(columns, trans != "N")
        return (x if unit is None else x * unit).view(result).reshape(b.shape)

    def matvec(self, x: Any) -> Array:
        """Apply the inverse, as a linear operator.

        Parameters
        ----------
        x : array_like
            A right-hand side.

        Returns
        -------
        numpy.ndarray
            The same as ``solve(x)``.

        Examples
        --------
        >>> a = csr_array([[2.0, 0.0], [0.0, 4.0]])
        >>> st.linalg.cg(a, [2.0, 4.0], M=st.linalg.cholesky(a))
        (array([1., 1.]), 0)
        """
        return self.solve(x)

    def rmatvec(self, x: Any) -> Array:
        """Apply the adjoint of the inverse, as a linear operator.

        Parameters
        ----------
        x : array_like
            A right-hand side.

        Returns
        -------
        numpy.ndarray
            The same as ``solve(x, "H")``.

        Examples
        --------
        >>> st.linalg.lu([[2.0, 1.0], [0.0, 4.0]]).rmatvec([2.0, 5.0])
        array([1., 1.])
        """
        return self.solve(x, "H")

    def refactor(self, a: Any) -> "Factorization":
        """Factorise new values on the same pattern, without ordering and analysing it again.

        If the old order of pivots does not suit the new values, a new one is found.

        Parameters
        ----------
        a : sparse array or array_like
            A matrix that stores the same positions, explicit zeros included, in any format.

        Returns
        -------
        Factorization
            A new one, made as by `cholesky` or `lu`, whichever made this one.

        Raises
        ------
        ValueError
            If the pattern differs. The errors of `cholesky` or `lu` apply too.

        Examples
        --------
        >>> a = csr_array([[4.0, 0.0], [0.0, 2.0]])
        >>> st.linalg.cholesky(a).refactor(2 * a).solve([8.0, 8.0])
        array([1., 2.])
        """
        matrix = _as_matrix("refactor", a)
        _check_pattern(matrix, *self._pattern)
        make = _cholesky if self._is_cholesky else _lu
        return make(matrix, self._ordering, self._solver.factors.plan)

    def slogdet(self) -> tuple[Any, Any]:
        """Compute the sign and the logarithm of the determinant, as NumPy's ``slogdet`` does.

        Returns
        -------
        sign : float or complex
            A number of magnitude 1.
        logabsdet : float
            The natural logarithm of the determinant's magnitude.

        Examples
        --------
        >>> sign, logarithm = st.linalg.lu([[0.0, 2.0], [4.0, 1.0]]).slogdet()
        >>> print(sign, np.exp(logarithm).round(9))
        -1.0 8.0
        """
        pivots = self._solver.factors.pivots.astype(np.promote_types(self._dtype, float))
        moves = np.empty_like(self.perm_r)
        moves[self.perm_c] = self.perm_r
        sign = np.sign(np.sign(pivots).prod()) * _parity(moves)
        return self._dtype.type(sign), np.finfo(self._dtype).dtype.type(np.log(abs(pivots)).sum())


def _parity(permutation: Array) -> int:
    """Return the sign of a permutation. Each cycle finds its least member by doubling."""
    least = places = np.arange(len(permutation))
    while not np.array_equal(lower := np.minimum(least, least[permutation]), least):
        least, permutation = lower, permutation[permutation]
    return -1 if np.count_nonzero(least != places) % 2 else 1


def cholesky(a: Any, *, ordering: Any = "auto") -> Factorization:
    """Factorise a symmetric or Hermitian positive definite matrix.

    The method is a supernodal Cholesky factorisation, which gives the same bits on any number of
    threads. It does not need SciPy.

    Parameters
    ----------
    a : sparse array or array_like
        A square matrix with both triangles, which may differ by rounding. Integers become float64,
        and the half types single precision.
    ordering : {"auto", "amd", "metis", "natural"} or array_like, default "auto"
        The order of elimination: approximate minimum degree, nested dissection by ``pymetis``, the
        rows as they stand, or a permutation that lists them. "auto" chooses between the first two.
        Steps that do not depend on each other may be rearranged.

    Returns
    -------
    Factorization
        The factors.

    Raises
    ------
    ValueError
        If the matrix is not square, not Hermitian or not finite.
    numpy.linalg.LinAlgError
        If it is not positive definite, or is singular to working precision.
    MemoryError
        If the factors would not fit. This comes before they are computed, and gives their size.

    Examples
    --------
    >>> from sptensor.linalg import cholesky
    >>> f = cholesky(csr_array([[4.0, 2.0], [2.0, 3.0]]))
    >>> f.solve([6.0, 5.0])
    array([1., 1.])
    """
    return _cholesky(_as_matrix("cholesky", a), ordering)


def lu(a: Any, *, ordering: Any = "auto") -> Factorization:
    """Factorise any square matrix, by the method that suits it.

    A symmetric or Hermitian matrix gets ``L @ D @ L.T``, and any other a supernodal LU on the
    pattern of ``a + a.T``. A weak diagonal is mended by a matching. A narrow band is solved as
    one. SciPy's SuperLU answers where the matrix is tiny or nearly triangular, for circuits and the
    like, and wherever our factors are not accurate.

    Parameters
    ----------
    a : sparse array or array_like
        A square matrix. Integers become float64, and the half types single precision.
    ordering : {"auto", "amd", "metis", "natural"} or array_like, default "auto"
        As in `cholesky`. A column with a weak diagonal may be delayed. With any but "auto", SuperLU
        answers only for the sake of accuracy, and then in its own order.

    Returns
    -------
    Factorization
        The factors.

    Raises
    ------
    ValueError
        If the matrix is not square or not finite.
    numpy.linalg.LinAlgError
        If it is singular: a pivot is zero, or is so small that rounding the entries could make it
        zero. The second test is an estimate, which a singular matrix could pass.
    MemoryError
        If the factors would not fit. Unless they are SuperLU's, this comes before they are
        computed, and gives their size.

    Examples
    --------
    >>> from sptensor.linalg import lu
    >>> f = lu(csr_array([[0.0, 2.0], [4.0, 1.0]]))
    >>> f.solve([[2.0, 4.0], [5.0, 2.0]])
    array([[1., 0.],
           [1., 2.]])
    """
    return _lu(_as_matrix("lu", a), ordering)


def as_factorization(
    a: Matrix, solver: Solver, ordering: Any = "auto", is_cholesky: bool = False
) -> Factorization:
    made = object.__new__(Factorization)
    made._solver, made._dtype, made._is_cholesky = solver, a.dtype, is_cholesky
    made._pattern = a.rows.indices, a.rows.indptr
    made._ordering = ordering if isinstance(ordering, str) else np.array(ordering)
    return made


def _cholesky(a: Matrix, ordering: Any, plan: Plan | None = None) -> Factorization:
    if a.kind != "hermitian":
        i, j = a.survey.least_hermitian
        raise ValueError(
            f"{a.function}: 'a' is not symmetric or Hermitian: it holds {wrap(a.rows)[i, j]} at "
            f"{i, j} and {wrap(a.rows)[j, i]} at {j, i}. lu takes any square matrix"
        )
    factors = Supernodal(a, plan or Plan(analyse(a, ordering)), "definite")
    if (failure := factors.factors.failure) is not None:
        row, pivot = factors.pivot_rows[failure], "not positive"
    elif (row := lost_pivot(a, factors)) is not None:
        pivot = "zero to working precision"
    else:
        solver = Solver(factors, None if is_stable(a, factors) else a.copy())
        return as_factorization(a, solver, ordering, is_cholesky=True)
    raise LinAlgError(
        f"{a.function}: 'a' is not positive definite: the pivot of row {row} is {pivot}"
    )


def _lu(a: Matrix, ordering: Any, plan: Plan | None = None) -> Factorization:
    return as_factorization(a, factorise(a, ordering, plan), ordering)


def _as_matrix(function: str, a: Any) -> Matrix:
    storage = as_cpu_storage(function, "'a'", a)
    shape = storage.shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{function}: 'a' has shape {shape}, but must be a square matrix")
    if shape[0] > MAX_SIZE:
        raise ValueError(f"{function}: 'a' has {shape[0]} rows, but the limit is {MAX_SIZE}")
    with relabel_errors(function):
        matrix = Matrix.of(function, storage)
    if not matrix.survey.is_finite:
        data, indices, indptr = matrix.parts
        k = np.isfinite(data).argmin()
        place = int(np.searchsorted(indptr, k, "right")) - 1, int(indices[k])
        raise ValueError(f"{function}: 'a' holds {data[k]} at {place}, but must be finite")
    return matrix


def _check_pattern(a: Matrix, indices: Array, indptr: Array) -> None:
    rows, size = a.rows, len(indptr) - 1
    if a.size != size:
        raise ValueError(f"refactor: 'a' has shape {rows.shape}, but the factors have {size, size}")
    if not np.array_equal(rows.indptr, indptr):
        row = (rows.indptr != indptr).argmax() - 1
    elif not np.array_equal(rows.indices, indices):
        row = np.searchsorted(indptr, (rows.indices != indices).argmax(), "right") - 1
    else:
        return
    raise ValueError(
        f"refactor: 'a' has another pattern than the matrix that was factorised, as in row {row}. "
        "Explicit zeros count. Call cholesky or lu for a new pattern"
    )
