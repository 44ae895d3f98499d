"""The zeros that fill up a block of BSR or a diagonal of DIA are not entries."""

import io
import operator
from itertools import product

import numpy as np
import pytest

import sptensor as st

DENSE = np.diag([-5.0, -6, -7, -8, -9, -1]) + np.diag([-2.0, 0, 0, -3, 0], 1)
WITH_INF = np.array([1, np.inf, 2, np.nan, 3, -np.inf])

every_padded = pytest.mark.parametrize("format", ["bsr", "dia"])


def padded(format, dtype="f8"):
    a = st.csr_array(DENSE, dtype=dtype)
    return a.tobsr((3, 3)) if format == "bsr" else a.todia()


def assert_same(result, expected):
    if st.issparse(expected):
        assert result.tocsr().nnz == expected.nnz
        result, expected = result.toarray(), expected.toarray()
    np.testing.assert_array_equal(result, expected)


SEEING_ENTRIES = {
    "tocoo": lambda a: a.tocoo(),
    "tolil": lambda a: a.tolil(),
    "todok": lambda a: a.todok(),
    "constructor": st.csc_array,
    "topk": lambda a: st.topk(a, 1),
    "explicit max": lambda a: a.max(axis=1, explicit=True),
    "semiring": lambda a: st.matmul(a, a, semiring="max_plus"),
    "mask": lambda a: st.matmul(st.csr_array(np.ones((6, 6))), np.ones((6, 6)), mask=a),
    "sampled": lambda a: st.sampled_matmul(a, np.ones((6, 2)), np.ones((2, 6))),
    "negative power": lambda a: a**-1.0,
    "times inf": lambda a: a * np.inf,
    "NaN times": lambda a: np.array(np.nan) * a,
    "over zero": lambda a: a / 0,
    "in place": lambda a: operator.imul(a, np.inf),
    "divided in place": lambda a: operator.itruediv(a, 0),
    "times a row": lambda a: a * WITH_INF,
    "kron": lambda a: st.kron(a, [[np.inf]]),
    "times sparse": lambda a: a @ st.diags_array(WITH_INF),
}


@every_padded
@pytest.mark.parametrize("name", SEEING_ENTRIES)
def test_operations_see_the_entries_of_csr(format, name):
    with np.errstate(divide="ignore"):
        result, expected = map(SEEING_ENTRIES[name], (padded(format), st.csr_array(DENSE)))
    assert_same(result, expected)


@every_padded
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_products_with_a_dense_operand(format, dtype, any_threads):
    a, expected = padded(format, dtype), st.csr_array(DENSE, dtype=dtype)
    for shape, position, value in product([6, (6, 5)], [0, 3, 5], [np.inf, np.nan]):
        x = np.ones(shape, dtype)
        x.reshape(6, -1)[position, -1] = value
        assert_same(a @ x, expected @ x)
        assert_same(x.T @ a, x.T @ expected)


def test_a_nan_is_noticed_anywhere_in_a_long_product():
    size = 30_000
    lines = np.array([np.ones(size), np.zeros(size)])
    dia = st.dia_array((lines, [0, 1]), shape=(size, size))
    for a in dia, dia.tobsr((2, 2)):
        for position in 1, 8191, 8193, size - 1:
            x = np.ones(size)
            x[position] = np.inf
            np.testing.assert_array_equal(a @ x, x)


@pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")
@pytest.mark.parametrize("kind", ["scipy", "file", "sparse_bsr", "sparse_bsc"])
def test_other_libraries_blocks(kind):
    if kind.startswith("sparse"):
        torch = pytest.importorskip("torch")
        array = torch.tensor(DENSE).to_sparse(layout=getattr(torch, kind), blocksize=(3, 3))
    else:
        sparse = pytest.importorskip("scipy.sparse")
        array = sparse.bsr_array(DENSE, blocksize=(3, 3))
    if kind == "file":
        sparse.save_npz(file := io.BytesIO(), array)
        array = st.load_npz(io.BytesIO(file.getvalue()))
    assert_same(st.coo_array(array), st.csr_array(DENSE))
    assert_same(st.topk(array, 1), st.topk(DENSE, 1))


def test_blocks_do_not_connect_a_graph():
    pytest.importorskip("scipy")
    from sptensor import csgraph

    a = st.bsr_array(np.diag([5.0, 6, 7, 8, 9, 1]), blocksize=(3, 3))
    assert csgraph.connected_components(a)[0] == 6


def test_mutators_keep_blocks_of_zeros():
    a = st.bsr_array((np.zeros((3, 2, 2)), [1, 0, 1], [0, 3]))
    assert not a.has_canonical_format
    a.sum_duplicates()
    a[0, 1] = 5
    a.setdiag([7])
    a.resize(2, 6)
    assert a.data.tolist() == [[[7, 5], [0, 0]], [[0, 0], [0, 0]]]


def test_diagonals_cost_nothing_for_each_row():
    a = st.dia_array(([[0.0, 2, 3], [4, 5, 0]], [-5, 1]), shape=(9, 2))
    a.resize(2**45, 2**45)
    expected = [[0, 6], [1, 1], [5, 2]]
    np.testing.assert_array_equal(st.find(a), expected)
    sparse = pytest.importorskip("scipy.sparse")
    theirs = sparse.dia_array(([[0.0, 2, 3], [4, 5, 0]], [-5, 1]), shape=(2**45, 2))
    np.testing.assert_array_equal(st.find(theirs), expected)
