"""Threads that share arrays and plans, with or without the GIL."""

import os
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.samples import assert_same_bits, every_format, exact_array, run_python

import sptensor as st

READS = """
a @ np.ones(a.shape[-1]); np.ones((3, a.shape[0])) @ a; a @ a.T; a + a; a * a; a.maximum(a.copy())
a != a; a * 2; abs(a); a.sum(0); a.sum(1); a.max(0); a.max(1); a.argmax(0); a.argmin(1); a.argmax()
a.var(1); a.count_nonzero(1); a.nonzero()[0]; a.diagonal(); a[5:40]; a[:, ::2]; a[[7, 3, 7]]
a[a > 0]; a.item(-1); a.T.tocsr(); a.tocsc(); a.tocoo(); a.coalesce(); a.astype("f4"); a.toarray()
a.toarray(out=np.empty(a.shape, a.dtype)); a.reshape(-1); st.vstack([a, a]); st.tril(a)
"""
READS = [call for line in READS.strip().splitlines() for call in line.split("; ")]


def at_once(task, count=4):
    """Return task(k) from each of several threads, which start together and switch often."""
    barrier, interval = threading.Barrier(count), sys.getswitchinterval()

    def start(k):
        barrier.wait()
        return task(k)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(start, range(count)))
    finally:
        sys.setswitchinterval(interval)


def read_all(a):
    # Explicit zeros and duplicates do not show in the dense form.
    results = (eval(call, {"a": a, "np": np, "st": st}) for call in READS)
    return [x.toarray() if st.issparse(x) else np.asarray(x) for x in results]


@every_format
def test_readers_do_not_notice_a_thread_that_tidies_the_array(format):
    original = exact_array((60, 50), 2000, format=format)
    expected, a = read_all(original), original.copy()

    def task(k):
        if k:
            return read_all(a)
        for _ in range(100):
            a.__init__(original, copy=True)
            a.eliminate_zeros()
            a.sum_duplicates()
        return expected

    for results in at_once(task):
        for call, got, wanted in zip(READS, results, expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-12, err_msg=call)


@pytest.mark.parametrize(
    "changes",
    [
        "a.data[:] = 0; a.data[:] = np.nan; a.data[:] = rng.random(a.nnz); a *= -1.0",
        "a.resize(9, 9); a.resize(300, 200); a[::3, ::5] = 2; a.setdiag(1); a[7] = 0",
        "a.data = a.data.astype('i1'); a.data = a.data.astype('f8'); a.data = a.data != 0",
    ],
    ids=["values", "structure", "dtype"],
)
def test_a_thread_that_changes_the_array_crashes_no_reader(changes):
    done = run_python(f"""
        import sys, threading, warnings, numpy as np, sptensor as st
        warnings.simplefilter("ignore")
        sys.setswitchinterval(1e-5)
        rng = np.random.default_rng(0)
        def change(a):
            while not finished:
                exec({changes!r})
        for format in ("coo", "csr", "csc"):
            a, finished = st.random_array((300, 200), density=0.1, format=format, rng=0), False
            thread = threading.Thread(target=change, args=[a], daemon=True)
            thread.start()
            for call in {READS!r} * 3:
                print(format, call, flush=True)
                try:
                    result = eval(call)
                except (IndexError, TypeError, ValueError):
                    assert "resize" in {changes!r} or "astype" in {changes!r}
                else:
                    if st.issparse(result):
                        result.check_format()
            assert thread.is_alive()
            finished = True
            thread.join()
            a.check_format()
    """)
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]} {done.stderr}"


def test_threads_share_plans_from_their_first_use():
    a = exact_array((60, 50), 2000)
    expected = st.sparse_to_dense(a.row, a.data), a.tocsr().data, a.tocsc().data
    scatter, assembly = st.ScatterPlan(a.row), st.AssemblyPlan(a.coords, a.shape)

    def task(_):
        assembled = (assembly.assemble(a.data, format=format).data for format in ("csr", "csc"))
        return st.sparse_to_dense(scatter, a.data), *assembled

    for results in at_once(task):
        for got, wanted in zip(results, expected, strict=True):
            assert_same_bits(got + 0.0, wanted + 0.0)


def test_threads_race_to_the_first_use_of_a_lazily_loaded_dtype():
    done = run_python("""
        import sys, threading, ml_dtypes, numpy as np, sptensor as st
        sys.setswitchinterval(1e-6)
        barrier, values = threading.Barrier(8), np.ones(2, ml_dtypes.bfloat16)
        def build():
            barrier.wait()
            st.coo_array(values)
        for _ in range(8):
            threading.Thread(target=build).start()
    """)
    assert done.stderr == ""


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="the GIL is built in")
def test_no_module_turns_the_gil_on():
    code = """
        import pathlib, sys, importlib, sptensor as st
        from sptensor._core.runtime import cpu
        root = pathlib.Path(st.__file__).parent
        runs = {"x86_64_v3": "x86-64-v3" in cpu.TIERS, "x86_64_v4": cpu.RUNS_AVX512}
        for path in sorted(root.rglob("*.so")):
            if runs.get(path.parent.name, True):
                parts = *path.parent.relative_to(root.parent).parts, path.name.split(".")[0]
                print(importlib.import_module(".".join(parts)).__name__)
        st.eye_array(3, dtype="bfloat16").to_scipy()
        assert not sys._is_gil_enabled()
    """
    done = run_python(code, env={k: v for k, v in os.environ.items() if k != "PYTHON_GIL"})
    assert done.returncode == 0, done.stderr
    assert "sptensor._core.memoryviews" in done.stdout.split()
