"""Post-import hooks, and what importing sptensor leaves alone."""

import pytest
from support.samples import run_python

# Each script starts with no hook pending, whichever libraries are installed.
START = """
    import importlib.util, sys
    from sptensor._interop import import_hook
    from sptensor._interop.import_hook import after_import

    import_hook._pending.clear()
    sys.meta_path.remove(import_hook._FINDER)
    sys.path.insert(0, ".")
    finders, seen = list(sys.meta_path), []

    def record(module):
        seen.append(module.value)
"""
SCRIPTS = {
    "an imported module needs no finder": """
    import first
    after_import("first", record)
    assert seen == [1] and sys.meta_path == finders
    """,
    "two hooks for one module both run": """
    after_import("first", record)
    after_import("first", record)
    import first
    assert seen == [1, 1] and sys.meta_path == finders
    """,
    "one finder serves all hooks and leaves after the last": """
    after_import("first", record)
    after_import("second", record)
    assert seen == [] and sys.meta_path[1:] == finders
    import second
    assert seen == [2] and sys.meta_path[1:] == finders
    in_use_by_another_thread = sys.meta_path
    import first
    assert seen == [2, 1] and sys.meta_path == finders
    assert in_use_by_another_thread[1:] == finders
    assert first.__loader__ is first.__spec__.loader
    assert type(first.__loader__).__name__ == "SourceFileLoader"
    """,
    "a search or a failed import keeps the hook": """
    after_import("needs_ready", record)
    after_import("missing", record)
    assert importlib.util.find_spec("needs_ready") and not importlib.util.find_spec("missing")
    try:
        import needs_ready
    except AttributeError:
        sys.ready = 3
    assert seen == []
    import needs_ready
    assert seen == [3]
    """,
}


@pytest.mark.parametrize("case", SCRIPTS)
def test_hooks(case, tmp_path):
    for name, value in [("first", "1"), ("second", "2"), ("needs_ready", "sys.ready")]:
        (tmp_path / f"{name}.py").write_text(f"import sys; value = {value}")
    done = run_python(START + SCRIPTS[case], cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_importing_sptensor_adds_one_finder_and_leaves_the_environment_alone():
    done = run_python("""
        import os, sys
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
        import ml_dtypes, numpy
        environment, finders = dict(os.environ), list(sys.meta_path)
        import sptensor
        assert os.environ == environment and sys.meta_path[1:] == finders
        assert not {"dask", "distributed", "threadpoolctl"} & set(sys.modules)
    """)
    assert done.returncode == 0, done.stderr
