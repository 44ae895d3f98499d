"""A long assignment to DOK or LIL goes to a copy, so that Ctrl-C leaves the array as it was."""

import signal

import numpy as np
import pytest

import sptensor as st
from sptensor._arrays.converted import builder_layouts

pytestmark = pytest.mark.parametrize("format", ["dok", "lil"])


@pytest.fixture(autouse=True)
def _all_are_long(monkeypatch):
    monkeypatch.setattr(builder_layouts, "MAX_UNINTERRUPTED_WRITES", 0)


@pytest.mark.parametrize("size", [4, 100])
def test_the_result_is_numpys(format, size):
    dense = np.eye(size)
    a = st.asarray(dense, format=format)
    a[1:] = dense[1:] = np.arange(size) % 3
    np.testing.assert_array_equal(a.toarray(), dense)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_handler_never_sees_half_of_it(format):
    a, seen = st.zeros((300, 300), format=format), set()
    previous = signal.signal(signal.SIGVTALRM, lambda *_: seen.add(a.nnz))
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        a[:] = 1
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert seen | {a.nnz} <= {0, a.size}
