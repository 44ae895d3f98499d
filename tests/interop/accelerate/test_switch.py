"""Turning the acceleration on and off, its report, and the ways of starting it."""

import functools
import inspect
import multiprocessing
import os
import re
import subprocess
import sys
import weakref
from unittest import mock

import numpy as np
import pytest
from support.samples import run_python
from support.system import HAS_LONG_DOUBLE

import sptensor as st
from sptensor._interop.accelerate import report

sp = pytest.importorskip("scipy.sparse")

CLASSES = [getattr(sp, f"{x}_{y}") for x in ("csr", "csc", "coo") for y in ("array", "matrix")]
LARGE = sp.eye_array(200_000, format="csr")
X = np.ones(200_000)


def class_dictionaries():
    return [dict(vars(base)) for cls in CLASSES for base in cls.__mro__]


def answers(acceleration):
    rows = [line.split(maxsplit=3) for line in acceleration.report().splitlines()[1:]]
    return {(method, answer): int(calls) for method, calls, _, answer in rows}


def is_on():
    return "__matmul__" in vars(sp.csr_array)


def test_it_is_undone_exactly_also_when_nested_or_after_an_error():
    before = class_dictionaries()
    with st.accelerate():
        with pytest.raises(KeyError), st.accelerate():
            raise KeyError
        assert is_on()
    assert class_dictionaries() == before


def test_accelerations_may_end_in_any_order_and_more_than_once():
    first, second = st.accelerate(), st.accelerate()
    first.stop()
    first.stop()
    assert is_on()
    second.stop()
    assert not is_on()


def test_only_public_methods_are_replaced_and_they_look_the_same():
    before = set(vars(sp.csr_matrix))
    with st.accelerate():
        replaced = {
            name: getattr(sp.csr_matrix, name) for name in set(vars(sp.csr_matrix)) - before
        }
    assert len(replaced) > 40
    for name, method in replaced.items():
        original = getattr(sp.csr_matrix, name)
        assert name.endswith("__") or not name.startswith("_")
        assert (method.__name__, method.__doc__) == (original.__name__, original.__doc__)
        assert inspect.signature(method) == inspect.signature(original)
        assert inspect.getfullargspec(method) == inspect.getfullargspec(original)
        assert weakref.ref(method)() is method


def test_the_report_says_who_answered():
    class Own(sp.csr_array):
        def _matmul_vector(self, other):
            return "own"

    own, long, small = (
        Own(LARGE),
        LARGE.astype("g" if HAS_LONG_DOUBLE else "l"),
        sp.eye_array(3, format="csr"),
    )
    with st.accelerate() as outer:
        LARGE @ X
        with st.accelerate() as inner:
            LARGE @ X, small @ X[:3], long @ X
            assert own @ X == "own"
        LARGE @ X
    LARGE @ X
    expected = {
        ("csr_array.__matmul__", "sptensor"): 1,
        ("csr_array.__matmul__", "SciPy: small input"): 1,
        ("csr_array.__matmul__", "SciPy: a subclass"): 1,
        ("csr_array.__matmul__", f"SciPy: dtype {long.dtype}"): 1,
    }
    assert answers(inner) == expected
    assert answers(outer) == expected | {("csr_array.__matmul__", "sptensor"): 3}


@pytest.mark.parametrize("call", ["a @ X", "a.T @ a", "a[:5]", "-a", "X @ a.T.tocoo()"])
def test_the_report_does_not_call_a_large_input_small(call):
    a = sp.eye_array(100_000, len(X), format="csc")
    with st.accelerate() as acceleration:
        eval(call, {"a": a, "X": X})
    assert "we would not be faster" in acceleration.report()
    assert "small" not in acceleration.report()


def test_a_subclass_that_inherits_its_product_is_accelerated():
    class View(sp.csr_matrix):
        def copy(self):
            return sp.csr_matrix(self, copy=True)

    with st.accelerate() as acceleration:
        np.testing.assert_array_equal(View(LARGE) @ X, X)
        assert type(-View(LARGE)) is View
    assert answers(acceleration) == {
        ("csr_matrix.__matmul__", "sptensor"): 1,
        ("csr_matrix.__neg__", "SciPy: a subclass"): 1,
    }


def test_a_method_that_is_not_recognised_is_left_alone():
    def changed(self, axis=None, dtype=None, out=None, keepdims=False):
        return "changed"

    with mock.patch.object(sp.csr_array, "sum", changed):
        with pytest.warns(RuntimeWarning, match=r"left alone: csr_array\.sum$"):
            acceleration = st.accelerate()
        with acceleration:
            assert is_on()
            assert LARGE.sum(0) == "changed"


@pytest.mark.parametrize("is_earlier", [True, False])
@pytest.mark.parametrize("in_base", [True, False])
@pytest.mark.parametrize(
    ("a", "name", "argument"),
    [(LARGE, "__matmul__", X), (sp.lil_array((2, 2)), "__getitem__", (0, 0))],
)
@pytest.mark.filterwarnings("ignore:accelerate")
def test_the_programs_own_method_is_called(a, name, argument, in_base, is_earlier):
    cls = next(x for x in type(a).__mro__ if name in vars(x) or not in_base)
    before, original = dict(vars(cls)), getattr(cls, name)
    wrapper = functools.wraps(original)(lambda self, other: "own")
    for own in wrapper, mock.create_autospec(original, return_value="own"):
        contexts = [functools.partial(mock.patch.object, cls, name, own), st.accelerate]
        with contexts[not is_earlier](), contexts[is_earlier]():
            assert getattr(a, name)(argument) == "own"
    assert vars(cls) == before


def test_an_old_scipy_is_left_alone():
    with mock.patch("scipy.__version__", "1.16.3"), pytest.warns(RuntimeWarning, match="1.16.3"):
        acceleration = st.accelerate()
    with acceleration:
        assert not is_on()


def test_a_later_replacement_by_someone_else_survives():
    with st.accelerate():
        ours = sp.csr_array.toarray
        sp.csr_array.toarray = theirs = lambda self: ours(self) + 1
    try:
        assert sp.csr_array.toarray is theirs
        assert sp.eye_array(1, format="csr").toarray() == 2
    finally:
        del sp.csr_array.toarray


def test_our_method_may_be_put_back_after_the_end():
    before = class_dictionaries()
    with st.accelerate():
        saved = sp.csr_array.__matmul__
    sp.csr_array.__matmul__ = saved
    with st.accelerate() as acceleration:
        LARGE @ X
    assert answers(acceleration) == {("csr_array.__matmul__", "sptensor"): 1}
    assert class_dictionaries() == before


def test_results_are_in_numpys_own_memory():
    """A program's other arrays could not reuse the blocks that our allocator caches."""
    from numpy._core.multiarray import get_handler_name

    with st.accelerate():
        assert get_handler_name(LARGE @ X) == "default_allocator"
        assert get_handler_name(st.asarray(LARGE) @ X) == "sptensor"


def test_our_arrays_still_work_beside_scipys():
    with st.accelerate():
        assert (LARGE @ st.asarray(LARGE)).format == "csr"
        assert isinstance(LARGE + st.asarray(LARGE), st.csr_array)


def test_importing_changes_nothing():
    code = """
        import sys, sptensor
        assert "scipy" not in sys.modules
        import scipy.sparse
        assert "__matmul__" not in vars(scipy.sparse.csr_array)
    """
    assert run_python(code).returncode == 0


def test_ipython_extension(tmp_path, monkeypatch):
    ipython = pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
    config = pytest.importorskip("traitlets.config").Config(HistoryManager={"enabled": False})
    shell = ipython.InteractiveShell(config=config)
    shell.run_line_magic("load_ext", "sptensor")
    assert is_on()
    shell.run_line_magic("unload_ext", "sptensor")
    assert not is_on()


PROGRAM = """
import sys, numpy as np, scipy.sparse as sp, sibling

def is_on(_=None):
    return "__matmul__" in vars(sp.csr_array)

if __name__ == "__main__":
    sp.eye_array(200_000, format="csr") @ np.ones(200_000)
    print(is_on(), sys.argv[1:])
"""


def run(folder, code, *arguments):
    (folder / "program.py").write_text(PROGRAM + code)
    (folder / "sibling.py").touch()
    command = [sys.executable, "-m", "sptensor", "run", *arguments]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONSAFEPATH"}
    return subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=environment, timeout=120
    )


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]], ids=" ".join)
def test_run_passes_on_the_arguments_and_the_status(tmp_path, program):
    done = run(tmp_path, "    sys.exit(7)", "--report", *program, "--report", "-m", "--", "-h")
    assert (done.returncode, done.stdout) == (7, "True ['--report', '-m', '--', '-h']\n")
    assert re.search(r"csr_array.__matmul__ +1 +[\d.]+  sptensor", done.stderr)


def test_run_reports_the_share_and_the_calls_that_we_do_not_take(tmp_path):
    code = """
    from scipy.sparse.linalg import svds
    svds(sp.diags_array(np.arange(9.0)), k=1), sp.csgraph.structural_rank(sp.eye_array(3).tocsr())
    sp.tril(sp.eye_array(3)), sp.eye_array(3, format="csr").diagonal()
    for format in "bsr", "dia", "dok", "lil":
        sp.eye_array(3, format=format).dot(np.ones(3))
    """
    said = run(tmp_path, code, "--report", "program.py").stderr
    for name in "svds", "structural_rank", "tril":
        assert re.search(rf"{name} +1 +[\d.]+  SciPy: not a function that sptensor takes", said)
    for name in "csr_array.diagonal", *(f"{x}_array.__matmul__" for x in ("bsr", "dia", "dok")):
        assert re.search(rf"{name} +\d+ +[\d.]+  SciPy: not a method that sptensor takes", said)
    assert ".dot" not in said
    assert re.search(r"sptensor took over 1 sparse call: \S+ s, or \d+% of the run's", said)


def test_the_summary_says_when_nothing_was_taken():
    with st.accelerate() as acceleration:
        assert acceleration.summary().endswith("It saw no sparse call that it could take.")
        sp.eye_array(3, format="csr") @ X[:3]
    assert re.match(r"sptensor took over nothing.*\nIt left to SciPy 1 ", acceleration.summary())


def test_the_summary_gives_no_share_for_calls_that_overlap():
    said = report.summarise({}, {("cg", None): (4, 3.0)}, 2.0)
    assert said == "sptensor took over 4 sparse calls: 3 s, summed over threads, in the run's 2 s."


def test_run_shows_the_programs_error(tmp_path):
    done = run(tmp_path, "    raise ValueError('mine')", "program.py")
    assert done.returncode == 1
    assert done.stderr.endswith("ValueError: mine\n")
    assert "answered by" not in done.stderr


@pytest.mark.parametrize(
    "arguments", [[], ["missing.py"], ["-m", "missing"], ["--wrong", "program.py"]]
)
def test_run_refuses(tmp_path, arguments):
    done = run(tmp_path, "", *arguments)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver", "joblib"])
def test_run_accelerates_the_workers(tmp_path, start):
    if start != "joblib" and start not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    code = f"""
    import multiprocessing
    with multiprocessing.get_context({start!r}).Pool(1) as pool:
        print(pool.map(is_on, [0, 1]))
    """
    if start == "joblib":
        pytest.importorskip("joblib")
        code = "    from joblib import *; print(Parallel(2)([delayed(is_on)()] * 2))"
    done = run(tmp_path, code, "program.py")
    assert done.stdout.splitlines() == ["True []", "[True, True]"], done.stderr
