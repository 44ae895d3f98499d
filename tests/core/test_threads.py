"""The thread pool: its size, forks, limits and Ctrl-C."""

import ctypes.util
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support.samples import assert_same_bits, dense_of, random_array, run_python
from support.system import needs_fork, needs_memory_cap

import sptensor as st
from sptensor._core.runtime import quota, threads

needs_threads = pytest.mark.skipif(not threads.HAS_THREADS, reason="this build is serial")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc or sets limits")

PRELUDE = """
import os, signal, threading, numpy as np, sptensor as st
def count_threads():
    return len(os.listdir("/proc/self/task"))
def scatter(n=100_000):
    return st.sparse_to_dense(np.arange(n) % 50, np.ones((n, 64))).sum() / n
if True:"""


def output_of(code, **options):
    done = run_python(PRELUDE + code, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@needs_threads
def test_set_num_threads():
    default = st.get_num_threads()
    st.set_num_threads(5)
    assert st.get_num_threads() == ThreadPoolExecutor(1).submit(st.get_num_threads).result() == 5
    st.set_num_threads(None)
    assert st.get_num_threads() == default


@needs_threads
@pytest.mark.parametrize("count", [1, 64])
def test_a_trace_plans_for_more_threads_than_cores(count):
    a, x = st.random_array((3000, 3000), density=0.02, format="csr", rng=0), np.ones((3000, 64))
    expected, rounds = a @ x, []
    st.set_num_threads(count)
    threads.set_trace(rounds)
    try:
        assert_same_bits(a @ x, expected)
    finally:
        threads.set_trace(None)
        st.set_num_threads(None)
    assert max(planned for _, planned, _ in rounds) == count


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError)])
def test_bad_thread_count(n, error):
    with pytest.raises(error, match="argument #1 'n'"):
        st.set_num_threads(n)


@needs_threads
@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_is_honoured(any_threads, user_api):
    with threadpoolctl.threadpool_limits(1, user_api):
        assert st.get_num_threads() == 1
        st.set_num_threads(None)
        assert st.get_num_threads() == 1
        st.set_num_threads(20)
        with threadpoolctl.threadpool_limits(4, user_api):
            assert st.get_num_threads() == 4
        assert st.get_num_threads() == 1
        assert ThreadPoolExecutor(1).submit(st.get_num_threads).result() == 20
    assert st.get_num_threads() == 20


@needs_threads
@pytest.mark.parametrize("imports", ["threadpoolctl, sptensor", "sptensor, threadpoolctl"])
def test_threadpoolctl_lists_us_in_either_order_of_imports(imports):
    done = run_python(f"""
        import {imports}
        sptensor.set_num_threads(7)
        found = threadpoolctl.threadpool_info()
        print([each["num_threads"] for each in found if each["internal_api"] == "sptensor"])
    """)
    assert done.stdout == "[7]\n", done.stderr


@needs_threads
def test_other_libraries_and_we_leave_each_other_alone(any_threads):
    torch = pytest.importorskip("torch")
    ours, theirs = st.get_num_threads(), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert st.get_num_threads() == ours
        st.set_num_threads(5)
        assert (st.get_num_threads(), torch.get_num_threads()) == (5, 1)
    finally:
        torch.set_num_threads(theirs)


@needs_linux
def test_we_set_no_environment_variable_and_load_no_openmp():
    done = run_python(
        """
        import os, numpy as np
        def loaded():
            return {line.split()[-1] for line in open("/proc/self/maps") if "omp" in line}
        before = dict(os.environ), loaded()
        import sptensor as st
        st.sparse_to_dense(np.arange(10**5) % 50, np.ones((10**5, 64)))
        print(dict(os.environ) == before[0], [x for x in loaded() - before[1] if "/lib" in x[-30:]])
        """,
        env={key: value for key, value in os.environ.items() if not key.startswith("KMP_")},
    )
    assert done.stdout == "True []\n", done.stderr


@needs_linux
def test_affinity_is_honoured_even_when_set_after_import():
    assert output_of("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(st.get_num_threads())
    """) == ["1"]


@needs_threads
@needs_linux
@pytest.mark.parametrize(
    ("steps", "is_narrowed"),
    [
        ("load(); import sptensor", False),
        ("import sptensor; sptensor.get_num_threads(); load()", False),
        ("narrow(0); load()", True),
        ("load(); narrow(-1)", True),
    ],
)
def test_openmp_pins_only_its_own_thread(steps, is_narrowed):
    runtime, cores = ctypes.util.find_library("gomp"), sorted(os.sched_getaffinity(0))
    if not runtime or len(cores) < 2 or quota.cgroup_cores():
        pytest.skip("needs GNU's OpenMP, two cores and no quota")
    env = {key: value for key, value in os.environ.items() if not key.startswith("OMP_")}
    done = run_python(
        f"""
        import ctypes, os
        load = lambda: ctypes.CDLL({runtime!r})
        narrow = lambda k: os.sched_setaffinity(0, [{cores}[k]])
        {steps}
        import numpy as np, sptensor as st
        own, others = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
        print(len(own), st.get_num_threads())
        st.set_num_threads(2)
        st._core.runtime.threads.set_grain(1)
        st.sparse_to_dense(np.arange(1000) % 50, np.ones((1000, 64)))
        (worker,) = set(os.listdir("/proc/self/task")) - others
        print(os.sched_getaffinity(int(worker)) == own, os.sched_getaffinity(0) == own)
        """,
        env=env | {"OMP_PROC_BIND": "true"},
    )
    count = 1 if is_narrowed else len(cores)
    assert done.stdout == f"1 {count}\n{is_narrowed} True\n", done.stderr


def test_omp_num_threads_is_honoured():
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    assert output_of(" print(st.get_num_threads())", env=env) == ["1"]


@pytest.mark.parametrize(
    ("text", "count"), [("3", 3), (" 4 ,2", 4), ("", None), ("0", None), ("-2", None), ("x", None)]
)
def test_reading_omp_num_threads(monkeypatch, text, count):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert quota.omp_num_threads() == count


def version_1(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@needs_linux
@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/a/b:c", {"a/cpu.max": "200000 100000", "a/b:c/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "200000 50000"}, 4),
        ("0::/a", {"other/cpu.max": "100000 100000"}, None),
        ("4:cpu,cpuacct:/a\n0::/", version_1("cpu", -1) | version_1("cpu/a", 150_000), 2),
        ("4:cpu:/docker/3f2a", version_1("cpu", 400_000), 4),
        ("4:cpu:/docker/3f2a/job", version_1("cpu", 400_000) | version_1("cpu/job", 100_000), 1),
        ("4:cpu:/pod/a/b", version_1("cpu/a", 200_000) | version_1("cpu/a/b", -1), 2),
        ("4:cpu,cpuacct:/a", version_1("cpu,cpuacct/a", 300_000), 3),
        ("0::/docker/3f2a/job", {"job/cpu.max": "200000 100000"}, 2),
        ("3:cpuset:/a\n4:cpu:/", version_1("cpu", -1) | version_1("cpu/a", 100_000), None),
        ("", {}, None),
    ],
)
def test_cgroup_quota(tmp_path, listing, files, cores):
    for name, text in {"listing": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert quota.cgroup_cores(f"{tmp_path}/listing", str(tmp_path)) == cores


@needs_threads
@needs_linux
def test_workers_start_only_as_work_needs_them_and_callers_share_them():
    small, medium, large, shared = map(
        int,
        output_of("""
        st.set_num_threads(40)
        before = count_threads()
        for n in (100, 2000, 100_000):
            scatter(n)
            print(count_threads() - before)
        barrier = threading.Barrier(5)
        def call():
            scatter()
            barrier.wait()
            barrier.wait()
        for _ in range(4):
            threading.Thread(target=call).start()
        barrier.wait()
        print(count_threads() - before - 4)
        barrier.wait()
    """),
    )
    assert 0 == small < medium < large == shared == 39


def test_python_threads_may_share_an_array(any_threads):
    a = random_array((300, 300), 50_000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: (a.tocsr() + 0 * a.T).tocsc().toarray(), range(12)))
    for result in results:
        assert_same_bits(result, dense_of(a))


@needs_threads
@needs_linux
def test_a_forked_child_starts_workers_of_its_own():
    # An emulator has threads of its own, even in a bare interpreter.
    code = "import os; print(len(os.listdir('/proc/self/task')))"
    hidden = int(subprocess.check_output([sys.executable, "-S", "-c", code])) - 1
    assert output_of("""
        st.set_num_threads(3)
        scatter()
        if os.fork() == 0:
            signal.alarm(60)
            print(scatter(), count_threads(), flush=True)
            os._exit(0)
        os.wait()
        print(scatter())
    """) == ["64.0", str(3 + hidden), "64.0"]


@needs_fork
def test_forking_while_another_thread_is_in_a_kernel():
    assert output_of("""
        st.set_num_threads(3)
        a, results, done = st.random_array((2000, 2000), density=0.01, format="csr"), [], False
        def multiply():
            while not done:
                results.append((a @ a).nnz)
        thread = threading.Thread(target=multiply)
        thread.start()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(int(scatter(20_000) != 64))
            assert os.wait()[1] == 0
        done = True
        thread.join()
        print(set(results) == {(a @ a).nnz})
    """) == ["True"]


@needs_memory_cap
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="it maps terabytes")
@pytest.mark.parametrize("spare_megabytes", [120, 500])
def test_work_runs_on_fewer_threads_if_they_cannot_be_had(spare_megabytes):
    assert output_of(f"""
        import resource
        a = st.random_array((3000, 3000), density=0.03)
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + ({spare_megabytes} << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        st.set_num_threads(1024)
        before = count_threads()
        print((a.tocsr() + a.T).nnz > a.nnz, scatter())
        print(64 * (count_threads() - before) <= {spare_megabytes} / 2)  # Each may get an arena.
    """) == ["True", "64.0", "True"]


def test_a_subnormal_sum_follows_the_callers_mode_on_any_thread(any_threads):
    torch = pytest.importorskip("torch")
    index, values = np.arange(50_000) % 999, np.full((50_000, 16), 1e-40, "f4")
    assert st.sparse_to_dense(index, values).all()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        flushed = st.sparse_to_dense(index, values)
    finally:
        torch.set_flush_denormal(False)
    assert not flushed.any()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "call",
    [
        # Each would take many minutes, once duplicates are kept from being merged first.
        "csr @ st.csr_array(np.ones((1, 10**6)))",
        "csr.T @ np.ones((1, 10**6))",
        "csr @ np.ones((1, 10**6))",
        "st.coo_array((csr.data, (np.arange(n) % 2, csr.indices))) @ np.ones((1, 10**6))",
    ],
)
def test_ctrl_c_ends_a_long_call_and_leaves_its_operands(call, count):
    assert output_of(f"""
        from sptensor._ops.products import spgemm
        from sptensor._tuning import products
        products._MIN_TOTAL_BYTES_TO_MERGE = spgemm.MIN_USES_TO_MERGE = float("inf")
        spgemm.LONG_PRODUCT = float("inf")
        n = 4 * 10**6
        csr = st.csr_array((np.ones(n), np.zeros(n, int), [0, n]), (1, 1))
        st.set_num_threads({count})
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            {call}
        except KeyboardInterrupt:
            print(csr.sum() == n, scatter())
    """) == ["True", "64.0"]


def test_ctrl_c_lets_a_write_in_place_finish(ctrl_c, any_threads):
    count, out = 10**6, np.zeros((4, 1000))
    index, ones = np.arange(count) % 4, np.broadcast_to(np.ones(1000), (count, 1000))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012 (the signal may come in any of the calls)
        ctrl_c(0.05)
        while True:
            st.scatter_add(out, index, ones)
    assert len(np.unique(out)) == 1
    assert out[0, 0] % (count // 4) == 0


@pytest.mark.parametrize("count", [2, 5, 64])
def test_routes_that_share_rows_among_threads_keep_their_bits(count):
    a = random_array((3000, 400), 300_000, "f4").tocsc()
    index, values = a.indices, np.random.default_rng(0).random((a.nnz, 20), "f4")

    def digest():
        results = a @ values[:400], st.sparse_to_dense(index, values), (a + a[::-1]).data
        return hashlib.sha256(b"".join(result.tobytes() for result in results)).digest()

    try:
        st.set_num_threads(1)
        expected = digest()
        st.set_num_threads(count)
        assert {digest() for _ in range(5)} == {expected}
    finally:
        st.set_num_threads(None)
