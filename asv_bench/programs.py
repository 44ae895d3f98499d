"""Time whole programs with sptensor and with SciPy, and print the table of docs/performance.md."""

import argparse
import contextlib
import multiprocessing
import os
import timeit

import numpy as np
from benchmarks import algebra, direct, formats, graphs, inputs, programs

SUITES = {
    "programs": programs,
    "formats": formats,
    "algebra": algebra,
    "direct": direct,
    "graphs": graphs,
}


def spin(parent):
    while os.getppid() == parent:
        sum(range(100_000))


@contextlib.contextmanager
def every_core_busy():
    context = multiprocessing.get_context("fork")
    rivals = [context.Process(target=spin, args=[os.getpid()]) for _ in range(os.cpu_count())]
    for rival in rivals:
        rival.start()
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()


def median_seconds(calls, budget):
    """Take turns, so that a slow spell of the machine falls on both libraries."""
    rounds = []
    while len(rounds) < 5 or np.sum(rounds) < budget:
        rounds.append([timeit.timeit(call, number=1) for call in calls])
    return np.median(rounds, axis=0)


def print_row(name, *figures):
    print(f"| {name}", *(f"{x:.2f}" for x in figures), sep=" | ", end=" |\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run just the programs with this in their name")
    parser.add_argument("--scale", type=float, default=inputs.SCALE, help="multiplies their sizes")
    parser.add_argument("--seconds", type=float, default=5, help="the least time for each figure")
    parser.add_argument("--idle", action="store_true", help="leave out the run on busy cores")
    parser.add_argument("suite", nargs="?", default="programs", choices=SUITES)
    args = parser.parse_args()
    suite = SUITES[args.suite]
    inputs.SCALE = args.scale
    loads = {"ratio": contextlib.nullcontext}
    loads |= {} if args.idle else {"ratio, every core busy": every_core_busy}
    print(f"| program | ms | SciPy's ms | {' | '.join(loads)} |\n|---|" + "--:|" * (2 + len(loads)))
    ratios = []
    for name in filter(lambda name: args.only in name, suite.PROGRAMS):
        calls = [suite.prepared(name, library) for library in ("sptensor", "scipy")]
        found, expected = (np.asarray(call()) for call in calls)
        np.testing.assert_allclose(found, expected, 1e-2, 1e-3 * abs(expected).max(), err_msg=name)
        times = []
        for load in loads.values():
            with load():
                times.append(median_seconds(calls, args.seconds))
        ratios.append([theirs / ours for ours, theirs in times])
        print_row(name, *1e3 * times[0], *ratios[-1])
    print_row("median | |", *np.median(ratios, axis=0))


if __name__ == "__main__":
    main()
