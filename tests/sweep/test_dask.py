"""`sptensor.dask`."""

import tempfile

import numpy as np
import pytest
from support.samples import wide
from sweep.references import rounded, widened
from sweep.table import Table

import sptensor as st

da = pytest.importorskip("dask.array")
sd = pytest.importorskip("sptensor.dask")

row = Table(slow=True)


def computed(lazy):
    result = lazy.compute(scheduler="sync")
    assert (result.dtype, result.shape) == (lazy.dtype, lazy.shape)
    return result


def saved(a, compressed):
    with tempfile.TemporaryDirectory() as folder:
        sd.save(folder, sd.from_sparse(a, 3), compressed)
        return computed(sd.load(folder))


def written(a, chunks):
    with tempfile.TemporaryDirectory() as folder:
        st.write(f"{folder}/a.npz", a)
        return computed(sd.read(f"{folder}/a.npz", chunks=chunks))


def scattered(d, size):
    out = np.zeros((size or 3, d.shape[1]), wide(d.dtype))
    np.add.at(out, INDEX, widened(d))
    return rounded(out, d.dtype)


CHUNKS, INDEX = [3, (2, -1), "auto"], np.array([2, 0, 2, 2])
row(
    "dask.from_sparse",
    lambda a, chunks: computed(sd.from_sparse(a, chunks)),
    lambda a: a,
    chunks=CHUNKS,
)
row("dask.save dask.load", saved, lambda a: a, compressed=[False, True])
row("dask.read", written, lambda a: a, chunks=CHUNKS)
row(
    "dask.sparse_to_dense",
    lambda d, size: computed(sd.sparse_to_dense(da.from_array(INDEX, 3), d, size, chunks=2)),
    scattered,
    size=[None, 5],
    formats=["coo"],
    cases=["plain", "not finite", "huge", "tiny"],
)

test_row = row.test()
