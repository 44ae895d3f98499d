"""Handlers of SciPy's `cg`, `bicgstab` and `gmres`: our recurrences, under SciPy's rules."""

import math
from collections.abc import Callable
from functools import cache
from operator import is_, length_hint
from typing import Any

import numpy as np
from scipy.sparse import issparse, linalg

from sptensor._backend.cpu.arrays import as_contiguous
from sptensor._core.interceptor import Declined, require_entries
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import guarded
from sptensor._interop.accelerate.arrays import (
    MALFORMED,
    WARNS,
    buffers,
    owned,
    require,
    require_dtype,
)
from sptensor._interop.accelerate.functions import original
from sptensor._tuning import solves as tuning
from sptensor._typing import Array, DType
from sptensor.linalg._gmres import restarted_gmres
from sptensor.linalg._recurrences import bicgstab_steps, cg_steps
from sptensor.linalg._scaling import Scaled, sweep
from sptensor.linalg._system import NOT_FINITE, System, norm

_INTEGERS = int, np.int32, np.int64
_REALS = float, np.float32, np.float64, *_INTEGERS


def _require_operator(operator: Any, size: int) -> DType:
    require(isinstance(operator, linalg.LinearOperator) or issparse(operator))
    require(operator.shape == (size, size) and isinstance(operator.dtype, np.dtype), WARNS)
    return require_dtype(operator.dtype)


def _require_vector(vector: Any, size: int) -> Array:
    require(type(vector) is np.ndarray and vector.shape in ((size,), (size, 1)))
    require_dtype(vector.dtype)
    return np.asarray(vector).reshape(size)


@cache
def _working_dtype(*dtypes: DType) -> tuple[DType, float]:
    """Return SciPy's dtype, and the largest norm that is safe in it without scaling."""
    dtype = np.result_type(*(x if x.kind in "fc" else float for x in dtypes))
    return dtype, float(np.finfo(dtype).max) ** 0.4


def _product(operator: Any, dtype: DType) -> Scaled:
    is_operator = isinstance(operator, linalg.LinearOperator)
    is_plain = not is_operator and type(operator).__module__.startswith("scipy.sparse.")
    matvec = operator.__matmul__ if is_plain else linalg.aslinearoperator(operator).matvec
    is_direct = is_plain and operator.format == "csr" and operator.dtype == dtype
    parts = buffers(operator) if is_direct else ()

    def apply(out: Array, x: Array) -> None:
        # A callback may have given the matrix other buffers.
        if parts and all(map(is_, parts, (operator.data, operator.indices, operator.indptr))):
            require(guarded.csr_times_vector(out, *parts, x), MALFORMED)
        else:
            result = matvec(x.view())
            # NaN hands an operator over to SciPy if it returns another kind than it declared.
            out[...] = result if result.dtype.kind in ("f", dtype.kind) else math.nan

    product = Scaled(apply, math.inf)
    product.is_measured = True  # So it is never scaled.
    return product


class _ScipySystem(System):
    """A system with no scaling, whose solution is the last iterate, however good."""

    info_of_zero_product, progress = NOT_FINITE, 0
    exponent = b_exponent = 0

    def __init__(self, function: str, A: Any, b: Any, x0: Any, **options: Any) -> None:
        rtol, atol, maxiter = options["rtol"], options["atol"], options["maxiter"]
        M, callback = options["M"], options["callback"]
        require(type(b) is np.ndarray and b.ndim)
        self.size = size = len(b)
        require_entries(size * tuning.ITERATIVE_WEIGHT)
        dtypes = _require_operator(A, size), (b := _require_vector(b, size)).dtype
        dtype, limit = _working_dtype(*dtypes)
        self.dtype = dtype
        require(M is None or np.can_cast(_require_operator(M, size), dtype), "mixed dtypes")
        require(not hasattr(A, "psolve") and (callback is None or callable(callback)))
        # A well-known recipe has the callback read the residual from the solver's frame.
        names = getattr(getattr(callback, "__code__", None), "co_names", ())
        require({"f_back", "f_locals"}.isdisjoint(names), "a callback that reads frames")
        require(type(rtol) in _REALS and type(atol) in _REALS and rtol >= 0 and atol >= 0)
        require(maxiter is None or (type(maxiter) in _INTEGERS and maxiter > 0))
        self.x = np.zeros(size, dtype)
        if x0 is not None:
            require(np.can_cast((guess := _require_vector(x0, size)).dtype, dtype), "mixed dtypes")
            self.x[...] = guess
        self.b = as_contiguous(b).astype(dtype, copy=False)
        self.b_norm, self.is_zero = norm(self.b), x0 is None
        require(1 / limit < self.b_norm < limit, "a right-hand side of zero or extreme size")
        self.target = max(float(atol), float(rtol) * self.b_norm)
        require(self.target != self.b_norm)
        self.maxiter = 10 * size if maxiter is None else maxiter
        self.steps, self.done = iter(range(self.maxiter)), 0
        self.multiply = _product(A, dtype)
        self.precondition = None if M is None else _product(M, dtype)
        self.function, self.A, self.M, self.callback, self.options = (
            function,
            A,
            M,
            callback,
            options,
        )

    def vector(self) -> Array:
        return pages.empty(self.size, self.dtype)  # To align it costs up to 15% of a short solve.

    def yardstick(self, size: float) -> float:
        return 1  # SciPy's tests are absolute.

    def expendable(self, vector: Array) -> Array:
        return vector.copy() if self.precondition else vector

    def first_norm(self, vector: Array) -> float:
        return size if 0 < (size := norm(vector)) < math.inf else math.nan

    def residual_if_singular(self, pivot: float, noise: float, last: float) -> float | None:
        return None if pivot else 0.0

    def scaled_b(self) -> Array:
        return self.b

    def residual(self, out: Array) -> float:
        terms = [(1, self.b)]
        if not self.is_zero and (self.done or self.x[0] or self.x.any()):
            self.multiply(out, self.x)
            terms.append((-1, out))
        self.is_zero = False  # That is known only before the first step.
        size = math.sqrt(sweep([(out, terms)], [(out, out)])[0].real)
        return size if math.isfinite(size) else math.nan

    def conclude(self, r: Array, size: float, info: int | None = None) -> tuple[Array, int]:
        if math.isnan(size):
            return self.hand_over()
        return self.x, 0 if size <= self.target else self.maxiter

    def report(self, value: Any) -> None:
        """Count a step, and give the callback a norm or else the solution."""
        self.done += 1
        if self.callback is not None:
            self.callback(np.float64(value) if isinstance(value, float) else self.x)

    def run(self, steps: Callable[..., int | None]) -> int | None:
        """Run a short recurrence, and return SciPy's `info`. None means that NaN arose."""
        r = self.vector()
        if math.isnan(size := self.residual(r)):
            return None
        # SciPy's test is strict, and it does not test after the last step.
        goal = math.nextafter(self.target, -math.inf)
        info = 0 if size <= goal else steps(self, self.report, r, goal)
        if self.done == self.maxiter:
            return self.maxiter
        return None if info == NOT_FINITE else info or 0

    def hand_over(self) -> tuple[Array, int]:
        """Leave a division by zero or an overflow to SciPy, for its warnings and its NaN."""
        operators = [x for x in (self.A, self.M) if x is not None]
        if self.callback is None and all(map(issparse, operators)):
            raise Declined("NaN or infinity")
        # The program's own code has seen the steps so far, so they cannot be taken again.
        counts_cycles = self.options.get("callback_type") == "pr_norm" or not self.done
        left = length_hint(self.steps) + 1 if counts_cycles else self.maxiter - self.done
        options = {**self.options, "maxiter": max(1, min(left, self.maxiter))}
        x, info = original(linalg, self.function)(self.A, self.b, self.x, **options)
        return owned(x), self.maxiter if info > 0 else info


def cg(
    A: Any, b: Any, x0: Any, *, rtol: Any, atol: Any, maxiter: Any, M: Any, callback: Any
) -> tuple[Array, int]:
    system = _ScipySystem(
        "cg", A, b, x0, rtol=rtol, atol=atol, maxiter=maxiter, M=M, callback=callback
    )
    info = system.run(cg_steps)
    return system.hand_over() if info is None or info < 0 else (system.x, info)


def bicgstab(
    A: Any, b: Any, x0: Any, *, rtol: Any, atol: Any, maxiter: Any, M: Any, callback: Any
) -> tuple[Array, int]:
    system = _ScipySystem(
        "bicgstab", A, b, x0, rtol=rtol, atol=atol, maxiter=maxiter, M=M, callback=callback
    )
    info = system.run(bicgstab_steps)
    return system.hand_over() if info is None else (system.x, info)


def gmres(
    A: Any,
    b: Any,
    x0: Any,
    *,
    rtol: Any,
    atol: Any,
    restart: Any,
    maxiter: Any,
    M: Any,
    callback: Any,
    callback_type: Any,
) -> tuple[Array, int]:
    require(restart is None or (type(restart) in _INTEGERS and restart > 0))
    is_known = isinstance(callback_type, str) and callback_type in ("x", "pr_norm", "legacy")
    require(is_known or (callback_type is None and callback is None), WARNS)
    options = {"rtol": rtol, "atol": atol, "restart": restart, "maxiter": maxiter, "M": M}
    system = _ScipySystem(
        "gmres", A, b, x0, callback=callback, callback_type=callback_type, **options
    )
    mode = None if callback is None else callback_type
    return restarted_gmres(system, int(restart or 20), mode and system.report, mode)
