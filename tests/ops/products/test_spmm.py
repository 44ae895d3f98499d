"""The routes of sparse times dense that only large or much-used operands take."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import assert_equals, assert_same_bits, random_values, small_integers

import sptensor as st
from sptensor._backend.cpu import products
from sptensor._core.runtime.tier import spmm
from sptensor._tuning import products as tuning


def with_row_lengths(lengths, columns, dtype, values=small_integers):
    indptr = np.cumsum([0, *lengths])
    indices = np.random.default_rng(0).integers(0, columns, indptr[-1])
    return st.csr_array((values(indptr[-1], dtype), indices, indptr), (len(lengths), columns))


def by_scipy(a, b):
    entries = a.tocoo()
    return sp.coo_array((entries.data, entries.coords), a.shape) @ b


def on_each_thread_count(call):
    """Return the result, which must have the same bits on every count."""
    results = []
    for threads in (1, 2, 5, 16):
        st.set_num_threads(threads)
        results.append(call())
        assert_same_bits(results[-1], results[0])
    return results[0]


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize("count", [3, 150, 3000])
def test_vectors_beyond_the_cache(any_threads, format, count):
    size = 500_000
    a, x = with_row_lengths(np.arange(count) % 11, size, "f8"), small_integers(size, "f8")
    a, y = a.asformat(format), x[:count]
    assert_equals(a @ x, by_scipy(a, x))
    assert_equals(a.T @ y, by_scipy(a.T, y))


@pytest.mark.parametrize("width", [8, 16, 40])
def test_matrices_beyond_the_cache(any_threads, width):
    size = 9_000_000 // (4 * width)
    a, b = with_row_lengths(np.arange(90), size, "f4"), small_integers((size, width), "f4")
    assert_equals(a @ b, by_scipy(a, b))
    assert_equals(a.T @ b[:90], by_scipy(a.T, b[:90]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [3, 4, 7, 8, 10, 16, 17, 101, 110])
def test_long_rows_times_padded_rows(any_threads, dtype, width):
    a, b = with_row_lengths(np.arange(300) % 97, 20, dtype), small_integers((20, width), dtype)
    assert_equals(a @ b, by_scipy(a, b))
    a.data[:] = random_values(a.nnz, dtype)
    on_each_thread_count(lambda: a @ b)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_spmv_ignores_what_it_reads_past_a_row(dtype):
    a = with_row_lengths(np.arange(500) % 23, 300, dtype, random_values)
    x = random_values(300, dtype)
    # Neither may leak into the row before it, whose last step reads it.
    a.data[a.indptr[100]], x[7] = np.inf, np.nan
    np.testing.assert_allclose(a @ x, by_scipy(a, x), rtol=1e-4, atol=1e-4)


def test_a_band_is_not_scattered():
    a = st.diags_array([1, 2, 3], offsets=[-2000, 0, 2000], shape=(50_000, 50_000), dtype="f8")
    assert not spmm.is_scattered(a.tocsr().indices, a.tocsr().indptr)


@pytest.mark.parametrize(("rows", "width"), [(9000, 10), (12_000, 6), (1000, 70)])
def test_partials_divided_into_ranges(any_threads, rows, width):
    a = with_row_lengths([400] * 900, rows, "f4", random_values).coalesce().T
    b = random_values((900, width), "f4")
    product = on_each_thread_count(lambda: a @ b)
    assert product.nbytes > tuning.CACHED_RESULT_BYTES
    assert products._partial_count(a.nnz, product) > 1
    np.testing.assert_allclose(product, by_scipy(a, b), atol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("width", [2, 3, 8, 10, 16, 50])
@pytest.mark.parametrize("length", [20, 400])
def test_csc_routes_add_in_one_order(any_threads, monkeypatch, dtype, width, length):
    a = with_row_lengths([length] * 60, 200, dtype, random_values).coalesce().T
    b, results = random_values((60, width), dtype), []
    monkeypatch.setattr(tuning, "CACHED_RESULT_BYTES", 1)
    # One thread, ranges of rows, and converting to CSR.
    for search, transpose in (np.inf, np.inf), (1e-9, np.inf), (1, -np.inf):
        monkeypatch.setattr(tuning, "SEARCH_NS", search)
        monkeypatch.setattr(tuning, "TRANSPOSE_NS", transpose)
        results.append(a @ b)
        assert_same_bits(results[-1], results[0])
