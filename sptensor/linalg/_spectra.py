"""SciPy's eigenvalue and singular value solvers, whose tolerances assume a norm near 1."""

import math
import zlib
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence

from sptensor._arguments.values import as_values
from sptensor._interop.borrow import Call
from sptensor.linalg._cubed import try_cubed
from sptensor.linalg._operands import inexact
from sptensor.linalg._operator import for_iteration, stored
from sptensor.linalg._shift_invert import run_with_inverse

# A matrix whose scale is between 2**-6 and 2**6 is not rescaled.
_WINDOW = 6
_ARPACK = ("eigs", "eigsh")


def _probe(call: Call, key: str) -> Any:
    """Return the magnitudes in a matrix's product with a fixed pseudo-random vector."""
    if not hasattr(call.get(key), "shape"):
        return np.zeros(0)
    matrix = for_iteration(call.name, f"'{key}'", call[key])
    dtype = inexact(matrix.dtype)
    with np.errstate(all="ignore"):
        sizes = abs(matrix.matvec(np.sin(np.arange(1, matrix.shape[1] + 1) ** 2.0).astype(dtype)))
    if not np.isfinite(sizes).all():
        raise ValueError(f"{call.name}: '{key}' holds NaN or infinity, or its product overflows")
    return sizes


def _exponent(sizes: Any) -> int:
    """Estimate the binary exponent of a matrix's scale from its probe."""
    if not sizes.any():
        return 0
    # The median ignores a few huge rows, such as the penalty method gives.
    largest, typical = sizes.max(), np.median(sizes[sizes > 0])
    return math.frexp(largest if largest < 1 else max(typical, 1))[1]


def _check_start(call: Call) -> None:
    """ARPACK takes the length of `v0` on trust."""
    if call["v0"] is None:
        return
    v0, shape = as_values(call.name, "'v0'", call["v0"]), np.shape(call["A"])
    if call.name != "svds" and shape and v0.size != shape[0]:
        raise ValueError(f"{call.name}: 'v0' has shape {v0.shape}, but 'A' has {shape[0]} rows")
    if not np.isfinite(v0).all():
        raise ValueError(f"{call.name}: 'v0' holds NaN or infinity")


def _check_shift(call: Call) -> None:
    if (sigma := call.get("sigma")) is None:
        return
    if not np.isfinite(as_values(call.name, "'sigma'", sigma)).all():
        raise ValueError(f"{call.name}: 'sigma' is {sigma}, but must be finite")
    # These modes would iterate with the identity, and find only zeros.
    if call.get("mode") in ("buckling", "cayley") and sigma == 0:
        raise ValueError(f"{call.name}: 'sigma' is 0, but must be nonzero in mode {call['mode']!r}")


def _multiply(call: Call, factor: Any) -> None:
    """Multiply `A` by a scalar. Where it may be factorised, a matrix stays a matrix."""
    if call.name in _ARPACK and (A := stored(call["A"])) is not None:
        call["A"] = for_iteration(call.name, "'A'", A * factor)
    else:
        is_dense = hasattr(call["A"], "ndim") and not hasattr(call["A"], "matvec")
        call["A"] = (call["A"] if is_dense else for_iteration(call.name, "'A'", call["A"])) * factor


def _scale(call: Call, sizes: Any) -> float:
    """Rescale `A` to the scale of `B` or `M`, or else to 1, and return the divisor."""
    exponent = _exponent(sizes) - _exponent(_probe(call, "B" if call.name == "lobpcg" else "M"))
    # The tolerance of `lobpcg` is absolute, so only its default can be too loose.
    if abs(exponent) <= _WINDOW or (call.name == "lobpcg" and (call["tol"] or exponent > 0)):
        return 1
    dtype = inexact(getattr(call["A"], "dtype", None))
    limit = np.finfo(dtype).maxexp - 2
    unit = 2.0 ** max(-limit, min(exponent, limit))
    as_real = np.finfo(dtype).dtype.type
    _multiply(call, as_real(1 / unit))
    if call.get("sigma") is not None:
        call["sigma"] = call["sigma"] / unit
    if call.get("OPinv") is not None:
        call["OPinv"] = for_iteration(call.name, "'OPinv'", call["OPinv"]) * as_real(unit)
    return unit


def _run(call: Call) -> Any:
    if call.name not in _ARPACK:
        return call.run()
    # ARPACK works in the dtype of `A`, and would drop the imaginary part of `M`.
    is_real = inexact(getattr(call["A"], "dtype", None)).kind != "c"
    if is_real and inexact(getattr(call["M"], "dtype", None)).kind == "c":
        _multiply(call, np.complex64(1))
    result = try_cubed(call) if call.name == "eigsh" else None
    return run_with_inverse(call) if result is None else result


def solve_spectrum(call: Call) -> Any:
    if call.name == "lobpcg":  # SciPy overwrites these arrays.
        call.update({key: call[key].copy() for key in "XY" if isinstance(call[key], np.ndarray)})
    else:
        _check_start(call)
        _check_shift(call)
    sizes = _probe(call, "A")
    # The seed follows the matrix: one start for all would miss a repeated value after deflation.
    if call.get("rng", 0) is None and "random_state" not in call.given:
        call["rng"] = zlib.crc32(sizes.tobytes())
    if (unit := _scale(call, sizes) if hasattr(call["A"], "shape") else 1) == 1:
        return _run(call)
    try:
        result = _run(call)
    except ArpackNoConvergence as error:
        error.eigenvalues = error.eigenvalues * unit
        raise
    if not isinstance(result, tuple):
        return result * unit
    if call.name == "svds":
        return result[0], result[1] * unit, result[2]
    values, vectors, *histories = result
    if call.get("mode") == "buckling" and call["sigma"] is not None:
        vectors /= math.sqrt(unit)  # These have unit length in the inner product of `A`.
    return values * unit, vectors, *([step * unit for step in steps] for steps in histories)
