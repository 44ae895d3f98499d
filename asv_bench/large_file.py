"""Per-gene means and variances of an .h5ad file several times the size of a memory limit.

    python asv_bench/large_file.py [FOLDER]

It needs Linux, Dask, h5py, and 2.5 GB under FOLDER or the temporary folder.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time

import dask
import h5py
import numpy as np
from beyond_memory import COLUMNS, PER_ROW, ROWS, chunk, peak_bytes

import sptensor as st
import sptensor.dask

LIMIT, PARTS = 800_000_000, 134


def generate(path):
    """Write the file part by part, and return the means and variances."""
    count, sums = ROWS * PER_ROW, np.zeros((2, COLUMNS))
    with h5py.File(path, "w") as file:
        x = file.create_group("X")
        x.attrs.update({"encoding-type": "csr_matrix", "shape": (PARTS * ROWS, COLUMNS)})
        x["indptr"] = PER_ROW * np.arange(PARTS * ROWS + 1)
        data, indices = (
            x.create_dataset(*spec)
            for spec in [("data", PARTS * count, "f8"), ("indices", PARTS * count, "i4")]
        )
        for k, part in enumerate(map(chunk, range(PARTS))):
            place = slice(k * count, (k + 1) * count)
            data[place], indices[place] = part.data, part.indices
            merged = part.to_scipy()
            sums += [merged.sum(axis=0), merged.power(2).sum(axis=0)]
    means, squares = sums / (PARTS * ROWS)
    return means, squares - means**2


def measure(path, expected):
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))
    start, x = time.perf_counter(), st.dask.read(path, chunks="24MB")
    found = dask.compute(x.mean(axis=0), x.var(axis=0), num_workers=2)
    np.testing.assert_allclose(found, expected, 1e-9)
    print(
        f"{os.path.getsize(path) / 1e9:.2f} GB in {x.npartitions} chunks under a limit of "
        f"{LIMIT / 1e6:.0f} MB: {time.perf_counter() - start:.1f} s, "
        f"{peak_bytes() / 1e6:.0f} MB at the peak"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as folder:
        path = os.path.join(folder, "cells.h5ad")
        process = multiprocessing.get_context("spawn").Process(
            target=measure, args=(path, generate(path))
        )
        process.start()
        process.join()
        sys.exit(process.exitcode)
