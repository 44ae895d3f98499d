import gpus
import host_cupy
import pytest
from hypothesis import HealthCheck, settings

import sptensor as st
from sptensor._core import threads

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

if gpus.HOST_KERNELS:
    gpus.install_host_build()


@pytest.fixture
def gpu():
    """Run a test on a GPU, or on the host build of its kernels, or not at all."""
    if not gpus.HOST_KERNELS and not st.cuda.is_available():
        pytest.skip("no GPU")
    device = gpus.Gpu()
    before = device.cupy.cuda.runtime.getDevice()
    yield device
    assert device.cupy.cuda.runtime.getDevice() == before
    host_cupy.check_guards()


@pytest.fixture
def real_gpu(gpu):
    if gpus.HOST_KERNELS:
        pytest.skip("no real GPU")
    return gpu


@pytest.fixture
def host_gpu(gpu):
    if not gpus.HOST_KERNELS:
        pytest.skip("only for the host build")
    return gpu


@pytest.fixture(params=[1, 3, 13], ids="{} threads".format)
def any_threads(request):
    """Run a test on several thread counts, with even tiny inputs split among them."""
    grain = threads.set_grain(1)
    st.set_num_threads(request.param)
    yield
    st.set_num_threads(None)
    threads.set_grain(grain)
