"""What `splu` returns under `accelerate`."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np
from scipy.sparse import linalg

from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.interceptor import Declined, FunctionInterceptor
from sptensor._interop.accelerate.arrays import WARNS, require
from sptensor._interop.accelerate.functions import other_interceptors
from sptensor._typing import Array, DType
from sptensor.linalg._accelerated.plain import Plain
from sptensor.linalg._accelerated.reuse import SINGULAR
from sptensor.linalg._direct.methods import Solver


def is_finite(array: Array) -> bool:
    """NaN and infinity spread along the pattern of the factors, so SuperLU must answer then."""
    return bool(np.isfinite(array).all())


def solved(solver: Solver, b: Array, dtype: DType, trans: str = "N") -> Array:
    """Return the solution as a C-contiguous matrix, or decline."""
    columns = as_contiguous(b.reshape(len(b), -1)).astype(dtype, copy=False)
    is_adjoint = trans == "H" and dtype.kind == "c"
    x = solver.try_solve(columns.conj() if is_adjoint else columns, trans != "N")
    if x is None or not is_finite(x):
        raise Declined(SINGULAR)
    return x.conj() if is_adjoint else x


def _of_superlu(name: str) -> property:
    return property(lambda self: getattr(self._own(), name))


def _permutation(name: str) -> property:
    def get(self: "SuperLU") -> Array:
        # As in SciPy, it is a view that keeps this object alive.
        own = getattr(self._own(), name)
        memory = SimpleNamespace(__array_interface__=own.__array_interface__, owners=(self, own))
        return np.asarray(memory).view(own.dtype)  # On Windows, intc is not int32.

    return property(get)


class _Method(property):
    """A property that returns a method, and can also be called on the class as a method can."""

    def __call__(self, instance: Any, /, *args: Any, **options: Any) -> Any:
        return self.__get__(instance)(*args, **options)


@dataclass(frozen=True)
class _BoundSolve:
    """Like SciPy's built-in method, and unlike one of Python's, `deepcopy` leaves it as it is."""

    __self__: "SuperLU"
    __name__ = "solve"

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return _solve(self.__self__, *args, **options)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class SuperLU:
    """Stands in for SciPy's class, which allows no subclass, and solves with our factors.

    For all else it has `factorise` make SuperLU's own, since ours have another order of pivots.
    """

    __slots__ = ("_dtype", "_factorise", "_solver", "_superlu")

    L, U, nnz = map(_of_superlu, ("L", "U", "nnz"))
    perm_c, perm_r = map(_permutation, ("perm_c", "perm_r"))

    def __init__(self, solver: Solver, dtype: DType, factorise: Callable[[], Any]) -> None:
        self._solver, self._dtype, self._factorise = solver, dtype, factorise
        self._superlu: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return linalg.SuperLU  # For `isinstance`.

    def __dir__(self) -> list[str]:
        return dir(linalg.SuperLU)

    def __repr__(self) -> str:
        return f"<SuperLU object at {id(self):#x}>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("cannot pickle 'SuperLU' object")

    @property
    def shape(self) -> tuple[int, int]:
        return self._solver.factors.shape

    @_Method
    def solve(self) -> Callable[..., Any]:
        factors = self._solver.factors
        return factors.superlu.solve if type(factors) is Plain else _BoundSolve(self)

    def _own(self) -> Any:
        if self._superlu is None:
            self._superlu = self._factorise()
        return self._superlu

    def _answer(self, rhs: Any = None, trans: Any = "N") -> Array:
        require(type(rhs) in (np.ndarray, np.matrix) and 0 < rhs.ndim < 3 and rhs.size)
        require(len(rhs) == self.shape[0] and np.can_cast(rhs.dtype, self._dtype), WARNS)
        require(type(trans) is str and trans.upper() in ("N", "T", "H"))
        x = solved(self._solver, np.asarray(rhs), self._dtype, trans.upper())
        x = x.reshape(rhs.shape).copy("F")  # Only an array that owns its memory can be resized.
        return x if type(rhs) is np.ndarray else x.view(np.matrix)


def _handle(args: tuple[Any, ...], options: dict[str, Any]) -> Array:
    require(len(args) <= 3 and options.keys() <= set(("rhs", "trans")[len(args) - 1 :]), WARNS)
    return SuperLU._answer(*args, **options)


# It counts the solves for the report. The factors outlive the acceleration, so it stays enabled.
_solve = FunctionInterceptor(
    "SuperLU.solve", lambda lu, /, *args, **options: lu._own().solve(*args, **options), _handle
)
_solve.enabled = True
other_interceptors.append(_solve)
