import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some
from support.samples import (
    BFLOAT16,
    DTYPES,
    FORMATS,
    assert_equals,
    assert_same_bits,
    awkward_layouts,
    dense_of,
    every_dtype,
    every_format,
    every_layout,
    exact_array,
    random_array,
    random_values,
    small_integers,
    wide,
)

import sptensor as st
from sptensor._arrays.holder import wrap
from sptensor._core.storage import Compressed


def dense_product(a, b):
    a, b = (dense_of(x) if st.issparse(x) else x for x in (a, b))
    dtype = np.result_type(a, b)
    return np.asarray(a.astype(wide(dtype)) @ b.astype(wide(dtype))).astype(dtype)


@every_format
@every_dtype
@pytest.mark.parametrize("width", [(), (1,), (3,), (37,), (430,)])
def test_times_dense(any_threads, format, dtype, width):
    a, b = exact_array((13, 9), 60, dtype, format), small_integers((9, *width), dtype)
    assert_equals(a @ b, dense_product(a, b))
    assert_equals(b.T @ a.T, dense_product(a, b).T)


@every_format
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "i2"])
def test_every_width(format, dtype):
    a = exact_array((5, 6), 14, dtype, format)
    for width in range(1, 230):
        b = small_integers((6, width), dtype)
        assert_equals(a @ b, dense_product(a, b))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_row_length_against_a_vector(dtype):
    dense = np.tril(small_integers((100, 100), dtype) + 3)
    for matrix in (dense, dense[::-1]):
        assert_equals(st.csr_array(matrix) @ dense[-1], matrix @ dense[-1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", range(11))
def test_rows_of_a_stencil_against_a_vector(any_threads, dtype, length):
    lengths = np.full(300, length)
    lengths[[0, 17, 18, 150, 298]] = 1, 0, 40, 9, 12
    indptr = np.cumsum([0, *lengths])
    parts = small_integers(indptr[-1], dtype), np.arange(indptr[-1]) * 7 % 50, indptr
    a, x = st.csr_array(parts, (300, 50)), small_integers(50, dtype, seed=1)
    assert_equals(a @ x, dense_product(a, x))


@every_format
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [3, 5, 8, 12, 16, 20, 24, 40, 110])
def test_much_used_rows_give_the_same_bits_at_any_address(any_threads, format, dtype, width):
    a, b = exact_array((30, 20), 2000, dtype, format), small_integers((20, width), dtype)
    assert_equals(a @ b, dense_product(a, b))
    b, memory = random_values(b.shape, dtype), np.zeros(b.size + 16, dtype)
    for start in range(16):
        shifted = memory[start : start + b.size].reshape(b.shape)
        shifted[...] = b
        assert_same_bits(a @ shifted, a @ b)


@every_format
@pytest.mark.parametrize(
    ("shape", "count", "width"),
    [
        ((40, 3000), 300_000, ()),
        ((3000, 40), 300_000, (9,)),
        ((4000, 300), 150_000, (70,)),
        ((9000, 9000), 40_000, (33,)),
        ((3, 50_000), 200_000, ()),
        ((2, 50_000), 120_000, (5,)),
    ],
)
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_large_products_repeat_on_any_threads(format, shape, count, width, merged, dtype):
    a, b = random_array(shape, count, dtype, format), random_values((shape[1], *width), dtype)
    a = a.coalesce() if merged else a
    results = []
    for threads in (1, 2, 7, 64):
        st.set_num_threads(threads)
        results.append(a @ b)
    st.set_num_threads(None)
    for result in results:
        assert_same_bits(result, results[0])
    entries = a.tocoo()
    expected = sp.coo_array((entries.data.astype("f8"), entries.coords), shape) @ b.astype("f8")
    error = np.abs(results[0] - expected).max() / np.abs(expected).max()
    assert error < (1e-4 if dtype == "f4" else 1e-3)


@pytest.mark.parametrize("left", FORMATS)
@pytest.mark.parametrize("right", FORMATS)
@every_dtype
def test_times_sparse(left, right, dtype):
    a, b = exact_array((13, 9), 40, dtype, left), exact_array((9, 11), 30, dtype, right, seed=1)
    c = a @ b
    assert_equals(c, dense_product(a, b))
    assert (c.format, c.nnz) == ("csc" if left == "csc" else "csr", dense_of(c).astype(bool).sum())


@pytest.mark.parametrize("columns", [500, 10**6, 2**40])
@pytest.mark.parametrize("hub", [False, True])
def test_times_sparse_with_any_number_of_columns(any_threads, columns, hub):
    a, b = random_array((300, 200), 2000), random_array((200, 500), 3000, seed=1)
    if hub:
        a = st.coo_array((a.data, (np.where(a.row % 3, 17, a.row), a.col)), a.shape)
    spaced = st.coo_array((b.data, (b.row, b.col.astype(int) * (columns // 500))), (200, columns))
    c = (a @ spaced).coalesce()
    st.set_num_threads(1)
    plain = (a @ b).coalesce()
    assert_same_bits(c.data, plain.data)
    assert (c.indices // (columns // 500)).tolist() == plain.indices.tolist()
    np.testing.assert_allclose(dense_of(plain), dense_product(a, b), atol=1e-10)


def test_huge_inner_axis():
    a = st.coo_array(([2, 3], ([0, 1], [2**40 - 1, 5])), shape=(2, 2**40))
    assert_equals(a @ a.T, np.diag([4, 9]))
    assert_equals(a.tocsr() @ a.T, np.diag([4, 9]))
    assert_equals(a.tocsr() @ a.tocsr().T, np.diag([4, 9]))
    assert (a @ np.broadcast_to(1, 2**40)).tolist() == [2, 3]


def test_huge_outer_axis_of_a_vector():
    a = st.coo_array(([2], ([2**40 - 1], [1])), shape=(2**40, 2))
    product = a @ st.coo_array([0, 5])
    assert (product.shape, product.nnz, product[-1]) == ((2**40,), 1, 10)


@given(data=some.data(), dtypes=some.tuples(*[some.sampled_from(DTYPES[:14])] * 2))
def test_any_ranks_batches_tails_and_dtypes(data, dtypes):
    m, k, n, *batch = data.draw(some.lists(some.integers(0, 4), min_size=5, max_size=5))
    operands = []
    for seed, (core, dtype) in enumerate(zip([(m, k), (k, n)], dtypes, strict=True)):
        shape = (*(data.draw(some.sampled_from([1, size])) for size in batch), *core)
        ndim = data.draw(some.integers(1, 4))
        shape = shape[-ndim:] if ndim > 1 else (k,)
        split = data.draw(some.integers(0, ndim))
        count = data.draw(some.integers(0, 20)) if all(shape[:split]) else 0
        x = exact_array(shape[:split], count, dtype, tail=shape[split:], seed=seed)
        if np.dtype(dtype).kind == "u":
            x.data %= 3
        kinds = ["coo", "dense", "csr", "csc"][: {1: 3, 2: 4}.get(ndim, 2)]
        kind = data.draw(some.sampled_from(kinds))
        operands.append(dense_of(x) if kind == "dense" else x.asformat(kind))
    got, expected = st.matmul(*operands), dense_product(*operands)
    assert_equals(got, expected)
    assert st.issparse(got) == (all(map(st.issparse, operands)) and expected.ndim > 0)


@pytest.mark.parametrize(("indices", "indptr"), [("i4", "i8"), ("i8", "i4"), ("i8", "i8")])
def test_mixed_index_widths(indices, indptr):
    a, x = exact_array((9, 9), 40, format="csr"), small_integers((9, 5))
    b = wrap(Compressed("csr", a.data, a.indices.astype(indices), a.indptr.astype(indptr), a.shape))
    for left, right in [(b, x), (b, x[:, 0]), (b.T, x), (a, b), (b, a), (b, b.T)]:
        assert_equals(left @ right, dense_product(left, right))


@every_format
@every_layout
def test_layout_makes_no_difference(format, layout):
    a, b = random_array((6, 200), 30, "f4", format), random_values((200, 11), "f4")
    out = awkward_layouts(np.full((6, 11), np.nan, "f4"))[layout]
    assert st.matmul(a, awkward_layouts(b)[layout], out=out) is out
    assert_same_bits(out.astype("f4"), a @ b)


@every_format
@pytest.mark.parametrize("width", [(), (5,)])
def test_unstored_entries_take_no_part(format, width):
    a = st.asarray(np.eye(8)[[0, 1, 1, 1, 1, 1, 1, 1]], format=format)
    b = np.full((8, *width), np.nan)
    b[0] = 3
    assert (a @ b)[0].tolist() == b[0].tolist()


def test_duplicates_are_merged_in_their_own_dtype_first():
    a = st.coo_array(([True, True], ([0, 0], [0, 0])))
    assert (a @ [2.0]).tolist() == [2.0]


@every_format
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_half_sums_do_not_stall(format, dtype):
    row = st.asarray(np.ones((1, 3072), dtype), format=format)
    assert (row @ np.ones(3072, dtype))[0] == (row @ row.T)[0, 0] == 3072


def test_empty_operand_still_overwrites_out():
    out = np.full((2, 2), np.nan)
    assert not st.matmul(st.csr_array((2, 3)), np.ones((3, 2)), out=out).any()


@every_format
def test_out_may_overlap_an_operand(format):
    a, x = st.asarray([[0, 1], [2, 3]], format=format), np.array([1, 10])
    assert st.matmul(a, x, out=x).tolist() == [10, 32]
    x @= a
    assert x.tolist() == [64, 106]


def test_transposing_does_not_leave_a_stale_sorted_flag():
    a = st.coo_array(([2, 5], ([0, 1], [1, 0]))).coalesce()
    assert (a.T @ [1, 10]).tolist() == [50, 2]


def test_big_endian_values():
    a = st.coo_array((np.array([2, 3], ">f8"), ([0, 1], [1, 0])))
    assert (a @ [1, 10]).tolist() == [20, 3]


def test_elements_of_an_unsorted_product():
    c = st.csr_array([[1, 1]]) @ st.csr_array([[2, 0, 3], [0, 5, 0]])
    assert [c[0, j] for j in range(3)] == [2, 5, 3]


def test_result_that_cannot_fit():
    with pytest.raises(MemoryError, match="matmul"):
        st.coo_array((2**60, 2)) @ np.ones((2, 9))
    row = st.csr_array(np.ones((1, 2**22), "c16"))  # Its outer product exceeds any address space.
    with pytest.raises(MemoryError, match=f"matmul: .* {2**44} entries"):
        row.T @ row


@pytest.mark.parametrize(
    ("b", "out", "error", "message"),
    [
        (np.ones((2, 4)), None, ValueError, r"\(2, 3\) and \(2, 4\)"),
        (st.csr_array((1, 4)), None, ValueError, r"\(2, 3\) and \(1, 4\)"),
        (2.0, None, ValueError, "scalar"),
        (["a"] * 3, None, TypeError, "argument #2 'b' has dtype"),
        (np.ones(3), np.ones(3), ValueError, r"'out' to have shape \(2,\)"),
        (np.ones(3), np.ones(2, "f4"), TypeError, "'out' to have dtype float64"),
        (np.ones(3), np.broadcast_to(1.0, 2), ValueError, "read-only"),
        (st.csr_array((3, 2)), np.ones((2, 2), "f4"), TypeError, "'out' to have dtype float64"),
    ],
)
def test_bad_matmul(b, out, error, message):
    with pytest.raises(error, match=f"^matmul: .*{message}"):
        st.matmul(st.csr_array((2, 3)), b, out=out)
    assert out is None or out.all()


@every_format
def test_pandas_operands(format):
    pd = pytest.importorskip("pandas")
    a, b = exact_array((4, 3), 9, format=format), small_integers((3, 2))
    for other in (pd.Series(b[:, 0], index=[7, 5, 6]), pd.DataFrame(b)):
        for got in (a @ other, a.dot(other), st.matmul(a, other)):
            assert type(got) is np.ndarray
            assert_equals(got, sp.csr_array(dense_of(a)) @ other)


def test_batches_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"\(2, 3, 3\) and \(4, 3, 3\)"):
        st.coo_array((2, 3, 3)) @ np.ones((4, 3, 3))


def test_unknown_operand_gets_its_turn():
    class Operator:
        def __rmatmul__(self, other):
            return other.shape

    assert st.csr_array((2, 3)) @ Operator() == (2, 3)


@pytest.mark.parametrize("shape", [(), (4,), (4, 2), (5, 4, 2)])
@pytest.mark.parametrize("sparse", [False, True])
def test_dot(shape, sparse):
    a, b = exact_array((2, 3, 4), 20), small_integers(shape)
    # NumPy has deprecated its own `dot` of two stacks.
    expected = np.tensordot(dense_of(a), b, (2, 1)) if len(shape) == 3 else np.dot(dense_of(a), b)
    assert_equals(a.dot(st.coo_array(b) if sparse else b), expected)


def test_dot_with_a_scalar_stays_sparse():
    a = st.csr_array(np.eye(2, dtype="f4")).dot(3)
    assert (a.format, a.dtype, a.data.tolist()) == ("csr", "f4", [3, 3])


@every_format
@every_dtype
@pytest.mark.parametrize("width", [0, 1, 21, 100])
def test_sampled_matmul(any_threads, format, dtype, width):
    pattern = random_array((7, 9), 30, format=format)
    pattern.data[:] = 0
    a, b = small_integers((7, width), dtype), small_integers((width, 9), dtype, 1)
    got = st.sampled_matmul(pattern, a, b)
    pattern.data[:] = 1
    mask = dense_of(pattern) > 0
    assert_equals(got, np.where(mask, dense_product(a, b), np.zeros((), dtype)))
    assert (got.format, got.nnz) == (format, mask.sum())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("width", "columns"), [(8, 9), (16, 9), (32, 9), (64, 9), (128, 9), (64, 5000), (64, 70_000)]
)
def test_sampled_matmul_of_unrolled_and_prefetched_rows(dtype, width, columns):
    pattern = random_array((7, columns), max(columns // 3, 30)).coalesce()
    a, b = small_integers((7, width), dtype), small_integers((columns, width), dtype, 1)
    expected = (a[pattern.row] * b[pattern.col]).sum(1)
    assert st.sampled_matmul(pattern, a, b.T).data.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("pattern", "a", "error"),
    [
        (st.csr_array((2, 3)), np.ones((2, 5)), ValueError),
        (st.csr_array((3, 3)), np.ones((2, 4)), ValueError),
        (np.ones((2, 3)), np.ones((2, 4)), TypeError),
        (st.csr_array((2, 3)), st.csr_array((2, 4)), TypeError),
    ],
)
def test_bad_sampled_matmul(pattern, a, error):
    with pytest.raises(error, match=r"^sampled_matmul: "):
        st.sampled_matmul(pattern, a, np.ones((4, 3)))


PRODUCTS = {
    "a @ x": lambda a, x: a @ x,
    "a @ vector": lambda a, x: a @ x[:, 0],
    "x @ a": lambda a, x: x.T @ a.T,
    "a @ sparse": lambda a, x: a @ st.csr_array(x),
    "sparse @ a": lambda a, x: st.csr_array(x.T) @ a.T,
    "a @ sparse vector": lambda a, x: a @ st.coo_array(x[:, 0]),
    "out": lambda a, x: st.matmul(a, x, out=np.empty((1, 1), x.dtype)),
    "out is x": lambda a, x: st.matmul(a, x, out=x[:1]),
    "topk": lambda a, x: st.matmul(a, x, topk=1),
    "einsum": lambda a, x: st.einsum("ij,jk->", a, x),
}


def only_element(result):
    return (result.toarray() if st.issparse(result) else result).item()


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("parts", "factor", "expected"), [([2, -1], np.inf, np.inf), ([2.0**127, -(2.0**127)], 8, 0)]
)
def test_duplicates_count_as_their_sum_where_a_term_is_not_finite(
    name, format, parts, factor, expected
):
    a = st.csr_array((np.array(parts, "f4"), [0, 0], [0, 2]), shape=(1, 1)).asformat(format)
    assert only_element(PRODUCTS[name](a, np.full((1, 1), factor, "f4"))) == expected
    assert a.nnz == 2


@pytest.mark.parametrize(
    "multiply",
    [
        lambda a, x: a @ st.csc_array(x),
        lambda a, x: st.matmul(a, st.csc_array(x), out=np.empty((1, 1), "f4")),
        lambda a, x: st.matmul(a, st.csc_array(x), mask=[[True]]),
        lambda a, x: st.matmul(a, x, threshold=0.1),
        lambda a, x: st.einsum("ij,ji->", a, st.coo_array(x)),
        lambda a, x: st.einsum("ij,kl->", a, st.coo_array(x[:1])),
    ],
)
def test_a_long_sum_in_single_precision_does_not_stall(multiply):
    row = np.ones((1, 2**18 + 1), "f4")
    row[0, 0] = 2**24
    result = multiply(st.csr_array(row), np.ones_like(row).T)
    assert result.dtype == np.float32
    assert only_element(result) == 2**24 + 2**18


def test_duplicates_times_an_infinite_scalar():
    a = st.coo_array(([2.0, -1.0], ([0, 0],)))
    assert a.dot(np.inf).toarray().tolist() == [np.inf]


def test_duplicate_blocks_whose_terms_overflow():
    blocks = np.array([2.0**127, -(2.0**127)], "f4").reshape(2, 1, 1)
    assert st.bsr_array((blocks, [0, 0], [0, 2]), shape=(1, 1)) @ np.full(1, 8, "f4") == 0
