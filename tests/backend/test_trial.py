"""cuda/trial.py must leave a report, and no process, however it ends."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")

# Its stage of tests hangs, with a child that ignores Ctrl-C and holds a pipe open.
TRIAL = """
import pathlib, sys
sys.path.insert(0, sys.argv.pop(1))
import trial
trial.WORK, trial.GRACE_SECONDS = pathlib.Path.cwd(), 0.5
hangs = f"trap '' INT; sleep 600 > {trial.WORK}/pipe & echo begun; wait"
trial.STAGES["tests"] = lambda stage, _: stage.together(["sh", "-c", hangs], ["no-such-program"])
trial.STAGES["cpu"] = lambda stage, _: stage.together(["echo", "later"])
sys.exit(trial.main())
"""


@pytest.mark.parametrize("is_terminated", [False, True])
def test_a_stage_that_hangs(tmp_path, is_terminated):
    report, folder = tmp_path / "report.md", Path(__file__).parents[2] / "cuda"
    os.mkfifo(tmp_path / "pipe")
    options = ["tests", "cpu", f"--report={report}", f"--seconds={600 if is_terminated else 4}"]
    command = [sys.executable, "-B", "-c", TRIAL, folder, *options]
    with subprocess.Popen(command, cwd=tmp_path) as trial, open(tmp_path / "pipe") as pipe:
        while is_terminated and not (report.exists() and "    begun" in report.read_text()):
            time.sleep(0.05)
        if is_terminated:
            trial.terminate()
        assert pipe.read() == ""  # Once its last writer is gone.
    text = report.read_text()
    assert trial.returncode == (143 if is_terminated else 1)
    assert ("the trial was ended" if is_terminated else "out of time") in text
    assert ("## cpu" in text) != is_terminated
    assert "    begun" in text
