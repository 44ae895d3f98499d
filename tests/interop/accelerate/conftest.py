import pytest

from sptensor._core.interceptor import set_thresholds
from sptensor._tuning.accelerate import MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY


@pytest.fixture
def any_size():
    """Let even tiny arrays reach our kernels."""
    set_thresholds(0, 1)
    yield
    set_thresholds(MIN_ACCELERATED_ENTRIES, PRODUCTS_PER_ENTRY)
