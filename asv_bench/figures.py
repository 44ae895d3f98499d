"""Run every command behind docs/performance.md, one after another, on an idle machine.

    python figures.py MATRICES [PATTERN] > figures.md

MATRICES is a folder of Matrix Market files from the SuiteSparse Matrix Collection, whose names
start with bcsstk16, bayer10, adder_dcop_05 and email-Enron. PATTERN chooses among the commands.
It needs Linux, requirements.txt, and the extras bench, dask, hdf5, plot, tables and torch.
"""

import argparse
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import sptensor as st

COMMANDS = """
    accelerated.py
    accelerated.py pyg --scale 0.01 --runs 9
    solvers.py {bcsstk16} {bayer10} {adder_dcop_05}
    ratios.py --chart ../docs/ratios.svg
    programs.py programs --seconds 3
    programs.py direct --seconds 0.5 --idle
    programs.py graphs --seconds 0.5 --idle
    programs.py formats --seconds 0.5 --idle
    programs.py algebra --seconds 0.5 --idle
    networks.py {email-Enron} --hidden 16
    networks.py {email-Enron} --hidden 64
    never_slower.py --entries 32768 524288 --indices int32 --threads 2
    never_slower_solves.py --unknowns 1600 20000 --threads 2
    -m asv run --python=same --bench track_speedup|EmbeddingBags|TensorCompletion.time
    -m asv run --python=same --bench track_(peak|scratch|highest)
    large_file.py
"""


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("matrices", type=Path)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    args = parser.parse_args()

    def file_for(word):
        if not word.startswith("{"):
            return word
        if not (found := sorted(args.matrices.glob(f"{word[1:-1]}*.mtx*"))):
            parser.error(f"{args.matrices} has no {word[1:-1]}.mtx")
        return str(found[0].resolve())

    lines = [line for line in COMMANDS.strip().splitlines() if re.search(args.pattern, line)]
    commands = [list(map(file_for, line.split())) for line in lines]
    st.show_config()
    for command in commands:
        print(f"\n## python {shlex.join(command)}\n", flush=True)
        start = time.perf_counter()
        status = subprocess.call([sys.executable, *command], cwd=Path(__file__).parent)
        print(f"\nExit status {status}, after {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
