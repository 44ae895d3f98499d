"""SIMD tiers and importing."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.samples import run_python

import sptensor as st
from sptensor._core.kernels import gather
from sptensor._core.runtime import cpu


def test_every_tier_gives_the_same_bits():
    code = """
        import hashlib, numpy as np, sptensor as st
        from samples import DTYPES, random_array
        from sptensor._core.runtime.tier import scatter
        digest = hashlib.sha256()
        for dtype in DTYPES:
            a = random_array((70, 9), 900, dtype, tail=(37,))
            digest.update(a.toarray().tobytes() + a.coalesce().data.tobytes())
        print(scatter.__name__.split(".")[-2].replace("_", "-"), digest.hexdigest())
    """
    folders = [
        str(Path(__file__).parents[1] / "support"),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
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
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "pip install ." in done.stderr


def test_import_loads_no_extras():
    extras = {
        "cupy",
        "scipy",
        "sptensor._backend.cuda.arrays",
        "sptensor._backend.cuda.binding",
        "torch",
    }
    done = run_python(f"import sys, sptensor; print({extras} & set(sys.modules))")
    assert done.stdout == "set()\n", done.stderr
