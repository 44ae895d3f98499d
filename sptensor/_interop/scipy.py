"""Making ``scipy_array @ ours``, and SciPy's other operators, defer to our reflected methods.

SciPy's operators ignore `__array_priority__` and `__array_ufunc__`. They call `np.asanyarray` on an
unknown operand, and return NotImplemented only if the result is a 0-D object array. But for anyone
else `np.asanyarray` must raise an error that names `toarray()`. The two calls have the same
arguments, so `__array__` has to look at the call stack.
"""

import sys
from types import FrameType

from sptensor._arrays.protocols import OPERAND_PROBES

_OPERATORS = {
    f"__{op}__" for op in ("matmul", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge")
}


def _called_by_scipy_operator() -> bool:
    """Whether an operator of `scipy.sparse` made the current call to `__array__`."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "__array__":
        frame = frame.f_back
    frame = frame.f_back if frame else None
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith("scipy.sparse._"):
        if frame.f_code.co_name in _OPERATORS:
            # `*` is the matrix product for SciPy's matrix classes, but element-wise for ours.
            return module != "scipy.sparse._matrix"
        frame = frame.f_back
    return False


OPERAND_PROBES.append(_called_by_scipy_operator)
