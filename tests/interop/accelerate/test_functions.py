"""Taking over a function, however a program reaches it. The handlers here are stand-ins."""

import inspect
import pickle
import sys
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from support.samples import run_python

import sptensor as st
from sptensor._core.interceptor import Declined
from sptensor._interop.accelerate import functions

sp = pytest.importorskip("scipy.sparse")
linalg = pytest.importorskip("scipy.sparse.linalg")
csgraph = pytest.importorskip("scipy.sparse.csgraph")

A = sp.eye_array(3, format="csc")


@pytest.fixture
def seen(monkeypatch):
    """Take over a Python function and a compiled one. They answer only a 3 x 3 array."""
    log = []

    def answer(a, *others):
        log.append(others)
        if a.shape != (3, 3):
            raise Declined("not 3 x 3")
        return "ours"

    handlers = SimpleNamespace(
        spsolve=lambda A, b, permc_spec, use_umfpack: answer(A, permc_spec, use_umfpack),
        floyd_warshall=lambda csgraph, directed, return_predecessors, unweighted, overwrite: answer(
            csgraph, directed, unweighted
        ),
        inv=lambda A, newer: "ours",
        forget=log.clear,
    )
    monkeypatch.setitem(sys.modules, "handlers", handlers)
    monkeypatch.setattr(functions, "_detours", {})
    for package, names in ((linalg, ["spsolve", "inv"]), (csgraph, ["floyd_warshall"])):
        table = {name: f"handlers:{name}" for name in names}
        monkeypatch.setitem(functions.FUNCTIONS, package.__name__, table)
    return log


def test_every_reference_is_taken_over_and_given_back(seen):
    solve, distances = partial(linalg.spsolve, A), partial(csgraph.floyd_warshall, A)
    finders = list(sys.meta_path)
    with st.accelerate():
        assert solve(np.ones(3), use_umfpack=False) == distances(unweighted=True) == "ours"
        assert csgraph.shortest_path(A, "FW") == "ours"
        assert seen == [(None, False), (True, True), (True, False)]
        np.testing.assert_array_equal(functions.original(linalg, "spsolve")(A, np.ones(3)), 1)
        assert functions.original(csgraph, "floyd_warshall")(A, directed=False).shape == (3, 3)
    np.testing.assert_array_equal(solve(np.ones(3)), 1)
    assert distances().shape == (3, 3)
    assert (seen, sys.meta_path) == ([], finders)


@pytest.mark.parametrize("function", [linalg.spsolve, csgraph.floyd_warshall])
def test_a_function_looks_the_same(seen, function):
    def looks():
        return function.__doc__, inspect.getfullargspec(function), pickle.dumps(function)

    before, parts = looks(), (function.__code__, dict(vars(function)))
    with st.accelerate():
        assert looks() == before
    assert (function.__code__, vars(function)) == parts


def test_a_declined_call_warns_and_raises_as_scipy_does(seen):
    def outcome():
        with warnings.catch_warnings(record=True, action="always") as caught:
            linalg.spsolve(sp.eye_array(2), np.ones(2))
        with pytest.raises(TypeError) as error:
            linalg.spsolve(A, wrong=1)
        return [(str(w.message), w.filename, w.lineno) for w in caught], str(error.value)

    expected = outcome()
    with st.accelerate() as acceleration:
        assert outcome() == expected
    assert expected[0][0][1] == __file__
    assert "SciPy: not 3 x 3" in acceleration.report()


def test_a_function_with_other_parameters_is_left_alone(seen):
    with st.accelerate() as acceleration:
        assert linalg.inv(sp.eye_array(2, format="csc")).shape == (2, 2)
    assert "SciPy: this version of SciPy" in acceleration.report()


def test_a_package_is_taken_over_once_the_program_imports_it():
    code = """
        import sys, sptensor
        from sptensor._interop.accelerate.functions import FUNCTIONS
        FUNCTIONS["scipy.sparse.csgraph"]["structural_rank"] = "__main__:rank"
        rank = lambda graph: "ours"
        with sptensor.accelerate():
            assert FUNCTIONS.keys() & sys.modules.keys() == {"scipy.sparse"}
            from scipy.sparse import csgraph
            assert csgraph.structural_rank(None) == "ours"
        assert "sptensor" not in type(csgraph.__loader__).__module__
    """
    done = run_python(code)
    assert done.returncode == 0, done.stderr
