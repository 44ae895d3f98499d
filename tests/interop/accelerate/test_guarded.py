"""The kernels that check another library's indices as they use them."""

import numpy as np
import pytest
from support.samples import small_integers

import sptensor as st
from sptensor._core.kernels import unsorted
from sptensor._core.runtime.tier import guarded

sp = pytest.importorskip("scipy.sparse")

LENGTHS = {"runs": np.repeat(np.arange(20), 4), "mixed": np.arange(80) * 7 % 90}


def matrix(rows, dtype, index_dtype):
    indptr = np.r_[0, LENGTHS[rows].cumsum()].astype(index_dtype)
    indices = np.random.default_rng(0).integers(0, 300, indptr[-1]).astype(index_dtype)
    return sp.csr_array((small_integers(len(indices), dtype, 0), indices, indptr), (80, 300))


def products(a):
    x, y = small_integers(300, a.dtype, 1), small_integers(80, a.dtype, 2)
    out, partials = np.empty(80, a.dtype), np.empty((3, 300), a.dtype)
    yield guarded.csr_times_vector(out, a.data, a.indices, a.indptr, x), out, lambda: a @ x
    holds = guarded.csc_times_vector(partials, a.data, a.indices, a.indptr, y)
    yield holds, partials.sum(0) if holds else None, lambda: y @ a


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("rows", LENGTHS)
def test_products(rows, dtype, index_dtype, any_threads):
    for holds, got, expected in products(matrix(rows, dtype, index_dtype)):
        assert holds
        np.testing.assert_array_equal(got, expected())


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize("rows", LENGTHS)
def test_products_notice_any_bad_index(rows, part, index_dtype):
    a = matrix(rows, "f8", index_dtype)
    array = getattr(a, part)
    for k in range(1, len(array) - 1) if part == "indptr" else range(len(array) - 1, -1, -13):
        good = array[k]
        for array[k] in -1, np.iinfo(index_dtype).max, a.nnz + 1 if part == "indptr" else 300:
            assert not any(holds for holds, _, _ in products(a))
        array[k] = good


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("state", ["shuffled", "canonical", "one duplicate"])
def test_compress(state, dtype, index_dtype):
    coo = matrix("mixed", dtype, index_dtype).tocoo()
    order = np.random.default_rng(0).permutation(coo.nnz)
    if state != "shuffled":
        coo.sum_duplicates()
        order = np.r_[: coo.nnz, [coo.nnz - 1] * (state == "one duplicate")].astype(int)
    data, rows, columns = coo.data[order], coo.row[order], coo.col[order]
    expected = sp.csr_array((data, (rows, columns)), coo.shape)
    got = guarded.compress(data, rows, columns, *coo.shape)
    for ours, theirs in zip(got, (expected.data, expected.indices, expected.indptr), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert guarded.compress(data, rows, columns, 79, 300) is None
    assert guarded.compress(data, rows, columns, 80, 299) is None
    assert guarded.compress(data, rows, -columns, 80, 300) is None


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sign", [1, -1])
def test_add(sign, dtype, index_dtype):
    a, b = (matrix(rows, dtype, index_dtype) for rows in LENGTHS)

    def add():
        return guarded.add(*[(x.data, x.indices, x.indptr) for x in (a, b)], sign)

    for x in a, b:
        assert add() is None
        x.sum_duplicates()
    b.data[:3] = np.nan, np.inf, -0.0
    expected = a + sign * b
    for ours, theirs in zip(add(), (expected.data, expected.indices, expected.indptr), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    for bad in -1, b.nnz + 1:
        b.indptr[40] = bad
        assert add() is None


@pytest.mark.parametrize("entries", [0, 500])
def test_a_new_indptr_has_scipys_dtype_and_owns_its_memory(entries, any_size):
    coords = np.random.default_rng(0).integers(0, 40, (2, entries))
    with st.accelerate():
        indptr = sp.csr_array((np.ones(entries), tuple(coords)), (40, 40)).indptr
    assert indptr.dtype == np.int64
    assert indptr.flags.owndata


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_unsorted_rows_are_combined_in_scipys_order(sign, dtype, index_dtype):
    a, b = (matrix(rows, dtype, index_dtype) for rows in LENGTHS)
    b.data[:3] = np.nan, np.inf, -0.0

    def combine(width=300):
        return unsorted.combine(*[(x.data, x.indices, x.indptr) for x in (a, b)], width, sign)

    expected = a + sign * b if sign else a.multiply(b)
    parts = expected.data, expected.indices, expected.indptr
    for ours, theirs in zip(combine(), parts, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert combine(299) is None
    for part, bad in (b.indices, -1), (b.indptr, -1), (b.indptr, b.nnz + 1):
        good, part[40] = part[40], bad
        assert combine() is None
        part[40] = good
