"""How time and peak memory grow when each large benchmark gets ten times the input."""

import argparse
import timeit

from workloads import contests, inputs, measure


def cost(contest, scale):
    inputs.SCALE = scale
    call = contest("sptensor")
    return measure.peak_bytes(call)[0], min(timeit.repeat(call, number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run just the cases with this in their name")
    pattern = parser.parse_args().only
    print("| work | peak memory, times | time, times |\n|---|--:|--:|")
    for family, entries in contests.FAMILIES.items():
        for name, contest in entries.items():
            if pattern in f"{family} {name}":
                (peak, seconds), (later_peak, later_seconds) = cost(contest, 1), cost(contest, 10)
                print(f"| {name} | {later_peak / peak:.1f} | {later_seconds / seconds:.1f} |")


if __name__ == "__main__":
    main()
