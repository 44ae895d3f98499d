"""Estimate what speed-up each large case allows on more cores than this machine has.

Each call is planned for that many threads, and its tasks are then timed one after another on one
core. `work` is the total time over that of one thread. `serial` is the share of one thread's time
that is spent outside parallel tasks. The speed-up is Amdahl's, with each job divided evenly among
its threads. It is an upper bound: it ignores memory bandwidth, uneven tasks and waking the threads.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
from benchmarks import contests, inputs

import sptensor as st
from sptensor._core.runtime import threads


class Phase(NamedTuple):
    name: str
    threads: int
    tasks: list[int]  # Nanoseconds.


def phases_of(call):
    rounds, phases = [], []
    threads.set_trace(rounds)
    last = time.monotonic_ns()
    call()
    end = time.monotonic_ns()
    threads.set_trace(None)
    for name, count, times in rounds:
        tasks = np.diff(times).tolist()
        phases += [Phase("", 1, [times[0] - last]), Phase(name, min(count, len(tasks)), tasks)]
        last = times[-1]
    return [*phases, Phase("", 1, [end - last])]


def total(phases):
    return sum(sum(phase.tasks) for phase in phases)


def quickest_runs(call, counts, repeats):
    runs = {count: [] for count in counts}
    for _ in range(repeats):
        for count in counts:
            st.set_num_threads(count)
            runs[count].append(phases_of(call))
    st.set_num_threads(None)
    return {count: min(own, key=total) for count, own in runs.items()}


def print_phases(phases):
    for phase in phases:
        if sum(phase.tasks) > total(phases) / 200:
            print(
                f"    {phase.name or '(between jobs)':20}{sum(phase.tasks) / 1e6:8.2f} ms on "
                f"{phase.threads} threads, in {len(phase.tasks)} tasks of at most "
                f"{max(phase.tasks) / 1e6:.2f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run just the cases with this in their name")
    parser.add_argument("--scale", type=float, default=inputs.SCALE, help="multiplies their sizes")
    parser.add_argument("--threads", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--phases", action="store_true", help="list them for the last thread count")
    args = parser.parse_args()
    inputs.SCALE = args.scale
    heads = "".join(f" work, {n} | serial, {n} | speed-up, {n} |" for n in args.threads)
    print(f"| case | ms, 1 thread |{heads}\n|---|--:|" + "--:|" * 3 * len(args.threads))
    for family, entries in contests.FAMILIES.items():
        for name, contest in entries.items():
            if args.only not in f"{family} {name}":
                continue
            runs = quickest_runs(contest("sptensor"), [1, *args.threads], args.repeats)
            alone, cells = total(runs[1]), ""
            for phases in map(runs.get, args.threads):
                serial = total([phase for phase in phases if phase.threads == 1]) / alone
                speed_up = alone / sum(sum(phase.tasks) / phase.threads for phase in phases)
                cells += f" {total(phases) / alone:.2f} | {serial:.1%} | {speed_up:.1f} |"
            print(f"| {name} | {alone / 1e6:.3g} |{cells}", flush=True)
            if args.phases:
                print_phases(runs[args.threads[-1]])


if __name__ == "__main__":
    main()
