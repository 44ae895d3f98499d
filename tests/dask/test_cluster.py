"""Two worker processes, which import only what their tasks name."""

import os

import numpy as np
import pytest
from support.samples import (
    assert_close,
    assert_holds,
    assert_same_bits,
    dense_of,
    every_dtype,
    random_array,
    random_values,
)

import sptensor as st

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
sd = pytest.importorskip("sptensor.dask")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=None,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard the scheduler serves HTTP, by default on a port that may be taken.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("workers")),
    )
    with cluster, distributed.Client(cluster) as client:
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        yield client


@pytest.mark.parametrize(
    "code",
    [
        "da.nanmean(x, 0)",
        "da.stack([x, x * x]).mean(0)",
        "(x * x + x)[3:, ::2].rechunk(9)",
        "x @ x.T",
        "da.tensordot(x, x, 2)",
    ],
)
def test_workers_give_the_bits_of_one_process(client, code):
    a = random_array((30, 20), 400, format="csr")
    lazy = eval(code, {"da": da, "x": da.from_array(a, 8)})
    results = lazy.compute(), lazy.compute(scheduler="sync")
    there, here = (dense_of(r) if st.issparse(r) else r for r in results)
    assert_same_bits(there, here)
    assert_close(there, eval(code, {"da": da, "x": da.from_array(dense_of(a))}).compute(), 1e-9)


@every_dtype
def test_a_chunk_travels_between_workers_and_is_weighed(client, dtype):
    a = random_array((30, 20), 400, dtype)
    first, second = client.nthreads()
    sent = client.scatter([a], workers=[first])[0]
    copied = client.submit(st.coo_array.copy, sent, workers=[second])
    assert_holds(copied.result(), dense_of(a))
    assert a.nbytes <= client.nbytes(summary=False)[copied.key] < a.nbytes + 200


@pytest.mark.parametrize(("format", "dtype"), [("coo", "bfloat16"), ("csr", "f8"), (None, "f8")])
def test_rechunking_from_peer_to_peer(client, format, dtype):
    a = random_array((30, 20), 60, dtype, format or "coo")
    x = da.from_array(a if format else dense_of(a), (8, 20)).rechunk((30, 6), method="p2p")
    got = x.compute()
    assert_same_bits(dense_of(got) if format else got, dense_of(a))


def test_workers_save_and_load(client, tmp_path):
    a = random_array((30, 20), 400, format="csc")
    sd.save(tmp_path, sd.from_sparse(a, 8))
    assert_holds(sd.load(tmp_path).compute(), dense_of(a))


def test_workers_add_in_the_same_order(client):
    index = da.from_array(np.random.default_rng(0).integers(0, 9, 200), 10)
    x = sd.sparse_to_dense(index, random_values((200, 3), "f4"), chunks=5)
    assert_same_bits(x.compute(), x.compute(scheduler="sync"))
