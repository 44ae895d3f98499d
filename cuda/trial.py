"""Build sptensor and try it on a GPU machine that has no network, within nine minutes.

Run the stage `wheels` beforehand, on a machine that has one. With no stage named, this runs all
the others. A failure stops nothing else, and the report is kept up to date as they run.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "trial"
SITE, PYTHON = WORK / "site", sys.executable
REPORTED_LINES = 150
GRACE_SECONDS = 3  # Between Ctrl-C, at which pytest prints its failures, and the end.
NEEDED = ["ml_dtypes>=0.5.4", "pytest-xdist", "hypothesis", "threadpoolctl", "scipy>=1.17"]
BENCHMARKS = ["scatter_add", "matmul", "sampled_matmul"]
BENCHMARKS += ["torch.spmm", "torch.scatter", "coalesce", "sum", "small"]

PYTEST = ["-q", "--tb=short", "-rfE", "-p", "no:cacheprovider", "-m", "gpu"]
PYTEST += ["-p", "no:benchmark"]  # pytest-benchmark warns under xdist, and warnings are errors.
# With the libraries' memory pools, a write beside an array would land in valid memory.
UNPOOLED_PYTEST = (
    "import os, sys; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'; import cupy, pytest; "
    "cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
)
CONFIG = "import sptensor as st; st.show_config(); raise SystemExit(not st.cuda.is_available())"


class Step:
    """A running command, in a process group of its own so that its children can be ended too."""

    def __init__(self, command):
        paths = {"PATH": Path(PYTHON).parent, "PYTHONPATH": SITE}
        env = {k: os.pathsep.join(filter(None, [str(v), os.getenv(k)])) for k, v in paths.items()}
        env |= {"PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        self.command, self.status = [str(word) for word in command], "running"
        self.start = self.end = time.monotonic()
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        # Through `env`, so that a missing program is a failure like any other.
        self.process = subprocess.Popen(
            ["env", *(f"{k}={v}" for k, v in env.items()), *self.command],
            cwd=ROOT,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def finish(self, status):
        self.signal(signal.SIGKILL)
        self.process.wait()
        self.status = status
        print(self.heading(), flush=True)

    def watch(self, deadline):
        self.end, code = time.monotonic(), self.process.poll()
        if self.status == "running" and code is not None:
            self.finish(f"FAILED with status {code}" if code else "passed")
        elif code is not None or self.end >= deadline:
            self.finish("FAILED: out of time")
        elif self.status == "running" and self.end >= deadline - GRACE_SECONDS:
            self.signal(signal.SIGINT)
            self.status = "stopping"

    @property
    def is_live(self):
        return self.status in ("running", "stopping")

    def heading(self):
        return f"`{' '.join(self.command)}`: {self.status}, {self.end - self.start:.0f} s"

    def __str__(self):
        lines = Path(self.log.name).read_text(errors="replace").splitlines()[-REPORTED_LINES:]
        return "".join([self.heading(), "\n\n", *(f"    {line}\n" for line in lines), "\n"])


class Stage:
    """Runs commands until its deadline, and keeps its section of the report."""

    def __init__(self, name, deadline, report):
        self.name, self.deadline, self.report, self.steps = name, deadline, report, []

    def together(self, *commands, share=1):
        """Run commands side by side, for at most this share of the time that is left."""
        deadline = self.deadline - (1 - share) * (self.deadline - time.monotonic())
        try:
            self.steps.extend(map(Step, commands))
            while live := [step for step in self.steps if step.is_live]:
                self.write()
                with suppress(subprocess.TimeoutExpired):
                    live[0].process.wait(0.5)
                for step in live:
                    step.watch(deadline)
        finally:
            for step in self.steps:
                if step.is_live:
                    step.finish("FAILED: the trial was ended")
            self.write()

    def count_passed(self):
        return sum(step.status == "passed" for step in self.steps)

    def write(self):
        score = f"{self.count_passed()} of {len(self.steps)} steps passed"
        heading = f"## {self.name}: {score}, {time.ctime()}\n\n"
        (WORK / f"{self.name}.md").write_text(heading + "".join(map(str, self.steps)))
        # With the latest results of the stages that ran before.
        parts = filter(Path.exists, (WORK / f"{name}.md" for name in STAGES))
        self.report.write_text("".join(part.read_text() for part in parts))


def wheels(stage, options):
    platforms = [f"--platform=manylinux{name}_x86_64" for name in ("_2_28", "_2_27", "2014")]
    target = ["--only-binary=:all:", f"--python-version={options.python}", *platforms]
    stage.together([PYTHON, "-m", "pip", "download", "-d", options.wheels, *target, *NEEDED])
    for wheel in options.wheels.glob("numpy-*"):
        wheel.unlink()


def own_architecture():
    """Return that of the first GPU, such as sm_90."""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", "--id=0"]
        digits = subprocess.run(query, capture_output=True, text=True).stdout.replace(".", "")
        if digits.strip().isdecimal():
            return f"sm_{digits.strip()}"
    return None


def build(stage, options):
    SITE.mkdir(parents=True, exist_ok=True)
    installed = {found.name.lower().replace("-", "_") for found in distributions()}
    for wheel in options.wheels.glob("*.whl"):
        if wheel.name.split("-")[0].lower() not in installed:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(SITE)
    native, folder = WORK / "native.ini", WORK / "meson"
    native.write_text(f"[binaries]\npython = '{PYTHON}'\n")
    # If CUDA is missing, the last command says so, and the CPU's stage can still run.
    settings = [f"-Dpython.{name}libdir={SITE}" for name in ("plat", "pure")]
    if architecture := options.architecture or own_architecture():
        settings.append(f"-Dgpu_architectures={architecture}")
    stage.together(
        ["meson", "setup", "--reconfigure", f"--native-file={native}", *settings, folder],
        ["nvcc", "--version"],
        ["nvidia-smi"],
    )
    stage.together(["ninja", "--quiet", "-k", "0", "-C", folder])
    stage.together(["meson", "install", "--quiet", "--no-rebuild", "-C", folder])
    stage.together([PYTHON, "-P", "-c", CONFIG])


def tests(stage, options):
    # In several processes, since CuPy compiles a kernel for each ufunc and dtype on first use.
    paths = ["tests/backend", "tests/torch", "tests/interop/test_exchange.py"]
    stage.together([PYTHON, "-P", "-m", "pytest", *PYTEST, "-nauto", "--maxprocesses=12", *paths])


def sanitizer(stage, options):
    def checked(tool, name):
        ours = [] if tool == "memcheck" else ["--kernel-name", "kns=sptensor"]
        flags = ["--tool", tool, *ours, "--error-exitcode", "1", "--print-limit", "5"]
        file = f"tests/backend/cuda/test_{name}.py"
        return ["compute-sanitizer", *flags, PYTHON, "-P", "-c", UNPOOLED_PYTEST, *PYTEST, file]

    names = ["products", "scatter", "operations", "arrays", "tensors"]
    stage.together(
        *(checked("memcheck", name) for name in names),
        *(checked(tool, name) for tool in ("racecheck", "synccheck") for name in names[:3]),
    )


def benchmark(stage, options):
    # Two processes, since each takes seconds to start, and a fault ends one's use of the GPU.
    command = [PYTHON, "-P", "cuda/benchmark.py", f"--scale={options.scale}", "--only"]
    stage.together([*command, *BENCHMARKS[:3]], share=0.5)
    stage.together([*command, *BENCHMARKS[3:]])


def cpu(stage, options):
    stage.together([PYTHON, "asv_bench/speedups.py", f"--scale={options.scale}"], share=0.7)
    stage.together([PYTHON, "asv_bench/programs.py", f"--scale={options.scale}", "--seconds=1"])


STAGES = {stage.__name__: stage for stage in (wheels, build, tests, sanitizer, benchmark, cpu)}
# How the later stages share the time that is left. The others may take it all.
WEIGHTS = {"tests": 4, "sanitizer": 2, "benchmark": 2, "cpu": 2}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="stage", help=", ".join(STAGES))
    parser.add_argument(
        "--wheels", type=Path, default=ROOT / "build" / "wheels", help="their folder"
    )
    parser.add_argument("--python", default="3.12", help="the version that the wheels are for")
    parser.add_argument("--architecture", help="such as sm_90; by default the GPU's own")
    parser.add_argument("--report", type=Path, default=WORK / "report.md")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the benchmarks' sizes")
    parser.add_argument("--seconds", type=float, default=535, help="for all the stages together")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}")
    options.wheels, has_failed = options.wheels.resolve(), False
    for folder in WORK, options.report.parent:
        folder.mkdir(parents=True, exist_ok=True)
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    end, names = time.monotonic() + options.seconds, options.stages or [*STAGES][1:]
    print(f"The report is {options.report}", flush=True)
    for k, name in enumerate(names):
        weights = [WEIGHTS.get(later, 0) for later in names[k:]]
        share, now = weights[0] and weights[0] / sum(weights), time.monotonic()
        stage = Stage(name, now + (share or 1) * (end - now), options.report)
        STAGES[name](stage, options)
        has_failed |= stage.count_passed() < len(stage.steps)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
