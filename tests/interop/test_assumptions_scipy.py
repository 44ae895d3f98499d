"""What `_interop/scipy.py` assumes. A failure means that SciPy has changed."""

import operator
import sys

import numpy as np
import pytest

sp = pytest.importorskip("scipy.sparse")

every_operator = pytest.mark.parametrize(
    "name", ["matmul", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"]
)


class Operand:
    """Asks for priority in both of NumPy's ways, and records who converts it all the same."""

    __array_priority__ = 1000.0
    __array_ufunc__ = None

    def __init__(self):
        self.callers = []

    def __array__(self, dtype=None, copy=None):
        frame = sys._getframe(1)
        while (module := frame.f_globals["__name__"]).startswith("scipy.sparse._"):
            self.callers.append((module, frame.f_code.co_name))
            frame = frame.f_back
        return np.empty((), object)

    def reflected(self, other):
        return self

    __rmatmul__ = __rmul__ = __rtruediv__ = reflected
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = reflected


@every_operator
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_operators_convert_an_unknown_operand_and_defer_to_an_object_scalar(name, format):
    other = Operand()
    result = getattr(operator, name)(sp.eye_array(2, format=format), other)
    assert result is other, "SciPy no longer defers to a 0-D object array; find its new way"
    assert other.callers, f"SciPy now defers by itself: remove {name} from _OPERATORS"
    module, function = other.callers[-1]
    assert function == f"__{name}__", "update the frames that _interop/scipy.py looks for"
    assert module != "scipy.sparse._matrix"


def test_the_matrix_classes_define_their_product_in_a_module_of_its_own():
    other = Operand()
    assert sp.csr_matrix(np.eye(2)) * other is other
    assert other.callers[-1] == ("scipy.sparse._matrix", "__mul__"), (
        "update the module that _interop/scipy.py excludes, or `matrix * ours` will be element-wise"
    )
