"""Comparing arrays, checking arguments, drawing, and the settings."""

import contextlib
import io

import numpy as np
import pytest
from sweep.inputs import ANY_RANK
from sweep.references import precise, refuse, widened
from sweep.table import Table

import sptensor as st
from sptensor import checks
from sptensor.checks import Arg

row = Table(formats=ANY_RANK)


def compared_with(s, other):
    if other == "same":
        return s.but(layout="coo").sparse(s.shape)
    return s.sparse(seed=1) if other == "different" else np.array(s.sparse().dense)


OTHERS = {"operands": {"x": compared_with}, "other": ["same", "dense", "different"]}
NAN = {"equal_nan": [False, True]}


def is_equal(a, x, equal_nan=True):
    return np.array_equal(widened(a), widened(x), equal_nan)


def is_close(a, x, equal_nan, rtol=1e-7, atol=0):
    return np.allclose(precise(a), precise(x), rtol, atol, equal_nan)


row(
    "array_equal numpy.array_equal",
    lambda a, x, f, equal_nan: f(a, x, equal_nan),
    is_equal,
    f=[st.array_equal, np.array_equal],
    **OTHERS | NAN,
)
row(
    "numpy.allclose",
    lambda a, x, equal_nan: np.allclose(a, x, 1e-7, 0, equal_nan),
    is_close,
    **OTHERS | NAN,
)
ASSERTS = OTHERS | {"check_dtype": [False, True], "raises": AssertionError}
row(
    "testing.assert_equal",
    lambda a, x, check_dtype: st.testing.assert_equal(a, x, check_dtype=check_dtype),
    lambda a, x: refuse(AssertionError, not is_equal(a, x)),
    **ASSERTS,
)
row(
    "testing.assert_allclose",
    lambda a, x, equal_nan, check_dtype: st.testing.assert_allclose(
        a, x, equal_nan=equal_nan, check_dtype=check_dtype
    ),
    lambda a, x, equal_nan: refuse(AssertionError, not is_close(a, x, equal_nan)),
    **ASSERTS | NAN,
)

# Each check: its arguments after the array, when it passes, and what it raises otherwise.
OF_ONE = {
    "check_defined": ((), lambda a: True, TypeError),
    "check_dim": ((2,), lambda a: a.ndim == 2, ValueError),
    "check_dim_range": ((2, 3), lambda a: a.ndim == 2, ValueError),
    "check_size": ((0, 4), lambda a: len(a) == 4, ValueError),
    "check_numel": ((24,), lambda a: a.size == 24, ValueError),
    "check_dtype": ((float, "i1"), lambda a: a.dtype in ("f8", "i1"), TypeError),
    "check_device": (("cpu",), lambda a: True, ValueError),
}
OTHER = np.zeros((4, 6))
OF_SEVERAL = {
    "check_same_dim": (lambda a: a.ndim == 2, ValueError),
    "check_same_size": (lambda a: a.shape == OTHER.shape, ValueError),
    "check_same_numel": (lambda a: a.size == OTHER.size, ValueError),
    "check_same_dtype": (lambda a: a.dtype == OTHER.dtype, TypeError),
    "check_same_device": (lambda a: True, ValueError),
}
CHECKS = OF_ONE | {name: ((Arg(OTHER, "b", 2),), *rest) for name, rest in OF_SEVERAL.items()}
for name, (arguments, passes, error) in CHECKS.items():
    row(
        f"checks.{name}",
        lambda a, name=name, more=arguments: getattr(checks, name)("f", Arg(a, "a", 1), *more),
        lambda a, passes=passes, error=error: refuse(error, not passes(a)),
        raises=error,
        slow=True,
    )
STEPS = {"step": [1, 2], "slow": True}
row(
    "checks.check_contiguous",
    lambda d, step: checks.check_contiguous("f", Arg(d[::step], "d", 1)),
    lambda d, step: refuse(ValueError, not d[::step].flags.c_contiguous),
    raises=ValueError,
    **STEPS,
)
row(
    "checks.is_contiguous",
    lambda d, step: checks.is_contiguous(
        d[::step].shape, [n // d.itemsize for n in d[::step].strides]
    ),
    lambda d, step: d[::step].flags.c_contiguous,
    **STEPS,
)
row(
    "checks.data_ptr",
    lambda a, d: (checks.data_ptr(a) - a.data.ctypes.data, checks.data_ptr(d) - d.ctypes.data),
    lambda: (0, 0),
    formats=["csr", "csc", "coo", "bsr", "dia"],
    slow=True,
)
row(
    "checks.Arg checks.Arg.value checks.Arg.name checks.Arg.position"
    " checks.Arg.__str__ checks.Arg.__repr__",
    lambda: [(arg := Arg(7, "x", 1)).value, arg.name, arg.position, str(arg), "'x'" in repr(arg)],
    lambda: [7, "x", 1, "argument #1 'x'", True],
)


def drawn(a):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    return st.spy(a, figure.add_subplot()).get_array().filled(0) > 0


row(
    "spy",
    drawn,
    lambda a_stored: a_stored,
    formats=["csr", "coo", "dok"],
    dtypes=["?", "c8"],
    cases=["no entries", "stored zeros", "duplicates"],
    slow=True,
)


def printed_config():
    with contextlib.redirect_stdout(io.StringIO()) as text:
        st.show_config()
    return text.getvalue()


row(
    "set_num_threads get_num_threads",
    lambda: (st.set_num_threads(1), st.get_num_threads()),
    lambda: (None, 1),
)
row("show_config", lambda: st.__version__ in printed_config(), lambda: True)
row(
    "cuda.is_available cuda.device_count",
    lambda: st.cuda.is_available() == (st.cuda.device_count() > 0),
    lambda: True,
)


def accelerated_product(a, vector):
    with st.accelerate():
        return a.to_scipy() @ vector


row(
    "accelerate",
    accelerated_product,
    lambda a, vector: a @ vector,
    formats=["csr"],
    dtypes=["f8"],
    cases=["plain"],
)

test_row = row.test()
