"""BSR and DIA: their constructors, and their own products."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.samples import (
    assert_equals,
    assert_same_bits,
    awkward_layouts,
    dense_of,
    random_values,
    small_integers,
    wide,
)

import sptensor as st

BLOCKSIZES = [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (2, 3), (7, 1), (1, 9), (9, 17)]
WIDTHS = [(), (1,), (3,), (4,), (8,), (21,), (32,), (130,)]


def blocks(blocksize, dtype="f8", values=small_integers):
    """Unsorted blocks with duplicates, and an empty row."""
    parts = values((7, *blocksize), dtype), [4, 0, 4, 1, 2, 3, 0], [0, 3, 3, 4, 7]
    return st.bsr_array(parts, shape=(4 * blocksize[0], 5 * blocksize[1]))


def diagonals(shape, width, dtype="f8", values=small_integers):
    offsets = [3, -1, 0, -70, 2**40, 149, -(2**62)]
    return st.dia_array((values((len(offsets), width), dtype), offsets), shape=shape)


def assert_multiplies(a, tail):
    dense, dtype = dense_of(a).astype(wide(a.dtype)), a.dtype
    x, y = (small_integers((size, *tail), dtype, 1) for size in a.shape[::-1])
    for found in a @ x, a.dot(x), st.matmul(a, x):
        assert_equals(found, (dense @ x.astype(dense.dtype)).astype(dtype))
    assert_equals(y.T @ a, (y.T.astype(dense.dtype) @ dense).astype(dtype))
    assert_equals(a.rmatvec(y), (dense.conj().T @ y.astype(dense.dtype)).astype(dtype))
    assert_equals(a.T, dense_of(a).T)
    for axis in 0, -1:
        assert_equals(a.sum(axis), a.tocsr().sum(axis))


@pytest.mark.parametrize("dtype", list("fdFD"))
@pytest.mark.parametrize("tail", WIDTHS, ids=str)
@pytest.mark.parametrize("blocksize", BLOCKSIZES, ids=str)
def test_bsr_product(blocksize, tail, dtype):
    assert_multiplies(blocks(blocksize, dtype), tail)


@pytest.mark.parametrize("dtype", list("fdFD"))
@pytest.mark.parametrize("tail", WIDTHS, ids=str)
@pytest.mark.parametrize(
    ("shape", "width"),
    [((150, 150), 0), ((150, 150), 150), ((300, 150), 100), ((2, 150), 400), ((150, 1), 100)],
    ids=str,
)
def test_dia_product(shape, width, tail, dtype):
    assert_multiplies(diagonals(shape, width, dtype), tail)


@pytest.mark.parametrize("a", [blocks((3, 3)), diagonals((15, 15), 15)], ids=["bsr", "dia"])
def test_product_with_any_operand(a):
    x = small_integers((15, 2))
    for given in (
        *awkward_layouts(x).values(),
        x.astype("i1"),
        x + 1j,
        np.broadcast_to(x[:1], x.shape),
    ):
        assert_equals(a @ given, dense_of(a) @ given)
    with pytest.raises(ValueError, match="matmul: "):
        a @ x[1:]


@pytest.mark.parametrize("tail", [(), (5,)], ids=str)
def test_threads_change_no_bit(tail, on_each_thread_count):
    for a in blocks((3, 3), "f4", random_values), diagonals((999, 999), 999, "f4", random_values):
        x = random_values((a.shape[1], *tail), "f4")
        first, *others = on_each_thread_count(lambda: a @ x)  # noqa: B023
        for other in others:
            assert_same_bits(other, first)


@pytest.mark.parametrize("blocksize", BLOCKSIZES, ids=str)
def test_conversion_of_blocks(blocksize, on_each_thread_count):
    a = blocks(blocksize)
    expected = sp.bsr_array(sp.csr_array(dense_of(a)), blocksize=blocksize).sorted_indices()
    for found in on_each_thread_count(lambda: st.csr_array(dense_of(a)).tobsr(blocksize)):
        for name in "data", "indices", "indptr":
            assert_equals(getattr(found, name), getattr(expected, name))
    for found in on_each_thread_count(a.tocsr):
        assert_equals(found, dense_of(a))


@pytest.mark.parametrize("density", [1, 0.9, 0.75, 0.6])
@pytest.mark.parametrize("side", [1, 2, 3, 4, 6, 12])
def test_default_blocksize_is_scipys(side, density):
    dense = np.kron(np.eye(12), np.ones((side, side)))
    dense *= np.random.default_rng(0).random(dense.shape) < density
    assert st.csr_array(dense).tobsr().blocksize == sp.csr_array(dense).tobsr().blocksize


def test_duplicate_blocks_mean_their_sum():
    a = blocks((2, 3))
    expected = dense_of(a)
    assert not a.has_sorted_indices
    assert a.sorted_indices().indices.tolist() == [0, 4, 4, 1, 0, 2, 3]
    for found, wanted in (
        (abs(a), abs(expected)),
        (a**2, expected**2),
        (a.sorted_indices(), expected),
    ):
        assert found.blocksize == (2, 3)
        assert_equals(found, wanted)
    assert_equals(a.to_scipy().toarray(), expected)
    a.sum_duplicates()
    assert (a.has_canonical_format, len(a.data)) == (True, 6)
    a.data[0] = 0
    a.eliminate_zeros()
    assert a.data.shape == (5, 2, 3)


@pytest.mark.parametrize("format", ["bsr", "dia"])
def test_values_are_shared_and_indices_are_not(format):
    theirs = sp.csr_array(np.eye(4) + np.eye(4, k=2)).asformat(format)
    names = ["indices", "indptr"] if format == "bsr" else ["offsets"]
    parts = theirs.data, *(getattr(theirs, name) for name in names)
    a, name = getattr(st, f"{format}_array")(parts, theirs.shape), names[0]
    a *= 2
    a.data += 1
    assert np.shares_memory(a.data, theirs.data)
    assert not np.shares_memory(getattr(a, name), getattr(theirs, name))
    assert not getattr(a, name).flags.writeable
    setattr(a, name, getattr(a, name).astype("u1"))
    assert_equals(a, theirs.toarray())


@pytest.mark.parametrize("blocksize", [(1, 1), (2, 3), (4, 5), (8, 15)], ids=str)
def test_sum_of_blocks(blocksize):
    a, b = blocks((2, 3)), st.eye_array(8, 15, dtype="c8").tobsr(blocksize)
    assert (a - b).blocksize == (2, 3)
    assert_equals(a - b, dense_of(a) - dense_of(b))
    assert_equals(b - b, np.zeros((8, 15), "c8"))


def test_sum_of_diagonals():
    a, b = diagonals((9, 8), 5), st.eye_array(9, 8, k=1, dtype="c8", format="dia")
    assert (a - b).format == "dia"
    assert_equals(a - b, dense_of(a) - dense_of(b))
    assert_equals(a - a, np.zeros((9, 8)))


def test_many_diagonals_warn():
    with pytest.warns(st.SparseEfficiencyWarning, match="all of 101 diagonals"):
        st.csr_array(np.ones((1, 101))).todia()


ONE = np.ones((1, 2, 2))


@pytest.mark.parametrize(
    ("format", "parts", "options", "message"),
    [
        ("bsr", (ONE, [2], [0, 1]), {"shape": (2, 4)}, "'indices' holds 2 at position 0"),
        ("bsr", (ONE, [-1], [0, 1]), {}, "'indices' holds -1"),
        ("bsr", (ONE, [0], [0, 2]), {}, "'indptr'"),
        ("bsr", (ONE, [0, 0], [0, 2]), {}, "has 1 entries"),
        ("bsr", (ONE, [2**62], [0, 1]), {}, "the shape"),
        ("bsr", (ONE[0], [0, 0], [0, 2]), {}, "'data'"),
        ("bsr", (ONE[:, :0], [0], [0, 1]), {}, "do not tile"),
        ("bsr", (ONE, [0], [0, 1]), {"shape": (2, 3)}, "do not tile"),
        ("bsr", (ONE, [0], [0, 1]), {"blocksize": (1, 1)}, r"but the blocks are \(2, 2\)"),
        ("bsr", (4, 4), {"blocksize": (3, 2)}, "do not tile"),
        ("bsr", (4, 4), {"blocksize": (0, 2)}, "two positive sizes"),
        ("dia", (ONE[0], [0, 1]), {}, "needs argument #2 'shape'"),
        ("dia", (ONE[0], [0]), {"shape": (2, 2)}, "has 2 diagonals"),
        ("dia", (ONE[0], [1, 1]), {"shape": (2, 2)}, "holds 1 at position 1, a second time"),
        ("dia", (ONE[0], [0, -(2**63)]), {"shape": (2, 2)}, "too large"),
        ("dia", (ONE, [0]), {"shape": (2, 2)}, "'data'"),
    ],
)
def test_refused(format, parts, options, message):
    with pytest.raises(ValueError, match=f"{format}_array: .*{message}"):
        getattr(st, f"{format}_array")(parts, **options)
