"""Time the programs in ordinary/ as they are and under `accelerate`, for docs/performance.md.

It needs the libraries in requirements.txt.
"""

import argparse
import multiprocessing
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

import numpy as np
from ordinary import PROGRAMS

import sptensor as st


def best_seconds(name, scale, runs):
    """Take turns, so that a slow spell of the machine falls on both sides."""
    warnings.simplefilter("ignore")
    make, program = PROGRAMS[name]
    expected = program(given := make(scale))
    seconds = {st.accelerate: [], nullcontext: []}
    for context in [st.accelerate, *runs * [nullcontext, st.accelerate]]:
        with context():
            start = time.perf_counter()
            found = program(given)
            seconds[context].append(time.perf_counter() - start)
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4 * abs(expected).max(), err_msg=name)
    return min(seconds[st.accelerate][1:]), min(seconds[nullcontext])  # The first one imports.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="the starts of programs' names")
    parser.add_argument("--scale", type=float, default=1, help="multiplies their sizes")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if not (names := [name for name in PROGRAMS if name.startswith(tuple(args.names))]):
        parser.error(f"the programs are {', '.join(PROGRAMS)}")
    print("| program | seconds | without sptensor | ratio |\n|---|--:|--:|--:|")
    ratios, context = [], multiprocessing.get_context("spawn")
    for name in names:
        # A process for each, so that none meets another's libraries and threads.
        with ProcessPoolExecutor(1, context) as pool:
            ours, plain = pool.submit(best_seconds, name, args.scale, args.runs).result()
        ratios.append(plain / ours)
        print(f"| {name} | {ours:.2f} | {plain:.2f} | {ratios[-1]:.2f} |", flush=True)
    for average in statistics.median, statistics.geometric_mean:
        print(f"| {average.__name__.replace('_', ' ')} | | | {average(ratios):.2f} |")


if __name__ == "__main__":
    main()
