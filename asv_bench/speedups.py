"""Time each large case on several thread counts, beside SciPy."""

import argparse
import os
import timeit

from benchmarks import contests, inputs

import sptensor as st


def milliseconds(call):
    return 1e3 * min(timeit.repeat(call, number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=inputs.SCALE, help="multiplies the sizes")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    args = parser.parse_args()
    inputs.SCALE = args.scale
    heads = "".join(f" ms, {count} |" for count in args.threads)
    print(f"{len(os.sched_getaffinity(0))} cores\n\n| case |{heads} SciPy's ms |")
    print("|---|" + "--:|" * (len(args.threads) + 1))
    for entries in contests.FAMILIES.values():
        for name, contest in entries.items():
            call, cells = contest("sptensor"), []
            for count in args.threads:
                st.set_num_threads(count)
                cells.append(f"{milliseconds(call):.3g}")
            rival = contest("scipy")
            cells.append(f"{milliseconds(rival):.3g}" if rival else "")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
