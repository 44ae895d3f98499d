import operator

import ml_dtypes
import numpy as np
import pytest
from support.samples import (
    BFLOAT16,
    DTYPES,
    assert_close,
    assert_equals,
    assert_same_bits,
    awkward_layouts,
    dense_of,
    every_dtype,
    every_format,
    every_layout,
    exact_array,
    random_array,
    small_integers,
    wide,
)

import sptensor as st


@pytest.mark.parametrize(
    "call",
    [np.exp, np.cos, np.logical_not, lambda a: ~a, lambda a: a | 1, lambda a: 3 // a + 1 / a],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_what_would_fill_names_toarray(call):
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        call(st.coo_array([1, 0]))


def test_a_comparison_that_fills_warns_where_it_was_asked_for():
    with pytest.warns(st.SparseEfficiencyWarning) as caught:
        result = st.csr_array([[1, 0]]) == 0
    assert result.toarray().tolist() == [[False, True]]
    assert caught[0].filename == __file__
    with pytest.raises(MemoryError):
        st.coo_array((2**40, 2**40)) <= 0  # noqa: B015


def test_duplicates_are_merged_before_anything_not_linear():
    assert (st.coo_array(([5, 7], ([0, 0],)), (1,)) // 4).item() == 3
    assert abs(st.coo_array(([5, -3], ([0, 0],)), (1,))).item() == 2
    wrapping = st.coo_array((np.array([100, 100], "i1"), ([0, 0],)))
    assert (wrapping * 1.0).item() == (wrapping * np.ones(1)).item() == -56
    assert (st.coo_array(([2.0, -1.0], ([0, 0],))) * np.inf).item() == np.inf
    assert (st.coo_array(([2.0, -1.0], ([0, 0],)), (2,)) * np.full(2, np.inf))[0] == np.inf


@every_format
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8", "c8"], ids=str)
@pytest.mark.parametrize("signs", [(1, -1), (1, 1), (-1, -1)])
@pytest.mark.parametrize("padding", [0, 9000])
def test_duplicates_overflow_as_their_sum_does(format, dtype, signs, padding):
    large = float(ml_dtypes.finfo(dtype).max) * 0.75
    data = np.array([*np.multiply(signs, large), *[0] * padding]).astype(dtype)
    columns = np.minimum(np.arange(len(data)) // 2, 1)
    a = st.csr_array((data, columns, [0, len(data)]), (1, 2))
    a = st.coo_array((data, (0 * columns, columns))) if format == "coo" else a.asformat(format)
    full = np.full(a.shape, large, dtype)
    for op in [
        lambda x: x * 4,
        lambda x: x * 0.25,
        lambda x: x * 0,
        lambda x: x / 0.25,
        lambda x: x * np.full(a.shape, 4, dtype),
        lambda x: x * np.ones(a.shape),
        lambda x: operator.imul(x.copy(), 4),
        lambda x: x + full,
    ]:
        expected = op(a.coalesce())
        assert_equals(op(a), expected.toarray() if st.issparse(expected) else expected)


def test_duplicates_are_merged_for_a_factor_that_their_dtype_cannot_hold():
    a = st.coo_array((np.array([2e-10, -1e-10], "f4"), ([0, 0],)))
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert (a * 1e39).item() == np.inf


@every_format
def test_nan_times_an_unstored_zero_of_a_sparse_row(format):
    a, row = st.asarray([[np.nan, 1], [2, 3]], format=format), st.csr_array([[0, 1.0]])
    for result in (a * row, row * a):
        assert_equals(result, np.array([[np.nan, 1], [0, 3]]))


def with_specials(shape, tail, dtype, format, seed):
    a = random_array(shape, 7, dtype, format, tail, seed)
    a.data.reshape(-1)[3] = 0
    if wide(dtype).kind in "fc":
        a.data.reshape(-1)[:3] = np.array([np.nan, np.inf, -np.inf]).astype(dtype)
    return a


BROADCASTS = [
    (((5, 6), (), "csr"), ((1, 6), (), "csc")),
    (((5, 1), (), "csc"), ((6,), (), "csr")),
    (((5,), (3,), "coo"), ((5, 1), (), "csr")),
    (((4, 1), (3,), "coo"), ((5, 3), (), "coo")),
    (((3, 4), (), "coo"), ((), (1,), "coo")),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "dtypes", [*zip(DTYPES, DTYPES, strict=True), ("f2", "i1"), ("c8", "f8"), ("?", "f4")], ids=str
)
@pytest.mark.parametrize("layouts", BROADCASTS, ids=str)
def test_broadcasting_equals_explicit_broadcasting(dtypes, layouts):
    a, b = (with_specials(*x[:2], dtypes[k], x[2], k) for k, x in enumerate(layouts))
    shape = np.broadcast_shapes(a.shape, b.shape)
    for x, y in ((a, b), (b, a)):
        for ufunc in (np.multiply, np.logical_and, np.add, np.minimum, np.greater):
            expected = ufunc(st.broadcast_to(x, shape), st.broadcast_to(y, shape))
            assert_equals(ufunc(x, y), expected.toarray())


@every_format
def test_nan_times_an_empty_sparse_array(format):
    column = st.asarray([[np.inf], [1]], format=format)
    assert_equals(column * st.zeros((1, 3)), np.array([[np.nan] * 3, [0] * 3]))
    assert (column * st.zeros((1, 0))).shape == (2, 0)


@every_format
@pytest.mark.parametrize("ufunc", [np.multiply, np.minimum, np.greater, np.logical_and, np.fmin])
def test_broadcasting_costs_the_entries_and_the_result(format, ufunc):
    n, x, y = 2**40, np.array([[-1.0, 5, 0], [0, 2, np.nan]]), np.array([[3.0, 4, 0]])
    rows, columns = x.nonzero()
    a = st.coo_array((x[rows, columns], (rows, columns)), (n, 3))
    row = st.asarray(y, format=format)
    assert_equals(ufunc(a, row)[:2], ufunc(x, y))
    assert_equals(ufunc(a.T, row.T)[:, :2], ufunc(x, y).T)
    mirrored = np.less if ufunc is np.greater else ufunc
    assert_equals(mirrored(row, a)[:2], ufunc(x, y))
    assert_equals(np.where(a, row, 0)[:2], np.where(x, y, 0))


@every_format
def test_a_column_times_a_huge_row(format):
    column = st.asarray([[2.0], [0]], format=format)
    row = st.coo_array(([3.0, 0], ([0, 0], [2**39, 5])), (1, 2**40))
    for result in (column * row, row * column, (row.T * column.T).T, (column.T * row.T).T):
        assert (result.nnz, result[0, 2**39]) == (1, 6)


@pytest.mark.parametrize("op", [operator.mul, operator.truediv, np.logical_and])
def test_a_broadcast_dense_operand_is_never_expanded(op):
    a = st.coo_array(([1.0, 5, 2], ([7, 7, 9], [1, 1, 2])), (2**40, 3))
    factors = np.array([1.0, 2, 4])
    got = op(a, np.broadcast_to(factors, a.shape))
    assert_equals(got[:10], op(a[:10].toarray(), factors))


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16], ids=str)
def test_nextafter_steps_in_a_half_type(dtype):
    x, y = np.array([[1, 0, 2, 0], [0, 3, 4, 0]]).astype(dtype)
    assert_equals(np.nextafter(st.csr_array(x), st.csr_array(y)), np.nextafter(x, y))


def test_duplicates_are_merged_before_they_are_broadcast():
    a = st.coo_array((np.ones(10**5), (np.zeros(10**5, int),)), (1,))
    assert (a * np.ones(10**5)).data.tolist() == [10**5] * 10**5


@every_layout
@pytest.mark.parametrize("op", [operator.mul, operator.add, operator.sub, operator.lt])
@pytest.mark.parametrize("shape", [(5, 7), (5, 1), (7,), (2, 5, 7)])
def test_dense_operands_in_any_layout(layout, op, shape):
    a, dense = exact_array((5, 7), 9, format="csr"), small_integers(shape)
    given = awkward_layouts(dense)[layout]
    assert_equals(op(a, given), op(dense_of(a), dense))
    assert_equals(op(given, a), op(dense, dense_of(a)))


@every_format
@pytest.mark.parametrize("dtype", ["f4", "i1", "c16", "f2"])
def test_large_arrays_give_numpys_bits_on_any_threads(any_threads, format, dtype):
    a, b = (random_array((300, 400), 50_000, dtype, format, seed=k).coalesce() for k in (1, 2))
    x, y = dense_of(a), dense_of(b)
    column, row = y[:, :1].copy(), y[0].copy()
    for got, expected in [
        (a + b, x + y),
        (a - b.T.T, x - y),
        (a != b, x != y),
        (a * 3, x * 3),
        (a + a, x + x),
        (abs(a), abs(x)),
        (a + y, x + y),
        (y - a, y - x),
        (a.real, x.real),
        (a.imag, x.imag),
    ]:
        assert_equals(got.toarray() if st.issparse(got) else got, expected)
    for factor in (b, column, row, y):
        expected = x * (y if factor is b else factor)
        assert_close((a * factor).toarray(), expected)


def test_threaded_work_warns_as_numpy_does():
    a = st.coo_array(np.full(100_000, -1.0))
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        a.sqrt()
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        a / 0
    with pytest.raises(ValueError, match="negative integer powers"):
        a.astype(int) ** -1
    assert (a.astype("i1") < -300).nnz == 0


def test_cost_follows_the_entries():
    shape = (2**40, 2**40, 5)
    a = st.coo_array(([1, 2], ([2**39, 7], [3, 2**39], [0, 4])), shape)
    b = st.coo_array(([10, -2], ([2**39, 7], [4, 2**39], [0, 4])), shape)
    assert st.find(a + b)[-1].tolist() == [1, 10]
    assert st.find(a * st.coo_array([3, 0, 0, 0, 5]))[-1].tolist() == [10, 3]
    assert st.find(a * np.arange(5))[-1].tolist() == [8]
    tall = a[:, :, 0]
    assert ((tall + tall).format, (tall > 0).format) == ("coo", "coo")
    assert (tall[:, 3:4] * tall[2**39][None]).nnz == 1


def test_a_dense_tail_stays_dense():
    a, b = (exact_array((50,), 9, tail=(4,), seed=seed) for seed in (1, 2))
    for result in (a + b, a * 2, a * np.arange(4), a * np.ones((50, 1)), a > 0, abs(a), a[3:40]):
        assert (result.format, result.dense_ndim) == ("coo", 1)


def test_scaling_in_place_writes_to_shared_values_unless_they_are_read_only():
    values = np.array([1.0, 2.0])
    a = st.coo_array((values, ([0, 1],)))
    a *= 2
    assert values.tolist() == [2, 4]
    values.flags.writeable = False
    a = st.coo_array((values, ([0, 1],)))
    a /= 2
    assert (values.tolist(), a.data.tolist()) == ([2, 4], [1, 2])


@every_dtype
def test_results_have_values_of_their_own(dtype):
    a = exact_array((4, 4), 6, dtype, "csr").coalesce()
    results = [
        a + 0,
        a * 1,
        a.real,
        a.conj(),
        round(a),
        a[:],
        a[:, :],
        a[...],
        st.tril(a, 9),
        st.vstack([a]),
    ]
    results += [
        st.block_diag([a]),
        st.expand_dims(a),
        st.swapaxes(a, 0, 0),
        a.maximum(a),
        a.max(()),
    ]
    for result in results:
        assert not np.shares_memory(result.data, a.data)


def test_bools_whose_bytes_are_not_one():
    a = st.coo_array((np.array([255, 0, 2] * 20_000, "u1").view(bool), (np.arange(60_000),)))
    assert a.count_nonzero() == a.sum() == (a * a).nnz == a[a].nnz == 40_000
    assert_same_bits(a[:3].nonzero()[0], np.array([0, 2], "i8"))
