"""Giving our arrays their turn in `scipy_array @ ours` and SciPy's other operators."""

import sys
from types import FrameType

from sptensor._arrays.protocols import OPERAND_PROBES

_OPERATORS = {
    f"__{op}__" for op in ("matmul", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge")
}


def is_scipy_operator(frame: FrameType | None) -> bool:
    """Whether `frame` is at work for an operator of one of SciPy's sparse arrays.

    Those call np.asanyarray on an unknown operand, and give it its turn only if that makes an
    object scalar. They look at nothing else, so only the caller tells them from a request for
    the dense array. `*` of SciPy's matrix classes is left out: it means a product, and ours not.
    """
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith("scipy.sparse._"):
        if frame.f_code.co_name in _OPERATORS:
            return module != "scipy.sparse._matrix"
        frame = frame.f_back
    return False


# Above the lambda are a generator, `__array__` and its caller.
OPERAND_PROBES.append(lambda: is_scipy_operator(sys._getframe(2).f_back))
