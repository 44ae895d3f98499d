"""Kernels call the loops in NumPy's legacy loop table, or else fall back on the ufuncs."""

import subprocess
import sys

import numpy as np
import pytest

from sptensor._core.runtime import numpy_loops

UFUNCS = "add subtract multiply divide maximum minimum not_equal less greater negative absolute"


@pytest.mark.parametrize("name", UFUNCS.split())
@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8", "c16"])
def test_numpy_still_gives_its_loops(name, dtype):
    ufunc = getattr(np, name)
    dtypes = ufunc.resolve_dtypes((*[np.dtype(dtype)] * ufunc.nin, None))
    loop = numpy_loops.find_loop(ufunc, dtypes)
    assert loop is not None, "NumPy no longer lists this loop, so a slower route is being taken"
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(1, 10, 2500).astype(each) for each in dtypes[:-1]]
    out = np.empty(2500, dtypes[-1])
    numpy_loops.apply(loop, out, inputs)
    np.testing.assert_array_equal(out, ufunc(*inputs), strict=True)


def test_there_is_no_loop_for_dtypes_that_need_a_cast():
    assert numpy_loops.find_loop(np.add, tuple(map(np.dtype, ["i4", "f8", "f8"]))) is None


# In a new process, since the loops that have been found are cached.
WITHOUT_LOOPS = """
import numpy as np, sptensor as st
from sptensor._core.runtime import numpy_loops

asked = set()
numpy_loops.find_loop = lambda ufunc, dtypes: asked.add(ufunc)

rng = np.random.default_rng(0)
x, y = rng.normal(size=(2, 500, 500)) * (rng.random((2, 500, 500)) < 0.6)
for cls in st.csr_array, st.coo_array:
    a, b = cls(x), cls(y)
    for result, expected in [
        (a + b, x + y),
        (a.maximum(b), np.maximum(x, y)),
        (a != b, x != y),
        (a / 3, x / 3),
        (a * y[0], x * y[0]),
        (a * y[:, :1], x * y[:, :1]),
        (abs(a), abs(x)),
    ]:
        result.check_format()
        np.testing.assert_array_equal(result.toarray(), expected, strict=True)
    assert a.min() == x.min()
assert asked >= {np.add, np.maximum, np.not_equal, np.divide, np.multiply, np.minimum}, asked
"""


def test_results_are_the_same_if_numpy_gives_no_loop():
    command = [sys.executable, "-P", "-W", "error", "-c", WITHOUT_LOOPS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
