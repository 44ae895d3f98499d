"""What `splu` returns under `accelerate`."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import linalg

from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._typing import Array, DType
from sptensor.linalg._direct.methods import Solver


def is_finite(array: Array) -> bool:
    """NaN and infinity spread along the pattern of the factors, so SuperLU must answer then."""
    return bool(np.isfinite(array).all())


def as_columns(b: Array, dtype: DType) -> Array:
    return as_contiguous(b.reshape(len(b), -1)).astype(dtype, copy=False)


def _of_superlu(name: str) -> property:
    return property(lambda self: getattr(self._own(), name))


class SuperLU:
    """Stands in for SciPy's class, which allows no subclass, and solves with our factors.

    For all else it has `factorise` make SuperLU's own, since ours have another order of pivots.
    """

    __slots__ = ("_dtype", "_factorise", "_solver", "_superlu")

    L, U, nnz, perm_c, perm_r = map(_of_superlu, ("L", "U", "nnz", "perm_c", "perm_r"))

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

    @property
    def solve(self) -> Callable[..., Any]:
        # Not a bound method, which `deepcopy` would try to copy. SciPy's it leaves as it is.
        def solve(*args: Any, **options: Any) -> Any:
            x = self._try_solve(*args, **options)
            return self._own().solve(*args, **options) if x is None else x

        return solve

    def _try_solve(self, *args: Any, **options: Any) -> Array | None:
        given = dict(zip(("rhs", "trans"), args, strict=False), **options)
        b, trans, dtype = given.pop("rhs", None), given.pop("trans", "N"), self._dtype
        if (
            given
            or len(args) + len(options) > 2
            or (args and "rhs" in options)
            or not (isinstance(b, np.ndarray) and 0 < b.ndim < 3 and len(b) == self.shape[0])
            or type(b) not in (np.ndarray, np.matrix)
            or not (b.size and np.can_cast(b.dtype, dtype))
            or not (isinstance(trans, str) and trans in ("N", "T", "H", "n", "t", "h"))
        ):
            return None
        columns, is_adjoint = as_columns(np.asarray(b), dtype), trans in "Hh" and dtype.kind == "c"
        x = self._solver.try_solve(columns.conj() if is_adjoint else columns, trans not in "Nn")
        if x is None or not is_finite(x):
            return None
        return np.asfortranarray((x.conj() if is_adjoint else x).reshape(b.shape)).view(type(b))

    def _own(self) -> Any:
        if self._superlu is None:
            self._superlu = self._factorise()
        return self._superlu
