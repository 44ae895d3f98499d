"""Measurements that asv does not take itself."""

import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import sptensor as st

from .inputs import scaled


def best_seconds(call):
    return min(timeit.repeat(call, number=1, repeat=12))


def speedup(ours, theirs, rounds=12):
    """Return the rival's best time over ours. They take turns, to share any slow spell."""
    times = [[timeit.timeit(call, number=1) for call in (ours, theirs)] for _ in range(rounds)]
    best = np.min(times, axis=0)
    return float(best[1] / best[0])


def peak_bytes(call):
    """Return the most that the call had allocated at once, and its result."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def read_bandwidth():
    """Return the bytes a second at which all threads read 512 MB in order, with NumPy."""
    threads = st.get_num_threads()
    parts = np.ones((threads, scaled(2**27 // threads)), "i4")
    with ThreadPoolExecutor(threads) as pool:
        return parts.nbytes / best_seconds(lambda: list(pool.map(np.max, parts)))


def share_of_bandwidth(call, nbytes):
    return nbytes / best_seconds(call) / read_bandwidth()
