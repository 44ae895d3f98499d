"""Build sptensor and try it on a GPU machine that has no network. Writes one report.

Run the stage `wheels` beforehand, on a machine that has one. With no stage named, this runs all
the others. A stage ends within ten minutes, and its failure stops no other.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "trial"
SITE, PYTHON = WORK / "site", sys.executable
STAGE_SECONDS, REPORTED_LINES = 570, 150
NEEDED = ["ml_dtypes>=0.5.4", "pytest-xdist", "hypothesis", "threadpoolctl", "scipy>=1.17"]
BENCHMARKS = ["small", "sum", "matmul", "sampled_matmul", "coalesce", "scatter_add"]
BENCHMARKS += ["torch.spmm", "torch.scatter"]

PYTEST = ["-q", "--tb=short", "-rfE", "-p", "no:cacheprovider", "-m", "gpu"]
PYTEST += ["-p", "no:benchmark"]  # pytest-benchmark warns under xdist, and warnings are errors.
# With the libraries' memory pools, a write beside an array would land in valid memory.
UNPOOLED_PYTEST = (
    "import os, sys; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'; import cupy, pytest; "
    "cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
)
CONFIG = "import sptensor as st; st.show_config(); raise SystemExit(not st.cuda.is_available())"


def run(command, seconds):
    """Return whether the command succeeded in time, and its section of the report."""
    paths = {"PATH": Path(PYTHON).parent, "PYTHONPATH": SITE}
    env = {k: os.pathsep.join(filter(None, [str(v), os.getenv(k)])) for k, v in paths.items()}
    env = {**os.environ, **env, "PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command, start = [str(word) for word in command], time.monotonic()
    if not shutil.which(command[0], path=env["PATH"]):
        status, output = "FAILED: not installed", ""
    else:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        process = subprocess.Popen(command, cwd=ROOT, env=env, start_new_session=True, **pipes)
        try:
            output = process.communicate(timeout=max(seconds, 1))[0]
            status = f"FAILED with status {process.returncode}" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            status, output = "FAILED: out of time", process.communicate()[0]
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    heading = f"`{' '.join(command)}`: {status}, in {time.monotonic() - start:.0f} s"
    print(heading + "\n", end="", flush=True)
    tail = "".join(f"    {line}\n" for line in output.splitlines()[-REPORTED_LINES:])
    return status == "passed", f"{heading}\n\n{tail}\n"


def in_turn(*commands, shares_time=False):
    """With `shares_time`, a command that hangs leaves each later one a share of the stage."""
    end = time.monotonic() + STAGE_SECONDS
    return [
        run(command, (end - time.monotonic()) / (max((len(commands) - k) / 2, 1) ** shares_time))
        for k, command in enumerate(commands)
    ]


def together(*commands):
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: run(command, STAGE_SECONDS), commands))


def wheels(options):
    platforms = [f"--platform=manylinux{name}_x86_64" for name in ("_2_28", "_2_27", "2014")]
    target = ["--only-binary=:all:", f"--python-version={options.python}", *platforms]
    results = in_turn([PYTHON, "-m", "pip", "download", "-d", options.wheels, *target, *NEEDED])
    for wheel in options.wheels.glob("numpy-*"):
        wheel.unlink()
    return results


def build(options):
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
    if options.architecture:
        settings.append(f"-Dgpu_architectures={options.architecture}")
    return in_turn(
        ["meson", "setup", "--reconfigure", f"--native-file={native}", *settings, folder],
        ["ninja", "--quiet", "-k", "0", "-C", folder],
        ["meson", "install", "--quiet", "--no-rebuild", "-C", folder],
        ["nvcc", "--version"],
        ["nvidia-smi"],
        [PYTHON, "-P", "-c", CONFIG],
    )


def tests(options):
    # In several processes, since CuPy compiles a kernel for each ufunc and dtype on first use.
    paths = ["tests/backend", "tests/torch", "tests/interop/test_exchange.py"]
    return in_turn([PYTHON, "-P", "-m", "pytest", *PYTEST, "-nauto", "--maxprocesses=12", *paths])


def sanitizer(options):
    def checked(tool, name):
        ours = [] if tool == "memcheck" else ["--kernel-name", "kns=sptensor"]
        flags = ["--tool", tool, *ours, "--error-exitcode", "1", "--print-limit", "5"]
        file = f"tests/backend/cuda/test_{name}.py"
        return ["compute-sanitizer", *flags, PYTHON, "-P", "-c", UNPOOLED_PYTEST, *PYTEST, file]

    names = ["products", "scatter", "operations", "arrays", "tensors"]
    return together(
        *(checked("memcheck", name) for name in names),
        *(checked(tool, name) for tool in ("racecheck", "synccheck") for name in names[:3]),
    )


def benchmark(options):
    command = [PYTHON, "-P", "cuda/benchmark.py", f"--scale={options.scale}", "--only"]
    return in_turn(*([*command, name] for name in BENCHMARKS), shares_time=True)


def cpu(options):
    return in_turn(
        [PYTHON, "asv_bench/speedups.py", f"--scale={options.scale}"],
        [PYTHON, "asv_bench/programs.py", f"--scale={options.scale}", "--seconds=1"],
    )


STAGES = {stage.__name__: stage for stage in (wheels, build, tests, sanitizer, benchmark, cpu)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="stage", help=", ".join(STAGES))
    parser.add_argument(
        "--wheels", type=Path, default=ROOT / "build" / "wheels", help="their folder"
    )
    parser.add_argument("--python", default="3.12", help="the version that the wheels are for")
    parser.add_argument("--architecture", help="build for this one alone, such as sm_90")
    parser.add_argument("--report", type=Path, default=WORK / "report.md")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the benchmarks' sizes")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}")
    options.wheels, has_failed = options.wheels.resolve(), False
    for folder in WORK, options.report.parent:
        folder.mkdir(parents=True, exist_ok=True)
    for name in options.stages or [*STAGES][1:]:
        passed, sections = zip(*STAGES[name](options), strict=True)
        has_failed |= not all(passed)
        heading = f"## {name}: {sum(passed)} of {len(passed)} steps passed, {time.ctime()}\n\n"
        (WORK / f"{name}.md").write_text(heading + "".join(sections))
        # With the latest results of the stages that ran before.
        parts = filter(Path.exists, (WORK / f"{stage}.md" for stage in STAGES))
        options.report.write_text("".join(part.read_text() for part in parts))
    print(f"The report is {options.report}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
