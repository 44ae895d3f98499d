"""Single elements of SciPy's LIL classes, against the same steps without `accelerate`."""

import time
import warnings

import numpy as np
import pytest

import sptensor as st
from sptensor._core.interceptor import MethodInterceptor

sp = pytest.importorskip("scipy.sparse")

VALUES = [1, 0, 2.5, -0.0, True, 300, -1, 2**70, 10**400, 1e300, 1e-50, np.nan, 1j, 0j, "1", None]
VALUES += [np.float32(3), np.float64(1e300), np.int8(0), np.complex64(1j), np.ones(1), [1, 2]]
INDICES = [0, 1, 2, 3, 4, -1, -5, np.int64(2), np.int32(-2), np.uint8(1), 5, -6, 2**70, True, 1.0]


def history(cls, dtype):
    rng, a, log = np.random.default_rng(0), cls((4, 5), dtype=dtype), []
    for value in VALUES * 12:
        key = tuple(INDICES[k] for k in rng.integers(len(INDICES), size=2))
        for step, arguments in (a.__setitem__, (key, value)), (a.__getitem__, (key,)):
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    result = step(*arguments)
                except Exception as error:
                    result = error
            said = [(str(w.message), w.filename, w.lineno) for w in caught]
            log.append(repr((result, said, a.rows.tolist(), a.data.tolist())))
    return log


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "c8", "i8", "u1", "?", "g"])
@pytest.mark.parametrize("cls", [sp.lil_array, sp.lil_matrix])
def test_same_elements_errors_and_warnings(cls, dtype):
    expected = history(cls, dtype)
    with st.accelerate() as acceleration:
        assert history(cls, dtype) == expected
    taken = [x.split()[0] for x in acceleration.report().splitlines() if x.endswith("sptensor")]
    assert sorted(taken) == [f"{cls.__name__}.__{x}item__" for x in ("get", "set")]


def test_lists_that_scipy_or_the_program_filled():
    a = sp.csr_array(np.eye(3, dtype="f4")).tolil()  # This stores Python's floats.
    a.rows[1], a.data[1] = [np.int16(0), np.int16(2)], [7, 8]
    a.rows[2] = None
    with st.accelerate():
        assert repr([a[0, 0], a[1, 2], a[1, 1]]) == repr(list(np.array([1, 8, 0], "f4")))
        with pytest.raises(TypeError):
            a[2, 2] = 1


def test_a_dtype_attribute_that_is_no_dtype_gives_scipys_error():
    a = sp.lil_array((2, 2))
    a.dtype = float
    with st.accelerate(), pytest.raises(AttributeError, match="type"):
        a[0, 0]


def test_an_untimed_call_counts_as_the_last_timed_one():
    """With the mean of all, a pause in an early call would inflate the whole report."""
    method = MethodInterceptor(list, "pop", lambda args, _: time.sleep(args[1]), None, False, ())
    method.enabled = True
    for pause in [0] * 64 + [0.01]:
        method([], pause)
    before = method.tallies[None].seconds
    method([], 0)
    assert method.tallies[None].seconds - before > 0.009
