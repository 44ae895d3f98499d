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


@pytest.fixture(params=[1, 3, 13], ids="{} threads".format)
def any_threads(request):
    """Run a test on several thread counts, with even tiny inputs split among them."""
    grain = threads.set_grain(1)
    st.set_num_threads(request.param)
    yield
    st.set_num_threads(None)
    threads.set_grain(grain)
