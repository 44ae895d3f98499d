"""The routes through a product of sparse matrices: runs of shifted rows, heavy rows and zeros."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import assert_same_bits

import sptensor as st
from sptensor._ops.products.spgemm import times_sparse


def with_values(pattern, dtype, seed=0, whole=False):
    """Whole values are 1 or -1, so that many sums pass through zero or end there."""
    pattern, rng = sp.csr_array(pattern), np.random.default_rng(seed)
    values = rng.choice([-1, 1], pattern.nnz) if whole else rng.standard_normal(pattern.nnz) * 9
    return sp.csr_array((values.astype(dtype), pattern.indices, pattern.indptr), pattern.shape)


def band(size, offsets):
    return sp.diags_array([1.0] * len(offsets), offsets=offsets, shape=(size, size), format="csr")


def scattered(shape, density, seed=0):
    return sp.random_array(shape, density=density, rng=seed, format="csr")


def grid():
    return sp.kron(band(13, [-1, 0, 1]), band(23, [-1, 0, 1]), format="csr")


def moved_entry():
    """A band in which one row has its neighbours' length and first column, but not their last."""
    matrix = band(200, [-2, 0, 1])
    matrix.indices[matrix.indptr[101] - 1] += 7
    return matrix


def arrow():
    return sp.vstack([scattered((20, 30), 0.05), np.ones((2, 30)), scattered((9, 30), 0.05, 1)])


PAIRS = {
    "grid": lambda: (grid(), grid()),
    "band": lambda: (band(300, [-5, -1, 0, 2]), band(300, [-1, 0, 40])),
    "band times scattered": lambda: (band(300, [-1, 0, 1]), scattered((300, 300), 0.02)),
    "moved on the left": lambda: (moved_entry(), band(200, [0, 3])),
    "moved on the right": lambda: (band(200, [0, 3]), moved_entry()),
    "equal rows": lambda: (
        sp.kron(scattered((30, 90), 0.05), np.ones((7, 1)), format="csr"),
        scattered((90, 400), 0.03),
    ),
    "heavy band": lambda: (band(40, range(-5, 6)), band(40, range(-5, 6))),
    "heavy rows": lambda: (arrow(), scattered((30, 1500), 0.4)),
    "one row": lambda: (np.ones((1, 30)), scattered((30, 1500), 0.4)),
    "one row times a band": lambda: (np.ones((1, 300)), band(300, range(-120, 120))),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(
    ("dtype", "whole"), [("f8", False), ("f4", False), ("f8", True), ("i2", True), ("c16", True)]
)
def test_same_as_scipy_and_on_one_thread(any_threads, name, dtype, whole):
    a, b = (with_values(x, dtype, seed, whole) for seed, x in enumerate(PAIRS[name]()))
    product, expected = st.csr_array(a) @ st.csr_array(b), a @ b
    assert product.nnz == expected.nnz
    np.testing.assert_allclose(product.toarray(), expected.toarray(), rtol=1e-4, atol=1e-3)
    st.set_num_threads(1)
    alone = st.csr_array(a) @ st.csr_array(b)
    for part in "data", "indices", "indptr":
        assert_same_bits(getattr(product, part), getattr(alone, part))


@pytest.mark.parametrize("name", PAIRS)
def test_keeping_zeros(any_threads, name):
    a, b = (with_values(x, "f8", seed, whole=True) for seed, x in enumerate(PAIRS[name]()))
    kept = times_sparse("matmul", st.csr_array(a)._storage, st.csr_array(b)._storage, True)
    product = sp.csr_array((kept.data.copy(), kept.indices.copy(), kept.indptr), kept.shape)
    assert product.nnz == (abs(a) @ abs(b)).nnz
    np.testing.assert_array_equal(product.toarray(), a.toarray() @ b.toarray())


@pytest.mark.parametrize("name", ["grid", "heavy rows", "one row"])
def test_unsorted_right_rows(any_threads, name):
    a, b = (with_values(x, "f8", whole=True) for x in PAIRS[name]())
    mirrored = st.csr_array((b.data, b.shape[1] - 1 - b.indices, b.indptr), b.shape)
    product = st.csr_array(a) @ mirrored
    np.testing.assert_array_equal(product.toarray()[:, ::-1], a.toarray() @ b.toarray())


def test_run_of_rows_with_duplicates(any_threads):
    indices = (np.arange(90)[:, None] + [4, 0, 4]).ravel()
    a = st.csr_array((np.arange(270.0), indices, np.arange(91) * 3), (90, 94))
    b = st.csr_array((np.arange(282.0), np.r_[indices, indices[-12:] + 4], np.arange(95) * 3))
    np.testing.assert_array_equal((a @ b).toarray(), a.toarray() @ b.toarray())


def test_a_sum_that_keeps_returning_to_zero_is_stored_once():
    a = st.csr_array([[1.0, -1.0] * 20 + [5.0]])
    b = st.csr_array((np.ones(41), np.full(41, 7), np.arange(42)), (41, 100))
    product = a @ b
    assert (product.indices.tolist(), product.data.tolist()) == ([7], [5.0])


def test_nan_stays_in_its_own_rows_of_a_run():
    a, b = with_values(grid(), "f8"), with_values(grid(), "f8", 1)
    b.data[b.indptr[150]] = np.nan
    product = st.csr_array(a) @ st.csr_array(b)
    np.testing.assert_allclose(product.toarray(), (a @ b).toarray(), atol=1e-9)
