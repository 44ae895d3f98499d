"""Threads, SIMD tiers and importing."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from samples import assert_same_bits, dense_of, random_array, run_python

import sptensor as st
from sptensor._core import cpu, gather, threads

needs_openmp = pytest.mark.skipif(not threads.HAS_OPENMP, reason="this build is serial")


@needs_openmp
def test_set_num_threads():
    default = st.get_num_threads()
    st.set_num_threads(5)
    assert st.get_num_threads() == ThreadPoolExecutor(1).submit(st.get_num_threads).result() == 5
    st.set_num_threads(None)
    assert st.get_num_threads() == default


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError)])
def test_bad_thread_count(n, error):
    with pytest.raises(error, match="argument #1 'n'"):
        st.set_num_threads(n)


@pytest.mark.skipif(st.get_num_threads() == 1, reason="there is no limit to lower")
def test_threadpoolctl_is_honoured(any_threads):
    with threadpoolctl.threadpool_limits(1):
        assert st.get_num_threads() == 1
        st.set_num_threads(None)
        assert st.get_num_threads() == 1
    assert st.get_num_threads() > 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_is_honoured_even_when_set_after_import():
    done = run_python("""
        import os, sptensor
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(sptensor.get_num_threads())
    """)
    assert done.stdout == "1\n", done.stderr


@needs_openmp
@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_only_large_inputs_start_threads_and_a_forked_child_can_too():
    done = run_python("""
        import os, signal, numpy as np, sptensor as st
        st.set_num_threads(3)
        before = len(os.listdir("/proc/self/task"))
        def scatter(n):
            return st.sparse_to_dense(np.arange(n) % 50, np.ones((n, 64))).sum()
        for n in (100, 100_000):
            scatter(n)
            print(len(os.listdir("/proc/self/task")) - before, flush=True)
        if os.fork() == 0:
            signal.alarm(60)
            print(scatter(100_000), flush=True)
            os._exit(0)
        os.wait()
        print(scatter(100_000))
    """)
    assert done.stdout.split() == ["0", "2", "6400000.0", "6400000.0"], done.stderr


def test_python_threads_may_share_an_array():
    a = random_array((300, 300), 50_000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: a.tocsr().tocsc().toarray(), range(12)))
    for result in results:
        assert_same_bits(result, dense_of(a))


def test_every_tier_gives_the_same_bits():
    code = """
        import hashlib, numpy as np, sptensor as st
        from samples import DTYPES, random_array
        from sptensor._core.tier import scatter
        digest = hashlib.sha256()
        for dtype in DTYPES:
            a = random_array((70, 9), 900, dtype, tail=(37,))
            digest.update(a.toarray().tobytes() + a.coalesce().data.tobytes())
        print(scatter.__file__.split("/")[-2].replace("_", "-"), digest.hexdigest())
    """
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    runs = [run_python(code, env=env | {"SPTENSOR_SIMD": tier}) for tier in cpu.TIERS]
    tiers, digests = zip(*(done.stdout.split() for done in runs), strict=True)
    assert tiers == cpu.TIERS
    assert len(set(digests)) == 1


@pytest.mark.skipif(not cpu.BOUNDS_CHECKED, reason="this build has no bounds checks")
def test_a_bounds_check_reports_a_kernel_given_bad_positions(monkeypatch):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", reports.append)
    gather.gather(np.empty(1), np.ones(2), np.array([2]))
    assert [report.exc_type for report in reports] == [IndexError]


def test_unknown_tier():
    done = run_python("import sptensor", env=os.environ | {"SPTENSOR_SIMD": "mmx"})
    assert "ImportError: SPTENSOR_SIMD is 'mmx'" in done.stderr


def test_show_config(capsys):
    st.show_config()
    lines = (line.split(":", 1) for line in capsys.readouterr().out.splitlines())
    facts = {name: fact.strip() for name, fact in lines}
    assert facts["threads"] == str(st.get_num_threads())
    assert facts["SIMD tier"].split()[0] == os.environ.get("SPTENSOR_SIMD", cpu.TIERS[-1])


def test_import_from_the_source_tree_says_what_to_do():
    # -S leaves out site-packages, where an editable install would answer instead.
    command = [sys.executable, "-S", "-B", "-c", "import sptensor"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert "pip install ." in done.stderr


def test_import_loads_no_extras():
    extras = {"cupy", "scipy", "sptensor._gpu.arrays", "sptensor._gpu.binding", "torch"}
    done = run_python(f"import sys, sptensor; print({extras} & set(sys.modules))")
    assert done.stdout == "set()\n", done.stderr
