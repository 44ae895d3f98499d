"""Check what the CPU wheel holds, its size, and the import time of its installed copy."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD_SCRIPTS = {"sptensor/_core/translate.py"}
MAX_MEGABYTES = 5
MAX_MILLISECONDS = 50
TIME_IMPORT = """
import time, numpy
start = time.perf_counter()
import sptensor
print(1000 * (time.perf_counter() - start))
"""


def problems(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    for path in (ROOT / "sptensor").rglob("*"):
        name = path.relative_to(ROOT).as_posix()
        is_shipped = path.suffix in (".py", ".pyi", ".typed") and name not in BUILD_SCRIPTS
        if is_shipped and name not in names:
            yield f"{name} is missing"
    if not any(name.endswith(".dist-info/licenses/LICENSE") for name in names):
        yield "the licence is missing"

    megabytes = wheel.stat().st_size / 1e6
    print(f"{wheel.name}: {megabytes:.2f} MB")
    if megabytes >= MAX_MEGABYTES:
        yield f"the wheel is not under {MAX_MEGABYTES} MB"

    command = [sys.executable, "-P", "-c", TIME_IMPORT]
    milliseconds = min(float(subprocess.check_output(command)) for _ in range(15))
    print(f"import sptensor, after NumPy: {milliseconds:.0f} ms at best")
    if milliseconds >= MAX_MILLISECONDS:
        yield f"the import is not under {MAX_MILLISECONDS} ms"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
