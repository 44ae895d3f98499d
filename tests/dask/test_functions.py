"""`from_sparse` and `sparse_to_dense` of sptensor.dask."""

import functools

import numpy as np
import pytest
from support.samples import (
    added_at,
    assert_holds,
    assert_same_bits,
    dense_of,
    every_dtype,
    every_kind,
    of_kind,
    random_array,
    random_values,
    run_python,
    wide,
)

import sptensor as st

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
sd = pytest.importorskip("sptensor.dask")


def test_a_missing_dask_names_the_extra():
    done = run_python("import sys; sys.modules['dask'] = None; import sptensor.dask")
    assert 'pip install "sptensor[dask]"' in done.stderr.splitlines()[-1]


@every_kind
@pytest.mark.parametrize("chunks", [2, -1, "auto"])
def test_from_sparse(kind, chunks):
    a = of_kind(kind)
    x, dense = sd.from_sparse(a, chunks), dense_of(a)
    a.data[...] = 9
    assert x.chunks == da.from_array(dense, chunks).chunks
    got = x.compute()
    assert got.format == a.format
    assert_holds(got, dense)


def test_from_sparse_puts_each_chunk_in_its_place():
    a = random_array((9, 8), 60)
    x = sd.from_sparse(a, ((4, 0, 5), 3))
    assert_holds(x.blocks[2, 1].compute(), dense_of(a)[4:, 3:6])
    assert x.name == sd.from_sparse(a.copy(), x.chunks).name != sd.from_sparse(-a, x.chunks).name


@pytest.mark.parametrize(
    ("format", "shape", "blocks"),
    [("coo", (2**60, 2**60), (4, 1)), ("csr", (100, 2**30), (4, 1)), ("csc", (2**30, 100), (1, 4))],
)
def test_automatic_chunks_count_stored_bytes(format, shape, blocks):
    a = random_array(shape, 1000, format=format)
    limit = f"{a.nbytes // 4 + 100}B"
    assert sd.from_sparse(a).numblocks == (1, 1)
    assert sd.from_sparse(a, limit).numblocks == blocks
    with dask.config.set({"array.chunk-size": limit}):
        x = sd.from_sparse(a)
    assert x.numblocks == blocks
    st.testing.assert_equal(x.compute(), a)


@pytest.mark.parametrize("chunks", [0, -2, (1, 1, 1), ((1, 1), 3), ((4, -1), 3), 1.5])
def test_bad_chunks_are_refused(chunks):
    with pytest.raises(ValueError, match="argument #2 'chunks' does not fit the shape"):
        sd.from_sparse(st.eye_array(3), chunks)


@pytest.mark.parametrize("chunks", [0, -3, (3, -1), (1, 5)])
def test_bad_chunks_of_a_sum_are_refused(chunks):
    with pytest.raises(ValueError, match="'chunks' does not fit the shape"):
        sd.sparse_to_dense([0, 1], [1, 2], chunks=chunks)


def test_from_sparse_does_not_compute_a_dask_array():
    with pytest.raises(TypeError, match="a Dask array already"):
        sd.from_sparse(da.ones(3))


def in_the_documented_order(index, values, size, step):
    zeros = np.zeros((size, *values.shape[1:]), wide(values.dtype))
    starts = range(0, len(index), step)
    sums = [added_at(zeros, index[k : k + step], values[k : k + step]) for k in starts]
    while len(sums) > 1:
        sums = [functools.reduce(np.add, sums[k : k + 4]) for k in range(0, len(sums), 4)]
    return sums[0].astype(values.dtype)


@every_dtype
@pytest.mark.parametrize(("size", "tail", "chunks"), [(5, (), -1), (30, (3,), 16), (8, (2, 2), 3)])
def test_sparse_to_dense_adds_in_a_fixed_order(dtype, size, tail, chunks):
    index = np.random.default_rng(0).integers(0, size, 170)
    values = random_values((170, *tail), dtype)
    lazy = da.from_array(values, (10, *[2] * len(tail)))
    with dask.config.set(split_every=2):
        x = sd.sparse_to_dense(da.from_array(index, 70), lazy, size, chunks=chunks)
    assert (x.dtype, x.chunks[1:]) == (dtype, lazy.chunks[1:])
    assert_same_bits(x.compute(), in_the_documented_order(index, values, size, 10))


@pytest.mark.parametrize("lazy", ["", "index", "values"])
@pytest.mark.parametrize("index", [[3, 0, 3], []])
def test_sparse_to_dense_takes_plain_arrays_and_infers_the_size(index, lazy):
    given = {"index": np.array(index, "u1"), "values": np.arange(len(index), dtype=">f4")}
    expected = st.sparse_to_dense(**given)
    if lazy:
        given[lazy] = da.from_array(given[lazy], 2)
    assert_same_bits(sd.sparse_to_dense(**given).compute(), expected)


def test_sparse_to_dense_of_empty_rows():
    assert sd.sparse_to_dense(da.arange(3, chunks=2), np.ones((3, 0))).compute().shape == (3, 0)


def test_sparse_to_dense_of_infinities():
    x = sd.sparse_to_dense(da.from_array([0, 1, 0, 1], 1), [np.inf, 1e308, -np.inf, 1e308])
    np.testing.assert_array_equal(x.compute(), [np.nan, np.inf])


def test_a_part_of_a_huge_result_costs_only_that_part():
    x = sd.sparse_to_dense(da.from_array([2**50, 1, 2**50], 2), [1, 2, 4], chunks=(2**50, 1))
    assert x.blocks[1].compute().tolist() == [5]


@pytest.mark.parametrize("bad", [-1, 4])
def test_an_index_out_of_range_is_named_with_its_position(bad):
    x = sd.sparse_to_dense(da.from_array([0, 1, 2, bad], 2), np.ones(4), 4)
    with pytest.raises(IndexError, match=f"holds {bad} at position 3, but there are 4 rows"):
        x.compute()


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("i, v[1:]", ValueError, r"shapes \(4,\) and \(3,\)"),
        ("i[:, None], v", ValueError, "must be a vector"),
        ("v, v", TypeError, "argument #1 'index'"),
        ("i, v.astype(str)", TypeError, "argument #2 'values'"),
        ("i, sd.from_sparse(st.eye_array(4))", TypeError, "argument #2 'values' has sparse chunks"),
        ("i, v, -1", ValueError, "argument #3 'size'"),
        ("i[i > 0], v", ValueError, "compute_chunk_sizes"),
    ],
)
def test_sparse_to_dense_refuses_at_once(code, error, message):
    names = {"i": da.arange(4, chunks=2), "v": da.ones(4, chunks=2), "sd": sd, "st": st}
    with pytest.raises(error, match=message):
        sd.sparse_to_dense(*eval(code, names))
