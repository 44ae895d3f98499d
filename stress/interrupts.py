"""The longest that Ctrl-C would have to wait in each large benchmark, and in a few longer calls."""

import argparse
import os
import signal
import sys
import time
from functools import partial

import numpy as np
from workloads import contests, direct, inputs

import sptensor as st
import sptensor.array_api as xp

LIMIT_SECONDS = 0.5


def longest_wait(call):
    """Keep a signal pending, and return the call's time and the longest between two handlers."""
    times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    result = call()  # Freeing it is no part of the call.
    signal.setitimer(signal.ITIMER_REAL, 0)
    times.append(time.perf_counter())
    del result
    return times[-1] - times[0], np.diff(times).max()


def one_heavy_row(_):
    b = st.csr_array(np.ones((inputs.scaled(1000), 10_000), np.int8))
    return partial(st.matmul, st.csr_array(np.ones((1, b.shape[0]))), b)


def many_columns(format, _):
    a = inputs.tensor(inputs.scaled(500_000), (5000, 5000)).asformat(format)
    return partial(st.matmul, a, inputs.values(5000, 1000, dtype="f8"))


def one_crowded_bucket(_):
    coords = [inputs.index("skewed", inputs.scaled(5_000_000), 10**6, seed) for seed in (0, 1)]
    return st.coo_array((np.ones(len(coords[0])), coords)).tocsr


def filtered_product(options, _):
    a = inputs.tensor(inputs.scaled(100_000), (20_000, 20_000)).tocsr()
    return partial(st.matmul, a, a, **options)


def by_row(function, _):
    return partial(function, inputs.tensor(inputs.scaled(1_000_000), (5000, 5000)).tocsr())


def on_15_million(format, call, _):
    a = inputs.tensor(inputs.scaled(1_500_000), (100_000, 100_000)).tocsr()
    return partial(call, a.asformat(format))


def with_fill(call, _):
    a = inputs.tensor(inputs.scaled(1_500_000), (10_000, 10_000)).coalesce()
    return partial(call, xp.asarray(a, fill_value=0.5))


def assigned(format, a):
    result = st.zeros(a.shape, format=format)
    result[:] = a
    return result


def solve_directly(name, _):
    return direct.prepared(f"`spsolve`, {name}", "sptensor")


def write_to_no_disk(_):
    """Nothing can interrupt the flush of a real file, which lasts as long as the disk needs."""
    return partial(st.mmwrite, os.devnull, contests.write_mtx("sptensor").args[1])


CASES = contests.CONTESTS | {
    "write 2 M entries of Matrix Market": write_to_no_disk,
    "a product that is one heavy row": one_heavy_row,
    **{f"{name} times 1000 columns": partial(many_columns, name) for name in ("coo", "csr", "csc")},
    "CSR from skewed triplets": one_crowded_bucket,
    "a product's top 5": partial(filtered_product, {"topk": 5}),
    "a min-plus product": partial(filtered_product, {"semiring": "min_plus"}),
    "each row's top 5": partial(by_row, partial(st.topk, k=5)),
    "each row's median": partial(by_row, partial(np.median, axis=1)),
    **{f"solve the {x}": partial(solve_directly, x) for x in ("plate", "cube", "flow", "saddle")},
    "to DOK": partial(on_15_million, "csr", st.dok_array),
    "to LIL": partial(on_15_million, "csr", st.lil_array),
    "to LIL's lists": partial(on_15_million, "csr", lambda a: a.tolil().rows),
    "DOK to CSR": partial(on_15_million, "dok", st.csr_array),
    "LIL to CSR": partial(on_15_million, "lil", st.csr_array),
    "a copy of DOK": partial(on_15_million, "dok", st.dok_array.copy),
    "assign to DOK": partial(on_15_million, "csr", partial(assigned, "dok")),
    "assign to LIL": partial(on_15_million, "csr", partial(assigned, "lil")),
    "unique": partial(on_15_million, "coo", np.unique),
    "an Array's nanmedian": partial(with_fill, partial(np.nanmedian, axis=0)),
    "an Array's sort": partial(with_fill, partial(np.sort, axis=0)),
    "an Array's unique": partial(with_fill, np.unique),
    "an Array's unique_all": partial(with_fill, xp.unique_all),
    "an Array's isin": partial(with_fill, lambda x: np.isin(x, x)),
    "an Array's prod": partial(with_fill, partial(np.prod, axis=0)),
    "an Array's delete": partial(with_fill, lambda x: np.delete(x, np.arange(0, 10_000, 3), 1)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run just the cases with this in their name")
    parser.add_argument("--scale", type=float, default=10, help="multiplies their sizes")
    args = parser.parse_args()
    inputs.SCALE, worst = args.scale, 0
    print("| work | threads | seconds | longest wait |\n|---|--:|--:|--:|")
    for name in filter(lambda name: args.only in name, CASES):
        call = CASES[name]("sptensor")
        for threads in (1, None):
            st.set_num_threads(threads)
            seconds, wait = longest_wait(call)
            worst = max(worst, wait)
            print(f"| {name} | {st.get_num_threads()} | {seconds:.2f} | {wait:.2f} |", flush=True)
    return f"a wait of {worst:.2f} s is too long" if worst > LIMIT_SECONDS else None


if __name__ == "__main__":
    sys.exit(main())
