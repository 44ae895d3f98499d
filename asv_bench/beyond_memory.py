"""Column means and a product over 3 times the workers' memory, then again with a worker killed.

    python asv_bench/beyond_memory.py [FOLDER]

It needs Linux, SciPy, `distributed`, and 2.5 GB under FOLDER or the temporary folder.
"""

import math
import os
import signal
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from dask.graph_manipulation import clone
from distributed import Client, LocalCluster, as_completed, futures_of

import sptensor as st
import sptensor.dask

WORKERS, LIMIT = 2, 400_000_000
ROWS, COLUMNS, PER_ROW = 10_000, 20_000, 150  # Of one chunk.


def chunk(seed):
    rng, count = np.random.default_rng(seed), ROWS * PER_ROW
    parts = rng.random(count), rng.integers(0, COLUMNS, count, np.int32)
    return st.csr_array((*parts, PER_ROW * np.arange(ROWS + 1)), (ROWS, COLUMNS))


def generated(count):
    meta, make = st.csr_array((0, 0)), dask.delayed(chunk)
    return da.concatenate(
        [da.from_delayed(make(seed), (ROWS, COLUMNS), meta=meta) for seed in range(count)]
    )


def by_scipy(count, vector):
    sums, products = np.zeros(COLUMNS), []
    for part in map(chunk, range(count)):
        matrix = scipy.sparse.csr_array((part.data, part.indices, part.indptr), part.shape)
        sums += matrix.sum(axis=0)
        products.append(matrix @ vector)
    return sums / (count * ROWS), np.concatenate(products)


def peak_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def means_and_product(client, x, vector, kill):
    start, pids = time.perf_counter(), client.run(os.getpid)
    means, product = client.persist([x.mean(axis=0), x @ vector])
    if kill:
        blocks = futures_of(product)
        for _ in islice(as_completed(blocks), len(blocks) // 2):
            pass
        os.kill(min(pids.values()), signal.SIGKILL)
        done = sum(block.done() for block in blocks)
        assert done < len(blocks), "the work ended before the worker did"
        print(f"killed a worker with {done} of {len(blocks)} chunks done")
    results = dask.compute(means, product)
    print(f"column means and product: {time.perf_counter() - start:.1f} s")
    return results


def main(client, folder):
    each = chunk(0).nbytes
    count = math.ceil(3 * WORKERS * LIMIT / each)
    print(
        f"{count * each / 1e9:.2f} GB in {count} chunks, {WORKERS} workers of {LIMIT // 10**6} MB"
    )
    start, pids = time.perf_counter(), client.run(os.getpid)
    sptensor.dask.save(folder, generated(count), compressed=False)
    print(f"generate and save: {time.perf_counter() - start:.1f} s")

    x, vector = sptensor.dask.load(folder), np.random.default_rng(0).random(COLUMNS)
    calm = means_and_product(client, x, vector, kill=False)
    assert client.run(os.getpid) == pids, "a worker was restarted"
    print(f"largest worker at its peak: {max(client.run(peak_bytes).values()) / 1e6:.0f} MB")
    # Under new names, so that nothing is taken from the first run.
    disturbed = means_and_product(client, clone(x), vector, kill=True)
    for first, second, expected in zip(calm, disturbed, by_scipy(count, vector), strict=True):
        assert first.tobytes() == second.tobytes()
        np.testing.assert_allclose(first, expected, 1e-12)
    print("both runs have the same bits, and agree with SciPy to 1e-12")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder,
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=folder,
        ) as cluster,
        Client(cluster) as client,
    ):
        main(client, Path(folder, "matrix"))
