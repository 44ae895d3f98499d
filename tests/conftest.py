import gc
import importlib.machinery
import importlib.util
import re
import signal
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sptensor as st
from sptensor._core.runtime import threads

# With tests/ on sys.path, its folders dask and torch would pass for libraries that are missing.
for package in "support", "sweep":
    spec = importlib.machinery.PathFinder.find_spec(package, [str(Path(__file__).parent)])
    sys.modules[package] = importlib.util.module_from_spec(spec)

from support import gpus, host_cupy  # noqa: E402

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")

GPU_MARKERS = {
    "gpu": "a GPU, or the host build of the kernels that .ci/cuda makes",
    "real_gpu": "a GPU, with SPTENSOR_HOST_KERNELS unset",
    "host_gpu": "the host build of the kernels that .ci/cuda makes",
}

if gpus.HOST_KERNELS:
    gpus.install_host_build()


def unmet_gpu_markers():
    """The markers whose tests cannot run here. Each has a fixture of the same name."""
    if gpus.HOST_KERNELS:
        return {"real_gpu"}
    return {"host_gpu"} if st.cuda.is_available() else set(GPU_MARKERS)


def pytest_addoption(parser):
    parser.addoption("--full-sweep", action="store_true", help="cross every axis of the sweep")


def pytest_configure(config):
    wanted = re.sub(r"\bnot\b\s*(\([^)]*\)|\w+)", "", config.option.markexpr)
    for name in sorted(unmet_gpu_markers().intersection(re.findall(r"\w+", wanted))):
        raise pytest.UsageError(f"-m {name}: these tests need {GPU_MARKERS[name]}")


@pytest.hookimpl(tryfirst=True)  # Before -m looks at the markers.
def pytest_collection_modifyitems(config, items):
    """Mark GPU tests by the fixtures that they use, and deselect those that cannot run."""
    unmet, kept, deselected = unmet_gpu_markers(), [], []
    for item in items:
        names = {*item.fixturenames, *(mark.name for mark in item.iter_markers())}
        needs = names & GPU_MARKERS.keys()
        if needs:
            needs.add("gpu")
        for name in needs:
            item.add_marker(name)
        (deselected if needs & unmet else kept).append(item)
    config.hook.pytest_deselected(items=deselected)
    items[:] = kept


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would visit every test and every imported module.


@pytest.fixture
def gpu():
    """Run a test on a GPU, or on the host build of its kernels."""
    device = gpus.Gpu()
    before = device.cupy.cuda.runtime.getDevice()
    yield device
    assert device.cupy.cuda.runtime.getDevice() == before
    host_cupy.check_guards()


@pytest.fixture
def real_gpu(gpu):
    """For tests that the host build cannot run."""
    return gpu


@pytest.fixture
def host_gpu(gpu):
    """For tests that only the host build can run."""
    return gpu


@pytest.fixture(params=[1, 3, 13], ids="{} threads".format)
def any_threads(request):
    """Run a test on several thread counts, with even tiny inputs split among them."""
    grain = threads.set_grain(1)
    st.set_num_threads(request.param)
    yield
    st.set_num_threads(None)
    threads.set_grain(grain)


@pytest.fixture
def ctrl_c():
    """Give a function that schedules a KeyboardInterrupt, by CPU time if the system can."""
    number = getattr(signal, "SIGPROF", signal.SIGINT)
    former = signal.signal(number, signal.default_int_handler)
    if number == signal.SIGINT:
        timer = threading.Timer(0, signal.raise_signal, [number])
        yield lambda seconds: (setattr(timer, "interval", seconds), timer.start())
        timer.cancel()
    else:
        yield lambda seconds: signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(number, former)


@pytest.fixture
def on_each_thread_count():
    """Give a function that returns a call's result on several thread counts."""

    def results(call):
        for count in 1, 3, 13:
            st.set_num_threads(count)
            yield call()

    grain = threads.set_grain(1)
    yield results
    st.set_num_threads(None)
    threads.set_grain(grain)
