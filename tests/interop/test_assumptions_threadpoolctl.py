"""What `_interop/threadpoolctl.py` assumes. A failure means that threadpoolctl has changed."""

from types import SimpleNamespace

import pytest
from support.samples import run_python

threadpoolctl = pytest.importorskip("threadpoolctl", minversion="3.2")


def test_importing_it_sets_an_environment_variable():
    done = run_python("""
        import os
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
        import threadpoolctl
        print("KMP_DUPLICATE_LIB_OK" in os.environ)
    """)
    assert done.stdout == "True\n", "we may now import threadpoolctl, and drop its post-import hook"


def test_a_limit_ends_by_setting_the_very_object_that_was_read():
    count, given = type("Count", (int,), {})(5), []
    info = {"user_api": "openmp", "prefix": "fake", "filepath": "fake.so", "num_threads": count}
    controller = threadpoolctl.ThreadpoolController()
    controller.lib_controllers = [
        SimpleNamespace(**info, info=lambda **options: info, set_num_threads=given.append)
    ]
    with controller.limit(limits=2):
        assert given == [2]
    assert given[1] is count, (
        "_ThreadCount can no longer carry the earlier limit; store it elsewhere"
    )
