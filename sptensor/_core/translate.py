"""Part of the build: run Cython once on all of the given modules that are out of date.

Cython takes longer to start than to translate most of these modules, so a process for each would
double its time. Usage: translate.py NAME FOLDER SOURCE... -- CYTHON OPTION...
"""

import subprocess
import sys
from pathlib import Path


def translate(name: str, folder: Path, sources: list[Path], command: list[str]) -> int:
    outputs = [folder / f"{source.stem}.cpp" for source in sources]
    shared = [*sorted(Path(__file__).parent.rglob("*.px[di]")), Path(command[0])]
    shared = [path for path in shared if path.exists()]
    escaped = [str(path).replace(" ", r"\ ") for path in (outputs[0], *shared)]
    (folder / f"{name}.dep").write_text(f"{escaped[0]}: {' '.join(escaped[1:])}\n")

    # Its time is when the command last changed.
    record = folder / f"{name}.command"
    if not record.exists() or record.read_text() != repr(command):
        record.write_text(repr(command))
    newest = max(path.stat().st_mtime for path in (*shared, record))
    stale = [
        source
        for source, output in zip(sources, outputs, strict=True)
        if not output.exists() or output.stat().st_mtime <= max(newest, source.stat().st_mtime)
    ]
    return subprocess.call([*command, *stale, "--output-file", folder]) if stale else 0


if __name__ == "__main__":
    split = sys.argv.index("--")
    name, folder, *sources = sys.argv[1:split]
    sys.exit(translate(name, Path(folder), [*map(Path, sources)], sys.argv[split + 1 :]))
