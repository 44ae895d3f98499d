"""Formats, dense arrays, dtypes, axes and equality."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    DTYPES,
    FORMATS,
    assert_holds,
    assert_same_bits,
    assert_sound,
    awkward_layouts,
    dense_of,
    every_format,
    every_layout,
    positions,
    random_array,
)

import sptensor as st
from sptensor._arrays.holder import wrap
from sptensor._core.storage import Compressed


@given(
    shape=some.tuples(some.integers(1, 300), some.integers(1, 300)),
    count=some.integers(0, 900),
    dtype=some.sampled_from(DTYPES),
    source=some.sampled_from(FORMATS),
    target=some.sampled_from(FORMATS),
    merged=some.booleans(),
)
def test_any_format_to_any_other(any_threads, shape, count, dtype, source, target, merged):
    a = random_array(shape, count, dtype, source)
    a = a.coalesce() if merged else a
    b = a.asformat(target)
    assert b.format == target
    assert_holds(b, dense_of(a))
    assert_same_bits(b.toarray(), dense_of(a))


@pytest.mark.parametrize(("source", "target"), [("coo", "csr"), ("coo", "csc"), ("csr", "csc")])
@pytest.mark.parametrize("shape", [(40, 90_000), (90_000, 40), (3000, 3000)])
def test_compressed_parts_match_scipy(any_threads, source, target, shape):
    a = random_array(shape, 280_000, "i8", source)
    parts = (a.data, a.coords) if source == "coo" else (a.data, a.indices, a.indptr)
    ours, theirs = a.asformat(target), getattr(sp, f"{source}_array")(parts, shape).asformat(target)
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("columns", [2**31, 2**40, 2**63 - 1])
def test_very_wide_matrix(columns):
    a = st.coo_array(([1, 2, 4], ([4, 0, 4], [columns - 1, 5, columns - 1])), shape=(6, columns))
    for b in (a.tocsr(), a.T.tocsc().T, a.coalesce().tocsr()):
        assert_sound(b)
        assert_sound(b.tocoo())
        assert (b.indptr.tolist(), b.indices.tolist()) == ([0, 1, 1, 1, 1, 2, 2], [5, columns - 1])


@pytest.mark.parametrize("rows", [2**50, 2**63 - 1])
def test_too_many_rows_for_csr(rows):
    with pytest.raises(MemoryError):
        st.coo_array(([1, 1], ([1, 0], [0, 0])), shape=(rows, 1)).tocsr()


@pytest.mark.parametrize(("indices", "indptr"), [("i4", "i8"), ("i8", "i4"), ("i8", "i8")])
def test_mixed_index_widths(any_threads, indices, indptr):
    # Built from storage, since the constructor gives small arrays narrow indices.
    a = random_array((7, 9), 80, format="csr")
    b = wrap(Compressed("csr", a.data, a.indices.astype(indices), a.indptr.astype(indptr), a.shape))
    for result in (b, b.tocsc(), b.tocoo(), b.coalesce(), b.sorted_indices()):
        assert_same_bits(result.toarray(), dense_of(a))


OPERATIONS = """
a + b; b * a; a > 0; a * np.ones((7, 1)); a.sum(0); a.var(1); a.max(0); a.argmin(1); a[2:5, ::2]
a[[3, 3, 0]]; a[:, [8, 1, 1]]; a[[0, 6], [2, 2]]; a.diagonal(1); st.hstack([a, b])
st.tril(a, 0, "csr"); a.setdiag(1) or a; a.__setitem__(2, 5) or a
"""


@pytest.mark.parametrize(("indices", "indptr"), [("i4", "i8"), ("i8", "i4"), ("i8", "i8")])
@pytest.mark.parametrize("code", OPERATIONS.strip().replace("\n", "; ").split("; "))
def test_operations_on_mixed_index_widths(any_threads, code, indices, indptr):
    a, b = (random_array((7, 9), 40, format="csr", seed=seed).coalesce() for seed in (0, 1))
    parts = a.data.copy(), a.indices.astype(indices), a.indptr.astype(indptr)
    mixed = wrap(Compressed("csr", *parts, a.shape))
    got, expected = (eval(code, {"st": st, "np": np, "a": x, "b": b}) for x in (mixed, a))
    assert st.array_equal(got, expected)


@pytest.mark.parametrize("merged", [False, True])
def test_one_dimensional_csr(merged):
    a = random_array((9,), 20)
    b = (a.coalesce() if merged else a).tocsr()
    assert b.indptr.tolist() == [0, b.nnz]
    for result in (b, b.T, b.tocoo()):
        assert_holds(result, dense_of(a))


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_dense_tail_to_compressed(format):
    a = random_array((6,), 9, tail=(4,))
    assert_holds(a.asformat(format), dense_of(a))


@every_format
@pytest.mark.parametrize("target", FORMATS)
def test_conversions_share_values_only_with_their_own_format(format, target):
    a = random_array((4, 4), 6, format=format).coalesce()
    convert = getattr(a, f"to{target}")
    assert np.shares_memory(convert().data, a.data) == (format == target)
    b = convert(copy=True)
    for ours, theirs in itertools.product([a.data, *positions(a)], [b.data, *positions(b)]):
        assert not np.shares_memory(ours, theirs)


def test_unknown_format():
    with pytest.raises(ValueError, match="'format' is 'ell'"):
        st.coo_array((2, 2)).asformat("ell")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("tail", [(), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_toarray_order(any_threads, order, tail, dtype):
    a = random_array((30, 50), 900, dtype, tail=tail)
    dense = a.toarray(order)
    assert dense.flags[order]
    assert_same_bits(dense, dense_of(a))


@every_format
@every_layout
def test_toarray_overwrites_out(format, layout):
    a = random_array((4, 5), 12, format=format)
    out = awkward_layouts(np.full((4, 5), np.nan))[layout]
    assert a.toarray(out=out) is out
    assert_same_bits(out.astype("f8"), dense_of(a))


def test_toarray_into_the_arrays_own_values():
    data = np.array([1, 2, 3])
    assert st.coo_array((data, ([2, 0, 0],))).toarray(out=data).tolist() == [5, 0, 1]


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.ones((2, 3)), ValueError, "shape"),
        (np.ones((2, 2), "f4"), TypeError, "dtype float64, but got float32"),
        (np.broadcast_to(1.0, (2, 2)), ValueError, "read-only"),
        ([[1, 1], [1, 1]], TypeError, "NumPy array"),
    ],
)
def test_bad_out_is_untouched(out, error, message):
    with pytest.raises(error, match=f"argument #2 'out'.* {message}"):
        st.coo_array((2, 2)).toarray(out=out)
    assert np.all(np.equal(out, 1))


@every_format
def test_astype_merges_first(format):
    a = random_array((1, 1), 2, format=format)
    a.data[:] = 0.75
    assert a.astype(int).item() == 1
    assert a.nnz == 2


def test_astype_casting_and_copy():
    a = st.csr_array([[1.5]])
    assert a.astype(float, copy=False) is a
    assert not np.shares_memory(a.astype(float).data, a.data)
    with pytest.raises(TypeError, match="float64 to int64"):
        a.astype(int, casting="safe")


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))))
@pytest.mark.parametrize("sparse_ndim", [1, 2, 4])
def test_transpose(axes, sparse_ndim):
    shape = (2, 3, 4, 5)
    a = random_array(shape[:sparse_ndim], 30, tail=shape[sparse_ndim:]).coalesce()
    assert_holds(a.transpose(axes), dense_of(a).transpose(axes))


@pytest.mark.parametrize(("format", "flipped"), [("coo", "coo"), ("csr", "csc"), ("csc", "csr")])
def test_transposed_matrix_shares_its_values(format, flipped):
    a = random_array((3, 5), 9, format=format).coalesce()
    assert_holds(a.T, dense_of(a).T)
    assert (a.T.format, np.shares_memory(a.T.data, a.data)) == (flipped, True)


@pytest.mark.parametrize("axes", [(0, 0), (0,), (0, 2)])
def test_bad_axes(axes):
    with pytest.raises(ValueError, match="'axes'"):
        st.coo_array((2, 2)).transpose(axes)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([[0, 3], [0, 0]], True),
        (st.csc_array([[0, 3.0], [0, 0]]), True),
        (st.coo_array(([[0, 1], [0, 2]], ([0, 0],)), shape=(2, 2)), True),
        (sp.csr_array([[0, 3], [0, 0]]), True),
        ([[0, 4], [0, 0]], False),
        ([[3, 0], [0, 0]], False),
        ([[0, 3], [0, 1]], False),
        ([[0, 3]], False),
    ],
)
def test_array_equal(other, expected):
    a = st.coo_array(([1, 5, 2, -5], ([0, 1, 0, 1], [1, 1, 1, 1])))
    assert st.array_equal(a, other) is st.array_equal(other, a) is expected


def test_array_equal_with_nan():
    a = st.coo_array([np.nan, 0])
    assert [st.array_equal(a, a), st.array_equal(a, a, equal_nan=True)] == [False, True]


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_set_members(format):
    a, b = random_array((2, 2), 1, format=format), random_array((4, 6), 9, format=format)
    a.set_members(b.data, b.indices, b.indptr, b.shape)
    assert_holds(a, dense_of(b))


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ((np.ones(1, "f4"), [0], [0, 1], (1, 1)), TypeError, "'data'.*float64.*float32"),
        (([1.0], [1], [0, 1], (1, 1)), ValueError, "argument #2 'indices' holds 1"),
        (([1.0], [0], [0, 2], (1, 1)), ValueError, "argument #3 'indptr' holds 2"),
        (([1.0], [0], [0, 1], (1, 1, 1)), ValueError, "1 or 2 dimensions"),
    ],
)
def test_refused_set_members_changes_nothing(members, error, message):
    a = st.csr_array([[0, 2.0]])
    with pytest.raises(error, match=f"^set_members: .*{message}"):
        a.set_members(*members)
    assert_holds(a, np.array([[0, 2.0]]))


@every_format
def test_resize_as(format):
    a, other = st.csr_array([[1]], dtype="i2"), random_array((4, 6), 9, format=format).coalesce()
    a.resize_as(other)
    assert_holds(a, np.zeros((4, 6), "i2"))
    np.testing.assert_array_equal(positions(a), positions(other.tocsr()))


@pytest.mark.parametrize(
    ("other", "error"), [(np.eye(2), TypeError), (st.coo_array((2, 2, 2)), ValueError)]
)
def test_refused_resize_as_changes_nothing(other, error):
    a = st.csr_array([[0, 2.0]])
    with pytest.raises(error, match="resize_as"):
        a.resize_as(other)
    assert_holds(a, np.array([[0, 2.0]]))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "c16"])
@pytest.mark.parametrize("kind", ["band", "periodic", "gaps", "few columns"])
def test_transposing_a_banded_matrix(kind, dtype, any_threads):
    rng, size = np.random.default_rng(0), 6000
    rows = np.arange(size).repeat(5)
    columns = rows + rng.integers(-40, 40, len(rows))
    columns = {
        "band": columns.clip(0, size - 1),
        "periodic": (columns + rows % 2 * 3000) % size,
        "gaps": np.where(rows < 3000, columns.clip(0) // 3, columns.clip(5000, size - 9)),
        "few columns": columns % 7,
    }[kind]
    data = rng.integers(1, 99, len(rows)).astype(dtype)
    b = st.csr_array((data, columns, np.arange(size + 1) * 5), shape=(size, size)).tocsc()
    order = np.argsort(columns, kind="stable")
    np.testing.assert_array_equal(b.data, data[order])
    np.testing.assert_array_equal(b.indices, rows[order])
    np.testing.assert_array_equal(b.indptr, np.searchsorted(columns[order], np.arange(size + 1)))
